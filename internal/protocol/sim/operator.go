package sim

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/slots"
)

// request has the operator ask the sentinels, and try for a while.
func (w *world) request(q question) {
	t := new(task)
	w.after(w.span(2), func() { t.cancelled = true })
	w.operator.ask(t, q, func(a answer) {
		if a.err != nil {
			w.logf(w.operator, "is refused: %v", a.err)
		}
	})
}

func (w *world) order(command authority.Command) { w.request(toCommit(command)) }

// failOver asks for another master in a host's shard.
func (w *world) failOver(h *host, acceptLoss bool) {
	shard := w.group().ShardOf(h.disk.id)
	if shard == nil {
		return
	}
	var target topology.NodeID
	if w.faulty && w.chance(0.5) {
		target = pick(w, shard.Nodes()...)
	}
	w.request(toFailOver(w.failoverRequest(shard, target, acceptLoss)))
}

// failoverRequest never lies about the old master.
func (w *world) failoverRequest(shard *topology.Shard, target topology.NodeID, acceptLoss bool) message.FailoverRequest {
	w.logf(w.operator, "asks to end epoch %d, accept-data-loss=%t", shard.Epoch, acceptLoss)
	if acceptLoss {
		w.oracle.accepted = append(w.oracle.accepted, shard.Epoch)
	}
	return message.FailoverRequest{
		Shard: shard.ID, Epoch: shard.Epoch, Target: target,
		AcceptDataLoss: acceptLoss, OldMasterStopped: acceptLoss && w.runs[shard.Master.Run].dead,
	}
}

// rescue does what status advises for a shard that has stopped, if it was right to stop.
func (w *world) rescue() {
	group, leader := w.group(), w.raft.leader
	for i := range group.Shards {
		shard := &group.Shards[i]
		if w.refill(shard); !w.runs[shard.Master.Run].dead || leader == nil || group.Dispute != nil || leader.known() != group || !w.oracle.mayStop(shard) {
			continue
		}
		if problem := leader.monitor.View().Shards[shard.ID].Problem; problem != "" && w.chance(0.2) {
			w.logf(w.operator, "reads: %s", problem)
			w.reach(shardStopped, nil)
			w.operator.askOnce(toFailOver(w.failoverRequest(shard, "", true)), func(answer) {})
		}
	}
}

// refill gives a spare to a shard that has too few nodes left to take writes.
func (w *world) refill(shard *topology.Shard) {
	missing := 1 + max(w.setup.minReplicas, 0)
	if w.setup.minReplicas < 0 && len(shard.Replicas) >= 2 {
		missing++
	}
	for _, h := range w.nodeHosts {
		if shard.Has(h.disk.id) {
			missing--
		}
	}
	// A blank node that has yet to register may inherit a place here.
	arriving := slices.ContainsFunc(w.nodeHosts, func(h *host) bool { return w.group().Node(h.disk.id) == nil })
	if h := pick(w, w.nodeHosts...); missing > 0 && !arriving && h.node.place.Duty == role.Spare && w.group().ShardOf(h.disk.id) == nil {
		w.operator.askOnce(toEdit(message.EditRequest{Op: message.Replicate, Node: h.disk.id, Peer: shard.Master.Node}), func(answer) {})
	}
}

func toEdit(request message.EditRequest) question {
	return toCommit(authority.Command{Edit: &authority.Edit{Request: request}})
}

// moveReplica takes a replica out of its shard and puts it into one, perhaps the same.
func (w *world) moveReplica(h *host) {
	group, id := w.group(), h.disk.id
	from, to := group.ShardOf(id), pick(w, group.Shards...)
	if h.node == nil || group.Node(id) == nil || from != nil && (from.Master.Node == id || len(from.Replicas) == 1) {
		return
	}
	w.logf(w.operator, "moves %s to shard %d", h.name, to.ID)
	replicate := func(answer) {
		w.request(toEdit(message.EditRequest{Op: message.Replicate, Node: id, Peer: to.Master.Node}))
	}
	if from != nil && from.ID == to.ID {
		w.operator.askOnce(toEdit(message.EditRequest{Op: message.Forget, Peer: id}), replicate)
	} else {
		replicate(answer{})
	}
}

// reshard moves some keys' slots to one shard, from whichever have them.
func (w *world) reshard() {
	group := w.group()
	target := pick(w, group.Shards...)
	move := topology.Move{Target: target.ID}
	for k := range key(keyCount) {
		if !keysIn(target.Slots).has(k) && w.chance(0.6) {
			move.Slots = append(move.Slots, slots.Range{First: k.slot(), Last: k.slot()})
		}
	}
	if len(move.Slots) > 0 && group.RunningJob() == nil {
		w.startJob(move)
	}
}

func (w *world) startJob(move topology.Move) {
	w.logf(w.operator, "moves slots %v to shard %d", move.Slots, move.Target)
	w.order(authority.Command{StartJob: &message.StartJobRequest{Token: fmt.Sprint(w.now), Moves: []topology.Move{move}}})
}

func (w *world) cancelJob() {
	if job := w.group().RunningJob(); job != nil {
		w.order(authority.Command{CancelJob: &message.CancelJobRequest{Job: job.ID}})
	}
}

func (w *world) acknowledgeLosses() {
	for _, loss := range w.group().OpenLosses() {
		w.order(authority.Command{AcknowledgeLoss: &message.AcknowledgeLossRequest{Shard: loss.Shard, Epoch: loss.Epoch}})
	}
}

// replaceShard never lies about the old master.
func (w *world) replaceShard(id topology.ShardID) {
	shard := w.group().Shard(id)
	if shard == nil || !w.runs[shard.Master.Run].dead || w.rollback.active() {
		return
	}
	request := message.ReplaceShardRequest{Shard: id, Epoch: shard.Epoch}
	for _, spare := range w.group().Spares() {
		request.Spares = append(request.Spares, spare.ID)
	}
	w.logf(w.operator, "gives shard %d to spares", id)
	w.oracle.accepted, w.oracle.thinned[id] = append(w.oracle.accepted, shard.Epoch), true
	w.request(func(s *sentinel, reply func(answer)) {
		if !s.leading {
			reply(answer{err: errNotLeader})
		} else if err := s.monitor.ReplaceShard(request); err != nil {
			reply(answer{err: err})
		} else {
			s.propose(authority.Command{ReplaceShard: &request}, reply)
		}
	})
}
