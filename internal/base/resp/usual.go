package resp

import "encoding/binary"

// maxUsualBulkBytes is the longest argument that parseUsual takes.
const maxUsualBulkBytes = 999

// parseUsual is a quicker parseArray for most commands: those that are whole and well formed,
// with up to nine short arguments. It returns zero for any other.
func (r *Reader) parseUsual(input []byte, limits Limits) int {
	if len(input) < 2 || input[1]-'1' > 8 || r.checked > 0 || limits.Unauthenticated || limits.MaxBulkBytes < maxUsualBulkBytes {
		return 0
	}
	args, at := r.args, 2
	for range input[1] - '0' {
		if at+8 > len(input) {
			return 0
		}
		// One word has the end of the last line, and all of this argument's first.
		const lineEnd, start = '\r' | '\n'<<8, '\r' | '\n'<<8 | '$'<<16
		word := binary.LittleEndian.Uint64(input[at : at+8])
		first, second, third := byte(word>>24)-'0', byte(word>>32)-'0', byte(word>>40)-'0'
		var size int
		switch {
		case word&0xFFFFFF != start || first > 9:
			return 0
		case uint16(word>>32) == lineEnd:
			size, at = int(first), at+6
		case first == 0 || second > 9:
			return 0
		case uint16(word>>40) == lineEnd:
			size, at = 10*int(first)+int(second), at+7
		case third <= 9 && word>>48 == lineEnd:
			size, at = 100*int(first)+10*int(second)+int(third), at+8
		default:
			return 0
		}
		end := at + size
		if end+2 > len(input) {
			return 0
		}
		args, at = append(args, input[at:end:end]), end
	}
	if input[at] != '\r' || input[at+1] != '\n' {
		return 0
	}
	r.args = args
	return at + 2
}
