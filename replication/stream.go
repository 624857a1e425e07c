package replication

import (
	"bytes"
	"fmt"
	"io"

	"github.com/holdfast-kv/holdfast/internal/resp"
)

const (
	// readBytes is the most that a replica reads, and so applies, before it acknowledges.
	readBytes = 64 << 10
	// maxLengthDigits admits every length that a limit could, and overflows nothing.
	maxLengthDigits = 15
)

// A stream splits a log into batches. Unlike the reader of a client's commands, it
// returns the exact bytes, which a replica must count and pass on, and never splits a
// transaction. Blank lines, which keep a link alive, are bytes without a command.
type stream struct {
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

	args     [][]byte
	commands []resp.Command
}

func newStream(source io.Reader, usualBytes int, limitBytes int64) *stream {
	return &stream{source: source, usualBytes: usualBytes, limitBytes: limitBytes, buffer: make([]byte, 0, usualBytes)}
}

// next waits for a batch. What it returns is valid until the next call.
func (s *stream) next() (raw []byte, commands []resp.Command, err error) {
	s.discardBatch()
	for s.whole == 0 {
		if err := s.fill(); err != nil {
			return nil, nil, err
		}
		if err := s.scan(); err != nil {
			return nil, nil, err
		}
	}
	s.split(s.buffer[:s.whole])
	return s.buffer[:s.whole], s.commands, nil
}

func (s *stream) discardBatch() {
	rest := s.buffer[s.whole:]
	if cap(s.buffer) > 16*s.usualBytes && len(rest) < s.usualBytes && s.whole < cap(s.buffer)/4 {
		s.buffer, s.args, s.commands = make([]byte, 0, s.usualBytes), nil, nil
	}
	s.buffer = append(s.buffer[:0], rest...)
	s.scanned -= s.whole
	s.whole = 0
}

func (s *stream) fill() error {
	if int64(len(s.buffer)) >= s.limitBytes {
		return fmt.Errorf("a command or transaction in the replication stream is longer than %d bytes", s.limitBytes)
	}
	if len(s.buffer) == cap(s.buffer) {
		s.buffer = append(make([]byte, 0, 2*cap(s.buffer)), s.buffer...)
	}
	n, err := s.source.Read(s.buffer[len(s.buffer):cap(s.buffer)])
	s.buffer = s.buffer[:len(s.buffer)+n]
	if n > 0 {
		return nil
	}
	return err
}

func (s *stream) scan() error {
	for s.scanned < len(s.buffer) {
		rest := s.buffer[s.scanned:]
		var used int
		var err error
		switch {
		case s.argsLeft > 0:
			used, err = s.scanArgument(rest)
		case rest[0] == '\n' || rest[0] == '\r':
			used = 1
		default:
			s.arity, used, err = header('*', rest)
			s.argsLeft = s.arity
		}
		if used == 0 {
			return err
		}
		s.scanned += used
		if s.argsLeft == 0 && !s.inTransaction {
			s.whole = s.scanned
		}
	}
	return nil
}

func (s *stream) scanArgument(input []byte) (used int, err error) {
	size, start, err := header('$', input)
	end := start + size
	if start == 0 || len(input) < end+2 {
		return 0, err
	}
	if input[end] != '\r' || input[end+1] != '\n' {
		return 0, fmt.Errorf("an argument in the replication stream does not end after its %d bytes", size)
	}
	if name := input[start:end]; s.arity == 1 {
		s.inTransaction = bytes.EqualFold(name, []byte("multi")) || s.inTransaction && !bytes.EqualFold(name, []byte("exec"))
	}
	s.argsLeft--
	return end + 2, nil
}

// split lists the commands of a batch that scan has checked.
func (s *stream) split(batch []byte) {
	s.args, s.commands = s.args[:0], s.commands[:0]
	for len(batch) > 0 {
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
			s.commands = append(s.commands, resp.Command{Args: s.args[first:len(s.args):len(s.args)]})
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
	return 0, 0, fmt.Errorf("the replication stream has %q where %q and a length belong", input[:min(len(input), 20)], kind)
}
