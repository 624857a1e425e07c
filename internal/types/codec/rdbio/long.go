package rdbio

import "iter"

// A long string is written and read a run at a time. A copy of it on Go's heap could end a node
// that is nearly full.

const (
	// shortenedBytes is the longest compressed form that is kept. A longer one is made twice,
	// since its length comes before it.
	shortenedBytes = 1 << 20
	// expandBytes of compressed data give at most 352 kB.
	expandBytes = 4 << 10
)

// LongString is String for a text in runs, which it may go through more than once.
func (e *Encoder) LongString(length int, runs iter.Seq[[]byte]) {
	if e.lzf != nil && length <= maxCompressedBytes && e.compressRuns(length, runs) {
		return
	}
	e.Count(length)
	for run := range runs {
		e.Raw(run)
	}
}

// compressRuns writes nothing, and reports false, if LZF saves too little.
func (e *Encoder) compressRuns(length int, runs iter.Seq[[]byte]) bool {
	// What the compressor has seen decides its output, so a second pass must start from the same.
	seen, size := e.lzf.seen, 0
	e.shortened = e.shortened[:0]
	for run := range runs {
		e.spend(len(run))
		short := e.lzf.compressRun(run)
		if size += len(short); size <= shortenedBytes {
			e.shortened = append(e.shortened, short...)
		}
	}
	if !savesEnough(size, length) {
		return false
	}
	e.beginCompressed(size, length)
	if size <= shortenedBytes {
		e.Raw(e.shortened)
		return true
	}
	e.lzf.seen = seen
	for run := range runs {
		e.spend(len(run))
		e.Raw(e.lzf.compressRun(run))
	}
	return true
}

// LongString reads a string, and gives it to take in runs, each with its offset. An empty
// string has none.
func (d *Decoder) LongString(take func(run []byte, offset int)) {
	switch first := d.Byte(); {
	case first == stringLZF:
		d.expandRuns(take)
	case first&lengthTagMask == lengthTagMask:
		take(d.stringAfter(first, &d.First), 0)
	default:
		for offset, size := 0, d.stringSize(d.lengthAfter(first)); offset < size; {
			run := d.Some(size - offset)
			if d.Err != nil {
				return
			}
			take(run, offset)
			offset += len(run)
		}
	}
}

func (d *Decoder) expandRuns(take func(run []byte, offset int)) {
	unread, size := d.beginCompressed()
	// First starts with the end of the last run, which the next may repeat.
	d.First, d.compressed = d.First[:0], d.compressed[:0]
	offset := 0
	for unread > 0 && offset < size {
		step, kept := min(unread, expandBytes), len(d.First)
		d.compressed, unread = d.Raw(d.compressed, step), unread-step
		text, rest, ok := expand(d.First, d.compressed, kept+size-offset)
		if !ok || len(text) > kept+size-offset {
			d.Fail(damagedString)
		}
		if d.Err != nil {
			return
		}
		take(text[kept:], offset)
		offset += len(text) - kept
		d.First, d.compressed = append(text[:0], text[max(len(text)-maxDistance, 0):]...), append(d.compressed[:0], rest...)
	}
	if offset != size || unread > 0 || len(d.compressed) > 0 {
		d.Fail(damagedString)
	}
}
