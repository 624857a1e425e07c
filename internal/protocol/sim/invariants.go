package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// An Invariant names a promise.
type Invariant string

// Those up to Deadlock are checked at every step, and the rest in drills or at the end of a run.
const (
	// LostWrite: a copy that must hold an acknowledged write lacks it.
	LostWrite Invariant = "lost-write"
	// UndoneRead: likewise for a write that only a read has shown.
	UndoneRead Invariant = "undone-read"
	// SilentLoss: a shard went on from less than it acknowledged, and no loss shows until it is acknowledged.
	SilentLoss Invariant = "silent-loss"
	// UnchosenLoss: a shard went on without proof that it has every write, though its operator had not chosen that.
	UnchosenLoss Invariant = "unchosen-loss"
	// OverwrittenCopy: a node with files dropped an acknowledged write that the group lacks.
	OverwrittenCopy Invariant = "overwritten-copy"
	// UnfiledMove: a key left a shard with files for one whose files lacked it.
	UnfiledMove Invariant = "unfiled-move"
	// OldHistory: sentinels that were put back went on, though a node had shown them a later topology.
	OldHistory Invariant = "old-history"
	// StaleRead: a read lacks a write that was shown before it was sent.
	StaleRead Invariant = "stale-read"
	// TwoMasters: two processes would answer for one key at one instant.
	TwoMasters Invariant = "two-masters"
	// EpochFell: an epoch was given twice, or a node took part in one that it had left behind.
	EpochFell Invariant = "epoch-fell"
	// TooFewCopies: a write was acknowledged on fewer replicas than min-replicas-to-write.
	TooFewCopies Invariant = "too-few-copies"
	// BarredMaster: a replica with replica-priority 0 was promoted, though no operator insisted.
	BarredMaster Invariant = "barred-master"
	// WrongLayout: a single shard's master served as a node of a cluster, or the other way round.
	WrongLayout Invariant = "wrong-layout"
	// RanTwice: a command through a proxy took effect twice, or got the reply of another execution than that which did.
	RanTwice Invariant = "ran-twice"
	// RanAfterAll: a command took effect, though a proxy had let its client know that it did not run.
	RanAfterAll Invariant = "ran-after-all"
	// OutOfOrder: a command through a proxy overtook an earlier one of its client.
	OutOfOrder Invariant = "out-of-order"
	// WrongReply: a proxy's client got a reply that no single server could have given it.
	WrongReply Invariant = "wrong-reply"
	// GaveUp: a proxy failed a command or closed a client, or an account lapsed, with no excuse.
	GaveUp Invariant = "gave-up"
	// Unbounded: a receipt is too large, or receipts or accounts outlast their use.
	Unbounded Invariant = "unbounded"
	// MissedMessage: a subscriber missed a message, and was not closed.
	MissedMessage Invariant = "missed-message"
	// Deadlock: an attempt waited for keys out of the order of the shards.
	Deadlock Invariant = "deadlock"
	// HalfApplied: some writes of a command or transaction took effect, and others never did.
	HalfApplied Invariant = "half-applied"
	// NotSerializable: no one order of all commands, which keeps to real time, gives their results.
	NotSerializable Invariant = "not-serializable"
	// LastingReservation: a reservation or a decision outlasted its attempt.
	LastingReservation Invariant = "lasting-reservation"
	// NoService: the group did not become whole after the faults.
	NoService Invariant = "no-service"
	// Hanging: a command got neither an answer nor a closed connection.
	Hanging Invariant = "hanging"
	// Leftover: a node kept keys of a slot that its shard does not own.
	Leftover Invariant = "leftover"
	// SlowRecovery: a single fault stopped writes for longer than the docs say.
	SlowRecovery Invariant = "slow-recovery"
	// FalseAlarm: a master that worked was replaced.
	FalseAlarm Invariant = "false-alarm"
	// FailedCommand: a planned change gave a client an error, or a second redirection.
	FailedCommand Invariant = "failed-command"
	// Panicked: the product, or the simulator, panicked.
	Panicked Invariant = "panic"
)

// A Violation is a broken invariant.
type Violation struct {
	Invariant Invariant
	At        time.Duration
	Detail    string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("%s at %.4fs: %s", v.Invariant, v.At.Seconds(), v.Detail)
}

func (w *world) violate(invariant Invariant, format string, args ...any) {
	if only := w.options.Only; !w.ended && (only == "" || only == invariant) {
		violation := &Violation{invariant, w.now, fmt.Sprintf(format, args...)}
		w.logf(nil, "VIOLATION %v", violation)
		w.violation, w.ended = violation, true
	}
}

// An oracle sees everything, and judges by what clients were told and by what the copies
// hold. It takes no protocol's word for either.
type oracle struct {
	*world
	keys [keyCount]promise
	// changed asks for checkCopies.
	changed bool

	// floors has, for each node's directory, the epoch below which it has promised to stay out.
	floors map[topology.NodeID]topology.Epoch
	// epochs has, for each run, the latest epoch in which it has taken part.
	epochs map[*node]topology.Epoch
	// staleGuards are for the purges of each shard.
	staleGuards [maxHosts]guard
	// keptAtPurges has what each shard's masters had set aside of the keys that they purged.
	keptAtPurges [maxHosts][]data
	// history has what clients were told, in groups with proxies.
	history []*operation
	excuses
}

// A promise is what clients may rely on for one key. Each value holds the next.
type promise struct {
	// shown is the newest value that a client has seen, and acknowledged the newest that it wrote.
	shown, acknowledged *value
	// replicated is what every in-sync copy must hold in async mode too: what a migration brought.
	replicated *value
	// pardons counts the times that a loss was excused.
	pardons int
}

// A claim is what the oracle notes of a command.
type claim struct {
	// floor was shown when the command was sent, after so many pardons.
	floor   *value
	pardons int
	// void says that it ran on a master whose writes were already given up.
	void  bool
	shard topology.ShardID
}

func newOracle(w *world) *oracle {
	return &oracle{world: w, floors: map[topology.NodeID]topology.Epoch{}, epochs: map[*node]topology.Epoch{}}
}

func (o *oracle) sent(c *command) {
	c.claim = claim{floor: o.keys[c.key].shown, pardons: o.keys[c.key].pardons}
}

func (o *oracle) ran(n *node, c *command) {
	if pardons := o.keys[c.key].pardons; pardons != c.claim.pardons {
		c.claim = claim{pardons: pardons}
	}
	c.claim.shard = n.place.Shard.ID
	c.claim.void = n.place.Shard.Epoch <= o.abandoned[n.place.Shard.ID]
	o.tookPart(n, n.place.Shard.Epoch)
}

func (o *oracle) answered(n *node, c *command) {
	p := &o.keys[c.key]
	if c.isWrite {
		c.result.acknowledged = true
	}
	if c.claim.void || c.claim.pardons != p.pardons {
		return
	}
	switch {
	case !c.isWrite && !c.result.holds(c.claim.floor):
		o.violate(StaleRead, "%s read %v = %v, though %v was shown before", n.name, c.key, c.result, c.claim.floor)
	case c.result.holds(p.shown):
		o.changed = o.changed || c.result != p.shown
		o.reveal(p, c.result)
		p.shown = c.result
	case !p.shown.holds(c.result):
		o.lacks(n.name, c.key, c.result, p.shown)
	}
	if c.isWrite && c.result.holds(p.acknowledged) {
		p.acknowledged = c.result
	}
	if c.isWrite && c.result.copies <= o.minReplicas(c.claim.shard) {
		o.violate(TooFewCopies, "%s acknowledged %v, of which there are %d copies", n.name, c.result, c.result.copies)
	}
}

// minReplicas is the documented minimum. The default falls with the number of replicas.
func (o *oracle) minReplicas(shard topology.ShardID) int {
	switch {
	case o.setup.mode != topology.Sync:
		return 0
	case o.setup.minReplicas >= 0:
		return o.setup.minReplicas
	case o.thinned[shard]:
		return 0
	}
	return min(1, o.setup.replicas-1)
}

func (o *oracle) lacks(who string, k key, has, needed *value) {
	if acknowledged := o.keys[k].acknowledged.shared(needed); !has.holds(acknowledged) {
		o.violate(LostWrite, "%s has %v = %v, which lacks the acknowledged %v", who, k, has, acknowledged)
	}
	o.violate(UndoneRead, "%s has %v = %v, which lacks %v that a client has seen", who, k, has, needed)
}

func (o *oracle) loaded(n *node) {
	o.changed = true
	for _, v := range n.data {
		for ; v != nil; v = v.before {
			v.copies++
		}
	}
}

// checkCopies requires every member of the in-sync set in Raft to hold what was shown of
// its shard's keys. A dead run counts with what it had, for it might have been promoted.
func (o *oracle) checkCopies() {
	if !o.changed {
		return
	}
	o.changed = false
	group := o.truth()
	for i := range group.Shards {
		shard := &group.Shards[i]
		own := keysIn(shard.Slots)
		for _, member := range shard.InSync.Members {
			n, complete := o.runs[member.Run], o.completeCopy(shard, member)
			for k := range key(keyCount) {
				needed := o.keys[k].shown
				if o.setup.mode == topology.Async && member != shard.Master {
					needed = o.keys[k].replicated
				}
				switch {
				case !own.has(k):
				case !n.data[k].holds(needed):
					o.lacks(n.name, k, n.data[k], needed)
				case complete != nil && !complete.data[k].holds(needed):
					o.lacks("the disk of "+n.name, k, complete.data[k], needed)
				}
			}
		}
	}
}

// completeCopy returns a member's files, if the docs say that a restart from them loses nothing.
func (o *oracle) completeCopy(shard *topology.Shard, member topology.Member) *image {
	files := o.runs[member.Run].disk.synced
	switch {
	case files == nil || files.FinalOf == "":
		return nil
	// It went on from these files, and syncs all that it acknowledges.
	case member == shard.Master && o.runs[member.Run].settings.persistence == always && files.Origin == o.runs[member.Run].origin && o.alone[shard.ID] == shard.Epoch:
	case files.FinalOf != member.Run:
		return nil
	case o.setup.mode == topology.Async && (member != shard.Master || files.Position.Epoch != shard.Epoch):
		return nil
	}
	return files
}

// checkServing follows each event of a node. A paused process counts, as it would answer
// if it woke now.
func (o *oracle) checkServing(n *node) {
	if !n.leased() {
		return
	}
	if asCluster := n.setup.cluster || n.place.Layout != 0; asCluster != n.place.Group.Cluster {
		o.violate(WrongLayout, "%s serves with cluster-enabled=%t", n.name, asCluster)
	}
	for _, h := range o.nodeHosts {
		if other := h.node; other != n && n.own&^n.held&other.own&^other.held != 0 && !other.dead && other.leased() {
			o.violate(TwoMasters, "%s at epoch %d and %s at epoch %d serve the same key", n.name, n.place.Shard.Epoch, other.name, other.place.Shard.Epoch)
		}
	}
}

// promised notes that a node has answered a fence.
func (o *oracle) promised(n *node, fence, asked topology.Epoch) {
	if id := n.place.Self.Node; fence >= asked && (n.place.Shard == nil || n.place.Shard.Epoch < asked) {
		o.floors[id] = max(o.floors[id], asked)
	}
}

// tookPart notes that a node has served, or acknowledged a master.
func (o *oracle) tookPart(n *node, epoch topology.Epoch) {
	if floor := max(o.epochs[n], o.floors[n.place.Self.Node]); epoch < floor {
		o.violate(EpochFell, "%s takes part in epoch %d, after %d", n.name, epoch, floor)
	}
	o.epochs[n] = epoch
}

// committed follows each change of the group in Raft.
func (o *oracle) committed(before, after *topology.Group, p *proposal) {
	o.changed = true
	if o.rollback.active() {
		o.committedInRollback(before, after, p)
		return
	}
	o.checkLossesStay(before, after, p)
	if settle := p.command.Settle; settle != nil {
		o.alone[settle.Shard] = 0
	}
	for i := 0; before != nil && i < len(after.Shards); i++ {
		shard := &after.Shards[i]
		old := before.Shard(shard.ID)
		if old == nil {
			continue
		}
		for _, id := range shard.Replicas {
			if old.Failover != nil && !old.Has(id) {
				o.latecomers = append(o.latecomers, latecomer{id, old.Failover.Epoch})
			}
		}
		if p.command.Edit != nil && len(shard.Replicas) < len(old.Replicas) {
			o.thinned[shard.ID] = true
		}
		if shard.Master != old.Master || shard.Epoch != old.Epoch {
			if shard.Epoch <= old.Epoch || slices.ContainsFunc(before.Shards, func(s topology.Shard) bool { return s.Epoch == shard.Epoch }) {
				o.violate(EpochFell, "shard %d has a master at epoch %d, which is not new", shard.ID, shard.Epoch)
			}
			if n := o.runs[shard.Master.Run]; n.settings.priority == 0 && shard.Master.Node != old.Master.Node && old.Failover.Kind != topology.Forced {
				o.violate(BarredMaster, "%s is appointed", n.name)
			}
			o.appointed(old, shard, p.author)
		}
		for k := range key(keyCount) {
			if (keysIn(shard.Slots) &^ keysIn(old.Slots)).has(k) {
				o.keys[k].replicated = o.keys[k].shown
				if p.command.EndMigration != nil {
					o.checkFiled(k, before.Owner(k.slot()), shard)
				}
			}
		}
	}
}

func (o *oracle) checkLossesStay(before, after *topology.Group, p *proposal) {
	if before == nil || p.command.AcknowledgeLoss != nil {
		return
	}
	for _, loss := range before.OpenLosses() {
		if now := after.LossOf(loss.Shard); now == nil || now.Acknowledged {
			o.violate(SilentLoss, "the loss of shard %d no longer shows, and nobody has acknowledged it", loss.Shard)
		}
	}
}

// checkLeftovers ends a run. Old files, or an operator's choice, can bring keys back.
func (o *oracle) checkLeftovers() {
	for _, h := range o.nodeHosts {
		if n := h.node; n.place.Led() != nil && n.data.keys()&^n.own != 0 && !o.rewound {
			o.violate(Leftover, "%s has %v, and its shard owns %v", n.name, n.data, n.place.Shard.Slots)
		}
	}
}
