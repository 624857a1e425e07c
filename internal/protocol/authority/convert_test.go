package authority

import (
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func TestASingleShardGrowsOnlyOnceItsConversionIsDone(t *testing.T) {
	state, a, b, _, spare := shard(t)
	mustRefuse := func(command Command, cause string) {
		t.Helper()
		if _, err := state.Apply(command); !message.Is(err, message.Refused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal with %q", err, cause)
		}
	}
	start := func(run topology.Member, port, converted int) Command {
		command := register(run, port)
		request := &command.Register.Request
		request.Level, request.Cluster, request.Converted = topology.SupportedLevel, converted > 0, converted
		return command
	}
	convert, end := Command{Group: "g", Convert: &topology.Conversion{Databases: 16}}, Command{Group: "g", Convert: &topology.Conversion{Done: true}}
	grow := Command{Group: "g", Edit: &Edit{Request: message.EditRequest{Op: message.Meet, Node: spare.Node}}}
	mustRefuse(grow, "run: holdfast convert")
	mustRefuse(convert, "feature level")

	raise := &RaiseLevel{Level: topology.LevelConversion, Version: state.Groups["g"].Version}
	reloaded, stale := member(2, 2), member(5, 1)
	state = mustApply(t, state, Command{Group: "g", RaiseLevel: raise}, convert, end, start(reloaded, 2, 16), start(stale, 5, 0), proposeSet(1, a, 2, a, reloaded))
	if group := state.Groups["g"]; group.Cluster || !group.Conversion.Running() || group.Unconverted(b.Node) || group.Node(stale.Node) != nil {
		t.Fatalf("before the hand-over, the group is %+v", group)
	}
	handover := appoint(2, reloaded)
	handover.Appoint.InSync = append(handover.Appoint.InSync, a)
	state = mustApply(t, state, begin(3, 0), handover)
	if group := state.Groups["g"]; !group.Cluster || group.Shards[0].InSync.Has(a) {
		t.Fatalf("after it, the group is %+v", group)
	}
	mustRefuse(grow, "still becoming a cluster")
	if group := mustApply(t, state, end, convert, start(member(4, 2), 4, 16), grow).Groups["g"]; len(group.Shards) != 2 {
		t.Errorf("in the end, the group is %+v", group)
	}
}
