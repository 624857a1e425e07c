package command

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// A sortItem is an element, and a number that orders it as far as 64 bits can.
type sortItem struct {
	rank    uint64
	element textRef
}

// A textRef names a text in a sortRoom.
type textRef uint64

const (
	// A textRef is the number of a block, and then an offset of so many bits.
	sortBlockBits  = 16
	sortBlockBytes = 1 << sortBlockBits
	noText         = textRef(math.MaxUint64)
	// maxKeptSortItems bounds a sortRoom that is used again.
	maxKeptSortItems = 16 << 10
)

// A sortRoom is the memory of one SORT. It leaves no garbage as it grows, and holds no
// pointer for each element, so a large sort takes little more than its texts.
type sortRoom struct {
	items []sortItem
	// blocks hold texts, each after its length. A long one that does not fit the open block has its own.
	blocks [][]byte
	open   int
	// name and field belong to the latest lookup by a pattern.
	name, field []byte
	// pending is room for the texts that STORE has yet to add.
	pending [64][]byte
}

var sortRooms = sync.Pool{New: func() any {
	return &sortRoom{blocks: [][]byte{make([]byte, 0, sortBlockBytes)}, field: []byte{}}
}}

func (s *sortRoom) release() {
	if cap(s.items) <= maxKeptSortItems && cap(s.name)+cap(s.field) <= sortBlockBytes {
		clear(s.blocks[1:])
		s.items, s.blocks, s.open = s.items[:0], append(s.blocks[:0], s.blocks[0][:0]), 0
		sortRooms.Put(s)
	}
}

func (s *sortRoom) expect(items int) { s.items = slices.Grow(s.items, items) }

func (s *sortRoom) add(element []byte) bool {
	s.items = append(s.items, sortItem{element: s.keep(element)})
	return true
}

func (s *sortRoom) keep(text []byte) textRef {
	size, block := binary.MaxVarintLen64+len(text), s.open
	switch {
	case len(s.blocks[block])+size <= sortBlockBytes:
	case size > sortBlockBytes/8:
		block, s.blocks = len(s.blocks), append(s.blocks, make([]byte, 0, size))
	default:
		block, s.blocks = len(s.blocks), append(s.blocks, make([]byte, 0, sortBlockBytes))
		s.open = block
	}
	ref := textRef(block<<sortBlockBits | len(s.blocks[block]))
	s.blocks[block] = append(binary.AppendUvarint(s.blocks[block], uint64(len(text))), text...)
	return ref
}

func (s *sortRoom) text(ref textRef) []byte {
	stored := s.blocks[ref>>sortBlockBits][ref%sortBlockBytes:]
	length, width := binary.Uvarint(stored)
	return stored[width:][:length]
}

// sort puts the first so many items in order.
func (r *sortRequest) sort(c *Call, count int, ofList bool) error {
	room, direction := r.room, 1
	if r.descending {
		direction = -1
	}
	byElement := func(a, b textRef) int { return direction * bytes.Compare(room.text(a), room.text(b)) }
	breakTie := byElement
	switch {
	case !r.alpha:
		if err := r.rankByNumber(c); err != nil {
			return err
		}
	case r.by == nil:
		room.rankByText(func(i int) textRef { return room.items[i].element })
	default:
		// Here an item names its element by its index, which is also its place in a list.
		elements, texts := r.lookUpTexts(c)
		room.rankByText(func(i int) textRef { return texts[i] })
		breakTie = func(a, b textRef) int {
			if order := room.compareTexts(texts[a], texts[b]); order != 0 {
				return direction * order
			} else if ofList {
				return cmp.Compare(a, b) // They keep their order, as they do in Redis.
			}
			return byElement(elements[a], elements[b])
		}
		defer func() {
			for i := range room.items {
				room.items[i].element = elements[room.items[i].element]
			}
		}()
	}
	for i := 0; r.descending && i < len(room.items); i++ {
		room.items[i].rank = ^room.items[i].rank
	}
	sortFirst(room.items, count, func(a, b sortItem) int {
		switch {
		case a.rank < b.rank:
			return -1
		case a.rank > b.rank:
			return 1
		}
		return breakTie(a.element, b.element)
	})
	return nil
}

func (r *sortRequest) rankByNumber(c *Call) error {
	floats := floatsOf(c)
	for i := range r.room.items {
		item, score, isNumber := &r.room.items[i], 0.0, true
		text := r.room.text(item.element)
		if r.by != nil {
			text = r.lookUpPattern(c, r.by, text)
		}
		if end := bytes.IndexByte(text, 0); end >= 0 {
			text = text[:end] // Valkey stops there, and its replicas must too.
		}
		if text != nil {
			score, isNumber = floats.parse(text)
		}
		if !isNumber {
			return resp.Error("ERR One or more scores can't be converted into double")
		}
		// The bits of a float rise with its size, and the two zeros are equal.
		if item.rank = math.Float64bits(score) | 1<<63; score < 0 {
			item.rank = ^item.rank
		}
	}
	return nil
}

// lookUpTexts returns the elements and what BY names for each, and puts their indexes in the items.
func (r *sortRequest) lookUpTexts(c *Call) (elements, texts []textRef) {
	items := r.room.items
	elements, texts = make([]textRef, len(items)), make([]textRef, len(items))
	for i := range items {
		elements[i], texts[i], items[i].element = items[i].element, noText, textRef(i)
		if text := r.lookUpPattern(c, r.by, r.room.text(elements[i])); text != nil {
			texts[i] = r.room.keep(text)
		}
	}
	return elements, texts
}

// compareTexts puts what is missing before the empty string.
func (s *sortRoom) compareTexts(a, b textRef) int {
	if a == noText || b == noText {
		return cmp.Compare(a+1, b+1)
	}
	return bytes.Compare(s.text(a), s.text(b))
}

// rankByText ranks each item by the eight bytes of its text that follow those which all share.
func (s *sortRoom) rankByText(textOf func(item int) textRef) {
	var shared []byte
	for i := range s.items {
		if ref := textOf(i); ref == noText {
			continue
		} else if text := s.text(ref); shared == nil {
			shared = text
		} else if !bytes.HasPrefix(text, shared) {
			same := 0
			for same < len(text) && text[same] == shared[same] {
				same++
			}
			shared = shared[:same]
		}
	}
	for i := range s.items {
		if ref := textOf(i); ref != noText {
			var first [8]byte
			copy(first[:], s.text(ref)[len(shared):])
			s.items[i].rank = binary.BigEndian.Uint64(first[:])
		}
	}
}

// sortFirst moves the lowest so many items to the front, in order.
func sortFirst[T any](items []T, count int, compare func(a, b T) int) {
	if count == 0 {
		return
	}
	kept := len(items)
	if count < len(items)/8 {
		// The front gathers those that are below the last that is wanted so far.
		slices.SortFunc(items[:count], compare)
		kept = count
		for i := count; i < len(items); i++ {
			if compare(items[i], items[count-1]) >= 0 {
				continue
			}
			items[kept], items[i] = items[i], items[kept]
			if kept++; kept == 2*count {
				slices.SortFunc(items[:kept], compare)
				kept = count
			}
		}
	}
	slices.SortFunc(items[:kept], compare)
}
