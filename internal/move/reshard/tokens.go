package reshard

import (
	"context"
	"iter"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// The tokens of HOLDFAST ONCE go with their slots. In a move of whole slots they travel as the memos
// that they are in the log: first those that the source has, and then each new one.

// pinTokens comes at each snapshot's point. Only the first has tokens to send: the tail finds the rest.
func (s *sender) pinTokens() iter.Seq[tokens.Record] {
	if s.tail.tokenSlots != nil {
		return slices.Values([]tokens.Record(nil))
	}
	s.tail.tokenSlots = new(slots.SetOf(s.attempt.Slots...))
	return s.Engine.ViewTokens(s.tail.tokenSlots)
}

func (s *sender) copyTokens(ctx context.Context, records iter.Seq[tokens.Record]) error {
	var memo []byte
	for r := range records {
		memo = log.AppendMemo(memo[:0], r, false)
		if err := s.emitMetered(ctx, memo); err != nil {
			return err
		}
	}
	return nil
}

// carriesToken reports whether a command of the log is the use of a token that moves.
func (t *tail) carriesToken(command resp.Command) bool {
	memo, _ := log.MemoOf(command.Args)
	return tokens.Record(memo).IsUse() && t.tokenSlots.Has(tokens.Record(memo).Slot())
}

// takeTokens imports those among the source's commands, and returns the rest.
func (r *receiver) takeTokens(data []resp.Command) (rest []resp.Command, err error) {
	var records []tokens.Record
	for _, command := range data {
		if memo, _ := log.MemoOf(command.Args); memo != nil {
			records = append(records, memo)
		}
	}
	if records == nil {
		return data, nil
	}
	return slices.DeleteFunc(slices.Clone(data), func(command resp.Command) bool {
		memo, _ := log.MemoOf(command.Args)
		return memo != nil
	}), r.importTokens(records)
}

func (r *receiver) importTokens(records []tokens.Record) error {
	return r.Engine.ImportTokens(records, func(state *dispatch.State) bool {
		return state.Transit != nil && state.Transit.Attempt == uint64(r.attempt.ID)
	})
}

// clear deletes what the target has in the attempt's slots.
func (r *receiver) clear(ctx context.Context, keys resp.Command) error {
	if err := r.apply(ctx, []resp.Command{keys}); err != nil {
		return err
	}
	return r.importTokens(r.Engine.DropOfTokens(slots.SetOf(r.attempt.Slots...)))
}

// While a slot moves key by key, a token stays where its command ran. A repeat finds it there: the
// source looks for it before it answers ASK, and a key that has left never returns. The side that
// gives the slot up hands its tokens over when it has no key left, and so can get no more.

// heirOf returns the shard that is about to have an open slot to itself, if asked gives that up for good.
func heirOf(request message.SlotEmptyRequest, asked *topology.Shard) *topology.Shard {
	switch group, slot := request.Topology, request.Slot; {
	case request.Importer == 0:
		return group.Shard(asked.Migrating.Peer(slot))
	case asked.Importing.Peer(slot) == 0:
		return group.Owner(slot)
	}
	return nil
}

// handOver returns nil once the heir's in-sync set has tokens that nothing can undo here.
func (m *Mover) handOver(ctx context.Context, records iter.Seq[tokens.Record], group *topology.Group, heir *topology.Shard) error {
	if heir == nil {
		return nil
	}
	send := func(page []byte) error {
		request := message.TokensRequest{Group: group.ID, Version: group.Version, Target: heir.Epoch, Page: page}
		_, err := control.Tokens.Do(ctx, m.Client, group.Node(heir.Master.Node).ControlAddr(), request)
		return err
	}
	sent := false
	for page := range tokens.Pages(records) {
		if err := send(page); err != nil {
			return err
		}
		sent = true
	}
	if !sent {
		return nil
	}
	return send(nil)
}

func (m *Mover) answerTokens(ctx context.Context, request message.TokensRequest) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, newsPatience)
	defer cancel()
	v, err := m.await(ctx, func(v migration.View) bool { return v.Group != nil && v.Group.Version >= request.Version })
	if err != nil {
		return false, err
	}
	if v.Group.ID != request.Group || !v.Leads(request.Target) {
		return false, message.Errorf(message.Unavailable, "this node is not the master that the tokens are for")
	}
	if len(request.Page) == 0 {
		_, err := m.secure(ctx, request.Target, m.Engine.Log.End())
		return err == nil, err
	}
	records, err := tokens.ReadPage(request.Page)
	if err == nil {
		err = m.Engine.AwaitWritable(ctx)
	}
	if err == nil {
		err = m.Engine.ImportTokens(records, func(state *dispatch.State) bool { return state.Epoch == request.Target })
	}
	return err == nil, err
}
