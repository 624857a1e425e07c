package hash

import (
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A field's deadline lies beside its value, and the value's alarm is the earliest of them. A packed
// hash is searched for that. A large one has a schedule, whose root ends the payload.

// MaxDeadline is the latest deadline of a field, in Unix milliseconds.
const MaxDeadline = 1<<48 - 1

func (h Hash) schedule() schedule {
	store := h.value.Chunks()
	return schedule{store, pagetree.Open(store, h.value.Payload()[dict.RootBytes:])}
}

// Deadline returns when a field expires, or zero for never.
func (h Hash) Deadline(field []byte) int64 {
	deadline, _ := h.Expiry(field)
	return deadline
}

// Expiry returns when a field expires, or zero for never, and whether the field is there.
func (h Hash) Expiry(field []byte) (deadline int64, found bool) {
	if h.value == nil {
		return 0, false
	}
	_, deadline, found = h.dict().Get(page.CellOf(field))
	return deadline, found && !h.hides(deadline)
}

// SetDeadline makes a field that is there expire at a time from 1 to MaxDeadline, or never for zero.
func (h Hash) SetDeadline(field []byte, deadline int64) {
	name := page.CellOf(field)
	h.retimed(name, h.dict().SetDeadline(name, deadline), deadline)
}

// Persist removes a field's deadline, and reports whether it had one.
func (h Hash) Persist(field []byte) bool {
	timed := h.value.Alarm() != 0 && h.Deadline(field) != 0
	if timed {
		h.SetDeadline(field, 0)
	}
	return timed
}

// NextToExpire appends the field with the earliest deadline to dst. The value
// must have an alarm.
func (h Hash) NextToExpire(dst []byte) []byte {
	var next page.Cell
	if h.value.Chunks() != nil {
		first := h.schedule().first()
		next = h.dict().Timed(first.hash(), first.deadline())
	} else {
		h.dict().Each(func(field, _ page.Cell, deadline int64) bool { next = field; return deadline != h.value.Alarm() })
	}
	return append(dst, next.Text(&h.value.Digits.Name)...)
}

// countHidden returns the number of fields that a view hides.
func (h Hash) countHidden() (count int) {
	if h.value.Chunks() != nil {
		return h.schedule().countUpTo(h.hiddenUpTo)
	}
	h.dict().Each(func(_, _ page.Cell, deadline int64) bool {
		if h.hides(deadline) {
			count++
		}
		return true
	})
	return count
}

// retimed follows each change of a field, with its deadlines before and after.
func (h Hash) retimed(field page.Cell, old, deadline int64) {
	alarm := h.value.Alarm()
	switch {
	case alarm == 0 && deadline == 0:
		return
	case h.value.Chunks() != nil && len(h.value.Payload()) == dict.RootBytes:
		h.startSchedule(field, deadline)
	case old == deadline:
		return
	case h.value.Chunks() != nil:
		h.reschedule(field.Hash(), old, deadline)
	}
	switch {
	case deadline != 0 && (alarm == 0 || deadline < alarm):
		h.value.SetAlarm(deadline)
	case old == alarm:
		h.value.SetAlarm(h.earliest())
	}
}

func (h Hash) startSchedule(field page.Cell, deadline int64) {
	s := createSchedule(h.value.Chunks(), h.value.Resize(dict.RootBytes + pagetree.RootBytes)[dict.RootBytes:])
	if h.value.Alarm() == 0 {
		s.add(dueOf(deadline, field.Hash()))
		return
	}
	// The hash was packed until now, so it has few fields.
	h.dict().Each(func(field, _ page.Cell, deadline int64) bool {
		if deadline != 0 {
			s.add(dueOf(deadline, field.Hash()))
		}
		return true
	})
}

func (h Hash) reschedule(hash uint32, old, deadline int64) {
	s := h.schedule()
	if old != 0 {
		s.remove(dueOf(old, hash))
	}
	if deadline != 0 {
		s.add(dueOf(deadline, hash))
	}
}

func (h Hash) earliest() (earliest int64) {
	if h.value.Chunks() != nil {
		return h.schedule().first().deadline()
	}
	h.dict().Each(func(_, _ page.Cell, deadline int64) bool {
		if deadline != 0 && (earliest == 0 || deadline < earliest) {
			earliest = deadline
		}
		return true
	})
	return earliest
}
