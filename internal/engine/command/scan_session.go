package command

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A session's scan may go on at another master, which keeps its keys and elements in another
// order. So its cursors end in a stamp of the epoch that gave them out. No two masters share an
// epoch, and a stamp comes round again only after 65,535 of them. It is even in a single shard, and odd in a cluster.
//
//	SCAN in a cluster:    slot (14 bits), position in the slot (22), stamp (17)
//	SCAN in one shard:    the keyspace's cursor, whose last bits are free, and the stamp
//	HSCAN, SSCAN, ZSCAN:  the collection's cursor (32), stamp (17)
const (
	stampBits = keyspace.FreeCursorBits
	stampMask = 1<<stampBits - 1
	slotShift = keyspace.SlotCursorBits
)

// stampOf is never zero, so that no cursor but the last is.
func stampOf(c *Call) uint64 {
	stamp := uint64(c.Epoch())%(stampMask/2)*2 + 1
	if !c.Settings().ClusterEnabled {
		stamp++
	}
	return stamp
}

// stamped passes on the zero that ends a scan.
func stamped(c *Call, cursor uint64) uint64 {
	if cursor == 0 {
		return 0
	}
	return cursor | stampOf(c)
}

// unstamped returns zero, to start again, for a cursor that another epoch gave out.
func unstamped(c *Call, cursor uint64) uint64 {
	if cursor&stampMask != stampOf(c) {
		return 0
	}
	return cursor &^ stampMask
}

// slotOfScan returns the slot at which a session's SCAN goes on in a cluster.
func slotOfScan(args [][]byte) (slots.Slot, bool) {
	cursor, err := parseCursor(args[1])
	return slots.Slot(cursor >> slotShift % slots.Count), err == nil
}

// writeSessionKeys is writeKeys for a session.
func (o *scanOptions) writeSessionKeys(c *Call) (cursor uint64, found int, err error) {
	if !c.Settings().ClusterEnabled {
		o.cursor = unstamped(c, o.cursor)
		cursor, found, err = o.writeKeys(c)
		return stamped(c, cursor), found, err
	}
	if err := c.CheckCoversGroup(); err != nil || o.cursor>>slotShift >= slots.Count {
		return 0, 0, err
	}
	// A cursor from the group's time as a single shard names no slot.
	if stamp := o.cursor & stampMask; stamp != 0 && stamp%2 == 0 {
		return stampOf(c), 0, nil
	}
	at, last := clusterCursor{slot: slots.Slot(o.cursor >> slotShift), position: unstamped(c, o.cursor) % (1 << slotShift)}, slots.Slot(slots.Count-1)
	if matched, confined := slotOfPattern(o.pattern); confined && at.slot > matched {
		return 0, 0, nil
	} else if confined {
		if last = matched; at.slot < matched {
			at = clusterCursor{slot: matched}
		}
	}
	// A later slot that is not whole only ends the call, and the next goes to its owner.
	if uint64(at.slot) == o.cursor>>slotShift && !c.HasWhole(at.slot) {
		return 0, 0, c.TryLater()
	}
	if at, found, err = o.writeSlots(c, at, last); at.slot == slots.Count {
		return 0, found, err
	}
	return uint64(at.slot)<<slotShift | at.position | stampOf(c), found, err
}
