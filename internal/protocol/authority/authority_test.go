package authority

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func member(node, run int) topology.Member {
	return topology.Member{Node: topology.NodeID(fmt.Sprintf("%040d", node)), Run: topology.RunID(fmt.Sprintf("%040d", run))}
}

func register(m topology.Member, port int) Command {
	return Command{Group: "g", Register: &Register{
		Request:    message.RegisterRequest{Member: m, Host: "h", Port: port, CommitMode: topology.Sync},
		NewGroupID: "id", DownAfter: time.Second,
	}}
}

func proposeSet(epoch topology.Epoch, master topology.Member, version topology.Version, members ...topology.Member) Command {
	return Command{Group: "g", SetInSync: &message.SetInSyncRequest{Shard: 1, Epoch: epoch, Master: master, Version: version, Members: members}}
}

func begin(version topology.Version, replaces topology.Epoch) Command {
	return Command{Group: "g", Begin: &Begin{Shard: 1, InSync: version, Replaces: replaces, Failover: topology.Failover{Kind: topology.Automatic}}}
}

func appoint(epoch topology.Epoch, master topology.Member) Command {
	return Command{Group: "g", Appoint: &Appoint{Shard: 1, Epoch: epoch, Master: master, InSync: []topology.Member{master}}}
}

func mustApply(t interface{ Fatal(...any) }, state State, commands ...Command) State {
	for _, command := range commands {
		var err error
		if state, err = state.Apply(command); err != nil {
			t.Fatal(err)
		}
	}
	return state
}

// shard returns a at epoch 1, with b in sync at version 2, c not in sync, and a spare.
func shard(t interface{ Fatal(...any) }) (state State, a, b, c, spare topology.Member) {
	a, b, c, spare = member(1, 1), member(2, 1), member(3, 1), member(4, 1)
	return mustApply(t, State{}, register(a, 1), register(b, 2), register(c, 3), register(spare, 4),
		Command{Group: "g", Create: &Create{Shards: [][]topology.NodeID{{a.Node, b.Node, c.Node}}}},
		proposeSet(1, a, 1, a, b)), a, b, c, spare
}

func TestEveryChangeIsACompareAndSet(t *testing.T) {
	state, a, b, c, spare := shard(t)
	for name, commands := range map[string][]Command{
		"an old version of the set":           {proposeSet(1, a, 1, a)},
		"a proposal that was withdrawn":       {proposeSet(1, a, 2, a, b), proposeSet(1, a, 2, a, b, c)},
		"another epoch":                       {proposeSet(2, a, 2, a)},
		"a restarted master":                  {proposeSet(1, member(1, 2), 2, a)},
		"a run that is not registered":        {proposeSet(1, a, 2, a, member(3, 2))},
		"a node of no shard":                  {proposeSet(1, a, 2, a, spare)},
		"a frozen set":                        {begin(2, 0), proposeSet(1, a, 2, a)},
		"a failover for a set that has moved": {proposeSet(1, a, 2, a), begin(2, 0)},
		"a second failover":                   {begin(2, 0), begin(2, 0)},
		"an appointment with no failover":     {appoint(2, b)},
		"a second appointment":                {begin(2, 0), appoint(2, b), appoint(2, a)},
		"a failover that has given way":       {begin(2, 0), begin(2, 2), appoint(2, b)},
		"a winner that has restarted":         {begin(2, 0), register(member(2, 2), 2), appoint(2, b)},
	} {
		before := mustApply(t, state, commands[:len(commands)-1]...)
		if after, err := before.Apply(commands[len(commands)-1]); !errors.Is(err, ErrStale) || after.Groups["g"] != before.Groups["g"] {
			t.Errorf("%s: got %v, want ErrStale and no change", name, err)
		}
	}
}

func TestMistakesAreRefusedWithTheirCause(t *testing.T) {
	state, a, b, _, spare := shard(t)
	changed := func(change func(*Command)) Command {
		command := register(member(9, 1), 9)
		change(&command)
		return command
	}
	for cause, command := range map[string]Command{
		"belongs to the group with id": changed(func(c *Command) { c.Register.Request.GroupID = "other" }),
		"cluster-enabled no":           changed(func(c *Command) { c.Register.Request.Cluster = true }),
		"without spaces":               changed(func(c *Command) { c.Group = "my master" }),
		"no address":                   changed(func(c *Command) { c.Register.Request.Host = "h\r\n" }),
		"must hold the master":         proposeSet(1, a, 2, b),
		"twice":                        proposeSet(1, a, 2, a, b, b),
		"created already":              {Group: "g", Create: &Create{Shards: [][]topology.NodeID{{spare.Node}}}},
		"no node has registered":       {Group: "nobody", Create: &Create{}},
	} {
		if _, err := state.Apply(command); !message.Is(err, message.Refused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal with %q", err, cause)
		}
	}
}

func TestNodesThatSwapAddressesKeepTheirPlaces(t *testing.T) {
	state, a, b, _, _ := shard(t)
	half := mustApply(t, state, register(member(1, 2), 2))
	if !half.Groups["g"].Node(b.Node).Displaced {
		t.Error("two nodes have one address")
	}
	group := mustApply(t, half, register(member(2, 2), 1)).Groups["g"]
	if diff := cmp.Diff(state.Groups["g"].Shards, group.Shards); diff != "" || group.Node(a.Node).Displaced || group.Node(b.Node).Displaced {
		t.Errorf("nodes %+v\n%s", group.Nodes, diff)
	}
}

func TestBlankNodeTakesThePlaceOfTheOneAtItsAddress(t *testing.T) {
	state, a, b, _, _ := shard(t)
	blank := member(9, 1)
	state = mustApply(t, state, register(blank, 2))
	if shard := state.Groups["g"].Shard(1); !shard.Has(blank.Node) || !shard.InSync.Has(b) || shard.InSync.HasNode(blank.Node) {
		t.Fatalf("want it as a replica, and the set untouched: %+v", shard)
	}
	if group := mustApply(t, state, proposeSet(1, a, 2, a)).Groups["g"]; group.Node(b.Node) != nil || group.Shard(1).Has(b.Node) {
		t.Errorf("the old node is not forgotten: %+v", group)
	}
}

func TestInvariantsHoldWhateverIsProposed(t *testing.T) {
	anyMember := rapid.Custom(func(t *rapid.T) topology.Member {
		return member(rapid.IntRange(1, 6).Draw(t, "node"), rapid.IntRange(1, 2).Draw(t, "run"))
	})
	rapid.Check(t, func(t *rapid.T) {
		state, _, _, _, _ := shard(t)
		for range 40 {
			before := state.Groups["g"]
			untouched, s := before.Clone(), before.Shard(1)
			command := rapid.SampledFrom([]Command{
				register(anyMember.Draw(t, "registers"), rapid.IntRange(1, 5).Draw(t, "port")),
				proposeSet(s.Epoch, s.Master, s.InSync.Version, append(rapid.SliceOfN(anyMember, 0, 2).Draw(t, "set"), s.Master)...),
				begin(s.InSync.Version, runningEpoch(s)),
				appoint(before.Epoch, anyMember.Draw(t, "winner")),
			}).Draw(t, "command")
			state, _ = state.Apply(command)
			if diff := cmp.Diff(untouched, before); diff != "" {
				t.Fatalf("an earlier state was changed:\n%s", diff)
			}
			checkInvariants(t, before, state.Groups["g"])
		}
	})
}

func checkInvariants(t *rapid.T, before, after *topology.Group) {
	old, s := before.Shard(1), after.Shard(1)
	if s.Epoch < old.Epoch || s.InSync.Version < old.InSync.Version || s.Master != old.Master && s.Epoch == old.Epoch || !s.InSync.Has(s.Master) {
		t.Fatalf("from %+v to %+v", old, s)
	}
	seen := map[topology.NodeID]bool{}
	for _, id := range s.Nodes() {
		if after.Node(id) == nil || seen[id] {
			t.Fatalf("the shard has %s, which is unknown or listed twice", id)
		}
		seen[id] = true
	}
	for _, m := range s.InSync.Members {
		if !seen[m.Node] {
			t.Fatalf("%s is in sync, but not in the shard", m.Node)
		}
	}
}

// The files were written by the first release, and must never be regenerated.
func TestFormatOneStillReplays(t *testing.T) {
	log, err := os.Open("testdata/format-1.log")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var replayed State
	for lines := bufio.NewScanner(log); lines.Scan(); {
		command, err := Decode[Command](lines.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		replayed = mustApply(t, replayed, command)
	}
	data, err := os.ReadFile("testdata/format-1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	restored, err := Decode[State](data)
	if diff := cmp.Diff(restored, replayed, cmpopts.IgnoreFields(topology.Group{}, "LastShard")); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if s := restored.Groups["g"].Shard(1); s.Master != member(2, 1) || s.Epoch != 2 || s.Failover.Epoch != 3 || s.Slots[0].Last != 16383 {
		t.Errorf("restored %+v", s)
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	if _, err := Decode[Command]([]byte(`{"format":5,"value":{"group":7}}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestAStoredRegisterKeepsTheLimitOfItsFormat(t *testing.T) {
	old := register(member(1, 1), 1)
	current := Command{Group: "g", Register: NewRegister(old.Register.Request, "id", time.Second)}
	for _, c := range []struct {
		command      Command
		nodes        int
		format, want string
	}{
		{old, 999, `{"format":1,`, "<nil>"},
		{old, 1000, `{"format":1,`, "1000 nodes, which is the limit"},
		{current, 1999, `{"format":2,`, "<nil>"},
		{current, 2000, `{"format":2,`, "2000 nodes, which is the limit"},
	} {
		entry, _ := Encode(c.command)
		command, err := Decode[Command](entry)
		if err == nil {
			_, err = State{Groups: map[string]*topology.Group{"g": {Nodes: make([]topology.Node, c.nodes)}}}.Apply(command)
		}
		if !strings.HasPrefix(string(entry), c.format) || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %d nodes: got %v from %.12s", c.nodes, err, entry)
		}
	}
}
