package session

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

// A modelBoard has every message since it opened at a position, and forgets none.
type modelBoard struct {
	opened Position
	posted []Bulletin
}

func (m *modelBoard) last() Position { return m.opened + Position(len(m.posted)) }

// since applies the documented limits.
func (m *modelBoard) since(heard Position) (missed []Bulletin, whole bool) {
	if m.opened == 0 || heard < m.opened || heard > m.last() {
		return nil, false
	}
	missed, total := m.posted[heard-m.opened:], 0
	for _, b := range missed {
		size := 64 + len(b.Channel) + len(b.Message)
		if total += size; size > 1<<20 || total > 8<<20 {
			return nil, false
		}
	}
	return missed, true
}

func (m *modelBoard) compare(t *testing.T, b *Board, heard Position) {
	t.Helper()
	want, wantWhole := m.since(heard)
	got, whole := b.Since(heard)
	if b.Last() != m.last() || whole != wantWhole || len(got) != len(want) || len(got) > 0 && !reflect.DeepEqual(got, want) {
		t.Fatalf("at %d, since %d: %d messages, whole %t; want at %d: %d, %t", b.Last(), heard, len(got), whole, m.last(), len(want), wantWhole)
	}
}

//test:sequential
func TestBoardAgreesWithAModel(t *testing.T) {
	const account = 7
	text := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // It never fails.
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var master, replica Ledger
		var model modelBoard
		both := func(record Record) {
			mustApply(t, &master, record)
			mustApply(t, &replica, record)
		}
		for range 200 {
			switch choice := rng.IntN(100); {
			case model.opened == 0:
				both(appendOpen(nil, account, 1, time.Minute))
				both(master.Board.Open())
				if model.opened = master.Board.Last(); model.opened == 0 {
					t.Fatal("the board stays closed")
				}
			case choice == 0:
				both(beginRecord(nil, lapseRecord, account))
				model = modelBoard{}
			case choice < 5:
				loaded, err := Load(master.Snapshot())
				if err != nil {
					t.Fatal(err)
				}
				replica.Adopt(loaded)
			default:
				size := 1 + rng.IntN(100)
				if choice == 5 {
					size = maxBulletinBytes - bulletinBytes - 3 + rng.IntN(2)
				} else if choice < 30 {
					size = 1 + rng.IntN(maxBulletinBytes-100)
				}
				from := text[rng.IntN(1000):]
				bulletin := Bulletin{Sharded: rng.IntN(2) == 0, Channel: from[:3], Message: from[3:][:size]}
				want := bulletin
				want.Position = model.last() + 1
				mustApply(t, &replica, master.Board.Post(nil, &bulletin))
				if model.posted = append(model.posted, want); bulletin.Position != want.Position {
					t.Fatalf("seed %d: posted at %d, want %d", seed, bulletin.Position, want.Position)
				}
			}
			heard := Position(max(0, int(model.last())+1-rng.IntN(100)))
			model.compare(t, &master.Board, heard)
			model.compare(t, &replica.Board, heard)
		}
	}
}

// A command may have seen the board open, and be logged after the lapse.
func TestAMessageThatFollowsTheLastLapseOpensNoBoard(t *testing.T) {
	const account = 7
	var master, replica Ledger
	for _, record := range []Record{appendOpen(nil, account, 1, time.Minute), master.Board.Open(), beginRecord(nil, lapseRecord, account)} {
		mustApply(t, &master, record)
		mustApply(t, &replica, record)
	}
	for _, size := range []int{1, maxBulletinBytes} {
		mustApply(t, &replica, master.Board.Post(nil, &Bulletin{Message: make([]byte, size)}))
		if master.Board.IsOpen() || replica.Board.IsOpen() {
			t.Errorf("after %d bytes the board is open: %t at the master, %t at its replica", size, master.Board.IsOpen(), replica.Board.IsOpen())
		}
	}
}
