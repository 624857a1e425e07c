package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// An observed server has a client, and a subscriber to all channels.
type observed struct{ client, subscriber *nodetest.Conn }

func observe(t *testing.T, address, classes string) observed {
	o := observed{nodetest.Dial(t, address), nodetest.Dial(t, address)}
	o.client.Expect("CONFIG SET notify-keyspace-events "+classes, "+OK")
	o.subscriber.Do("PSUBSCRIBE *")
	return o
}

// An outcome is a step's last reply, and the messages that it caused.
type outcome struct {
	reply    string
	messages []string
}

func (o observed) outcomes(r *rig, seed uint64, steps []step) []outcome {
	commands := setUp(seed)
	ends := make([]int, len(steps))
	for i, s := range steps {
		commands = append(commands, s.commands...)
		ends[i] = len(commands) - 1
		commands = append(commands, []string{"PUBLISH", "end", ""})
	}
	replies, outcomes := r.replies(o.client, commands), make([]outcome, len(steps))
	for i, end := range ends {
		command := commands[end]
		if command[0] == "EXEC" {
			command = commands[end-1]
		}
		outcomes[i].reply = canonical(r.specOf(command), command, replies[end])
		for {
			message, err := o.subscriber.ReadValue()
			if err != nil {
				r.t.Fatal(err)
			}
			channel, text := message.Elements[2].Text, message.Elements[3].Text
			if channel == "end" {
				break
			}
			outcomes[i].messages = append(outcomes[i].messages, fmt.Sprintf("%.60q %.60q", channel, text))
		}
	}
	return outcomes
}

// Valkey judges the events that both peers have, and Redis its own and their place among those.
func TestRandomCommandsCauseThePeersNotifications(t *testing.T) {
	for judge, setting := range map[peer]struct{ program, classes string }{valkey: {nodetest.Valkey, "KEAn"}, redis: {nodetest.Redis, "EAnocSTIV"}} {
		node := nodetest.Start(t)
		r, g := &rig{t: t, node: node}, readGrammar(t, judge)
		ours, theirs := observe(t, node.Addr, setting.classes), observe(t, nodetest.StartPeer(t, setting.program), setting.classes)
		agreed, reported := 0, map[*template]bool{}
		for seed := *firstSeed; seed < *firstSeed+(*episodes+4)/5; seed++ {
			// Both judges get episodes that dwell on any family.
			steps := (&generator{grammar: g, Rand: rand.New(rand.NewPCG(seed, 1)), judge: bothPeers}).episode(stepsPerEpisode)
			got, want := ours.outcomes(r, seed, steps), theirs.outcomes(r, seed, steps)
			for i, s := range steps {
				if got[i].reply != want[i].reply {
					break // The other test judges that. From here on the data may differ.
				}
				var line []string
				for _, command := range s.commands {
					line = append(line, quoted.Join(command...))
				}
				text := strings.Join(line, " ; ")
				if slices.Equal(got[i].messages, want[i].messages) {
					agreed += len(got[i].messages)
				} else if !eventsMayDiffer(judge, text, got[i].messages, want[i].messages) && !reported[s.from] {
					reported[s.from] = true
					t.Errorf("seed %d, step %d: %.200s => %.80s\n  %-9s %s\n  holdfast: %s", seed, i, text, got[i].reply, judge, want[i].messages, got[i].messages)
				}
			}
		}
		if t.Logf("%d messages agreed with %s", agreed, setting.program); agreed == 0 {
			t.Error("no message was compared")
		}
	}
}

// eventsMayDiffer knows where Holdfast means to send other messages than the judge.
func eventsMayDiffer(judge peer, step string, ours, theirs []string) bool {
	without := func(pattern string, messages []string) []string {
		return slices.DeleteFunc(slices.Clone(messages), func(message string) bool { return matches(pattern, message) })
	}
	switch {
	case matches(`(?i)^BITFIELD .* FAIL `, step):
		// A write that fails has still made the string longer, which the peers do not announce.
		return slices.Equal(without(`setbit`, ours), theirs)
	case judge == redis && (strings.HasPrefix(step, "MSETEX") || matches(`:h?expired"`, strings.Join(ours, ""))):
		// For a deadline in the past, and in MSETEX, the events that both peers have are Valkey's.
		const shared = `^"__keyevent@\d+__:(h?expired?|h?del)"`
		return slices.Equal(without(shared, ours), without(shared, theirs))
	}
	return false
}
