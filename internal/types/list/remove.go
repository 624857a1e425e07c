package list

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// RemoveRange removes the elements with indexes from start up to end.
func (l List) RemoveRange(start, end int, encoding *config.Encoding) {
	if start >= end {
		return
	}
	l.value.Edit()
	for start < end {
		var s spot
		l.seek(&s, start)
		count := min(end-start, s.count-s.index)
		if left := s.count - s.index - count; count <= left {
			l.replace(&s, s.skip(s.run, count), count, nil)
		} else {
			l.replace(&s, jointOf(s.run, s.count, s.count-left), count, nil)
		}
		end -= count
	}
	l.repack(encoding)
}

// Pop visits the element with an index below Len, and removes it.
func (l List) Pop(index int, visit func(element []byte), encoding *config.Encoding) {
	l.value.Edit()
	var s spot
	l.seek(&s, index)
	end := s.next(s.run)
	visit(l.text(between(s.run, s.joint, end)))
	l.replace(&s, end, 1, nil)
	l.repack(encoding)
}

// RemoveEqual removes up to limit elements that equal element, from an index on,
// and returns their number.
func (l List) RemoveEqual(element []byte, index, limit int, encoding *config.Encoding) (removed int) {
	l.value.Edit()
	wanted := itemOf(page.CellOf(element))
	for index < l.Len() && removed < limit {
		var s spot
		l.seek(&s, index)
		index += s.count - s.index
		count := l.removeEqualInPage(&s, &wanted, limit-removed)
		index, removed = index-count, removed+count
	}
	l.repack(encoding)
	return removed
}

// removeEqualInPage closes up the elements that stay, and then cuts out the gap that is left.
func (l List) removeEqualInPage(s *spot, wanted *item, limit int) (removed int) {
	j, passed := s.find(s.run, s.count-s.index, wanted)
	left := s.count - s.index - passed
	if left == 0 {
		return 0
	}
	if s.store != nil {
		s.store.Write(s.cursor.ID())
		s.run = runIn(s.store, s.cursor.ID())
	}
	run, kept := s.run, j
	for {
		j, left, removed = j.next(run), left-1, removed+1
		if removed == limit {
			break
		}
		match, passed := j.find(run, left, wanted)
		if left -= passed; left == 0 {
			break
		}
		if passed > 0 {
			first := run[j.at] ^ j.before
			copy(run[kept.at:], run[j.at:match.at])
			run[kept.at], kept = kept.before^first, joint{kept.at + match.at - j.at, match.before}
		}
		j = match
	}
	s.joint = kept
	l.replace(s, j, removed, nil)
	return removed
}

// repack gives a list that has shrunk to half a page the packed form again.
func (l List) repack(encoding *config.Encoding) {
	const onePageAndItsNode = 2
	if store := l.value.Chunks(); store == nil || store.Len() > onePageAndItsNode {
		return
	}
	var s spot
	if l.seek(&s, 0); packs(2*s.count, 2*len(s.run)-len(noElements), encoding) {
		l.value.Resize(0)
		if s.count > 0 {
			copy(page.Packed(l.value).Splice(0, 0, len(s.run)), s.run)
			page.SetPackedCount(l.value, s.count)
		}
		l.value.DropChunks()
	}
}
