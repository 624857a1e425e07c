package aof

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// Two annotations let a reader find an offset of the log, and go on from one increment to the next:
//
//	#=KEY POSITION OFFSET          a signpost: this frame starts here in the file, and here in the log
//	#HOLDFAST-FOLLOWS:1 SIZE SUM   the log goes on, unbroken, from the increment with this size and checksum
//
// KEY is the start of the stamp's line, which no client knows to put in a value.
const (
	signpostPrefix = "#="
	// signpostSpacing is the least distance between two.
	signpostSpacing  = 256 << 10
	maxSignpostBytes = 64
	followsPrefix    = "#HOLDFAST-FOLLOWS:"
	followsFormat    = followsPrefix + "1 %d %08x\r\n"
	// headBytes is more than the first frame of an increment takes.
	headBytes = 4 << 10
)

// A signpost is a frame from which a file can be read.
type signpost struct {
	position int64
	offset   log.Offset
}

func (s Stamp) key() string { return s.Line[:min(len(s.Line), 8)] }

func (p signpost) append(dst []byte, key string) []byte {
	dst = append(append(append(dst, signpostPrefix...), key...), ' ')
	dst = append(strconv.AppendInt(dst, p.position, 10), ' ')
	return append(strconv.AppendInt(dst, int64(p.offset), 10), "\r\n"...)
}

// findSignpost returns the first whose line starts between two positions.
func findSignpost(file io.ReaderAt, key string, from, to int64) (_ signpost, found bool, _ error) {
	const step = 64 << 10
	mark, block := []byte(signpostPrefix+key+" "), make([]byte, step+maxSignpostBytes)
	for ; from < to; from += step {
		n, err := file.ReadAt(block, from)
		if err != nil && !errors.Is(err, io.EOF) {
			return signpost{}, false, err
		}
		for at := 0; ; at++ {
			skipped := bytes.Index(block[at:n], mark)
			if at += skipped; skipped < 0 || at >= step || from+int64(at) >= to {
				break
			}
			var p signpost
			_, err := fmt.Sscanf(string(block[at+len(mark):min(at+maxSignpostBytes, n)]), "%d %d\r\n", &p.position, &p.offset)
			// A value may hold a copy of this very file, but not in the same place.
			if lead := from + int64(at) - p.position; err == nil && lead >= int64(len(blankHeader)) && lead < maxSignpostBytes {
				return p, true, nil
			}
		}
	}
	return signpost{}, false, nil
}

// seekSignpost bisects a file for a signpost that lies shortly before an offset.
func seekSignpost(file io.ReaderAt, s stretch, offset log.Offset) (signpost, error) {
	best := s.first
	for end := s.size; end-best.position > 2*signpostSpacing; {
		middle := (best.position + end) / 2
		p, found, err := findSignpost(file, s.key, middle, end)
		if err != nil {
			return best, err
		} else if found && p.offset <= offset {
			best = p
		} else {
			end = middle
		}
	}
	return best, nil
}

// An ending identifies a whole increment.
type ending struct {
	size int64
	sum  uint32
}

func (e ending) append(dst []byte) []byte { return fmt.Appendf(dst, followsFormat, e.size, e.sum) }

// sumBefore returns the checksum of a file up to the end of a frame, as that frame's trailer has it.
func sumBefore(file io.ReaderAt, position int64) (uint32, error) {
	if position == 0 {
		return 0, nil
	}
	var trailer [trailerBytes]byte
	if _, err := file.ReadAt(trailer[:], position-int64(len(trailer))); err != nil {
		return 0, err
	}
	sum, err := strconv.ParseUint(string(trailer[len(trailerPrefix):len(trailer)-2]), 16, 32)
	if err != nil || !isTrailer(trailer[:]) {
		return 0, errChecksum
	}
	return crc32.Update(uint32(sum), castagnoli, trailer[:]), nil
}

// A head is what the first frame of an increment says.
type head struct {
	start   log.Offset
	key     string
	follows ending
}

func readHead(file io.ReaderAt) (h head, ok bool) {
	var frames frameChecker
	var first note
	block := make([]byte, headBytes)
	n, _ := file.ReadAt(block, 0) // What could not be read is missed below.
	for line := range bytes.Lines(block[:n]) {
		if !frames.pass(line) {
			break
		} else if !frames.open {
			return h, isTrailer(line) && first.ID != ""
		}
		if text, isStamp := bytes.CutPrefix(line, []byte(stampPrefix)); isStamp {
			h.key = ParseStamp(string(text)).key()
		} else if bytes.HasPrefix(line, []byte(followsPrefix)) {
			_, _ = fmt.Sscanf(string(line), followsFormat, &h.follows.size, &h.follows.sum) // Else it follows nothing.
		} else if first.ID == "" {
			first.follow(line)
			h.start = first.Offset
		}
	}
	return h, false
}
