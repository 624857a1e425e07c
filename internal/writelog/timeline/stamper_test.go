package timeline

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/slots"
)

// A stampedLog tells what has been added since it was last asked, with times from an origin.
type stampedLog struct {
	Stamper
	t      *testing.T
	log    *log.Log
	reader *log.Reader
	origin Time
}

func newStampedLog(t *testing.T) *stampedLog {
	l := &stampedLog{t: t, log: log.New(1 << 20), origin: At(time.Now().Truncate(time.Second))}
	l.log.Enable()
	l.reader, _ = l.log.NewReader(0, 0)
	return l
}

func (l *stampedLog) write(now Time, tenure *Tenure) {
	if l.Due(l.origin+now, tenure) {
		l.Stamp(l.log, l.origin+now, tenure)
	}
}

func (l *stampedLog) expect(want string) {
	l.t.Helper()
	raw, _ := l.reader.Next()
	_, commands, _ := logstream.New(bytes.NewReader(raw), 1<<10, 1<<20).Next()
	var words []string
	for _, command := range commands {
		if memo, _ := log.MemoOf(command.Args); IsHolding(memo) {
			h, _ := ParseHolding(memo)
			words = append(words, fmt.Sprint("owns", h.Owned, strings.Repeat(" arrived", len(h.Arrived))))
		} else if stamp, _ := ParseStamp(memo); stamp.Fresh {
			words = append(words, fmt.Sprint("fresh ", int64(stamp.At-l.origin)))
		} else {
			words = append(words, fmt.Sprint(int64(stamp.At-l.origin)))
		}
	}
	if got := strings.Join(words, " "); got != want {
		l.t.Errorf("the log got %q, want %q", got, want)
	}
}

func tenureOf(version topology.Version, owned ...slots.Range) *Tenure {
	return &Tenure{Epoch: 1, Holding: Holding{Shard: 1, Version: version, Owned: owned}}
}

func TestStampsRiseAndFollowWhatTheNodeHasHeard(t *testing.T) {
	l, tenure := newStampedLog(t), tenureOf(1, slots.Range{Last: 5})
	l.write(0, tenure)
	l.write(Spacing-1, tenure)
	l.expect("0 owns[0-5]")
	l.write(Spacing, tenure)
	l.Divide(l.log, l.origin, tenure)
	l.expect("1000 1001")

	l.Hear(l.origin + 9000)
	l.Hear(l.origin + 2*MaxSkew)
	l.write(1500, tenure)
	l.write(5000, tenure)
	l.Tick(l.log, l.origin+6000, tenure)
	l.expect("9000")
	l.Tick(l.log, l.origin+idleSpacing, tenure)
	l.expect("500000")
}

func TestAStampSaysWhenTheTimesBeforeItAreWrong(t *testing.T) {
	l, tenure := newStampedLog(t), tenureOf(1, slots.Range{Last: 5})
	l.write(2*MaxSkew, tenure)
	l.Tick(l.log, l.origin+7, tenure)
	l.expect("120000000 owns[0-5] fresh 7 owns[0-5]")
	l.Interrupt()
	l.write(2000, tenure)
	l.expect("fresh 2000 owns[0-5]")
}

func TestTheLogSaysWhenSlotsHaveArrivedAndWhatBecameOfThem(t *testing.T) {
	l, empty, receiving := newStampedLog(t), tenureOf(1), tenureOf(2)
	receiving.Move = &topology.Migration{ID: 1, Target: 1, Slots: []slots.Range{{Last: 5}}}
	l.write(0, empty)
	l.write(10, receiving)
	l.Handover(l.log, l.origin+20, receiving)
	l.expect("0 owns[] 10 20 21 owns[] arrived")
	l.write(30, tenureOf(3, slots.Range{Last: 5}))
	l.write(40, receiving)
	l.expect("30 owns[0-5] 40")
	if blank := l.Blank(); blank == nil || *blank != 0 {
		t.Error("the shard was blank at ", blank)
	}
}

func TestAStampAllocatesNothing(t *testing.T) {
	l, tenure, now := newStampedLog(t), tenureOf(1, slots.Range{Last: 5}), Time(0)
	if allocations := testing.AllocsPerRun(100, func() { now += Spacing; l.write(now, tenure) }); allocations > 0 {
		t.Error(allocations)
	}
}

func FuzzAMemoIsReplayedOrRefused(f *testing.F) {
	f.Add([]byte("T\x01\x02\x03\x04\x05\x06\x00\x00\x00\x07"))
	f.Add([]byte(`H{"owned":[{"First":3,"Last":16384}]}`))
	f.Fuzz(func(_ *testing.T, memo []byte) {
		if s := new(Stamper); (IsStamp(memo) || IsHolding(memo)) && s.Replay(memo) == nil {
			slots.SetOf(s.holding.Owned...)
		}
	})
}
