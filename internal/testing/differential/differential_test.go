package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first episode")
	episodes  = flag.Uint64("episodes", 180, "how many episodes to run against Valkey; Redis gets a third as many")
	onlyJudge = flag.String("peer", "", "valkey or redis, to run only the episodes against that one")
)

const (
	stepsPerEpisode = 200
	mostFailures    = 12
)

// A rig is Holdfast with a replica, and the peers.
type rig struct {
	t      *testing.T
	node   *nodetest.Node
	mirror *nodetest.Mirror
	ours   *nodetest.Conn
	peers  map[peer]*nodetest.Conn
	// omits, if set, says which commands are left out.
	omits func(command []string) bool
	// judge is the peer of the episode that is running.
	judge peer
	// compared counts the replies that agreed, and accepted those of them that
	// were no errors, by command.
	compared int
	accepted map[*dispatch.Spec]int
	// worked holds the templates that gave such a reply.
	worked map[*template]bool
}

// setUp returns the commands that empty a server, and give it the protocol and
// the thresholds that go with a seed.
func setUp(seed uint64) [][]string {
	thresholds := [...]string{"512 512 128 128 -2 100", "4 4 4 4 3 3", "0 0 0 0 1 1"}[seed/2%3]
	settings := []string{"CONFIG", "SET"}
	for i, name := range []string{"hash-max-listpack-entries", "set-max-intset-entries", "set-max-listpack-entries",
		"zset-max-listpack-entries", "list-max-listpack-size", "stream-node-max-entries"} {
		settings = append(settings, name, strings.Fields(thresholds)[i])
	}
	return [][]string{{"RESET"}, {"FLUSHALL"}, {"HELLO", fmt.Sprint(2 + seed%2)}, settings}
}

func (r *rig) replies(conn *nodetest.Conn, commands [][]string) []resp.Value {
	conn.SendWords(commands...)
	replies := make([]resp.Value, len(commands))
	for i := range replies {
		var err error
		if replies[i], err = conn.ReadValue(); err != nil {
			r.t.Fatalf("no reply to %.200q: %v", commands[i], err)
		}
	}
	return replies
}

func (r *rig) specOf(command []string) *dispatch.Spec {
	args := make([][]byte, len(command))
	for i, word := range command {
		args[i] = []byte(word)
	}
	return r.node.Engine.Table.Resolve(args)
}

// run returns what went wrong in an episode, or "".
func (r *rig) run(seed uint64, steps []step) string {
	prelude := setUp(seed)
	commands := slices.Concat(prelude, commandsOf(steps))
	origins := make([]*template, len(prelude), len(commands))
	for _, s := range steps {
		origins = append(origins, slices.Repeat([]*template{s.from}, len(s.commands))...)
	}
	ours, theirs := r.replies(r.ours, commands), r.replies(r.peers[r.judge], commands)
	var replicaErr error
	if r.mirror != nil {
		replicaErr = r.mirror.Check()
	}
	for i := len(prelude); i < len(commands); i++ {
		command, earlier := commands[i], commands[:i]
		if command[0] == "EXEC" {
			command, earlier = commands[i-1], commands[:i-2]
		}
		if isUnreliable(command) {
			break
		}
		spec := r.specOf(command)
		got, want := canonical(spec, command, ours[i]), canonical(spec, command, theirs[i])
		// Through a proxy, this error also names the setting that would allow the database.
		if got, _, _ = strings.Cut(got, ": the nodes' setting cluster-databases"); got == want {
			if r.compared++; ours[i].Type != '-' {
				r.accepted[spec]++
				r.worked[origins[i]] = true
			}
			continue
		}
		excused := (mismatch{command, want, got, r.askAfter(earlier)}).isKnown()
		switch {
		case excused:
		case r.judge == valkey:
			excused = r.redisAgrees(spec, commands[:i+1], got)
		default:
			excused = r.followsValkey(spec, command, commands[:i+1], origins[:i+1], got, want)
		}
		if !excused {
			return fmt.Sprintf("%.200s\n  %-9s %.400s\n  holdfast: %.400s", quoted.Join(command...), r.judge, want, got)
		}
		if !spec.Flags.Has(dispatch.ReadOnly) && (ours[i].Type != '-' || theirs[i].Type != '-') {
			break // From here on the data may differ.
		}
	}
	if replicaErr != nil {
		return replicaErr.Error()
	}
	return ""
}

// followsValkey reports whether our reply to the last of some commands differs from Redis's
// only because the peers differ. Valkey cannot run the episode, so it gets what it has of it.
func (r *rig) followsValkey(spec *dispatch.Spec, command []string, commands [][]string, origins []*template, ours, rediss string) bool {
	if matches(peersDiffer, command[0]+" ") {
		return true
	}
	var shared [][]string
	current := origins[len(origins)-1]
	for i, origin := range origins {
		if origin == nil || origin.only != redis || i == len(origins)-1 {
			shared = append(shared, commands[i])
		}
	}
	ask := func(p peer) string { return canonical(spec, command, r.replies(r.peers[p], shared)[len(shared)-1]) }
	if current.only == redis {
		// A spoilt command may have lost what was Redis's own. But a refusal is no proof of that.
		return ask(valkey) == ours && (ours[0] != '-' || rediss[0] == '-') && ours != "-ERR syntax error"
	}
	return ours[0] == '-' && rediss[0] == '-' || ask(valkey) != ask(redis)
}

// askAfter returns the ask of a mismatch that follows some commands.
func (r *rig) askAfter(earlier [][]string) func(probe ...string) string {
	return func(probe ...string) string {
		return r.replies(r.peers[r.judge], append(slices.Clone(earlier), probe))[len(earlier)].String()
	}
}

// redisAgrees asks Redis about the last of some commands, if it is one where Holdfast follows Redis.
func (r *rig) redisAgrees(spec *dispatch.Spec, commands [][]string, ours string) bool {
	last := len(commands) - 1
	return spec != nil && matches(followsRedis, spec.FullName()) && canonical(spec, commands[last], r.replies(r.peers[redis], commands)[last]) == ours
}

// shrink drops ever shorter runs of steps, as long as the episode still fails.
func (r *rig) shrink(seed uint64, steps []step, fault string) ([]step, string) {
	for size := len(steps) / 2; size > 0; size /= 2 {
		for end := len(steps); end >= size; end -= size {
			shorter := slices.Concat(steps[:end-size], steps[end:])
			if itsFault := r.run(seed, shorter); itsFault != "" {
				steps, fault = shorter, itsFault
			}
		}
	}
	return steps, fault
}

// newRig takes a connection to what is tested, or nil for a node with a replica.
func newRig(t *testing.T, ours *nodetest.Conn) *rig {
	r := &rig{t: t, node: nodetest.Start(t), ours: ours, accepted: map[*dispatch.Spec]int{}, worked: map[*template]bool{},
		peers: map[peer]*nodetest.Conn{
			valkey: nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Valkey)),
			redis:  nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Redis)),
		}}
	if ours == nil {
		r.mirror, r.ours = r.node.Mirror(), r.node.Dial()
	}
	return r
}

func TestRandomCommandsGetThePeersRepliesAndReachTheReplica(t *testing.T) {
	r := newRig(t, nil)
	grammars := []*grammar{readGrammar(t, valkey), readGrammar(t, redis)}
	if *onlyJudge != "redis" {
		r.runEpisodes(valkey, grammars[0], *episodes)
	}
	if *onlyJudge != "valkey" {
		r.runEpisodes(redis, grammars[1], (*episodes+2)/3)
	}
	t.Logf("%d replies agreed", r.compared)
	if !t.Failed() && *episodes >= 300 && *onlyJudge == "" {
		r.checkCoverage(grammars)
	}
}

func (r *rig) runEpisodes(judge peer, g *grammar, count uint64) {
	r.judge = judge
	for seed, failures := *firstSeed, 0; seed < *firstSeed+count && failures < mostFailures; seed++ {
		steps := (&generator{grammar: g, Rand: rand.New(rand.NewPCG(seed, 0)), judge: judge}).episode(stepsPerEpisode)
		steps = slices.DeleteFunc(steps, func(s step) bool { return r.omits != nil && slices.ContainsFunc(s.commands, r.omits) })
		fault := r.run(seed, steps)
		if fault == "" {
			continue
		}
		failures++
		steps, fault = r.shrink(seed, steps, fault)
		var story strings.Builder
		for _, command := range commandsOf(steps) {
			fmt.Fprintf(&story, "%.200s\n", quoted.Join(command...))
		}
		r.t.Errorf("seed %d: %s\nafter %s and:\n%s", seed, fault, setUp(seed)[2:], &story)
	}
}

// checkCoverage makes sure that a new command on keys gets a template, and
// that a template for one peer is not just refused by both sides.
func (r *rig) checkCoverage(grammars []*grammar) {
	for _, g := range grammars {
		for _, t := range slices.Concat(g.families...) {
			if t.only != bothPeers && !r.worked[t] {
				r.t.Errorf("the template %s %s gave no valid command", t.only, strings.Join(t.words, " "))
			}
		}
	}
	for _, spec := range r.node.Engine.Table.All() {
		if len(spec.Keys) > 0 && r.accepted[spec] == 0 && !matches(notCompared, spec.FullName()) {
			r.t.Errorf("no template in testdata gave a valid %s", spec.FullName())
		}
	}
}
