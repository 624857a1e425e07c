package session

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Ledger holds a shard's receipts: for each session, that of the last frame which wrote. It
// changes only by records, so it is the same on every node that has the same log. The zero Ledger
// is empty, and safe for concurrent use.
type Ledger struct {
	// Board closes with the last account.
	Board        Board
	Reservations Reservations
	// accounts is replaced, never changed, under mu.
	accounts atomic.Pointer[map[Account]*book]
	mu       sync.Mutex
	// largeBytes counts the replies of the receipts that are above smallReceiptBytes.
	largeBytes atomic.Int64
}

// A book is one account's part of a Ledger.
type book struct {
	opening Generation
	keep    time.Duration
	// barred is the last frame that may not be decided. A Decide comes only by a link that is older
	// than its reservations, so this need not outlast the account.
	barred atomic.Uint64

	mu       sync.Mutex // guards the rest; a leaf
	receipts map[uint32]*receipt
	// latest spares a pipeline the lookup. It may be nil.
	latest *receipt
}

type receipt struct {
	session uint32
	frame   Frame
	count   int
	void    bool
	state   State
	replies []byte
}

func (r *receipt) largeBytes() int64 {
	if len(r.replies) <= smallReceiptBytes {
		return 0
	}
	return int64(len(r.replies))
}

func (l *Ledger) books() map[Account]*book {
	if books := l.accounts.Load(); books != nil {
		return *books
	}
	return nil
}

// Apply takes a record. It passes over one for an account that is not open, and a malformed one changes nothing.
func (l *Ledger) Apply(record Record) error {
	const headBytes = 9
	if len(record) < headBytes {
		return errMalformed
	}
	account, f := Account(order.Uint64(record[1:])), fields{rest: record[headBytes:]}
	switch b := l.books()[account]; record[0] {
	case openRecord:
		opening, keep := Generation(f.number()), time.Duration(min(f.number(), uint64(maxKeep.Milliseconds())))*time.Millisecond
		if !f.broken {
			l.replace(account, &book{opening: opening, keep: keep, receipts: map[uint32]*receipt{}})
		}
	case lapseRecord:
		l.replace(account, nil)
	case receiptRecord, voidRecord:
		next := receipt{session: uint32(f.number()), frame: Frame(f.number()), void: record[0] == voidRecord}
		if !next.void {
			next.count, next.state = int(uint32(f.number())), f.sized()
			next.replies = f.rest
		}
		if !f.broken {
			l.add(b, &next)
		}
	case releaseRecord:
		before, spared := Frame(f.number()), map[Frame]bool{}
		for len(f.rest) > 0 {
			spared[Frame(f.number())] = true
		}
		if !f.broken {
			l.release(b, func(frame Frame) bool { return frame < before && !spared[frame] })
		}
	case barRecord:
		if upTo := f.number(); b != nil {
			b.barred.Store(max(b.barred.Load(), upTo))
		}
	case reserveRecord, endRecord, decideRecord, forgetRecord:
		l.Reservations.apply(record[0], account, &f)
	case gapRecord, messageRecord, shardMessageRecord:
		// A message can follow the last lapse, and nothing would close the board again.
		if len(l.books()) > 0 {
			l.Board.apply(record[0], &f)
		}
	default:
		return errMalformed
	}
	if f.broken {
		return errMalformed
	}
	return nil
}

// replace opens an account afresh, or with nil closes it.
func (l *Ledger) replace(account Account, next *book) {
	l.mu.Lock()
	defer l.mu.Unlock()
	books := map[Account]*book{}
	maps.Copy(books, l.books())
	l.release(books[account], func(Frame) bool { return true })
	if books[account] = next; next == nil {
		delete(books, account)
	}
	if len(books) == 0 {
		l.Board.close()
	}
	l.accounts.Store(&books)
}

func (l *Ledger) add(b *book, next *receipt) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.latest
	if r == nil || r.session != next.session {
		if r = b.receipts[next.session]; r == nil {
			r = &receipt{session: next.session}
			b.receipts[next.session] = r
		}
		b.latest = r
	}
	large := r.largeBytes()
	if r.frame != next.frame || next.void {
		if r.frame, r.void, r.state, r.replies = next.frame, next.void, r.state[:0], r.replies[:0]; large > 0 {
			r.replies = nil
		}
	}
	if r.count = next.count; len(next.state) > 0 {
		r.state = append(r.state[:0], next.state...)
	}
	if r.replies = append(r.replies, next.replies...); r.largeBytes() != large {
		l.largeBytes.Add(r.largeBytes() - large)
	}
}

// Void is Progress.Sign for a frame whose replies cannot be given again, as when they were cut short.
func (l *Ledger) Void(to Record, account Account, session ID, frame Frame) Record {
	l.add(l.books()[account], &receipt{session: uint32(session), frame: frame, void: true})
	return appendVoid(to, account, uint32(session), frame)
}

func (l *Ledger) release(b *book, settled func(Frame) bool) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latest = nil
	for session, r := range b.receipts {
		if settled(r.frame) {
			l.largeBytes.Add(-r.largeBytes())
			delete(b.receipts, session)
		}
	}
}

// A Standing is how safe the log is that a link has found.
type Standing struct {
	// Committed says that all which earlier links ran is, and that the master takes writes: a receipt
	// acknowledges its write, which an inherited log may have on fewer replicas than that needs.
	Committed bool
	// InSync says that the whole in-sync set has it, which in async mode is more.
	InSync bool
	// Sealed says that the link's Seal is committed. The driver logs that once an answer is Later.
	Sealed bool
}

// Answer answers an inquiry on a link that has had its Welcome. By then no earlier link can run the frame.
func (l *Ledger) Answer(account Account, inquiry *Message, log Standing) Message {
	committed := log.Committed && (log.InSync || !l.Reservations.decided(Attempt{account, inquiry.Frame}))
	answer := Message{Kind: Answer, Session: inquiry.Session, Frame: inquiry.Frame}
	b := l.books()[account]
	if b == nil {
		answer.Outcome = Unknown
		return answer
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch r := b.receipts[uint32(inquiry.Session)]; {
	case r == nil || r.frame != inquiry.Frame:
		if inquiry.Flags&Inherited != 0 && !log.Sealed {
			answer.Outcome = Later
		}
	case !committed:
		answer.Outcome = Later
	case r.void:
		answer.Outcome = Unknown
	default:
		answer.Count, answer.Note, answer.Body = r.count, slices.Clone(r.state), slices.Clone(r.replies)
	}
	return answer
}

// Seal returns a record that changes nothing. Until an epoch has committed something, a restart of
// the shard may go on from a longer log of the last epoch, in which a frame has run after all.
func Seal(account Account) Record { return beginRecord(nil, releaseRecord, account, 0) }

// Release returns the record that drops the receipts which a Beat has settled, or nil if there are none.
func (l *Ledger) Release(account Account, beat *Message) Record {
	b := l.books()[account]
	if b == nil {
		return nil
	}
	open := map[Frame]bool{}
	for rest := beat.Body; len(rest) >= 8; rest = rest[8:] {
		open[Frame(order.Uint64(rest))] = true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(slices.Collect(maps.Values(b.receipts)), func(r *receipt) bool { return r.frame < beat.Frame && !open[r.frame] }) {
		return nil
	}
	// An open frame without a receipt is listed too: it may get one before the record is logged.
	record := beginRecord(nil, releaseRecord, account, uint64(beat.Frame))
	for _, frame := range slices.Sorted(maps.Keys(open)) {
		record = binary.AppendUvarint(record, uint64(frame))
	}
	return record
}

// HasAccounts reports whether any is open.
func (l *Ledger) HasAccounts() bool { return len(l.books()) > 0 }

// Size counts the accounts, the receipts, and the bytes of their replies.
func (l *Ledger) Size() (accounts, receipts int, bytes int64) {
	for _, b := range l.books() {
		b.mu.Lock()
		accounts, receipts = accounts+1, receipts+len(b.receipts)
		for _, r := range b.receipts {
			bytes += int64(len(r.replies))
		}
		b.mu.Unlock()
	}
	return accounts, receipts, bytes
}

// Snapshot returns the records that rebuild the ledger, each after its length. No record may be applied meanwhile.
func (l *Ledger) Snapshot() (saved []byte) {
	var record Record
	save := func() { saved = append(binary.AppendUvarint(saved, uint64(len(record))), record...) }
	books := l.books()
	for _, account := range slices.Sorted(maps.Keys(books)) {
		b := books[account]
		record = appendOpen(record[:0], account, b.opening, b.keep)
		save()
		if barred := Frame(b.barred.Load()); barred != 0 {
			record = appendBar(record[:0], account, barred)
			save()
		}
		for _, session := range slices.Sorted(maps.Keys(b.receipts)) {
			if r := b.receipts[session]; r.void {
				record = appendVoid(record[:0], account, session, r.frame)
			} else {
				record = append(appendReceipt(record[:0], account, session, r.frame, r.count, r.state), r.replies...)
			}
			save()
		}
	}
	for record = range l.Board.records {
		save()
	}
	for record = range l.Reservations.records {
		save()
	}
	return saved
}

// Load undoes Snapshot.
func Load(saved []byte) (*Ledger, error) {
	l := new(Ledger)
	for f := (fields{rest: saved}); len(f.rest) > 0; {
		if err := l.Apply(f.sized()); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Adopt replaces the contents by those of another ledger, which is of no more use.
func (l *Ledger) Adopt(other *Ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts.Store(other.accounts.Load())
	l.largeBytes.Store(other.largeBytes.Load())
	l.Board.adopt(&other.Board)
	l.Reservations.adopt(&other.Reservations)
}
