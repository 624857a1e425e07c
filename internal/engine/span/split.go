package span

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/merge"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// A splitter is for a command that does to each key what it would do to that key alone.
type splitter struct {
	// width counts the arguments that go with a key. It is zero if they are in a second list, as the IDs of streams are.
	width int
	// join makes one reply of those to the pieces, none of which is an error.
	join func(w *resp.Writer, s *step, replies [][]byte)
}

var splitters = map[string]*splitter{
	"mget": {1, joinByKey}, "mset": {2, joinAlike}, "watch": {1, joinAlike},
	"del": {1, joinSum}, "unlink": {1, joinSum}, "exists": {1, joinSum}, "touch": {1, joinSum},
	"xread": {0, joinStreams}, "xreadgroup": {0, joinStreams},
}

// Joining says whether a command may be part of a pipeline that runs on several shards as one.
func Joining(spec *dispatch.Spec) session.Joining {
	const apart = dispatch.Blocking | dispatch.Scripting | dispatch.AllKeys | dispatch.Roving | dispatch.WholeSlot | dispatch.NoScript | dispatch.PubSub
	switch {
	case !spec.Flags.Has(dispatch.Write|dispatch.ReadOnly) || spec.Flags.Has(apart) || spec.RunAdmin != nil || spec.Instead != "":
		return session.Never
	case splitters[spec.FullName()] != nil:
		return session.InPieces
	}
	return session.OnOneShard
}

// isMalformed reports whether a command that could be split has a key without all its arguments. It then fails before it looks at any.
func isMalformed(s *step) bool {
	how := splitters[s.spec.FullName()]
	return how != nil && len(s.keys) > 0 && len(s.args)-s.keys[0].Index != len(s.keys)*max(how.width, 2-how.width*2)
}

// piece returns the command with only some of its keys.
func (how *splitter) piece(args [][]byte, keys []dispatch.KeyArg, has func(key int) bool) [][]byte {
	piece := slices.Clone(args[:keys[0].Index])
	for i, key := range keys {
		if has(i) {
			piece = append(piece, args[key.Index:key.Index+max(how.width, 1)]...)
		}
	}
	for i := 0; how.width == 0 && i < len(keys); i++ {
		if has(i) {
			piece = append(piece, args[keys[i].Index+len(keys)])
		}
	}
	return piece
}

// split orders the pieces by their first keys.
func (p *Plan) split(s *step) {
	for _, owner := range s.owners {
		if at := p.share(owner); !slices.Contains(s.shares, at) {
			piece := splitters[s.spec.FullName()].piece(s.args, s.keys, func(key int) bool { return s.owners[key] == owner })
			s.shares, at.content.Runs = append(s.shares, at), append(at.content.Runs, piece)
		}
	}
}

// withoutValues returns as much of a command as ACL looks at.
func withoutValues(s *step) [][]byte {
	if len(s.spec.Keys) != 1 || s.spec.Keys[0].Step != 2 {
		return s.args
	}
	args := slices.Clone(s.args)
	for _, key := range s.keys {
		if key.Index+1 < len(args) {
			args[key.Index+1] = nil
		}
	}
	return args
}

// take returns the first of some replies.
func take(replies *[]byte) []byte {
	size := resp.ReplyBytes(*replies)
	reply := (*replies)[:size]
	*replies = (*replies)[size:]
	return reply
}

// cutLine returns the number in a reply's first line, and what follows that line.
func cutLine(reply []byte) (number int, rest []byte) {
	line, rest, _ := bytes.Cut(reply, []byte("\r\n"))
	if len(line) > 0 {
		number, _ = strconv.Atoi(string(line[1:])) // RESP3's null has none.
	}
	return number, rest
}

func isError(reply []byte) bool { return len(reply) > 0 && (reply[0] == '-' || reply[0] == '!') }

func isNull(reply []byte) bool {
	return string(reply) == "*-1\r\n" || string(reply) == "$-1\r\n" || string(reply) == "_\r\n"
}

func joinAlike(w *resp.Writer, _ *step, replies [][]byte) { w.Raw(replies[0]) }

func joinSum(w *resp.Writer, _ *step, replies [][]byte) {
	sum := 0
	for _, reply := range replies {
		count, _ := cutLine(reply)
		sum += count
	}
	w.Int(sum)
}

// eachKey visits the keys in their order, each with the unread elements of its piece's reply.
func (s *step) eachKey(replies [][]byte, visit func(key int, elements *[]byte)) {
	for i := range replies {
		_, replies[i] = cutLine(replies[i])
	}
	for key, owner := range s.owners {
		visit(key, &replies[slices.IndexFunc(s.shares, func(at *share) bool { return at.Shard == owner })])
	}
}

func joinByKey(w *resp.Writer, s *step, replies [][]byte) {
	w.Array(len(s.keys))
	s.eachKey(replies, func(_ int, elements *[]byte) { w.Raw(take(elements)) })
}

// joinStreams is for replies that name only the streams which had entries.
func joinStreams(w *resp.Writer, s *step, replies [][]byte) {
	start, served := w.Mark(), 0
	s.eachKey(replies, func(key int, elements *[]byte) {
		head := resp.Writer{RESP3: w.RESP3}
		head.KeyedPair()
		head.Bulk(s.key(key))
		if rest, found := bytes.CutPrefix(*elements, head.Buffer); found {
			w.Raw(head.Buffer)
			w.Raw(take(&rest))
			*elements, served = rest, served+1
		}
	})
	if served == 0 {
		w.NullArray()
	} else {
		w.StartAt(start, (*resp.Writer).KeyedPairs, served)
	}
}

// Combine returns the client's replies. If the command blocks, it gives shares a Wait instead, and may return what to run afterwards.
func (p *Plan) Combine() (replies, rewritten []byte) {
	for _, at := range p.shares {
		at.unread = at.Replies
	}
	w := resp.Writer{RESP3: p.resp3}
	if p.job.Form == session.Transaction {
		w.Array(len(p.steps))
	}
	var pieces [][]byte
	for i := range p.steps {
		s := &p.steps[i]
		pieces = pieces[:0]
		for _, at := range s.shares {
			pieces = append(pieces, take(&at.unread))
		}
		switch failed := slices.IndexFunc(pieces, isError); {
		case s.placement == onScratch:
			w.Raw(s.trial.Reply)
		case s.placement == everywhere && len(pieces) > 1:
			merge.Of(s.spec)(&w, s.args, pieces)
		case s.placement == inPieces && failed < 0:
			splitters[s.spec.FullName()].join(&w, s, pieces)
		default:
			w.Raw(pieces[max(failed, 0)])
		}
	}
	if p.job.Shortcut && isNull(w.Buffer) {
		return nil, nil
	} else if p.job.Form == session.OneCommand && isNull(w.Buffer) {
		rewritten = p.block(&p.steps[0])
	}
	return w.Buffer, rewritten
}
