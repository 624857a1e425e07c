package role

import (
	"cmp"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A Step is something that the driver does. It takes the steps of one plan in order, and
// finishes a plan before it asks for the next. Commands, acknowledgements and probes may
// come between any two.
type Step string

// The steps of a change of role.
const (
	// Register has the node announce itself to the sentinels, and does not wait.
	Register Step = "register"
	// Resign ends the node's term, or its link to a master.
	Resign Step = "resign"
	// CloseClients closes every client's connection.
	CloseClients Step = "close-clients"
	// Remember returns once the topology is on disk, or cannot be stored.
	Remember Step = "remember"
	// Lead begins the term of the Appointment, or gives it the news of its epoch.
	Lead Step = "lead"
	// Assume calls Place.Assume, and has commands obey the result.
	Assume Step = "assume"
	// Quiesce waits until no command runs under an earlier place.
	Quiesce Step = "quiesce"
	// Follow links the node to its shard's master.
	Follow Step = "follow"
	// SetAside saves the node's data to a file of its own, unless it has no keys. Then it calls
	// Place.Kept and asks for a new plan. It does not wait, and tries until it succeeds.
	SetAside Step = "set-aside"
	// Reconsider asks for a new plan, now that the data stands still.
	Reconsider Step = "reconsider"
)

// The steps of a fence, beside Quiesce.
const (
	// Pause sets Place.Paused.
	Pause Step = "pause"
	// Drain waits until the replicas have the whole log, or the request's CatchUp has passed.
	Drain Step = "drain"
	// Cut raises the commit.Fence. A master loses its lease, and a replica its link.
	Cut Step = "cut"
	// Stand calls Place.RaiseFence, and has commands obey the result.
	Stand Step = "stand"
	// LimitPause calls Place.EndPause after down-after-milliseconds, and does not wait.
	LimitPause Step = "limit-pause"
	// Store returns once the fence is on disk.
	Store Step = "store"
)

// Reconcile plans how the node acts on its newest topology.
func (p *Place) Reconcile(group *topology.Group, data Copy) (Assignment, []Step) {
	next := p.assignment(group)
	if !p.mustKeep(next, data) {
		return next, p.stepsTo(next)
	}
	if next.Duty = Waiting; p.still() {
		return next, append(p.stepsTo(next), SetAside)
	}
	return next, append(p.stepsTo(next), Reconsider)
}

func (p *Place) stepsTo(next Assignment) []Step {
	group, steps := next.Group, make([]Step, 0, 8)
	if !next.Registered {
		steps = append(steps, Register)
	}
	if p.mustReload(next) {
		steps = append(steps, Reload)
	}
	// A deposed master loses its lease and its held replies before all else. Its clients
	// go before the commands that they have waiting can be answered by a replica.
	deposed := p.Duty == Leading && next.Duty != Leading
	if deposed {
		steps = append(steps, Resign)
	}
	if !group.Cluster && (p.Duty == Leading) != (next.Duty == Leading) || deposed && p.outgrown(group) {
		steps = append(steps, CloseClients)
	}
	if next.Duty == Leading {
		if MustRemember(p.Led(), next.Shard) {
			steps = append(steps, Remember)
		}
		return append(steps, Lead, Assume)
	}
	if steps = append(steps, Assume); deposed {
		steps = append(steps, Quiesce)
	}
	// Until Assume, ROLE said "master", as it may on a spare, or the sentinels did. Their
	// clients ask only once, so those that came meanwhile would go on to read stale data.
	unnamed := p.namedIn(p.Group) && !p.namedIn(group)
	if !group.Cluster && (deposed || unnamed || p.Duty == Spare && next.Duty != Spare) {
		steps = append(steps, CloseClients)
	}
	if next.Duty == Following {
		return append(steps, Follow)
	}
	return append(steps, Resign)
}

// Assume puts an assignment into effect.
func (p *Place) Assume(next Assignment) {
	p.WasMaster = p.WasMaster || p.namedIn(p.Group)
	p.Assignment = next
	p.newcomer, p.lastShard = p.newcomer && p.still(), cmp.Or(shardIn(next.Group, p.Self), p.lastShard)
	p.Paused = p.Paused && p.Duty == Leading && p.Fenced()
}

// PlanFence returns the steps after which the node answers control.Fence or
// control.Handover with its Report.
func (p *Place) PlanFence(request message.HandoverRequest) ([]Step, error) {
	switch {
	case request.Node != p.Self.Node:
		return nil, message.Errorf(message.Refused, "this node is %s, not %s", p.Self.Node, request.Node)
	case p.Shard != nil && p.Shard.Epoch >= request.Epoch:
		return nil, nil
	case request.Epoch <= p.Fence:
		return []Step{Store}, nil
	case p.Duty != Leading:
		return []Step{Cut, Stand, Store}, nil
	case request.CatchUp > 0 && !p.Fenced():
		return []Step{Pause, Quiesce, Drain, Cut, Stand, Quiesce, LimitPause, Store}, nil
	}
	return []Step{Cut, Stand, Quiesce, LimitPause, Store}, nil
}

// RaiseFence stops a replica from following, and pauses a master.
func (p *Place) RaiseFence(epoch topology.Epoch) {
	p.Fence = epoch
	switch p.Duty {
	case Leading:
		p.Paused = true
	case Following:
		p.Duty = Waiting
	}
}

// EndPause keeps writes from waiting for ever if no verdict follows the fence at an
// epoch. The lack of a lease then ends them.
func (p *Place) EndPause(epoch topology.Epoch) {
	p.Paused = p.Paused && !(p.Fence == epoch && p.Fenced())
}

// StepDown returns what a node that is Leaving asks of the sentinels, if anything.
func (p *Place) StepDown() (message.FailoverRequest, bool) {
	if p.Duty != Leading || len(p.Shard.InSync.Members) == 1 {
		return message.FailoverRequest{}, false
	}
	return message.FailoverRequest{Group: p.Group.Name, Shard: p.Shard.ID, Epoch: p.Shard.Epoch}, true
}

// SteppedDown reports whether the failover that the node asked for has ended.
func (p *Place) SteppedDown(request message.FailoverRequest) bool {
	return p.Shard == nil || p.Shard.Epoch > request.Epoch
}
