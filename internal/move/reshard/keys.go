package reshard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// keysPerDrop bounds how long either side of a Settle keeps its stripe.
const keysPerDrop = 256

var errTargetKeepsNoFiles = errors.New("the source's shard keeps its data on disk and the target's does not, " +
	"so a restart would lose what moved: give the target's nodes appendonly or a save point")

// errFewerDatabases holds even while the other databases are empty, as clients may be about to use them.
func errFewerDatabases(source, target int) error {
	return fmt.Errorf("the source has %d databases and the target only %d: give all nodes the same cluster-databases", source, target)
}

// Review takes each view before the engine obeys it, and returns the open slots that it must hold.
func (m *Mover) Review(v migration.View) slots.Set {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.obeyed = v
	held := m.ledger.Review(v)
	if held.Len() > 0 {
		m.learnt.Wake()
	}
	return held
}

func (m *Mover) obeyedView() migration.View {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.obeyed
}

func (m *Mover) issue(slot slots.Slot, settling *migration.Doubt) (message.Ticket, string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ticket, addr, err := m.ledger.Issue(slot, settling)
	ticket.Clock = m.Engine.Stamper.Latest()
	return ticket, addr, err
}

func (m *Mover) callSettle(ctx context.Context, addr string, request message.SettleRequest) (message.SettleReply, error) {
	reply, err := control.Settle.Do(ctx, m.Client, addr, request)
	m.Engine.Stamper.Hear(reply.Clock)
	return reply, err
}

func (m *Mover) doubts() []*migration.Doubt {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ledger.Doubts()
}

// A shipment is the keys of one MIGRATE.
type shipment struct {
	*Mover
	slot   slots.Slot
	ticket message.Ticket
	addr   string
}

// Ship implements dispatch.Escort.
func (m *Mover) Ship(slot slots.Slot) (dispatch.Shipment, error) {
	ticket, addr, err := m.issue(slot, nil)
	return &shipment{m, slot, ticket, addr}, err
}

func (s *shipment) Ticket() []byte {
	text, _ := json.Marshal(s.ticket) // It has only numbers and text.
	return text
}

func (s *shipment) Confirm(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reply, err := s.callSettle(ctx, s.addr, message.SettleRequest{Ticket: s.ticket, Slot: s.slot})
	// The slot was settled in this term, which secured the log.
	if last := s.secured.Load(); err == nil && !reply.OnDisk && (s.KeepsFiles() || last != nil && last.onDisk) {
		return dispatch.Refusal{Cause: errTargetKeepsNoFiles}
	}
	if ours := s.Engine.Data.Databases(); err == nil && max(reply.Databases, 1) < ours {
		return dispatch.Refusal{Cause: errFewerDatabases(ours, max(reply.Databases, 1))}
	}
	return err
}

func (s *shipment) Doubt(db int, keys [][]byte) {
	owned := make([][]byte, len(keys))
	for i, key := range keys {
		owned[i] = slices.Clone(key)
	}
	s.mu.Lock()
	s.ledger.Doubt(s.slot, db, owned)
	s.mu.Unlock()
	s.Refresh()
}

// Admit implements dispatch.Escort.
func (m *Mover) Admit(slot slots.Slot, text []byte) (ours bool, err error) {
	var ticket message.Ticket
	m.mu.Lock()
	defer m.mu.Unlock()
	if json.Unmarshal(text, &ticket) != nil || m.obeyed.Group == nil || ticket.Group != m.obeyed.Group.ID {
		return false, nil
	}
	m.Engine.Stamper.Hear(ticket.Clock)
	return true, m.intake.Admit(m.obeyed, slot, ticket)
}

// Secure implements dispatch.Escort.
func (m *Mover) Secure(offset log.Offset, failed func()) <-chan struct{} {
	v := m.obeyedView()
	if v.Shard == nil {
		failed()
		return nil
	}
	if m.secured.Load().covers(v.Shard.Epoch, offset) {
		return nil
	}
	done := make(chan struct{})
	go func() { // The command waits for it.
		defer close(done)
		ctx, cancel := context.WithTimeout(m.lifetime, securePatience(v))
		defer cancel()
		if _, err := m.secure(ctx, v.Shard.Epoch, offset); err != nil {
			failed()
		}
	}()
	return done
}

// securePatience outlasts the dropping of a silent replica.
func securePatience(v migration.View) time.Duration { return max(3*v.Group.DownAfter, 10*time.Second) }

// Prepare gets the shard's files ready for a slot that is about to open, so that no command
// waits for a first snapshot.
func (m *Mover) Prepare(ctx context.Context) (err error) {
	if v := m.currentView(); v.Shard != nil {
		_, err = m.persist(ctx, v.Shard.Epoch, m.Engine.Log.End())
	}
	return err
}

// settleAll resolves the doubts about open slots, whenever there are any.
func (m *Mover) settleAll(ctx context.Context) {
	for {
		v, err := m.await(ctx, func(v migration.View) bool { return v.Shard != nil && len(m.doubts()) > 0 })
		if err != nil {
			return
		}
		for _, doubt := range m.doubts() {
			if err := m.settle(ctx, v, doubt); err != nil {
				m.Logger.Debug("cannot settle an open slot yet", "slot", doubt.Slot, "cause", err)
				wakeup.Sleep(ctx, retryPause)
				continue
			}
			m.mu.Lock()
			m.ledger.Resolve(doubt)
			m.mu.Unlock()
			m.Refresh()
			m.learnt.Wake()
		}
	}
}

// settle has the target delete its copies of the doubtful keys. The slot is held meanwhile.
func (m *Mover) settle(ctx context.Context, v migration.View, doubt *migration.Doubt) error {
	data, stripe := m.Engine.Data, keyspace.StripeOf(doubt.Slot)
	drop := func(db int, keys [][]byte) (reply message.SettleReply, err error) {
		ticket, addr, err := m.issue(doubt.Slot, doubt)
		if err != nil {
			return reply, err
		}
		ctx, cancel := context.WithTimeout(ctx, securePatience(v))
		defer cancel()
		request := message.SettleRequest{Ticket: ticket, Slot: doubt.Slot, Drop: keys}
		if db != 0 {
			request.Drop, request.DropElsewhere = nil, map[int][][]byte{db: keys}
		}
		sameTarget := func(now migration.View) bool { return now.MigratesTo(doubt.Slot, ticket.Target) }
		m.while(ctx, sameTarget, func(ctx context.Context) {
			reply, err = m.callSettle(ctx, addr, request)
		})
		return reply, err
	}
	// No command that began before the hold is still running after this.
	data.Lock(stripe)
	end := m.Engine.Log.End()
	data.Unlock(stripe)
	// No key may leave that a failover would have undone.
	if _, err := m.secure(ctx, v.Shard.Epoch, end); err != nil {
		return err
	}
	reply, err := drop(0, nil)
	if err != nil || reply.Keys == 0 {
		return err
	}
	for keys := range slices.Chunk(doubt.Keys, keysPerDrop) {
		if _, err := drop(doubt.DB, keys); err != nil {
			return err
		}
	}
	for db := 0; doubt.Keys == nil && db < data.Databases(); db++ {
		for cursor, more := uint64(0), true; more && err == nil; more = cursor != 0 {
			var keys [][]byte
			data.Lock(stripe)
			cursor = data.ScanSlot(db, doubt.Slot, cursor, keysPerDrop, func(v *keyspace.Value) { keys = append(keys, slices.Clone(v.Key())) })
			data.Unlock(stripe)
			if len(keys) > 0 {
				_, err = drop(db, keys)
			}
		}
	}
	return err
}

func (m *Mover) answerSettle(ctx context.Context, request message.SettleRequest) (reply message.SettleReply, err error) {
	ticket := request.Ticket
	ctx, cancel := context.WithTimeout(ctx, newsPatience)
	defer cancel()
	if _, err := m.await(ctx, func(v migration.View) bool { return v.Group != nil && v.Group.Version >= ticket.Version }); err != nil {
		return reply, err
	}
	if err := m.Engine.AwaitWritable(ctx); err != nil {
		return reply, err
	}
	names := map[int][][]byte{0: request.Drop}
	maps.Copy(names, request.DropElsewhere)
	reply.Databases = m.Engine.Data.Databases()
	reply.Keys, err = m.Engine.DropKeys(request.Slot, names, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		err := m.intake.Admit(m.obeyed, request.Slot, ticket)
		if err == nil {
			m.intake.Spend(request.Slot, ticket)
		}
		return err
	})
	if err == nil {
		reply.OnDisk, err = m.secure(m.lifetime, ticket.Target, m.Engine.Log.End())
	}
	reply.Clock = m.Engine.Stamper.Latest()
	return reply, err
}

func (m *Mover) answerSlotEmpty(ctx context.Context, request message.SlotEmptyRequest) (bool, error) {
	if !m.Offer(request.Topology) {
		return false, message.Errorf(message.Refused, "this node is of another group")
	}
	ctx, cancel := context.WithTimeout(ctx, request.Topology.DownAfter)
	defer cancel()
	v, err := m.await(ctx, func(v migration.View) bool { return v.Group != nil && v.Group.Version >= request.Topology.Version })
	if err != nil {
		return false, err
	}
	asked := request.Topology.Owner(request.Slot)
	if request.Importer != 0 {
		asked = request.Topology.Shard(request.Importer)
	}
	if asked == nil || !v.Leads(asked.Epoch) {
		return false, message.Errorf(message.Unavailable, "this node is not the master of slot %d", request.Slot)
	}
	if err := m.Engine.AwaitWritable(ctx); err != nil {
		return false, err
	}
	if err := m.drain(ctx, slots.SetOf(slots.Range{First: request.Slot, Last: request.Slot})); err != nil {
		return false, err
	}
	data, stripe := m.Engine.Data, keyspace.StripeOf(request.Slot)
	data.Lock(stripe)
	keys, kept := data.SlotSize(request.Slot), m.Engine.ViewTokens(new(slots.SetOf(slots.Range{First: request.Slot, Last: request.Slot})))
	if request.Importer != 0 && asked.Importing.Peer(request.Slot) == 0 {
		// What is still on its way must not land if the slot is opened again.
		m.mu.Lock()
		m.intake.Spend(request.Slot, message.Ticket{Version: request.Topology.Version})
		m.mu.Unlock()
	}
	data.Unlock(stripe)
	if keys > 0 {
		return false, nil
	}
	if _, err = m.secure(ctx, asked.Epoch, m.Engine.Log.End()); err == nil {
		err = m.handOver(ctx, kept, request.Topology, heirOf(request, asked))
	}
	return err == nil, err
}
