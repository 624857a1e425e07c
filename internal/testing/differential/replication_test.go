package differential

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestReplicationCarriesRandomCommandsToAndFromThePeers(t *testing.T) {
	const holdfast = "holdfast"
	for _, c := range []struct {
		master, replica string
		commands        peer
	}{
		{nodetest.Redis, holdfast, redis},
		{nodetest.Valkey, holdfast, valkey},
		// A replica gets what only the other peer has.
		{holdfast, nodetest.Valkey, redis},
		{holdfast, nodetest.Redis, valkey},
	} {
		t.Run(c.master+" to "+c.replica, func(t *testing.T) {
			start := func(program string) string {
				if program == holdfast {
					return holdfasttest.Node(t).Addr()
				}
				return nodetest.StartPeer(t, program, "--repl-diskless-sync-delay", "0")
			}
			address := start(c.master)
			master, replica := nodetest.Dial(t, address), nodetest.Dial(t, start(c.replica))
			replica.Expect("REPLICAOF "+strings.Replace(address, ":", " ", 1), "+OK")
			replica.Await("INFO replication", "...master_link_status:up...")
			r, g := &rig{t: t, node: nodetest.Start(t)}, readGrammar(t, c.commands)
			for seed := *firstSeed; seed < *firstSeed+(*episodes+9)/10 && !t.Failed(); seed++ {
				steps := (&generator{grammar: g, Rand: rand.New(rand.NewPCG(seed, 2)), judge: bothPeers}).episode(stepsPerEpisode)
				if c.replica == nodetest.Valkey {
					// Valkey's streams cannot hold what Redis 8 adds to them.
					steps = slices.DeleteFunc(steps, func(s step) bool { return s.from.only == redis && slices.Contains(s.from.words, "<stream>") })
				}
				r.compareCopies(master, replica, seed, steps, c.master != holdfast)
			}
			// A full sync would hide a command that the replica could not apply.
			master.Expect("INFO stats", `...sync_full:1\r...`)
		})
	}
}

// The peers do not tell their replicas of a consumer whose first command gave it nothing.
var consumerCount = regexp.MustCompile(`"consumers", :\d+`)

var groupLag = regexp.MustCompile(`"lag", (nil|:-?\d+)`)

// compareCopies runs an episode on a master, and then its last readers on both servers.
func (r *rig) compareCopies(master, replica *nodetest.Conn, seed uint64, steps []step, fromPeer bool) {
	firstReader := slices.IndexFunc(steps, func(s step) bool { return s.from.words == nil })
	writes := slices.DeleteFunc(commandsOf(steps[:firstReader]), func(command []string) bool {
		// The peers do not send on a BITFIELD that failed, though it made its string longer.
		return isUnreliable(command) || fromPeer && matches(`(?i)^BITFIELD .* FAIL `, strings.Join(command, " "))
	})
	readers := commandsOf(steps[firstReader:])
	r.replies(master, slices.Concat([][]string{{"FLUSHALL"}}, writes, [][]string{{"SET", "episode", fmt.Sprint(seed)}}))
	replica.Await("GET episode", fmt.Sprintf(`"%d"`, seed))
	want, got := r.replies(master, readers), r.replies(replica, readers)
	for i, command := range readers {
		spec := r.specOf(command)
		got, want := canonical(spec, command, got[i]), canonical(spec, command, want[i])
		// Each server works out a group's lag by itself, and Valkey gives up sooner.
		got, want = groupLag.ReplaceAllString(got, ""), groupLag.ReplaceAllString(want, "")
		if fromPeer {
			got, want = consumerCount.ReplaceAllString(got, ""), consumerCount.ReplaceAllString(want, "")
		}
		if got != want {
			r.t.Errorf("seed %d: %s\n  master:  %.300s\n  replica: %.300s", seed, command, want, got)
		}
	}
}
