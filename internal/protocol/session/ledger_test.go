package session

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

type modelReceipt struct {
	frame          Frame
	count          int
	void           bool
	state, replies string
}

// A modelLedger has the receipts of each open account.
type modelLedger map[Account]map[ID]modelReceipt

func mustApply(t *testing.T, l *Ledger, record Record) {
	t.Helper()
	if err := l.Apply(record); err != nil {
		t.Fatal(err)
	}
}

// runFrame signs some of a frame's commands on a master, and gives the records to a replica.
func (m modelLedger) runFrame(t *testing.T, rng *rand.Rand, master, replica *Ledger, account Account, run *Message) {
	var p Progress
	var replies []byte
	receipt := modelReceipt{frame: run.Frame}
	for p.Begin(account, run); rng.IntN(5) > 0; p.Ran(len(replies)) {
		writes, start := rng.IntN(2) == 0, len(replies)
		if !p.Admits(writes, start) {
			return
		}
		if replies = append(replies, randomText(rng)...); rng.IntN(1000) == 0 {
			replies = append(replies, make([]byte, maxReceiptBytes)...)
		}
		if !writes {
			continue
		}
		var state State
		if rng.IntN(4) == 0 {
			state = randomText(rng)
			receipt.state = string(state)
		}
		mustApply(t, replica, p.Sign(nil, master, replies[:start], replies[start:], state))
		if receipt.count, receipt.replies = p.Count()+1, string(replies); len(replies) > maxReceiptBytes {
			receipt = modelReceipt{frame: run.Frame, void: true}
		}
		if m[account] != nil {
			m[account][run.Session] = receipt
		}
	}
}

func (m modelLedger) check(t *testing.T, l *Ledger) {
	t.Helper()
	var receipts int
	var size, large int64
	for account, sessions := range m {
		for id, r := range sessions {
			if receipts, size = receipts+1, size+int64(len(r.replies)); len(r.replies) > smallReceiptBytes {
				large += int64(len(r.replies))
			}
			got := l.Answer(account, &Message{Session: id, Frame: r.frame}, Standing{true, true, true})
			if got.Count != r.count || string(got.Note) != r.state || string(got.Body) != r.replies || (got.Outcome == Unknown) != r.void {
				t.Fatalf("frame %d has the answer %d, %d, and should have %d, void=%t", r.frame, got.Count, got.Outcome, r.count, r.void)
			}
			if later := l.Answer(account, &Message{Session: id, Frame: r.frame + 1}, Standing{true, true, true}); later.Count != 0 || later.Outcome != Proceed {
				t.Fatalf("frame %d never ran, and has the answer %d, %d", r.frame+1, later.Count, later.Outcome)
			}
		}
	}
	if a, r, s := l.Size(); a != len(m) || r != receipts || s != size || l.largeBytes.Load() != large {
		t.Fatalf("the size is %d, %d, %d, %d, and should be %d, %d, %d, %d", a, r, s, l.largeBytes.Load(), len(m), receipts, size, large)
	}
}

func TestLedgersAgreeWithAMap(t *testing.T) {
	for seed := range uint64(20) {
		rng, model := rand.New(rand.NewPCG(seed, 0)), modelLedger{}
		master, replica := new(Ledger), new(Ledger)
		log := func(record Record) {
			mustApply(t, master, record)
			mustApply(t, replica, record)
		}
		for frame := Frame(1); frame < 200; frame++ {
			switch account, choice := Account(rng.IntN(3)), rng.IntN(20); {
			case choice == 0:
				log(beginRecord(nil, lapseRecord, account))
				delete(model, account)
			case choice == 1, choice < 10 && model[account] == nil:
				log(appendOpen(nil, account, Generation(frame), time.Minute))
				model[account] = map[ID]modelReceipt{}
			case choice < 4:
				open, before := frame-Frame(rng.IntN(10)), len(model[account])
				beat := Message{Frame: frame - min(frame, Frame(rng.IntN(10))), Body: binary.LittleEndian.AppendUint64(nil, uint64(open))}
				maps.DeleteFunc(model[account], func(_ ID, r modelReceipt) bool { return r.frame < beat.Frame && r.frame != open })
				if record := master.Release(account, &beat); (record == nil) != (len(model[account]) == before) {
					t.Fatalf("seed %d: a beat settles %d receipts, and has the record %q", seed, before-len(model[account]), record)
				} else if record != nil {
					log(record)
				}
			case choice == 4:
				loaded, err := Load(master.Snapshot())
				if err != nil {
					t.Fatal(err)
				}
				replica.Adopt(loaded)
			default:
				model.runFrame(t, rng, master, replica, account, &Message{Session: 7<<32 | ID(rng.IntN(5)), Frame: frame})
			}
			model.check(t, master)
			model.check(t, replica)
		}
	}
}

func TestLargeReceiptsShareABudget(t *testing.T) {
	l, reply := new(Ledger), make([]byte, maxReceiptBytes)
	mustApply(t, l, appendOpen(nil, 1, 1, time.Minute))
	sign := func(id ID, reply []byte) Outcome {
		var p Progress
		run := &Message{Session: id, Frame: Frame(id)}
		p.Begin(1, run)
		p.Sign(nil, l, nil, reply, nil)
		return l.Answer(1, run, Standing{true, true, true}).Outcome
	}
	for id := range ID(maxLargeBytes / maxReceiptBytes) {
		if sign(id, reply) != Proceed {
			t.Fatalf("receipt %d is void", id)
		}
	}
	if large, small := sign(100, reply[:smallReceiptBytes+1]), sign(101, reply[:smallReceiptBytes]); large != Unknown || small != Proceed {
		t.Errorf("past the budget, a large receipt has the outcome %d, and a small one %d", large, small)
	}
	mustApply(t, l, l.Release(1, &Message{Frame: 1}))
	if sign(102, reply) != Proceed {
		t.Error("a release makes no room")
	}
}

func sampleRecords() []Record {
	return []Record{
		appendOpen(nil, 1, 2, time.Minute), append(appendReceipt(nil, 1, 3, 4, 2, State("state")), "+OK\r\n"...), appendVoid(nil, 1, 5, 6),
		beginRecord(nil, releaseRecord, 1, 9, 4), beginRecord(nil, lapseRecord, 1),
	}
}

func sampleLedger() *Ledger {
	l := new(Ledger)
	for _, record := range sampleRecords()[:3] {
		_ = l.Apply(record)
	}
	return l
}

func checkSnapshotLoads(t *testing.T, l *Ledger) {
	saved := l.Snapshot()
	if loaded, err := Load(saved); err != nil || !bytes.Equal(loaded.Snapshot(), saved) {
		t.Fatalf("the snapshot %q does not load as it was: %v", saved, err)
	}
}

func FuzzApply(f *testing.F) {
	for _, record := range sampleRecords() {
		for size := 8; size <= len(record); size++ {
			f.Add([]byte(record[:size]))
		}
	}
	f.Add([]byte(beginRecord(nil, openRecord, 1, 1, 1<<62+1<<43)))
	f.Fuzz(func(t *testing.T, record []byte) {
		l := sampleLedger()
		if err := l.Apply(record); err != nil && !bytes.Equal(l.Snapshot(), sampleLedger().Snapshot()) {
			t.Fatal("a malformed record has changed the ledger")
		}
		checkSnapshotLoads(t, l)
	})
}

func FuzzLoad(f *testing.F) {
	saved := sampleLedger().Snapshot()
	for size := range len(saved) + 1 {
		f.Add(saved[:size])
	}
	f.Fuzz(func(t *testing.T, saved []byte) {
		if l, err := Load(saved); err == nil {
			checkSnapshotLoads(t, l)
		}
	})
}

func FuzzHeader(f *testing.F) {
	sample := Message{Kind: Run, Flags: Bare, Outcome: Ask, Slot: 16383, Session: 1<<52 + 1, Frame: 1<<63 + 2, Count: 3, Layout: 5, Waited: time.Hour, Note: []byte("n"), Body: []byte("body")}
	var parsed Message
	noteBytes, bodyBytes := parsed.ParseHeader((*[HeaderBytes]byte)(sample.AppendHeader(nil)))
	if parsed.Note, parsed.Body = sample.Note[:noteBytes], sample.Body[:bodyBytes]; !reflect.DeepEqual(parsed, sample) {
		f.Fatalf("%+v is read as %+v", sample, parsed)
	}
	f.Add(sample.AppendHeader(nil))
	f.Add(bytes.Repeat([]byte{0xff}, HeaderBytes))
	f.Fuzz(func(t *testing.T, input []byte) {
		var header [HeaderBytes]byte
		var first, second Message
		copy(header[:], input)
		noteBytes, bodyBytes := first.ParseHeader(&header)
		second.ParseHeader((*[HeaderBytes]byte)(first.AppendHeader(nil)))
		if noteBytes < 0 || bodyBytes < 0 || first.Count < 0 || first.Slot > 16383 || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v, with %d and %d bytes, is read again as %+v", first, noteBytes, bodyBytes, second)
		}
	})
}
