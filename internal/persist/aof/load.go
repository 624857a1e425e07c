package aof

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

const (
	readBytes = 256 << 10
	// applyCommands is how closely an error of the Sink is placed.
	applyCommands = 64
)

var (
	errChecksum = fmt.Errorf("the write that begins there does not match its checksum: %w", ErrAltered)
	errSwallows = errors.New("a length there reaches past the end of the file, over other commands")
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
	// Skim lets Snapshot read only the start, and passes over the rest of its file.
	Skim bool
	// Unverified takes whatever is well formed, whether or not the checksums agree.
	Unverified bool
}

// Loaded describes an append-only file that was read.
type Loaded struct {
	// Point has no ID if the file does not say where in a log it ends.
	log.Point
	// CompleteFor names the run, if any, all of whose acknowledged writes were read.
	CompleteFor topology.RunID
	Commands    int64
	// Reach says how far the file went in each log that it followed.
	Reach map[string]log.Offset
	// Stated is the file's last stamp, if it has one, and Stamp the one to go on from.
	Stated, Stamp Stamp
	// Sealed says that its writer stopped cleanly, and Verified that a checksum covers its end.
	Sealed, Verified bool
	// PaddingBytes is the room for later writes at the end of the last part, which other servers refuse.
	PaddingBytes int64
	// sum and size are those of the last part, without its padding.
	sum  uint32
	size int64
	// adrift says that the last part holds anything but one unbroken log.
	adrift bool
}

// Damage says where an append-only file stops making sense. All before Good was read.
type Damage struct {
	Path string
	// Good is the length of the whole frames, commands and transactions, and At is where the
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

func (d *Damage) Unwrap() error { return d.Cause }

// Size returns the bytes in all parts.
func Size(parts []Part) (total int64) {
	for _, part := range parts {
		if info, err := os.Stat(part.Path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// Load reads the parts in order. With a *Damage, Loaded describes what came before it, but
// the Sink may have been given the commands of the damaged frame.
func Load(parts []Part, sink Sink) (Loaded, error) {
	l := loader{sink: sink}
	var err error
	for i := 0; i < len(parts) && err == nil; i++ {
		err = l.loadFile(parts[i], i == 0, i == len(parts)-1)
		if damage, ok := errors.AsType[*Damage](err); ok {
			if damage.Last = Size(parts[i+1:]) == 0; i < len(parts)-1 {
				l.size, l.frames.sum = 0, 0 // They are to be those of the last part.
			}
		}
	}
	l.noteReach()
	loaded := Loaded{
		Point: l.note.Point, Commands: l.commands, Reach: l.reach, Stated: l.stamp, Stamp: l.stampOf(parts),
		Sealed: l.note.claim == final, Verified: l.verified, sum: l.frames.sum, size: l.size,
		adrift: l.adrift || l.note.ID == "",
	}
	if err == nil && len(parts) > 0 {
		loaded.PaddingBytes = Size(parts[len(parts)-1:]) - l.size
	}
	if loaded.DB = l.db; loaded.ID == "" {
		loaded.Offset = 0
	} else if (l.note.claim == all || l.note.claim == final) && !parts[len(parts)-1].lapsed {
		loaded.CompleteFor = l.note.run
	}
	return loaded, err
}

type loader struct {
	sink Sink
	// cut, if set, is where to take a file to end.
	cut *Damage
	reading
	// beforeFrame is what had been read when the last frame began, and afterFrame when one last ended.
	beforeFrame, afterFrame reading
	// size is that of the last file, without its padding.
	size  int64
	reach map[string]log.Offset
	batch []resp.Command
}

type reading struct {
	note     note
	stamp    Stamp
	db       int
	commands int64
	frames   frameChecker
	// verified says that the last command or note was in a frame.
	verified bool
	// adrift says that something in this file had no place in a log.
	adrift bool
}

func (l *loader) noteReach() {
	if l.reach == nil {
		l.reach = map[string]log.Offset{}
	}
	if l.note.ID != "" {
		l.reach[l.note.ID] = max(l.reach[l.note.ID], l.note.Offset)
	}
}

// stampOf begins a new line after what was not written under a stamp. It is the same at
// each start, so a snapshot that is saved after loading the file is known to be the newer.
func (l *loader) stampOf(parts []Part) Stamp {
	if l.stamp.Line != "" && l.verified && !l.stamp.Edited || len(parts) == 0 {
		return l.stamp
	}
	base, _ := fingerprintUpTo(parts[0].Path, Size(parts[:min(1, len(parts)-1)])) // It has just been read.
	sum := sha256.Sum256(fmt.Append(nil, base, len(parts), l.frames.offset, l.frames.sum))
	return Stamp{Line: fmt.Sprintf("%x", sum[:topology.IDLength/2])}
}

func (l *loader) loadFile(part Part, first, last bool) error {
	file, err := os.Open(part.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if l.cut != nil && l.cut.Path == part.Path {
		size = l.cut.Good
	}
	if err == nil {
		err = l.load(io.NewSectionReader(file, 0, size), first)
	}
	damage, damaged := errors.AsType[*Damage](err)
	if !damaged && err != nil {
		return fmt.Errorf("%s: %w", part.Path, err)
	} else if !damaged {
		damage = &Damage{Good: l.size, At: l.size}
	}
	if !l.sink.Unverified && (!damaged || damage.Torn) {
		if err := part.checkPin(damage.Good, last); err != nil {
			damage.Torn, damage.Cause = false, err
		}
	}
	if damage.Cause == nil {
		return nil
	}
	damage.Path, damage.Size, l.size = part.Path, l.size, damage.Good
	return damage
}

func hasMagic(file io.ReaderAt) bool {
	var magic [len("REDIS")]byte
	_, err := file.ReadAt(magic[:], 0)
	return err == nil && (string(magic[:]) == "REDIS" || string(magic[:]) == "VALKE")
}

func (l *loader) load(file *io.SectionReader, first bool) (err error) {
	var start int64
	l.size = file.Size()
	if first && hasMagic(file) {
		input := bufio.NewReaderSize(progress{file, l.sink.Progress}, readBytes)
		if l.note.Point, err = l.sink.Snapshot(input); err != nil {
			return err
		}
		start, _ = file.Seek(-int64(input.Buffered()), io.SeekCurrent) // It is within the section.
		if start == file.Size() || l.sink.Skim {
			l.db, l.frames.offset = l.note.DB, file.Size()
			return nil
		}
	}
	end, err := l.findEnd(file, start)
	if err != nil {
		return err
	}
	// Each file starts in database 0, and says for itself where in the log that is.
	l.noteReach()
	l.db, l.note, l.frames, l.adrift = 0, note{}, frameChecker{offset: start}, false
	l.afterFrame = l.reading
	damage, err := l.replay(progress{io.NewSectionReader(file, start, end-start), l.sink.Progress}, start)
	if err == nil && l.size < file.Size() && !l.sink.Unverified {
		var hole *Damage
		if hole, err = l.judgeHoles(file, end); hole != nil && err == nil {
			return hole
		}
	}
	switch {
	case err != nil:
		return err
	case l.frames.open:
		return l.judgeFrame(file, end, damage)
	case damage != nil:
		return damage
	case end < l.size:
		return &Damage{Good: end, At: end, Torn: true, Cause: errors.New("it ends in zero bytes")}
	}
	return nil
}

// judgeFrame says why a frame did not end, and forgets what was in it.
func (l *loader) judgeFrame(file io.ReaderAt, end int64, seen *Damage) *Damage {
	damage := &Damage{Good: l.frames.start, At: l.frames.start, Cause: errChecksum}
	var tail [trailerBytes]byte
	_, _ = file.ReadAt(tail[:], end-int64(len(tail))) // A header is longer than that.
	ranOut := seen == nil || seen.Torn || errors.Is(seen.Cause, errSwallows)
	if ranOut && end < l.frames.end+int64(trailerBytes) && !isTrailer(tail[:]) {
		damage.Torn, damage.Cause = true, errors.New("it ends inside a write")
	} else if seen != nil && !seen.Torn && !errors.Is(seen.Cause, errChecksum) {
		damage.At, damage.Cause = seen.At, seen.Cause
	}
	l.reading = l.beforeFrame
	return damage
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
			if errors.Is(err, errChecksum) {
				return &Damage{Good: l.frames.offset, At: l.frames.offset, Cause: err}, nil
			} else if err != nil {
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
		if !l.frames.open {
			l.beforeFrame = l.reading
			l.adrift = l.adrift || l.frames.offset > 0 && l.note.ID == "" || !bytes.HasPrefix(command.Raw, []byte(headerPrefix))
		}
		if !l.sink.Unverified && !l.frames.pass(command.Raw) {
			return length, errChecksum
		}
		if command.Args == nil {
			if l.follow(command.Raw); isTrailer(command.Raw) {
				l.afterFrame = l.reading
			}
			continue
		}
		if l.verified && !l.frames.open {
			l.note = note{} // Another server went on with the file.
		}
		l.verified = l.frames.open
		memo, _ := log.MemoOf(command.Args)
		if l.note.pass(command.Raw); memo != nil || !changesNoData(command.Args[0]) {
			l.batch, l.commands = append(l.batch, command), l.commands+1
		}
	}
	l.db, err = l.sink.Apply(l.db, l.batch)
	return length, err
}

func (l *loader) follow(annotation []byte) {
	if text, ok := bytes.CutPrefix(annotation, []byte(stampPrefix)); ok {
		l.stamp, l.verified = ParseStamp(string(text)), l.frames.open
		return
	}
	if bytes.HasPrefix(annotation, []byte(notePrefix)) {
		l.noteReach()
		l.verified = l.frames.open
	}
	l.note.follow(annotation)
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
		damage.Cause = errSwallows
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
