package failover

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// An electorate is a shard with the reports of those of its nodes that answered.
type electorate struct {
	group *topology.Group
	shard *topology.Shard
	// report returns nil for a node that did not.
	report        func(topology.NodeID) *message.Report
	manualRestart bool
}

// choose returns the next master and its in-sync set, or says why there is none.
func (e electorate) choose(failover topology.Failover) (authority.Appoint, error) {
	// A forced failover whose target or old master is lost must still end, for it has fenced the shard.
	if failover.Kind == topology.Forced && e.shard.Has(failover.Target) && !e.lost(failover.Target) {
		if choice, err := e.force(failover); err == nil || !e.lost(e.shard.Master.Node) || len(e.candidates(failover)) == 0 {
			return choice, err
		}
	}
	if candidates := e.candidates(failover); len(candidates) > 0 {
		return e.promote(slices.MinFunc(candidates, byPreference)), nil
	}
	if master := e.live(e.shard.Master); master != nil {
		// Every member's log is a prefix of its own, so the set stands.
		return authority.Appoint{Master: master.Member, InSync: e.shard.InSync.Members, LeaseSurrendered: e.surrendered()}, nil
	}
	return e.restart()
}

func (e electorate) lost(id topology.NodeID) bool {
	return e.group.Node(id).Down && e.report(id) == nil
}

// live returns the report of a member whose process still runs.
func (e electorate) live(member topology.Member) *message.Report {
	if report := e.report(member.Node); report != nil && report.Member == member {
		return report
	}
	return nil
}

func (e electorate) candidates(failover topology.Failover) []*message.Report {
	master := e.live(e.shard.Master)
	handover := failover.Kind == topology.Planned && master != nil
	var candidates []*message.Report
	for _, member := range e.shard.InSync.Members {
		replica := e.live(member)
		switch {
		case replica == nil || member == e.shard.Master || replica.Priority == 0:
		case handover && replica.Position.Offset < master.Position.Offset:
		case member.Node == failover.Target:
			return []*message.Report{replica}
		case !handover || failover.Target == "":
			candidates = append(candidates, replica)
		}
	}
	return e.unconvertedFirst(candidates)
}

func byPreference(a, b *message.Report) int {
	return cmp.Or(
		cmp.Compare(min(len(a.DiskError), 1), min(len(b.DiskError), 1)),
		cmp.Compare(a.Priority, b.Priority),
		cmp.Compare(b.Position.Offset, a.Position.Offset),
		cmp.Compare(a.Member.Run, b.Member.Run),
	)
}

// promote keeps the members whose logs are prefixes of the winner's. All are
// prefixes of the old master's, so offsets tell.
func (e electorate) promote(winner *message.Report) authority.Appoint {
	choice := authority.Appoint{Master: winner.Member, LeaseSurrendered: e.surrendered()}
	for _, member := range e.shard.InSync.Members {
		report := e.live(member)
		if report == nil || report.Position.Offset > winner.Position.Offset {
			continue
		}
		// A master that is shutting down would only hold up its successor.
		if leaving := member == e.shard.Master && report.Priority == 0; !leaving {
			choice.InSync = append(choice.InSync, member)
		}
	}
	master := e.live(e.shard.Master)
	if e.shard.CommitMode == topology.Async && e.group.Level >= topology.LevelLosses && (master == nil || longer(master, winner)) {
		choice.Warning = fmt.Sprintf("%s took over in commit-mode async without a hand-over: the newest acknowledged writes may be lost", e.addr(winner.Member.Node))
	}
	return choice
}

// surrendered holds if the master has stopped, and its own predecessor's lease is over.
func (e electorate) surrendered() bool {
	master := e.live(e.shard.Master)
	return master != nil && !master.AwaitingLease
}

func (e electorate) force(failover topology.Failover) (authority.Appoint, error) {
	target := e.report(failover.Target)
	if target == nil {
		return authority.Appoint{}, fmt.Errorf("%s does not answer, or is loading its data", e.addr(failover.Target))
	}
	if e.report(e.shard.Master.Node) == nil && !failover.OldMasterStopped {
		return authority.Appoint{}, fmt.Errorf("the old master %s cannot be told to stop, and may still be serving\n"+
			"Make sure that it is stopped, and add --old-master-is-stopped", e.addr(e.shard.Master.Node))
	}
	choice := e.alone(target, fmt.Sprintf("%s was promoted with --accept-data-loss: acknowledged writes may be lost", e.addr(failover.Target)))
	choice.LeaseSurrendered = e.surrendered()
	return choice, nil
}
