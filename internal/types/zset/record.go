package zset

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A record is a pair of a member and its score. A whole score is an integer's cell. Any
// other has the mark of a short text: its eight bytes, or fewer for its thousandths.
const (
	shape     = page.Pair
	floatMark = 8
	// maxCompact is the largest number that is sure to take fewer bytes than a float.
	maxCompact = 1 << 54
)

// encodeScore returns a score's mark, and the number that is its body.
func encodeScore(score float64) (mark byte, body int64) {
	if n := int64(score); math.Abs(score) < maxCompact && float64(n) == score {
		return page.IntegerMark(n), n
	}
	if n := int64(math.RoundToEven(score * 1000)); math.Abs(score) < maxCompact/1000 && float64(n)/1000 == score {
		return byte(page.SignedBytes(n)), n
	}
	return floatMark, int64(math.Float64bits(score))
}

// scoreAt returns the score of the record at an offset, and the offset after that.
func scoreAt(records []byte, at int) (score float64, end int) {
	mark, body := page.Second(records, at)
	switch end = body + page.BodyBytes(mark); {
	case mark > floatMark:
		return float64(page.IntegerAt(mark, records, body)), end
	case mark == floatMark:
		return math.Float64frombits(uint64(page.SignedAt(records, body, floatMark))), end
	}
	return float64(page.SignedAt(records, body, int(mark))) / 1000, end
}

// keyOf returns the key of a page in the tree.
func keyOf(records []byte) uint64 {
	score, _ := scoreAt(records, 0)
	return math.Float64bits(score)
}

// A record is an element that is ready to be written.
type record struct {
	member                page.Cell
	score                 int64
	size                  int
	memberMark, scoreMark byte
}

func newRecord(member page.Cell, score float64) (r record) {
	r.member, r.memberMark = member, member.Mark()
	r.scoreMark, r.score = encodeScore(score)
	r.size = int(shape) + member.BodyBytes(r.memberMark) + page.BodyBytes(r.scoreMark)
	return r
}

func (r *record) put(store *chunk.Store, room []byte, hash uint32) {
	room[0], room[1] = r.memberMark, r.scoreMark
	page.PutSigned(r.member.PutBody(store, room[shape:r.size], r.memberMark, hash), r.score)
}

// countUpTo returns the number of records before an offset.
func countUpTo(records []byte, offset int) (count int) {
	for at := 0; at < offset; at = shape.End(records, at) {
		count++
	}
	return count
}

// A bound is a point in the order of elements.
type bound struct {
	score  float64
	member page.Cell
	// byScore and byMember say what is compared, and orEqual where a tie goes.
	byScore, byMember, orEqual bool
}

// upTo returns the bound just after an element.
func upTo(score float64, member page.Cell) bound { return bound{score, member, true, true, true} }

// scoreDecides reports whether an element's score alone places it, and if so
// whether that is before the bound.
func (b *bound) scoreDecides(score float64) (before, decided bool) {
	if b.byScore && score != b.score {
		return score < b.score, true
	}
	return b.orEqual, !b.byMember
}

func (b *bound) isAfterMember(member page.Cell) bool {
	order := member.Compare(b.member)
	return order < 0 || order == 0 && b.orEqual
}

// place returns the offset of the bound in a page, and the records before it.
func (b *bound) place(store *chunk.Store, records []byte) (at, count int) {
	for at < len(records) {
		score, end := scoreAt(records, at)
		before, decided := b.scoreDecides(score)
		if !decided {
			before = b.isAfterMember(shape.Key(store, records, at))
		}
		if !before {
			break
		}
		at, count = end, count+1
	}
	return at, count
}
