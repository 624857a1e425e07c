package zset

import (
	"math"
	"sort"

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
	return keyFor(score)
}

// keyFor returns a number that rises with a score. Adding zero makes -0 the same as 0.
func keyFor(score float64) uint64 {
	bits := math.Float64bits(score + 0)
	return bits ^ (uint64(int64(bits)>>63) | 1<<63)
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

// isAfterTie places the record at an offset, whose score does not.
func (b *bound) isAfterTie(store *chunk.Store, records []byte, at int) bool {
	if !b.byMember {
		return b.orEqual
	}
	order := shape.Key(store, records, at).Compare(b.member)
	return order < 0 || order == 0 && b.orEqual
}

// isAfter reports whether the record at an offset is before the bound.
func (b *bound) isAfter(store *chunk.Store, records []byte, at int) bool {
	if b.byScore {
		if score, _ := scoreAt(records, at); score != b.score {
			return score < b.score
		}
	}
	return b.isAfterTie(store, records, at)
}

// place returns the offset of the bound in a page, and the records before it. Passing a
// record is much cheaper than testing it, so it first tests only the last of each stride.
func (b *bound) place(store *chunk.Store, records []byte) (at, count int) {
	const stride = 6
	var starts [stride + 1]int
	for {
		found := 0
		for starts[0] = at; found < stride && at < len(records); found++ {
			at = page.BodyEnd(records[at], records, at+int(shape)) + page.BodyBytes(records[at+1])
			starts[found+1] = at
		}
		if found < stride || !b.isAfter(store, records, starts[stride-1]) {
			before := sort.Search(min(found, stride-1), func(i int) bool { return !b.isAfter(store, records, starts[i]) })
			return starts[before], count + before
		}
		count += stride
	}
}
