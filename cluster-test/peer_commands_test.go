package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// In these writes, @ stands for a hash tag, and # for the digest of the value "v".
var (
	writesOfBothPeers = []string{
		"SET @swapped v", "SET @swapped w IFEQ v GET EX 9000", "MSETEX 2 @m1 a @m2 b NX EX 9000", "MSETEX 1 @m1 c XX KEEPTTL",
		"HSETEX @h FNX EX 9000 FIELDS 4 a 1 b 2 c 3 d 4", "HGETEX @h PERSIST FIELDS 1 a", "HGETDEL @h FIELDS 1 b", "HEXPIRE @h 9900 GT FIELDS 1 c",
		"ZADD @z1 1 a 2 b", "ZADD @z2 3 b 4 c", "GEOADD @places 13.36 38.11 Palermo 15.08 37.50 Catania 2.35 48.85 Paris",
	}
	writesOf = map[string][]string{
		nodetest.Valkey: {
			"SET @gone v", "DELIFEQ @gone v", "DELIFEQ @swapped other",
			"GEOSEARCHSTORE @inside @places BYPOLYGON 4 12 36 16 36 16 39 12 39",
			"HSETEX @h XX KEEPTTL FIELDS 1 d 5", "HSETEX @fresh NX PX 9000000 FIELDS 1 f v",
		},
		nodetest.Redis: {
			"MSET @d1 v @d2 v @d3 v @d4 v @d5 v @s1 v @s2 v @s3 v", "DELEX @d1", "DELEX @d2 IFEQ v", "DELEX @d3 IFNE v", "DELEX @d4 IFDEQ #", "DELEX @d5 IFDNE #",
			"SET @s1 w IFNE x PX 9000000", "SET @s2 w IFDEQ #", "SET @s3 w IFDNE 0123456789abcdef KEEPTTL",
			"INCREX @n", "INCREX @n BYINT 70 SATURATE UBOUND 50 EX 9000", "INCREX @n BYINT -3 EX 100 ENX", "INCREX @f BYFLOAT 1.25 LBOUND 0 PERSIST",
			"MSET @b1 abc @b2 bd @b3 a", "BITOP DIFF @diff @b1 @b2 @b3", "BITOP DIFF1 @diff1 @b1 @b2", "BITOP ANDOR @andor @b1 @b2 @b3", "BITOP ONE @one @b1 @b2 @b3",
			"ZUNIONSTORE @union 2 @z1 @z2 WEIGHTS 2 3 AGGREGATE COUNT", "ZINTERSTORE @inter 2 @z1 @z2 AGGREGATE COUNT",
			"HEXPIRE @h 9000 FIELDS 1 a NX", "HSETEX @h FIELDS 1 e 5 PX 9000000", "HGETEX @h FIELDS 1 d EX 9500",

			"XADD @x 1 f v", "XADD @x 2 f v", "XADD @x 3 f v", "XADD @x 4 f v", "XADD @x 5 f v", "XADD @x 6 f v", "XADD @x 7 f v", "XADD @x 8 f v",
			"XADD @x 9 f v", "XADD @x 10 f v", "XADD @x 11 f v", "XADD @x 12 f v", "XADD @x 13 f v", "XADD @x 14 f v",
			"XGROUP CREATE @x g 0", "XGROUP CREATE @x other 0", "XREADGROUP GROUP g c COUNT 13 STREAMS @x >", "XREADGROUP GROUP other c COUNT 6 STREAMS @x >",
			"XACKDEL @x g KEEPREF IDS 1 1", "XACKDEL @x g DELREF IDS 1 2", "XACKDEL @x g ACKED IDS 1 3", "XACKDEL @x other ACKED IDS 1 3",
			"XADD @x DELREF MINID 5 15 f v", "XTRIM @x MAXLEN 1 ACKED", "XTRIM @x MINID 6 KEEPREF", "XADD @x ACKED MAXLEN 20 16 f v",
			"XDELEX @x DELREF IDS 1 6", "XDELEX @x ACKED IDS 1 7", "XDELEX @x IDS 1 8",
			"XNACK @x g SILENT IDS 1 9", "XNACK @x g FAIL IDS 2 10 11 RETRYCOUNT 7", "XNACK @x g FATAL IDS 1 12", "XNACK @x other FAIL IDS 1 14 FORCE",
			"XREADGROUP GROUP g heir COUNT 2 CLAIM 9000000 STREAMS @x >",
			"XADD @once IDMP producer first * f v", "XCFGSET @once IDMP-DURATION 9000 IDMP-MAXSIZE 50", "XADD @once IDMP producer second * f v",
			"XADD @once IDMP producer second * f again", "XADD @once IDMPAUTO robot * f w",
			"XADD @once 9999999999999-1 f v", "XIDMPRECORD @once producer third 9999999999999-1",
		},
	}
)

func runWrites(t *testing.T, peer *redis.Client, program, tag string) {
	fill := strings.NewReplacer("@", "{"+tag+"}")
	if program == nodetest.Redis {
		mustRun(t, peer, "SET digested v")
		fill = strings.NewReplacer("@", "{"+tag+"}", "#", fmt.Sprint(peer.Do(t.Context(), "DIGEST", "digested").Val()))
	}
	for _, write := range append(writesOfBothPeers, writesOf[program]...) {
		mustRun(t, peer, fill.Replace(write))
	}
}

// details adds to contents the deadlines of fields, and what a stream knows of its readers and writers.
func details(t *testing.T, servers ...*redis.Client) map[string]string {
	ctx, described := t.Context(), contents(t, servers...)
	for _, server := range servers {
		for _, key := range server.Keys(ctx, "*").Val() {
			note := func(what any, err error) {
				if err != nil {
					t.Fatal(key, ": ", err)
				}
				described[key] += fmt.Sprintf("\n%+v", what)
			}
			switch server.Type(ctx, key).Val() {
			case "hash":
				note(server.HPExpireTime(ctx, key, "a", "c", "d", "e", "f").Result())
			case "stream":
				reply, err := server.Do(ctx, "XINFO", "STREAM", key).Result()
				note("", err)
				info, _ := reply.(map[any]any)
				for _, field := range []string{"last-generated-id", "max-deleted-entry-id", "entries-added", "pids-tracked", "iids-tracked"} {
					if info[field] != int64(0) && info[field] != nil { // A stream without producers has no fields for them here.
						note(fmt.Sprint(field, "=", info[field]), nil)
					}
				}
				for _, group := range server.XInfoGroups(ctx, key).Val() {
					note(group, nil)
					pending, err := server.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: key, Group: group.Name, Start: "-", End: "+", Count: 99}).Result()
					for i := range pending {
						pending[i].Idle = min(pending[i].Idle, 0) // One that was given back has none.
					}
					note(pending, err)
				}
			}
		}
	}
	return described
}

// The writes run once before the syncs, and so are in the snapshots, and once after them.
func TestANodeFollowsAndAnImportCopiesAPeerThatRunsItsNewestCommands(t *testing.T) {
	t.Parallel()
	for _, program := range []string{nodetest.Redis, nodetest.Valkey} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			peer := startSource(t, program)
			follower, g := harness.StartStandalone(t), harness.Start(t, harness.Options{Shards: 2})
			runWrites(t, peer, program, "snapshot")
			follow(t, follower, peer.Options().Addr)
			awaitLink(t, follower)
			command := startFollowing(g, peer, "--verify")
			runWrites(t, peer, program, "log")
			mustRun(t, peer, "SET last write")
			switchOver(t, command)
			harness.Eventually(t, "the node has the last write", func() bool {
				return follower.Client().Exists(t.Context(), "last").Val() == 1 || follower.Info("holdfast_sync_error") != ""
			})

			want := details(t, peer)
			for name, got := range map[string]map[string]string{"node": details(t, follower.Client()), "import": details(t, mastersOf(g)...)} {
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("the %s differs: %s", name, diff)
				}
			}
			// A further sync would have hidden a command that failed.
			if stats := peer.Info(t.Context(), "stats").Val(); !strings.Contains(stats, "sync_full:2\r") {
				t.Error(follower.Log())
			}
			if program == nodetest.Redis {
				mustRun(t, follower.Client(), "REPLICAOF NO ONE")
				requireSameMessages(t, peer, follower.Client(), g.Client())
			}
		})
	}
}

// requireSameMessages sends each producer's message again, which must add no entry.
func requireSameMessages(t *testing.T, peer redis.UniversalClient, copies ...redis.UniversalClient) {
	for _, key := range []string{"{snapshot}once", "{log}once"} {
		for _, message := range [][]any{{"IDMP", "producer", "second"}, {"IDMP", "producer", "third"}, {"IDMPAUTO", "robot"}} {
			args := append(append([]any{"XADD", key}, message...), "*", "f", "w")
			want := peer.Do(t.Context(), args...).Val()
			for _, client := range copies {
				if got, err := client.Do(t.Context(), args...).Result(); got != want || client.XLen(t.Context(), key).Val() != 4 {
					t.Errorf("%v gave %v, %v, and on the peer %v", args, got, err, want)
				}
			}
		}
	}
}
