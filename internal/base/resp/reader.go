package resp

import (
	"bytes"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/quoted"
)

const (
	firstBufferBytes = 2 << 10
	// maxLineBytes bounds an inline command, and the line that gives a length.
	maxLineBytes = 64 << 10
	// MaxBatch bounds a batch, so that what was prefetched for it stays cached.
	MaxBatch = 64
	// batchArgs ends a batch of long commands sooner, so that it fits the room that is kept.
	batchArgs = 512
	// maxKeptArgs is how many arguments an idle reader keeps room for.
	maxKeptArgs = 4096

	maxUnauthenticatedArgs      = 10
	maxUnauthenticatedBulkBytes = 16 << 10
)

// A Command is one request. Its bytes belong to the Reader, until the next Fill.
type Command struct {
	Args [][]byte
	// Raw is the command as it arrived, or nil if it was inline.
	Raw []byte
	// end is the offset after the command in the reader's buffer.
	end int
}

// Limits bound the commands that a Reader accepts.
type Limits struct {
	MaxBulkBytes int64
	// Unauthenticated allows only small commands, and one to a batch.
	Unauthenticated bool
}

// A Reader splits a stream into commands without copying them. It allocates
// in proportion to the bytes that have arrived, whatever length was announced.
type Reader struct {
	// Lender may be nil.
	Lender Lender

	// buffer[start:] has not been returned as commands.
	buffer []byte
	start  int
	// checked bytes of the first command, holding checkedArgs arguments, are known
	// to be whole, so that a long command is not parsed again at each read.
	checked, checkedArgs int
	// largeEnd, unless zero, is where a large argument that the first command has announced
	// will end, counted from start. small is the buffer to go back to after it.
	largeEnd int
	small    []byte

	commands []Command
	args     [][]byte
}

// ReaderOf returns a Reader that parses input where it is, and must be given no more.
func ReaderOf(input []byte) Reader { return Reader{buffer: input} }

// Buffered returns the number of bytes that have not been returned as commands.
func (r *Reader) Buffered() int { return len(r.buffer) - r.start }

// Capacity returns the size of the reader's buffer.
func (r *Reader) Capacity() int { return cap(r.buffer) }

// Fill reads once from source. It ends the life of all earlier commands.
func (r *Reader) Fill(source io.Reader) (int, error) {
	wasFull := len(r.buffer) == cap(r.buffer) && (cap(r.buffer) <= maxKeptBytes || r.Buffered() > 0)
	r.Shed()
	if r.start > 0 {
		r.buffer, r.start = r.buffer[:copy(r.buffer, r.buffer[r.start:])], 0
	}
	if wasFull && cap(r.buffer) < maxKeptBytes {
		r.grow()
	}
	return r.ReadAhead(source)
}

// Load returns room for so many bytes, which the caller fills. They replace all that the reader has.
func (r *Reader) Load(size int) []byte {
	r.start, r.checked, r.checkedArgs, r.largeEnd = len(r.buffer), 0, 0, 0
	if r.Shed(); size > cap(r.buffer) {
		r.buffer = grown(nil, max(size, min(2*cap(r.buffer), maxKeptBytes)))
	}
	r.buffer, r.start = r.buffer[:size], 0
	return r.buffer
}

// Shed lets go of the room that a large command took. It ends the life of all earlier commands.
func (r *Reader) Shed() {
	if cap(r.buffer) > maxKeptBytes && r.Buffered() == 0 {
		Recycle(r.buffer)
		r.buffer, r.small, r.start = r.small, nil, 0
		clear(r.commands[:cap(r.commands)])
		clear(r.args[:cap(r.args)])
	}
	if cap(r.args) > maxKeptArgs {
		r.commands, r.args = nil, nil
	}
}

// ReadAhead reads once from source, and leaves earlier commands intact.
func (r *Reader) ReadAhead(source io.Reader) (int, error) {
	if len(r.buffer) == cap(r.buffer) {
		if r.Lender != nil && cap(r.buffer) >= maxKeptBytes && !r.Lender.Lend(len(r.buffer)+1, r.nextCapacity()) {
			return 0, ErrNotLent
		}
		r.grow()
	}
	n, err := source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer = r.buffer[:len(r.buffer)+n]
	return n, err
}

func (r *Reader) nextCapacity() int {
	return max(firstBufferBytes, NextCapacity(cap(r.buffer), r.start+r.largeEnd))
}

func (r *Reader) grow() {
	capacity := r.nextCapacity()
	if r.largeEnd > 0 && cap(r.buffer) <= maxKeptBytes {
		if lent := borrow(capacity); lent != nil {
			r.buffer, r.small = append(lent, r.buffer...), r.buffer[:0]
			return
		}
	}
	r.buffer = grown(r.buffer, capacity)
}

// After returns the bytes that have been read beyond a command of the last batch.
func (r *Reader) After(command Command) []byte { return r.buffer[command.end:] }

// Batch returns the next whole commands, or none if more must be read. An Error
// says how the stream is broken, and comes after the commands that precede it.
// The slices of a batch, though not its bytes, are reused by the next one.
func (r *Reader) Batch(limits Limits) ([]Command, error) {
	r.commands, r.args = r.commands[:0], r.args[:0]
	for r.Buffered() > 0 && len(r.commands) < MaxBatch && len(r.args) < batchArgs {
		var size int
		var err error
		first, input := len(r.args), r.buffer[r.start:]
		if input[0] != '*' {
			size, err = r.parseInline(input)
		} else if size = r.parseUsual(input, limits); size == 0 {
			size, err = r.parseArray(input, limits)
		}
		if err != nil && len(r.commands) == 0 {
			return nil, Errorf("ERR Protocol error: %v", err)
		}
		if size == 0 {
			break
		}
		r.start += size
		if len(r.args) == first {
			continue
		}
		// It is filled in place, because copying what was just written stalls the processor.
		r.commands = append(r.commands, Command{})
		command := &r.commands[len(r.commands)-1]
		command.Args, command.end = r.args[first:len(r.args):len(r.args)], r.start
		if input[0] == '*' {
			command.Raw = input[:size]
		}
		if limits.Unauthenticated {
			break
		}
	}
	return r.commands, nil
}

// parseArray appends the arguments of the command that starts input, and returns
// its size, or zero if it is not whole yet.
func (r *Reader) parseArray(input []byte, limits Limits) (int, error) {
	count, at, ok := parseLength(input, 1)
	switch {
	case at == 0 && len(input) > maxLineBytes:
		return 0, Error("too big mbulk count string")
	case at == 0:
		return 0, nil
	case !ok || count > math.MaxInt32:
		return 0, Error("invalid multibulk length")
	case count > maxUnauthenticatedArgs && limits.Unauthenticated:
		return 0, Error("unauthenticated multibulk length")
	}
	// Room for many arguments is made once, when they are known to be there.
	if r.checked > 0 || count > maxKeptArgs {
		if size, err := r.parseBulks(input, max(r.checked, at), r.checkedArgs, int(count), limits, false); size == 0 {
			return 0, err
		}
		r.args = slices.Grow(r.args, int(count))
	}
	return r.parseBulks(input, at, 0, int(count), limits, true)
}

func (r *Reader) parseBulks(input []byte, at, parsed, count int, limits Limits, keep bool) (int, error) {
	args := r.args
	for ; parsed < count && at < len(input); parsed++ {
		size, start, ok := parseLength(input, at+1)
		if start == 0 {
			if len(input)-at > maxLineBytes {
				return 0, Error("too big bulk count string")
			}
			break
		}
		switch {
		case input[at] != '$':
			return 0, Errorf("expected '$', got '%s'", input[at:at+1])
		case !ok || size < 0 || size > limits.MaxBulkBytes:
			return 0, Error("invalid bulk length")
		case size > maxUnauthenticatedBulkBytes && limits.Unauthenticated:
			return 0, Error("unauthenticated bulk length")
		}
		if size > int64(len(input)-start-2) {
			if r.largeEnd = 0; size > maxKeptBytes {
				r.largeEnd = start + int(size)
			}
			break
		}
		end := start + int(size)
		if input[end] != '\r' || input[end+1] != '\n' {
			return 0, Error("invalid CRLF in request")
		}
		if at = end + 2; keep {
			args = append(args, input[start:end:end])
		}
	}
	if parsed < count {
		r.checked, r.checkedArgs = at, parsed
		return 0, nil
	}
	r.args, r.checked, r.checkedArgs, r.largeEnd = args, 0, 0, 0
	return at, nil
}

// parseLength reads a number and the line's end from input[at:]. next is the
// offset after the line, or zero if it is not whole yet.
func parseLength(input []byte, at int) (length int64, next int, ok bool) {
	if len(input)-at >= 4 {
		line := input[at : at+4]
		first, second := line[0]-'0', line[1]-'0'
		if first < 10 && line[1] == '\r' && line[2] == '\n' {
			return int64(first), at + 3, true
		}
		if first-1 < 9 && second < 10 && line[2] == '\r' && line[3] == '\n' {
			return int64(10*first + second), at + 4, true
		}
	}
	size := bytes.IndexByte(input[at:], '\r')
	if size < 0 || at+size+1 == len(input) {
		return 0, 0, false
	}
	length, ok = number.ParseInt(input[at : at+size])
	return length, at + size + 2, ok && input[at+size+1] == '\n'
}

func (r *Reader) parseInline(input []byte) (int, error) {
	end := bytes.IndexByte(input[:min(len(input), maxLineBytes+1)], '\n')
	switch {
	case end < 0 && len(input) > maxLineBytes:
		return 0, Error("too big inline request")
	case end < 0:
		return 0, nil
	}
	words, err := quoted.Split(string(input[:end]))
	if err != nil {
		return 0, Error("unbalanced quotes in request")
	}
	// Any web page can make a browser send a request to loopback, with commands as its body.
	if len(words) > 0 && (strings.EqualFold(words[0], "POST") || strings.EqualFold(words[0], "Host:")) {
		return 0, Error("this port does not speak HTTP")
	}
	for _, word := range words {
		r.args = append(r.args, []byte(word))
	}
	return end + 1, nil
}
