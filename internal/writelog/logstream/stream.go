// Package logstream splits a log, from a master or from a file, into batches. Unlike the
// reader of a client's commands, it returns the exact bytes, which must be counted and
// passed on, and never splits a transaction, nor a memo from what it binds.
package logstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// AnyLength is a limit far above any client's, since one script may log any amount.
	AnyLength = 64 << 30
	// maxLengthDigits admits every length that a limit could, and overflows nothing.
	maxLengthDigits = 15
)

// ErrTooLong says that a batch has passed a Stream's limit.
var ErrTooLong = errors.New("a command or transaction is longer")

// A Stream reads batches. Blank lines, which keep a link alive, are bytes without a command.
type Stream struct {
	// Annotated is for files. It admits the lines that start with '#', as commands
	// without arguments, and no blank ones.
	Annotated bool

	source     io.Reader
	usualBytes int
	limitBytes int64

	// buffer[:whole] is whole commands and transactions, and buffer[:scanned] has been
	// checked, so that a large command costs no more for arriving in pieces.
	buffer         []byte
	whole, scanned int
	// arity and argsLeft describe the command in which scanned lies.
	arity, argsLeft int
	inTransaction   bool
	// afterPing says that the last argument was a name, and PING.
	afterPing bool
	// bound counts the entries that a memo binds, and that have not ended.
	bound int
	// argumentEnd is where in buffer the last argument that was not whole would end.
	argumentEnd int
	// These count what has been scanned and not yet split, so that the lists below grow once.
	waitingArgs, waitingCommands int

	args     [][]byte
	commands []resp.Command
}

// New returns a stream that reads usualBytes at a time, and refuses a command or
// transaction of more than limitBytes.
func New(source io.Reader, usualBytes int, limitBytes int64) *Stream {
	return &Stream{source: source, usualBytes: usualBytes, limitBytes: limitBytes, buffer: make([]byte, 0, usualBytes)}
}

// Next waits for a batch, which is valid until the next call. Damage is reported after
// the commands before it. After an error of the source, Next may be called again.
func (s *Stream) Next() (raw []byte, commands []resp.Command, err error) {
	s.discardBatch()
	for err = s.scan(); s.whole == 0; err = s.scan() {
		if err != nil {
			return nil, nil, err
		}
		if err = s.fill(); err != nil {
			return nil, nil, err
		}
	}
	s.split(s.buffer[:s.whole])
	return s.buffer[:s.whole], s.commands, nil
}

// Unfinished returns, after an error, the bytes since the last batch: those that are
// well formed so far, and the rest.
func (s *Stream) Unfinished() (checked, rest []byte) {
	return s.buffer[:s.scanned], s.buffer[s.scanned:]
}

func (s *Stream) discardBatch() {
	if s.whole == 0 {
		return
	}
	rest := s.buffer[s.whole:]
	if spent := s.buffer; cap(spent) > 16*s.usualBytes && len(rest) < s.usualBytes && (s.whole < cap(spent)/4 || cap(spent) >= resp.MinVacatedBytes) {
		s.buffer, s.args, s.commands = append(make([]byte, 0, s.usualBytes), rest...), nil, nil
		resp.Recycle(spent)
	} else {
		s.buffer = append(s.buffer[:0], rest...)
	}
	s.scanned -= s.whole
	s.whole, s.argumentEnd = 0, 0
}

func (s *Stream) fill() error {
	if int64(len(s.buffer)) >= s.limitBytes {
		return fmt.Errorf("%w than %d bytes", ErrTooLong, s.limitBytes)
	}
	if len(s.buffer) == cap(s.buffer) {
		capacity := resp.NextCapacity(cap(s.buffer), int(min(int64(s.argumentEnd), s.limitBytes)))
		s.buffer = pace.Append(make([]byte, 0, capacity), s.buffer)
	}
	n, err := s.source.Read(s.buffer[len(s.buffer):cap(s.buffer)])
	s.buffer = s.buffer[:len(s.buffer)+n]
	if n > 0 {
		return nil
	}
	return err
}

func (s *Stream) scan() error {
	for s.scanned < len(s.buffer) {
		rest := s.buffer[s.scanned:]
		var used int
		var err error
		switch {
		case s.argsLeft > 0:
			used, err = s.scanArgument(rest)
		case s.Annotated && rest[0] == '#':
			used = bytes.IndexByte(rest, '\n') + 1
		case !s.Annotated && (rest[0] == '\n' || rest[0] == '\r'):
			used = 1
		default:
			s.arity, used, err = header('*', rest)
			if s.argsLeft = s.arity; s.arity > 0 {
				s.waitingCommands++
			}
		}
		if used == 0 {
			return err
		}
		s.scanned += used
		if s.argsLeft == 0 && !s.inTransaction && s.bound == 0 {
			s.whole = s.scanned
		}
	}
	return nil
}

func (s *Stream) scanArgument(input []byte) (used int, err error) {
	size, start, err := header('$', input)
	end := start + size
	if start == 0 || len(input) < end+2 {
		s.argumentEnd = s.scanned + end
		return 0, err
	}
	if input[end] != '\r' || input[end+1] != '\n' {
		return 0, fmt.Errorf("an argument does not end after its %d bytes", size)
	}
	if name := input[start:end]; s.arity == 1 {
		s.inTransaction = bytes.EqualFold(name, []byte("multi")) || s.inTransaction && !bytes.EqualFold(name, []byte("exec"))
	}
	if s.afterPing || s.bound > 0 && s.argsLeft == 1 {
		s.endCommand(input[start:end])
	}
	s.afterPing = s.arity == 2 && s.argsLeft == 2 && string(input[start:end]) == "PING"
	s.argsLeft--
	s.waitingArgs++
	return end + 2, nil
}

// endCommand keeps count of what is bound.
func (s *Stream) endCommand(lastArg []byte) {
	entries := 0
	if s.afterPing {
		_, entries = log.MemoIn([]byte("PING"), lastArg)
	}
	if entries > 0 {
		s.bound = max(s.bound, entries)
	} else if s.bound > 0 && !s.inTransaction {
		s.bound--
	}
}

// split lists the commands of a batch that scan has checked.
func (s *Stream) split(batch []byte) {
	s.args, s.commands = slices.Grow(s.args[:0], s.waitingArgs), slices.Grow(s.commands[:0], s.waitingCommands)
	for len(batch) > 0 {
		raw := batch
		if batch[0] == '#' {
			_, batch, _ = bytes.Cut(batch, []byte("\n"))
			s.commands = append(s.commands, resp.Command{Raw: raw[:len(raw)-len(batch)]})
			continue
		}
		if batch[0] != '*' {
			batch = batch[1:]
			continue
		}
		arity, used, _ := header('*', batch)
		batch = batch[used:]
		first := len(s.args)
		for range arity {
			size, start, _ := header('$', batch)
			s.args = append(s.args, batch[start:start+size:start+size])
			batch = batch[start+size+2:]
		}
		if arity > 0 {
			s.waitingArgs, s.waitingCommands = s.waitingArgs-arity, s.waitingCommands-1
			s.commands = append(s.commands, resp.Command{Args: s.args[first:len(s.args):len(s.args)], Raw: raw[:len(raw)-len(batch)]})
		}
	}
}

// header reads a line such as "$12\r\n". It uses no byte if the line is not yet whole.
func header(kind byte, input []byte) (length, used int, err error) {
	for i := 1; input[0] == kind; i++ {
		if i == len(input) || input[i] == '\r' && i+1 == len(input) {
			return 0, 0, nil
		}
		if input[i] == '\r' && input[i+1] == '\n' && i > 1 {
			return length, i + 2, nil
		}
		if input[i] < '0' || input[i] > '9' || i > maxLengthDigits {
			break
		}
		length = 10*length + int(input[i]-'0')
	}
	return 0, 0, fmt.Errorf("there is %q where %q and a length belong", input[:min(len(input), 20)], kind)
}
