package aof

import (
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// An increment is the file that the log is being copied to.
type increment struct {
	file disk.File
	// note is where in the log the file ends, once pending and skipped are written.
	note note
	// noteDue puts the note before the next command.
	noteDue bool
	// inherited is the earlier run, if any, for which the files are complete until the next note.
	inherited topology.RunID
	skipped   int64
	// bound says that the last command was a memo that binds, so the next is kept whatever it is.
	bound bool
	// stamp is the newest, and stampDue puts it in the next frame.
	stamp    Stamp
	stampDue bool
	// pending[:framed] is whole frames, and sum the checksum of the file with those.
	pending []byte
	framed  int
	sum     uint32
	// unsynced says that bytes have been written since the last sync began.
	unsynced bool
	// size is the length of the frames in the file, and synced how much of that is known to be on disk.
	size, synced int64
	// padded is the length of the file with its padding, or zero while it has none.
	padded int64
	// typicalBytes is a moving average of what a sync covers.
	typicalBytes int64
	padAgainAt   time.Time
	// signposted is the position of the last signpost.
	signposted int64
	// stretch is nil if the file holds anything but one unbroken log.
	stretch *stretch
	// broken is a failure after which nothing is known of the file.
	broken error
}

// begin starts a new file, which a loader reads from database 0.
func (inc *increment) begin(db int) {
	if db != 0 {
		inc.selectDB(db)
	}
	inc.annotate()
	inc.annotateStamp()
}

// frame returns pending, ready for more.
func (inc *increment) frame() []byte {
	if len(inc.pending) > inc.framed {
		return inc.pending
	}
	frame := append(inc.pending, blankHeader...)
	if inc.padded > 0 && inc.synced == inc.size && inc.framed == 0 {
		frame = appendSynced(frame, inc.size, inc.stamp)
	}
	if position := inc.size + int64(inc.framed); position-inc.signposted >= signpostSpacing && inc.stretch != nil {
		inc.signposted = position
		frame = signpost{position, inc.note.Offset - log.Offset(inc.skipped)}.append(frame, inc.stretch.key)
	}
	return frame
}

func (inc *increment) selectDB(db int) {
	w := resp.Writer{Buffer: inc.frame()}
	w.BulkStrings("SELECT", strconv.Itoa(db))
	inc.pending = w.Buffer
}

func (inc *increment) annotateStamp() {
	inc.pending, inc.stampDue = inc.stamp.append(inc.frame()), false
}

func (inc *increment) annotate() {
	inc.pending, inc.noteDue, inc.skipped = inc.note.append(inc.frame()), false, 0
	inc.inherited = ""
}

func (inc *increment) skip(length int) {
	inc.skipped += int64(length)
	inc.note.Offset += log.Offset(length)
}

func (inc *increment) add(command resp.Command) {
	memo, binds := log.MemoOf(command.Args)
	kept := memo != nil || inc.bound
	switch inc.bound = binds; {
	case !kept && changesNoData(command.Args[0]):
		inc.skip(len(command.Raw))
		return
	case inc.noteDue:
		inc.annotate()
	case inc.skipped > 0:
		inc.pending, inc.skipped = appendSkip(inc.frame(), inc.skipped), 0
	}
	inc.pending = pace.Append(inc.frame(), command.Raw)
	inc.note.Offset += log.Offset(len(command.Raw))
}

// write keeps what the disk did not take, for the next attempt.
func (inc *increment) write() (written int, err error) {
	if len(inc.pending) == 0 {
		return 0, nil
	}
	if inc.close(); inc.size+int64(len(inc.pending))+sectorBytes > inc.padded {
		inc.cutPadding()
	}
	if inc.broken != nil {
		return 0, inc.broken
	}
	inc.unsynced = true
	written, err = inc.file.WriteAt(inc.pending, inc.size)
	inc.drop(written)
	return written, err
}

// writeTo is write for a file that is made in one go.
func (inc *increment) writeTo(w io.Writer) (written int, err error) {
	inc.close()
	written, err = w.Write(inc.pending)
	inc.drop(written)
	return written, err
}

// close ends the frame that is open, if any.
func (inc *increment) close() {
	if len(inc.pending) == inc.framed {
		return
	}
	if inc.stampDue {
		inc.annotateStamp()
	}
	inc.pending, inc.sum = closeFrame(inc.pending, inc.framed, inc.sum)
	inc.framed = len(inc.pending)
}

// drop takes what has been written out of pending.
func (inc *increment) drop(written int) {
	inc.size += int64(written)
	if written < len(inc.pending) {
		inc.pending = inc.pending[:copy(inc.pending, inc.pending[written:])]
	} else if inc.pending = inc.pending[:0]; cap(inc.pending) > 4*readBytes {
		inc.pending = resp.Recycle(inc.pending)
	}
	inc.framed = len(inc.pending)
}

var errDry = errors.New("the log has no more bytes")

// A logSource reads what the log has, and does not wait for more.
type logSource struct {
	reader *log.Reader
	lent   []byte
}

func (s *logSource) Read(buffer []byte) (filled int, err error) {
	for filled < len(buffer) {
		if len(s.lent) == 0 {
			if s.lent, err = s.reader.Next(); err != nil {
				return 0, err
			} else if len(s.lent) == 0 {
				return filled, errDry
			}
		}
		n := copy(buffer[filled:], s.lent)
		filled, s.lent = filled+n, s.lent[n:]
	}
	return filled, nil
}
