package transfer

import "github.com/holdfast-kv/holdfast/slots"

// slotBytes is about what a slot with keys takes in a cluster, however few they are.
const slotBytes = 128

// Sizes holds the memory that some keys would take in a node, by slot.
type Sizes [slots.Count]int64

// Of returns the memory that the keys of some slots would take in a node of a group.
func (s *Sizes) Of(set slots.Set, in Group) (bytes int64) {
	for slot := range set.All() {
		if bytes += s[slot]; s[slot] > 0 && in.Cluster {
			bytes += slotBytes
		}
	}
	return bytes
}
