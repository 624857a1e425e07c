package aof

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// To sync an append, a file system must also commit the file's new length and blocks. That
// takes some three times as long as to sync blocks which are on disk already. So the last
// increment is extended ahead of time with padding, which later frames overwrite.
//
// Padding is a run of one byte that starts no command, so that other servers refuse a file
// which has it: they could not tell it from the end of a value whose write was torn. Zeros
// would do that too, but values are full of those.
//
// A power cut may leave any sector of an unsynced frame as padding: a hole. Three rules let a
// loader tell that from a synced frame that the disk has lost:
//
//   - A frame overwrites only padding that is synced, and never its last sector.
//   - Padding is cut off only once all frames are synced, and the cut is synced too.
//   - A frame in the padding, before which all was synced, says so with "#@OFFSET KEY". That is
//     its own start, and the start of the stamp's line, which no client knows to put in a value.
const (
	sectorBytes  = 512
	paddingByte  = '~'
	syncedPrefix = "#@"
)

var paddingSector = bytes.Repeat([]byte{paddingByte}, sectorBytes)

func appendSynced(dst []byte, offset int64, stamp Stamp) []byte {
	dst = append(appendLength(append(dst, syncedPrefix...), offset), ' ')
	return append(append(dst, stamp.key()...), "\r\n"...)
}

// findEnd returns where a file's commands end, and sets the size that it has without padding.
// A command never ends in a zero, but a file whose length was stored before its data does.
func (l *loader) findEnd(file *io.SectionReader, start int64) (end int64, err error) {
	block := make([]byte, 16*sectorBytes)
	for end = file.Size(); end > start; {
		tail := block[:min(int64(len(block)), end-start)]
		end -= int64(len(tail))
		if _, err := file.ReadAt(tail, end); err != nil {
			return 0, err
		}
		kept := len(bytes.TrimRight(tail, "\x00"+string(paddingByte)))
		if first := bytes.IndexByte(tail[kept:], paddingByte); first >= 0 {
			l.size = end + int64(kept+first)
		}
		if kept > 0 {
			return end + int64(kept), nil
		}
	}
	return start, nil
}

var (
	errHole = errors.New("a write there did not reach the disk whole")
	errLost = errors.New("a block there is as it was before a write that was synced, so the disk has lost that, or the file was copied while its node ran")
)

// judgeHoles says what is wrong with a padded file whose data ends beyond its last whole
// frame, if that is a hole. It then forgets what came after that frame.
func (l *loader) judgeHoles(file io.ReaderAt, end int64) (*Damage, error) {
	good := l.afterFrame.frames.offset
	reach := good + int64(len(blankHeader))
	if l.frames.open && l.frames.start == good {
		reach = l.frames.end + int64(trailerBytes)
	}
	hole, err := findHole(file, good, min(reach, end))
	if hole < 0 || err != nil {
		return nil, err
	}
	l.reading = l.afterFrame
	if synced, err := saysSynced(file, good+1, end, l.stamp); synced || err != nil {
		return &Damage{Good: good, At: hole, Cause: errLost}, err
	}
	return &Damage{Good: good, At: hole, Torn: true, Cause: errHole}, nil
}

// findHole returns the first offset, from a frame's start on, from which a sector is padding, or -1.
func findHole(file io.ReaderAt, start, end int64) (int64, error) {
	sector := make([]byte, sectorBytes)
	for at := start; at < end; at += sectorBytes - at%sectorBytes {
		rest := sector[at%sectorBytes:]
		if _, err := file.ReadAt(rest, at); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, err
		}
		if bytes.HasPrefix(paddingSector, rest) {
			return at, nil
		}
	}
	return -1, nil
}

// saysSynced reports whether a frame that starts between two offsets came after a sync of all before it.
func saysSynced(file io.ReaderAt, start, end int64, stamp Stamp) (bool, error) {
	start += int64(len(blankHeader))
	input := bufio.NewReader(io.NewSectionReader(file, start, max(end-start, 0)))
	line := appendSynced(nil, 0, stamp)
	for at := start; ; at++ {
		if next, err := input.Peek(len(line)); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		} else if bytes.HasPrefix(next, []byte(syncedPrefix)) {
			if line = appendSynced(line[:0], at-int64(len(blankHeader)), stamp); bytes.Equal(next, line) {
				return true, nil
			}
		}
		_, _ = input.Discard(1) // It has been peeked at.
	}
}
