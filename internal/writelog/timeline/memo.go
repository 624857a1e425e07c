package timeline

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// docs/formats.md describes these memos.
const (
	stampLetter   = 'T'
	holdingLetter = 'H'
	stampBytes    = 10
)

var errMalformed = errors.New("a memo with the time or a shard's slots is malformed, or of a later release")

// A Stamp gives the entries after it their time. A log's stamps rise, except at one that is Fresh.
// Only one master has an epoch, so a stamp and its offset also identify all of the log before it.
type Stamp struct {
	At    Time
	Epoch topology.Epoch
	// Fresh says that the entries before it may have wrong times: stamps were off, or the clock was set back.
	Fresh bool
}

// A Holding says which slots a shard has from the stamp before it on.
type Holding struct {
	Shard topology.ShardID `json:"shard"`
	// Version is that of the topology. Of two shards that claim a slot, the one with the later has it.
	Version topology.Version `json:"version"`
	Owned   []slots.Range    `json:"owned,omitempty"`
	// Importing and Migrating slots move key by key.
	Importing topology.OpenSlots `json:"importing,omitempty"`
	Migrating topology.OpenSlots `json:"migrating,omitempty"`
	// Arrived slots have been copied whole, and their source has paused them. They are the shard's
	// from here on if the first Holding without them has them among the Owned.
	Arrived []slots.Range `json:"arrived,omitempty"`
	// Leaving slots are paused, and may be those of the shard Heir by now.
	Leaving []slots.Range    `json:"leaving,omitempty"`
	Heir    topology.ShardID `json:"heir,omitempty"`
	// Blank, unless nil, is an offset at which the shard had no slots, and so needs no snapshot. A stamp starts there.
	Blank *log.Offset `json:"blank,omitempty"`
}

func (h *Holding) sameSlots(other *Holding) bool {
	return h.Shard == other.Shard && slices.Equal(h.Owned, other.Owned) && slices.Equal(h.Arrived, other.Arrived) && h.Heir == other.Heir &&
		slices.Equal(h.Importing, other.Importing) && slices.Equal(h.Migrating, other.Migrating)
}

// IsStamp reports whether a memo is for ParseStamp.
func IsStamp(memo []byte) bool { return len(memo) > 0 && memo[0] == stampLetter }

// IsHolding reports whether a memo is for ParseHolding.
func IsHolding(memo []byte) bool { return len(memo) > 0 && memo[0] == holdingLetter }

// Append appends the command that carries the stamp.
func (s Stamp) Append(to []byte) []byte {
	var room [stampBytes + binary.MaxVarintLen64]byte
	memo := binary.LittleEndian.AppendUint64(append(room[:0], stampLetter), uint64(s.At))
	if memo = append(memo, 0); s.Fresh {
		memo[stampBytes-1] = 1
	}
	return log.AppendMemo(to, binary.AppendUvarint(memo, uint64(s.Epoch)), false)
}

// ParseStamp reads a memo.
func ParseStamp(memo []byte) (Stamp, error) {
	if len(memo) <= stampBytes {
		return Stamp{}, errMalformed
	}
	epoch, size := binary.Uvarint(memo[stampBytes:])
	s := Stamp{At: Time(binary.LittleEndian.Uint64(memo[1:])), Epoch: topology.Epoch(epoch), Fresh: memo[stampBytes-1] != 0}
	if size <= 0 || s.At <= 0 {
		return Stamp{}, errMalformed
	}
	return s, nil
}

// Append appends the command that carries the holding.
func (h *Holding) Append(to []byte) []byte {
	text, _ := json.Marshal(h) // It has only numbers.
	return log.AppendMemo(to, append([]byte{holdingLetter}, text...), false)
}

// ParseHolding reads a memo.
func ParseHolding(memo []byte) (h Holding, err error) {
	if json.Unmarshal(memo[1:], &h) != nil || !h.Valid() {
		return Holding{}, errMalformed
	}
	return h, nil
}

// Valid reports whether all of its slots exist.
func (h *Holding) Valid() bool {
	return !slices.ContainsFunc(slices.Concat(h.Owned, h.Arrived, h.Leaving), func(r slots.Range) bool { return r.First > r.Last || r.Last >= slots.Count }) &&
		!slices.ContainsFunc(slices.Concat(h.Importing, h.Migrating), func(open topology.OpenSlot) bool { return open.Slot >= slots.Count })
}
