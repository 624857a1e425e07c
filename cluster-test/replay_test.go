package clustertest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

var everySlot = slots.SetOf(slots.Range{Last: slots.Count - 1})

// crossingWrites are on keys of any slots. Each letter in capitals after a colon stands for a key of one type.
var crossingWrites = []string{
	"INCR :N", "RENAME :N :N", "COPY :N :N REPLACE", "RENAMENX :N :N", "MSET :N 1 :N 2", "DEL :N :N", "PEXPIREAT :N 4102444800000",
	"RPUSH :L # #", "RPUSH :L # #", "LMOVE :L :L LEFT RIGHT", "RPOPLPUSH :L :L", "RENAME :L :L", "SORT :S STORE :L", "SORT :S BY nosort GET N* STORE :L",
	"SADD :S # #", "SADD :S # #", "SMOVE :S :S #", "SUNIONSTORE :S :S :S", "SINTERSTORE :S :S :S", "SDIFFSTORE :S :S :S",
	"ZINCRBY :Z 1 #", "ZUNIONSTORE :Z 2 :Z :S AGGREGATE MAX", "ZRANGESTORE :Z :Z 0 2",
	"PFADD :H #", "PFMERGE :H :H", "PFCOUNT :H", "SETBIT :B # 1", "BITOP XOR :B :B :B",
}

func crossingWrite(random *rand.Rand) (words []string) {
	for word := range strings.FieldsSeq(crossingWrites[random.IntN(len(crossingWrites))]) {
		if word == "#" || word[0] == ':' {
			word = fmt.Sprint(word[1:], random.IntN(6))
		}
		words = append(words, word)
	}
	return words
}

func parseEntry(lines ...string) (commands []resp.Command) {
	for _, line := range lines {
		var command resp.Command
		for word := range strings.FieldsSeq(line) {
			command.Args = append(command.Args, []byte(word))
		}
		commands = append(commands, command)
	}
	return commands
}

func openReplay(ctx context.Context, g *harness.Group, name string) (*replay.Stream, error) {
	return replay.Open(ctx, transfer.Group{Group: g.Status().Group, Databases: 2}, name, everySlot)
}

func mustReplay(t *testing.T, g *harness.Group, name string) (stream *replay.Stream) {
	harness.Eventually(t, "the stream opens", func() bool {
		stream, _ = openReplay(t.Context(), g, name)
		return stream != nil
	})
	t.Cleanup(stream.Close)
	return stream
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// crossingLog returns the entries that a node logs for random writes and transactions.
func crossingLog(source *nodetest.Node, random *rand.Rand, count int) (entries [][]resp.Command) {
	conn, tap := source.Dial(), source.Tap()
	for range count {
		commands := [][]string{crossingWrite(random)}
		if random.IntN(3) == 0 {
			commands = [][]string{{"MULTI"}, crossingWrite(random), crossingWrite(random), crossingWrite(random), crossingWrite(random), {"EXEC"}}
		}
		conn.SendWords(commands...)
		for range commands {
			conn.Receive()
		}
		var entry []resp.Command
		tap.Each(func(command resp.Command) {
			var args [][]byte
			for _, arg := range command.Args {
				args = append(args, slices.Clone(arg))
			}
			entry = append(entry, resp.Command{Args: args})
		})
		entries = append(entries, entry)
	}
	return entries
}

func TestAReplayAppliesEachWriteOnceThoughItsSenderAndItsMastersDie(t *testing.T) {
	t.Parallel()
	source, random := nodetest.Start(t), rand.New(rand.NewPCG(1, 2))
	entries := crossingLog(source, random, 600)
	g := harness.Start(t, harness.Options{Shards: 3, Replicas: 1, DefaultFiles: true})
	must(t, mustReplay(t, g, "test").Reset(0, nil))
	harms := []func(){
		func() { killed := g.Master(1); killed.Kill(); killed.Start() },
		func() {
			nodes := append(g.Replicas(2), g.Master(2))
			for _, node := range nodes {
				rewrites := node.Info("aof_rewrites")
				mustRun(t, node.Client(), "BGREWRITEAOF")
				harness.Eventually(t, "the bookmark is in a snapshot", func() bool {
					return node.Info("aof_rewrites") != rewrites && node.Info("aof_rewrite_in_progress") == "0"
				})
			}
			for _, do := range []func(*harness.Process){(*harness.Process).Kill, (*harness.Process).Start} {
				for _, node := range nodes {
					do(node)
				}
			}
		},
	}
	var breaks, withinEntries, harmed int
	run := func() error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := openReplay(ctx, g, "test")
		if err != nil {
			return err
		}
		defer stream.Close()
		lowest, highest, err := stream.Resume()
		if err != nil {
			return err
		}
		if breaks++; highest.Step > 0 {
			withinEntries++
		}
		for i, doomed := int(lowest.Offset), int(lowest.Offset)+random.IntN(12); i < len(entries); i++ {
			if i == doomed {
				time.AfterFunc(time.Duration(random.IntN(3000))*time.Microsecond, cancel)
			}
			if harmed < len(harms) && i > 200*(harmed+1) {
				harms[harmed]()
				harmed++
			}
			if err := stream.Send(int64(i+1), 0, entries[i]); err != nil {
				return err
			}
		}
		return stream.Commit()
	}
	for start, err := time.Now(), run(); err != nil; err = run() {
		if !errors.Is(err, context.Canceled) && !errors.Is(err, replay.ErrInterrupted) && !errors.Is(err, replay.ErrOvertaken) || time.Since(start) > 2*time.Minute {
			t.Fatal(err)
		}
	}
	t.Logf("%d runs, of which %d began within a transaction", breaks, withinEntries)
	want := redis.NewClient(&redis.Options{Addr: source.Addr})
	defer want.Close()
	if diff := cmp.Diff(contents(t, want), contents(t, mastersOf(g)...)); diff != "" || breaks < 2 {
		t.Fatal(breaks, diff)
	}
}

//test:waiting
func TestBookmarksTurnAwayAnOldSenderAndHoldKeysForABoundedTime(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, NodeArgs: []string{"--cluster-databases", "2"}})
	resume := func(stream *replay.Stream) error {
		_, _, err := stream.Resume()
		return err
	}
	expect := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got the error %v, want %v", err, want)
		}
	}
	keys := func() int64 { return g.Client().DBSize(t.Context()).Val() }
	old := mustReplay(t, g, "test")
	expect(resume(old), replay.ErrCopyAfresh)
	must(t, old.Reset(0, nil), old.Send(1, 0, parseEntry("SET gone 1", "FLUSHALL", "SELECT 1", "MSET a 1 b 1 c 1", "SWAPDB 0 1")),
		old.Send(2, 0, parseEntry(fmt.Sprint("HOLDFAST DROPSLOTS ", slots.Of([]byte("c"))))))
	old.SetNote([]byte("noted"))
	must(t, old.Commit())

	// Slots may move between bookmarks that are equal.
	g.MustCLI("reshard", "--slots", fmt.Sprint(slots.Of([]byte("a"))), "--to", g.Master(1).Addr(), "--yes")
	stream := mustReplay(t, g, "test")
	stream.Hold = 2 * time.Second
	lowest, _, err := stream.Resume()
	if must(t, err); lowest.Offset != 2 || string(lowest.Note) != "noted" || lowest.Shared {
		t.Fatalf("resumed from %+v", lowest)
	}
	expect(errors.Join(old.Send(3, 0, parseEntry("INCR b")), old.Commit()), replay.ErrOvertaken)
	must(t, stream.Send(3, 0, parseEntry("INCR a", "INCR b", "SET late 1 PXAT 1")), stream.Commit())
	stream.Close()
	time.Sleep(300 * time.Millisecond) // Expiry looks three times.
	if got := fmt.Sprintln(g.Client().Get(t.Context(), "a").Val(), g.Client().Get(t.Context(), "b").Val(), keys()); got != "2 2 3\n" {
		t.Fatalf("a, b and the number of keys are %s", got)
	}
	harness.Eventually(t, "the hold lapses", func() bool { return keys() == 2 })
	stream = mustReplay(t, g, "test")
	expect(resume(stream), replay.ErrCopyAfresh)

	// They may not between those that differ.
	must(t, stream.Reset(10, nil), stream.Send(11, 0, parseEntry("INCR a")), stream.Flush())
	harness.Eventually(t, "the batch has run", func() bool { return g.Client().Get(t.Context(), "a").Val() == "3" })
	g.MustCLI("reshard", "--slots", fmt.Sprint(slots.Of([]byte("a"))), "--to", g.Master(2).Addr(), "--yes")
	mustRun(t, g.Client(), "SET b mine")
	stream = mustReplay(t, g, "test")
	expect(resume(stream), replay.ErrCopyAfresh)
	if marks := stream.Marks(); !marks[0].Shared || marks[1].Shared {
		t.Fatalf("after a client's write to shard 1 the bookmarks are %+v", marks)
	}
	must(t, stream.Forget())
	if marks, err := replay.List(t.Context(), transfer.Group{Group: g.Status().Group}); err != nil || len(marks) > 0 {
		t.Fatal(marks, err)
	}
}

//test:waiting
func TestALongCopyKeepsItsHoldOnAShardThatItBringsNoKeys(t *testing.T) {
	t.Parallel()
	stream, memory := mustReplay(t, harness.Start(t, harness.Options{Shards: 2}), "test"), keyspace.New(1, false)
	defer memory.Close()
	key := rdb.Key{Name: make([]byte, 40_000), Value: memory.NewValue(keyspace.String)}
	defer key.Value.Remove()
	stream.Hold = 3 * time.Second
	must(t, stream.Reset(replay.Nowhere, nil))
	for start := time.Now(); time.Since(start) < stream.Hold+1500*time.Millisecond; time.Sleep(100 * time.Millisecond) {
		must(t, stream.Put(key))
	}
	must(t, stream.Reset(0, nil))
}
