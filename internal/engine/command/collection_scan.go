package command

import "github.com/holdfast-kv/holdfast/internal/base/resp"

// A collectionScan is a running HSCAN, SSCAN or ZSCAN.
type collectionScan struct {
	scanOptions
	reply            *resp.Writer
	visited, written int
}

// add writes a field or member if it matches, and reports whether it did.
func (s *collectionScan) add(name []byte) bool {
	if s.visited++; !s.matches(name) {
		return false
	}
	s.addAttribute(name)
	return true
}

// addAttribute writes the value or score of what was just added.
func (s *collectionScan) addAttribute(text []byte) {
	s.reply.Bulk(text)
	s.written++
}

// scanCollection calls step, which visits the elements at the scan's cursor and
// returns the next, until it has seen about as many as the client asked for.
func scanCollection[C collection](c *Call, get func(*Call, []byte) (C, error), step func(C, *collectionScan) uint64) error {
	// maxStepsPerElement bounds a call that meets only empty buckets or expired fields.
	const maxStepsPerElement = 10
	cursor, err := parseCursor(c.Args[2])
	if err != nil {
		return err
	}
	if c.Proxied() {
		cursor = unstamped(c, cursor) >> stampBits
	}
	elements, err := get(c, c.Args[1])
	s, start := collectionScan{reply: c.Reply}, c.Reply.Mark()
	if elements.Len() > 0 {
		s.scanOptions, err = parseScanOptions(c, cursor, c.Args[3:])
	}
	if err != nil {
		return err
	}
	for steps := 0; s.visited < s.count && steps < maxStepsPerElement*s.count; steps++ {
		if s.cursor = step(elements, &s); s.cursor == 0 {
			break
		}
	}
	if c.Proxied() {
		s.cursor = stamped(c, s.cursor<<stampBits)
	}
	replyScan(c.Reply, start, s.cursor, s.written)
	return nil
}
