package keyspace

import "github.com/holdfast-kv/holdfast/internal/store/offheap"

// maxSegmentsSkipped bounds one call of VisitDue that finds nothing.
const maxSegmentsSkipped = 512

// VisitDue goes on with a round through one stripe of a database, and visits the
// keys of one segment whose deadline or alarm is not after now. visit must remove
// its key, move that time on or call StaysDue, and may not change other keys. VisitDue returns
// how many keys it read, and whether the round is complete.
func (k *Keyspace) VisitDue(db, stripe int, now int64, visit func(*Value)) (examined int, done bool) {
	p := k.part(db, stripe).Load()
	if p == nil || p.withDeadline+p.withAlarm == 0 {
		return 0, true
	}
	for skipped := 0; examined == 0 && skipped < maxSegmentsSkipped; skipped++ {
		t, from := &p.tables[p.dueCursor.table()], p.dueCursor.position()
		s := t.segment(from.hash())
		p.dueCursor = p.dueCursor.at(from.end(s))
		if s.earliest <= now && s.count > 0 && !k.Sheltered(slotAt(stripe, int(t.index))) {
			examined = p.visitDue(t, s, now, visit)
		}
		if p.dueCursor.table() == len(p.tables) {
			p.dueCursor = 0
			return examined, true
		}
	}
	return examined, false
}

// StaysDue has a later round visit the value again.
func (v *Value) StaysDue() { v.table.segment(v.hash).earliest = 1 }

func (p *part) visitDue(t *table, s *segment, now int64, visit func(*Value)) (examined int) {
	timed := make([]offheap.Ref, 0, splitBuckets)
	for _, bucket := range s.buckets() {
		if bucket&timedBit != 0 {
			refIn(bucket).Prefetch()
			timed = append(timed, refIn(bucket))
		}
	}
	// The segment is settled first, because a visit may merge it away.
	var v Value
	due := timed[:0]
	s.earliest = never
	for _, ref := range timed {
		v.attach(p, t, ref, 0)
		first := int64(never)
		for _, when := range [...]int64{v.Deadline(), v.Alarm()} {
			if when == 0 {
				continue
			}
			first = min(first, when)
			if when > now {
				s.earliest = min(s.earliest, when)
			}
		}
		if first <= now {
			due = append(due, ref)
		}
	}
	for _, ref := range due {
		v.view(p, t, ref)
		visit(&v)
	}
	return len(timed)
}
