package aof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/logstream"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

const (
	readBytes = 256 << 10
	// applyCommands is how closely an error of the Sink is placed.
	applyCommands = 64
)

// A Sink takes what an append-only file holds.
type Sink struct {
	// Snapshot reads RDB data, and not a byte beyond it.
	Snapshot func(*bufio.Reader) (log.Point, error)
	// Apply runs commands, starting in db, and returns the database that they leave
	// selected. A transaction may span calls, but is never left unfinished.
	Apply func(db int, commands []resp.Command) (int, error)
	// Progress is told of the bytes that are read, and can end the load.
	Progress func(bytes int) error
}

// Loaded describes an append-only file that was read.
type Loaded struct {
	// Point has no ID if the file does not say where in a log it ends.
	log.Point
	// CompleteFor names the run, if any, all of whose acknowledged writes were read.
	CompleteFor topology.RunID
	Commands    int64
}

// Damage says where an append-only file stops making sense. All before Good was read.
type Damage struct {
	Path string
	// Good is the length of the whole commands and transactions, and At is where the
	// trouble was seen.
	Good, At, Size int64
	// Last says that no later part has data.
	Last bool
	// Torn says that the file just ends early, as after a power cut, perhaps in zeros.
	Torn  bool
	Cause error
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d of %d: %v", d.Path, d.At, d.Size, d.Cause)
}

// Size returns the bytes in all parts.
func Size(parts []Part) (total int64) {
	for _, part := range parts {
		if info, err := os.Stat(part.Path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// Load reads the parts in order. With a *Damage, Loaded describes what came before it.
func Load(parts []Part, sink Sink) (Loaded, error) {
	l := loader{sink: sink}
	var err error
	for i := 0; i < len(parts) && err == nil; i++ {
		err = l.loadFile(parts[i].Path, i == 0)
		if damage, ok := errors.AsType[*Damage](err); ok {
			damage.Last = Size(parts[i+1:]) == 0
		}
	}
	loaded := Loaded{Point: l.note.Point, Commands: l.commands}
	if loaded.DB = l.db; loaded.ID == "" {
		loaded.Offset = 0
	} else if l.note.claim == all || l.note.claim == final {
		loaded.CompleteFor = l.note.run
	}
	return loaded, err
}

type loader struct {
	sink     Sink
	note     note
	db       int
	commands int64
	batch    []resp.Command
}

func (l *loader) loadFile(path string, first bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		err = l.load(io.NewSectionReader(file, 0, size), first)
	}
	if damage, ok := errors.AsType[*Damage](err); ok {
		damage.Path, damage.Size = path, size
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

func (l *loader) load(file *io.SectionReader, first bool) error {
	var start int64
	var magic [len("REDIS")]byte
	if _, err := file.ReadAt(magic[:], 0); err == nil && first && (string(magic[:]) == "REDIS" || string(magic[:]) == "VALKE") {
		input := bufio.NewReaderSize(progress{file, l.sink.Progress}, readBytes)
		if l.note.Point, err = l.sink.Snapshot(input); err != nil {
			return err
		}
		start, _ = file.Seek(-int64(input.Buffered()), io.SeekCurrent) // It is within the section.
		if start == file.Size() {
			l.db = l.note.DB
			return nil
		}
	}
	// A command never ends in a zero, but a file whose length was stored before its data does.
	end, err := withoutTrailingZeros(file, start)
	if err != nil {
		return err
	}
	// Each file starts in database 0, and says for itself where in the log that is.
	l.db, l.note = 0, note{}
	damage, err := l.replay(progress{io.NewSectionReader(file, start, end-start), l.sink.Progress}, start)
	switch {
	case err != nil:
		return err
	case damage != nil:
		return damage
	case end < file.Size():
		return &Damage{Good: end, At: end, Torn: true, Cause: errors.New("it ends in zero bytes")}
	}
	return nil
}

func withoutTrailingZeros(file *io.SectionReader, start int64) (end int64, err error) {
	block := make([]byte, 4<<10)
	for end = file.Size(); end > start; {
		tail := block[:min(int64(len(block)), end-start)]
		end -= int64(len(tail))
		if _, err := file.ReadAt(tail, end); err != nil {
			return 0, err
		}
		if kept := len(bytes.TrimRight(tail, "\x00")); kept > 0 {
			return end + int64(kept), nil
		}
	}
	return start, nil
}

func (l *loader) replay(source progress, offset int64) (*Damage, error) {
	stream := logstream.New(source, readBytes, logstream.AnyLength)
	stream.Annotated = true
	for {
		raw, commands, err := stream.Next()
		if _, failed := errors.AsType[readError](err); failed {
			return nil, err
		} else if err != nil {
			return judge(stream, offset, err), nil
		}
		at := offset
		for chunk := range slices.Chunk(commands, applyCommands) {
			length, err := l.apply(chunk)
			if err != nil {
				return nil, fmt.Errorf("between offsets %d and %d: %w", at, at+length, err)
			}
			at += length
		}
		offset += int64(len(raw))
	}
}

func (l *loader) apply(commands []resp.Command) (length int64, err error) {
	l.batch = l.batch[:0]
	for _, command := range commands {
		length += int64(len(command.Raw))
		if command.Args == nil {
			l.note.follow(command.Raw)
			continue
		}
		if l.note.pass(command.Raw); !changesNoData(command.Args[0]) {
			l.batch = append(l.batch, command)
		}
	}
	l.commands += int64(len(l.batch))
	l.db, err = l.sink.Apply(l.db, l.batch)
	return length, err
}

// judge says what ended a stream whose whole commands reach up to good.
func judge(stream *logstream.Stream, good int64, err error) *Damage {
	checked, rest := stream.Unfinished()
	damage := &Damage{Good: good, At: good + int64(len(checked)), Cause: err}
	switch {
	case !errors.Is(err, io.EOF):
	case len(checked)+len(rest) == 0:
		return nil
	case endsInACommand(rest):
		damage.Cause = errors.New("a length there reaches past the end of the file, over other commands")
	default:
		damage.Torn, damage.Cause = true, errors.New("it ends inside a command or a transaction")
	}
	return damage
}

// endsInACommand tells a damaged length, which swallows all that follows, from an
// argument that was cut short.
func endsInACommand(argument []byte) bool {
	const candidates = 16
	for before, tried := argument, 0; tried < candidates; tried++ {
		at := bytes.LastIndex(before, []byte("\n*"))
		if at < 0 {
			break
		}
		// A transaction's EXEC is whole without its MULTI.
		tail := argument[at+1:]
		stream := logstream.New(bytes.NewReader(tail), len(tail), logstream.AnyLength)
		stream.Annotated = true
		if raw, commands, _ := stream.Next(); len(raw) == len(tail) && len(commands) > 0 {
			return true
		}
		before = before[:at]
	}
	return false
}

type progress struct {
	source io.Reader
	report func(bytes int) error
}

// A readError is no fault of the file's content.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func (p progress) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	if err == nil && p.report != nil {
		err = p.report(n)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, readError{err}
	}
	return n, err
}
