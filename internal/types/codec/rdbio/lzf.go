package rdbio

// decompress expands LZF data into the empty dst, and reports whether it was
// well formed and gave exactly size bytes.
func decompress(dst, data []byte, size int) ([]byte, bool) {
	dst, rest, ok := expand(dst, data, size)
	return dst, ok && len(rest) == 0 && len(dst) == size
}

// expand appends what LZF data stands for, until dst has size bytes or no whole item is left.
// It reports false if an item refers to more than dst has.
//
// The data is a series of items. The top three bits of an item's first byte are
// zero for a run of literal bytes; otherwise the item repeats earlier output.
func expand(dst, data []byte, size int) (text, rest []byte, ok bool) {
	for len(data) > 1 && len(dst) < size {
		count, low, item := int(data[0]>>5), int(data[0]&0x1F), data[1:]
		if count == 0 {
			if low >= len(item) {
				break
			}
			dst, data = append(dst, item[:low+1]...), item[low+1:]
			continue
		}
		if count == 7 {
			if count, item = count+int(item[0]), item[1:]; len(item) == 0 {
				break
			}
		}
		from := len(dst) - (low<<8 | int(item[0])) - 1
		if data = item[1:]; from < 0 {
			return dst, data, false
		}
		// The source may overlap what this item produces.
		for end := len(dst) + count + 2; len(dst) < end; {
			dst = append(dst, dst[from:min(len(dst), from+end-len(dst))]...)
		}
	}
	return dst, data, true
}
