package command

import (
	"iter"
	"math"
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/layout/draft"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/set"
)

// parseSample reads "count [keyword]" of HRANDFIELD and ZRANDMEMBER.
func parseSample(args [][]byte, keyword string) (count int, withKeyword bool, err error) {
	count, err = parseSigned(args[0])
	withKeyword = len(args) == 2 && parse.Is(args[1], keyword)
	switch {
	case err != nil:
	case len(args) > 1 && !withKeyword:
		err = parse.ErrSyntax
	case withKeyword && max(count, -count) > math.MaxInt64/2:
		err = errOutOfRange
	}
	return count, withKeyword, err
}

// A population is elements to draw from: each a name with an attribute.
type population[T any] struct {
	size   int
	all    iter.Seq2[page.Cell, T]
	random func() (page.Cell, T)
	// drafts is nil if a draw takes no walk through a page.
	drafts func(limit int) *draft.Draft[T]
	// write, if set, adds the attribute to the reply, which is then one of pairs.
	write func(*resp.Writer, T)
}

const sampleDiffers = "A negative count whose reply would exceed `proto-max-bulk-len` is refused."

// reply draws count different elements, or -count with repeats.
func (p population[T]) reply(c *Call, count int) error {
	switch {
	case p.size == 0:
		c.Reply.Array(0)
	case count < 0:
		return p.replyWithRepeats(c, -count)
	case count > p.size/3:
		p.replyInOnePass(c, min(count, p.size))
	default:
		p.start(c, count)
		seen := set.NewDraft(count)
		defer seen.Release()
		for len(seen.Elements) < count {
			name, attribute := p.random()
			if _, added := seen.Put(name); added {
				p.element(c, name, attribute)
			}
		}
	}
	return nil
}

func (p population[T]) replyWithRepeats(c *Call, count int) error {
	const (
		shortestElement = len("$0\r\n\r\n")
		errTooLong      = resp.Error("ERR value is out of range: the reply would exceed proto-max-bulk-len")
	)
	limit, start := int(c.Settings().ProtoMaxBulkLen), c.Reply.Mark()
	if count > limit/shortestElement {
		return errTooLong
	}
	if p.drafts != nil && count > fewDraws && p.size <= min(count*cheapGathering, maxGathered) {
		all := p.drafts(p.size)
		defer all.Release()
		for name, attribute := range p.all {
			all.Append(name, attribute)
		}
		p.random = func() (page.Cell, T) {
			e := &all.Elements[rand.IntN(p.size)]
			return e.Name, e.Value
		}
	}
	p.start(c, count)
	for ; count > 0 && !c.Reply.Full(); count-- {
		name, attribute := p.random()
		if p.element(c, name, attribute); int(c.Reply.Mark()-start) > limit {
			return errTooLong
		}
	}
	return nil
}

// A draw walks through half a page, so after a few it would have been cheaper to list a small
// collection. Listing so many elements costs about as much as one draw from a large one.
const (
	fewDraws       = 8
	cheapGathering = 8
	maxGathered    = 4096
)

// replyInOnePass takes each element with the chance that leaves count at the end.
func (p population[T]) replyInOnePass(c *Call, count int) {
	p.start(c, count)
	left := p.size
	for name, attribute := range p.all {
		if rand.IntN(left) < count {
			p.element(c, name, attribute)
			count--
		}
		left--
	}
}

func (p population[T]) start(c *Call, count int) {
	if p.write == nil {
		c.Reply.Array(count)
	} else {
		c.Reply.Pairs(count)
	}
}

func (p population[T]) element(c *Call, name page.Cell, attribute T) {
	if p.write == nil {
		replyCell(c.Reply, name)
		return
	}
	c.Reply.Pair()
	replyCell(c.Reply, name)
	p.write(c.Reply, attribute)
}
