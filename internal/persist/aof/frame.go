package aof

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
)

// Each write to an increment is a frame, between two annotations in hexadecimal:
//
//	#[LENGTH   so many bytes come before the trailer
//	#]SUM      the CRC32C of the whole file up to here
//
// The sum tells an edit or rot. The header tells a write that was torn, which nobody was
// promised, from commands that another server appended.
const (
	headerPrefix, trailerPrefix = "#[", "#]"
	blankHeader                 = headerPrefix + "0000000000\r\n"
	trailerBytes                = len(trailerPrefix + "00000000\r\n")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// closeFrame ends the frame that begins at start, with a blank header. sum is that of the
// file before the frame, and the one returned is that of the file with it.
func closeFrame(buffer []byte, start int, sum uint32) ([]byte, uint32) {
	appendLength(buffer[:start+len(headerPrefix)], int64(len(buffer)-start-len(blankHeader)))
	for piece := range pace.Pieces(buffer[start:]) {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	buffer = appendTrailer(buffer, sum)
	return buffer, crc32.Update(sum, castagnoli, buffer[len(buffer)-trailerBytes:])
}

func appendLength(dst []byte, length int64) []byte {
	var digits [8]byte
	binary.BigEndian.PutUint64(digits[:], uint64(length))
	return hex.AppendEncode(dst, digits[3:])
}

func appendTrailer(dst []byte, sum uint32) []byte {
	var digits [4]byte
	binary.BigEndian.PutUint32(digits[:], sum)
	return append(hex.AppendEncode(append(dst, trailerPrefix...), digits[:]), "\r\n"...)
}

func isTrailer(line []byte) bool {
	return len(line) == trailerBytes && bytes.HasPrefix(line, []byte(trailerPrefix)) && bytes.HasSuffix(line, []byte("\r\n"))
}

// ErrAltered is the cause of Damage to a file that is well formed, but not what was written.
var ErrAltered = errors.New("it was edited, or has rotted")

// A frameChecker follows the frames of one file.
type frameChecker struct {
	// offset and sum are those of the bytes so far.
	offset int64
	sum    uint32
	// open says that a frame began at start, whose trailer belongs at end.
	open       bool
	start, end int64
}

// pass takes the next command or annotation, and reports whether it fits the frames.
func (f *frameChecker) pass(raw []byte) bool {
	var trailer [trailerBytes]byte
	switch {
	case f.open && f.offset == f.end:
		if !bytes.Equal(raw, appendTrailer(trailer[:0], f.sum)) {
			return false
		}
		f.open = false
	case f.open && f.offset > f.end, bytes.HasPrefix(raw, []byte(trailerPrefix)):
		return false
	case bytes.HasPrefix(raw, []byte(headerPrefix)):
		length, err := strconv.ParseUint(string(bytes.TrimSuffix(raw[len(headerPrefix):], []byte("\r\n"))), 16, 40)
		if f.open || err != nil {
			return false
		}
		f.open, f.start, f.end = true, f.offset, f.offset+int64(len(raw))+int64(length)
	}
	f.offset, f.sum = f.offset+int64(len(raw)), crc32.Update(f.sum, castagnoli, raw)
	return true
}
