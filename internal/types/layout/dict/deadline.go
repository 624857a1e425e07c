package dict

import "github.com/holdfast-kv/holdfast/internal/types/layout/page"

const (
	// KeepDeadline makes Put leave a key's deadline as it is.
	KeepDeadline = -1

	// timedFlag is added to the count of a packed table that has ever had a deadline. Valkey gives
	// such a hash its large form, so the settings no longer bound it, but maxTimedEntries does.
	timedFlag       = page.MaxPackedCount + 1
	maxTimedEntries = 32
)

// WasTimed reports whether a packed table has ever had a deadline.
func (d Dict) WasTimed() bool { return page.PackedCount(d.value) >= timedFlag }

func timedLimits() page.Limits {
	return page.Limits{Entries: maxTimedEntries, TextBytes: page.MaxTimedInline}
}

func (d Dict) markTimed() { page.SetPackedCount(d.value, page.PackedCount(d.value)|timedFlag) }

// SetDeadline gives a key that is there a deadline, or none for zero, and returns the one that it had.
func (d Dict) SetDeadline(key page.Cell, deadline int64) (old int64) {
	var p place
	d.find(&p, key)
	store, records, at := p.store, p.records, p.at
	mark, start := page.Second(records, at)
	if old = page.DeadlineAt(mark, records, start); old == deadline {
		return old
	}
	mark, body := page.Own(mark, records, start)
	size, ownBytes := 0, page.BodyEnd(mark, records, body)-body
	switch {
	case ownBytes > 1+page.MaxTimedInline:
		var text [page.MaxInline]byte
		d.Put(key, page.CellOf(text[:copy(text[:], records[body+1:body+ownBytes])]), deadline, page.Limits{})
		return old
	case store == nil && !timedLimits().Hold(d.Len(), len(records)+page.TimedBytes):
		d.Unpack()
		return d.SetDeadline(key, deadline)
	case deadline != 0:
		size = page.TimedBytes
	}
	d.value.Edit()
	if room := p.splice(start, body, size); deadline != 0 {
		mark = page.PutDeadline(room, deadline, mark, ownBytes)
	}
	if p.page.Edit()[at+1] = mark; store == nil {
		d.markTimed()
	}
	d.changed(store, 0, size-(body-start))
	return old
}

// Timed returns a key of a large table that has a hash and a deadline. There must be one.
func (d Dict) Timed(hash uint32, deadline int64) (found page.Cell) {
	store := d.value.Chunks()
	d.eachIn(store, d.table(store).Of(hash), func(key, _ page.Cell, when int64) bool {
		found = key
		return when != deadline || key.Hash() != hash
	})
	return found
}
