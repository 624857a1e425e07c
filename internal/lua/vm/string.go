package vm

import (
	"hash/maphash"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// A text is a string. No two are equal, so comparing strings or using one as a key never reads its bytes.
type text struct {
	bytes []byte
	// next is the following one in its bucket.
	hash, next uint32
	short      [24]byte
}

// Text returns the bytes of a string, which the caller must not change.
func (h *heap) Text(v Value) []byte { return h.strings.at(v.Handle()).bytes }

// String returns a Go string as a value.
func (s *State) String(content string) Value {
	b := s.NewBuffer()
	b.AddString(content)
	return b.Value()
}

// Bytes returns a copy of some bytes as a value.
func (s *State) Bytes(content []byte) Value {
	found, hash := s.findString(content)
	if found != value.Nil {
		return found
	}
	if len(content) <= len(text{}.short) {
		s.charge(stringBytes)
		v, t := s.addString(hash)
		t.bytes = t.short[:copy(t.short[:], content)]
		return v
	}
	s.charge(stringBytes + capacityFor(len(content)))
	v, t := s.addString(hash)
	if len(content) > maxPooled {
		t.bytes = append([]byte(nil), content...)[:len(content):len(content)] // This is not zeroed first.
	} else {
		t.bytes = s.byteBlocks.take(len(content))
		copy(t.bytes, content)
	}
	return v
}

func (s *State) findString(content []byte) (found Value, hash uint32) {
	s.Spend(len(content))
	hash = uint32(maphash.Bytes(s.seed, content))
	if len(s.buckets) == 0 {
		return value.Nil, hash
	}
	for handle := s.buckets[int(hash)&(len(s.buckets)-1)]; handle != 0; {
		t := s.strings.at(handle)
		if t.hash == hash && string(t.bytes) == string(content) {
			s.strings.stamps[handle] = s.now
			return value.Object(value.String, handle), hash
		}
		handle = t.next
	}
	return value.Nil, hash
}

func (h *heap) addString(hash uint32) (Value, *text) {
	handle, t := h.strings.take(h.now)
	if t.hash = hash; len(h.strings.stamps) > len(h.buckets) {
		h.rechainStrings()
	} else {
		h.chain(handle, t)
	}
	return value.Object(value.String, handle), t
}

func (h *heap) chain(handle uint32, t *text) {
	bucket := &h.buckets[int(t.hash)&(len(h.buckets)-1)]
	t.next, *bucket = *bucket, handle
}

func (h *heap) rechainStrings() {
	if size := 2 << bits.Len(uint(len(h.strings.stamps)/2)); size != len(h.buckets) {
		h.buckets = make([]uint32, size)
	} else {
		clear(h.buckets)
	}
	for handle, stamp := range h.strings.stamps {
		if stamp != 0 {
			h.chain(uint32(handle), h.strings.at(uint32(handle)))
		}
	}
}

func (s *State) freeString(t *text) {
	if poisoning {
		clear(t.bytes)
	}
	if s.bytes -= stringBytes; len(t.bytes) > len(t.short) {
		s.bytes -= cap(t.bytes)
		s.byteBlocks.give(t.bytes)
		t.bytes = nil
	}
}

// ToText returns the bytes of a string or a number.
func (s *State) ToText(v Value) ([]byte, bool) {
	if v.IsNumber() {
		v = s.spell(v)
	} else if !v.Is(value.String) {
		return nil, false
	}
	return s.Text(v), true
}

func (s *State) spell(number Value) Value {
	b := s.NewBuffer()
	b.AddNumber(number.Float(), value.Precision)
	return b.Value()
}

// ToNumber returns a number, or what a string reads as.
func (s *State) ToNumber(v Value) (float64, bool) {
	if v.Is(value.String) {
		s.Spend(len(s.Text(v)))
		return value.ParseNumber(s.Text(v))
	}
	return v.Float(), v.IsNumber()
}
