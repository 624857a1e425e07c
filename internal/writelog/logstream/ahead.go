package logstream

import (
	"context"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// batchesAhead lets the reader keep its consumer busy, and all batches stay in the processor's cache.
const batchesAhead = 3

// An Ahead reads and splits a stream on one core while its batches are used on another.
type Ahead struct {
	stream       *Stream
	ready, spent chan *batch
	// current is what Next returned last.
	current *batch
}

// A batch has the memory of a Stream's batch, which the stream no longer uses.
type batch struct {
	raw      []byte
	args     [][]byte
	commands []resp.Command
	err      error
}

// NewAhead returns a reader of a stream, for which a goroutine must call Run.
func NewAhead(stream *Stream) *Ahead {
	a := &Ahead{stream: stream, ready: make(chan *batch, batchesAhead), spent: make(chan *batch, batchesAhead)}
	for range batchesAhead {
		a.spent <- new(batch)
	}
	return a
}

// Run reads until the stream fails or ctx ends.
func (a *Ahead) Run(ctx context.Context) {
	defer close(a.ready)
	var free []*batch
	// After a large batch it waits for all, so that there is never more than one.
	for wanted := 1; ; {
		for len(free) < wanted {
			select {
			case b := <-a.spent:
				if cap(b.raw) > a.stream.usualBytes {
					resp.Recycle(b.raw)
					*b = batch{}
				}
				free = append(free, b)
			case <-ctx.Done():
				return
			}
		}
		b := free[len(free)-1]
		free, wanted = free[:len(free)-1], 1
		if _, _, b.err = a.stream.Next(); b.err != nil {
			a.ready <- b
			return
		}
		if a.stream.trade(b); cap(b.raw) > 16*a.stream.usualBytes {
			wanted = batchesAhead
		}
		a.ready <- b
	}
}

// Next is Stream.Next, but must not be called again after an error.
func (a *Ahead) Next() (raw []byte, commands []resp.Command, err error) {
	if a.current != nil {
		a.spent <- a.current
	}
	if a.current = <-a.ready; a.current == nil {
		return nil, nil, context.Canceled
	}
	if a.current.err != nil {
		return nil, nil, a.current.err
	}
	return a.current.raw, a.current.commands, nil
}

// trade puts the last batch in b, and goes on in b's memory.
func (s *Stream) trade(b *batch) {
	rest := s.buffer[s.whole:]
	if cap(b.raw) <= len(rest) {
		b.raw = make([]byte, 0, max(s.usualBytes, 2*len(rest)))
	}
	b.raw, s.buffer = s.buffer[:s.whole], append(b.raw[:0], rest...)
	b.args, s.args, b.commands, s.commands = s.args, b.args, s.commands, b.commands
	s.scanned -= s.whole
	s.whole, s.argumentEnd = 0, 0
}
