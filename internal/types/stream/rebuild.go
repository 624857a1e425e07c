package stream

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// These bound a stream that goes in one RESTORE. Only that keeps its consumers' idle times.
const (
	maxWholeEntries = 1000
	maxWholeBytes   = 256 << 10
)

// IsLarge reports whether the stream, with its groups and its ledger, is too much for one RESTORE.
func (Type) IsLarge(v *keyspace.Value) bool {
	return v.Chunks() != nil && (Of(v).Len() > maxWholeEntries || v.Chunks().Bytes() > maxWholeBytes)
}

// Rebuild makes the key and the groups, adds the entries, makes some of them pending, fills
// the ledger, and last sets the counters.
func (Type) Rebuild(r *recipe.Writer, v *keyspace.Value) {
	s := Of(v)
	createEmpty(r, s)
	for group := range s.Groups() {
		createGroup(r, group)
	}
	gone := pendingButGone(s)
	isGone := func(id ID) bool {
		_, found := slices.BinarySearchFunc(gone, id, ID.Compare)
		return found
	}
	if len(gone) > 0 {
		// Only an entry that exists can be made pending, so those that are gone get stand-ins.
		// Trimming these away, unlike XDEL, leaves no trace that XSETID cannot undo.
		for _, id := range gone {
			r.Words("XADD", id.String(), "", "")
		}
		claimPending(r, s, isGone)
		releasePending(r, s)
		r.Words("XTRIM", "MAXLEN", "0")
		r.Words("XSETID", "0-0")
	}
	for entry := range s.Range(ID{}, MaxID(), false) {
		w := r.Begin("XADD", 1+2*entry.Len)
		w.BulkString(entry.ID.String())
		for field, value := range entry.Fields() {
			w.Bulk(field.Text(new(page.Digits)))
			w.Bulk(value.Text(new(page.Digits)))
		}
		if !r.End() {
			return
		}
	}
	claimPending(r, s, func(id ID) bool { return !isGone(id) })
	releasePending(r, s) // Again, so that those that are gone get their turns among the others.
	if ledger, found := s.Ledger(); found {
		fillLedger(r, ledger)
	}
	history := s.History()
	r.Words("XSETID", history.LastID.String(), "ENTRIESADDED", recipe.Decimal(history.EntriesAdded), "MAXDELETEDID", history.MaxDeleted.String())
}

func pendingButGone(s Stream) (ids []ID) {
	for group := range s.Groups() {
		for pending := range group.PendingFrom(ID{}) {
			if _, exists := s.Get(pending.ID); !exists {
				ids = append(ids, pending.ID)
			}
		}
	}
	slices.SortFunc(ids, ID.Compare)
	return slices.Compact(ids)
}

// createEmpty restores a stream that has at most an empty ledger, whose totals no command sets.
func createEmpty(r *recipe.Writer, s Stream) {
	empty := rdbio.Form{Code: codeStreamCounted, Version: rdbio.BaseVersion, Write: func(e *rdbio.Encoder, _ *keyspace.Value) {
		e.Count(0)
		writeOutline(e, Outline{})
		e.Count(0)
		if l, found := s.Ledger(); found {
			totals := l.Totals()
			totals.Added -= int64(l.byAge().len()) // fillLedger's messages count themselves.
			writeAux(e, ledgerField, func(e *rdbio.Encoder) { writeLedger(e, l.Retention(), totals) })
		}
	}}
	r.Words("RESTORE", "0", string(empty.AppendPayload(nil, nil)))
}

func fillLedger(r *recipe.Writer, l Ledger) {
	for producer := range l.senders() {
		for name, entry := range producer.sent() {
			r.Words("XIDMPRECORD", string(producer.name()), string(name), entry.String())
		}
	}
}

// releasePending releases the entries in their turns. XNACK passes over one that is neither there nor pending.
func releasePending(r *recipe.Writer, s Stream) {
	for group := range s.Groups() {
		for pending := range group.Released() {
			r.Words("XNACK", string(group.Name()), "FAIL", "IDS", "1", pending.ID.String(), "RETRYCOUNT", recipe.Decimal(pending.Deliveries), "FORCE")
		}
	}
}

func createGroup(r *recipe.Writer, group Group) {
	name, position := string(group.Name()), group.Position()
	r.Subcommand("XGROUP", "CREATE", name, position.LastID.String(), "MKSTREAM", "ENTRIESREAD", recipe.Decimal(position.EntriesRead))
	for consumer := range group.Consumers() {
		r.Subcommand("XGROUP", "CREATECONSUMER", name, string(consumer.Name()))
	}
}

// claimPending gives the chosen ones of the pending entries to their consumers.
func claimPending(r *recipe.Writer, s Stream, chosen func(ID) bool) {
	for group := range s.Groups() {
		for pending := range group.PendingFrom(ID{}) {
			if !pending.Released() && chosen(pending.ID) {
				r.Words("XCLAIM", string(group.Name()), string(pending.Owner.Name()), "0", pending.ID.String(),
					"TIME", recipe.Decimal(pending.Delivered), "RETRYCOUNT", recipe.Decimal(pending.Deliveries), "FORCE", "JUSTID")
			}
		}
	}
}
