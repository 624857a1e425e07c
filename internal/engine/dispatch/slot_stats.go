package dispatch

import (
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/slots"
)

type slotTable [slots.Count]slotCounters

type slotCounters struct {
	nanoseconds, bytesIn, bytesOut atomic.Int64
}

// SlotLoad is what the commands on one slot have taken.
type SlotLoad struct {
	Time              time.Duration
	BytesIn, BytesOut int64
}

func countsSlots(settings *config.Node) bool {
	return settings.ClusterEnabled && settings.SlotStats != config.SlotMetrics{}
}

func (s *slotCounters) add(spent cost, wanted config.SlotMetrics) {
	if wanted.CPU {
		s.nanoseconds.Add(int64(spent.time))
	}
	if wanted.Net {
		s.bytesIn.Add(spent.requestBytes)
		s.bytesOut.Add(spent.replyBytes)
	}
}

// SlotLoad returns a slot's counts.
func (m *Meters) SlotLoad(slot slots.Slot) SlotLoad {
	table := m.slots.Load()
	if table == nil {
		return SlotLoad{}
	}
	s := &table[slot]
	return SlotLoad{time.Duration(s.nanoseconds.Load()), s.bytesIn.Load(), s.bytesOut.Load()}
}

// ForgetSlots sets the counts of all slots to zero, except those that are to be kept.
func (m *Meters) ForgetSlots(kept *slots.Set) {
	table := m.slots.Load()
	if table == nil {
		return
	}
	for slot := range slots.Slot(slots.Count) {
		if s := &table[slot]; !kept.Has(slot) && m.SlotLoad(slot) != (SlotLoad{}) {
			s.nanoseconds.Store(0)
			s.bytesIn.Store(0)
			s.bytesOut.Store(0)
		}
	}
}
