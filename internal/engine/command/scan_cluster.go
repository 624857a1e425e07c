package command

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/slots"
)

// A clusterCursor is written space-{tag}-position. Its hash tag leads clients to the slot's node.
type clusterCursor struct {
	// space names the order that position is in. After a failover or a move the node has
	// another, and starts the slot again.
	space    string
	slot     slots.Slot
	position uint64
}

// slotTags has a hash tag for each slot.
var slotTags = sync.OnceValue(func() *[slots.Count]string {
	tags := new([slots.Count]string)
	var room [8]byte
	for n, missing := int64(0), slots.Count; missing > 0; n++ {
		if tag := strconv.AppendInt(room[:0], n, 36); tags[slots.Of(tag)] == "" {
			tags[slots.Of(tag)] = string(tag)
			missing--
		}
	}
	return tags
})

func (c clusterCursor) String() string {
	switch {
	case c.slot == slots.Count:
		return "0"
	case c.position == 0:
		c.space = "0"
	}
	return fmt.Sprintf("%s-{%s}-%d", c.space, slotTags()[c.slot], c.position)
}

func parseClusterCursor(arg []byte) (clusterCursor, error) {
	space, rest, _ := strings.Cut(string(arg), "-{")
	_, digits, _ := strings.Cut(rest, "}-")
	position, err := strconv.ParseUint(digits, 10, 64)
	if err != nil {
		return clusterCursor{}, resp.Error("ERR Invalid cursor")
	}
	return clusterCursor{space, slots.Of(arg), position}, nil
}

func clusterScan(c *Call) error {
	if !c.Settings().ClusterEnabled {
		return resp.Error("ERR This instance has cluster support disabled")
	}
	o, err := parseScanOptions(c, 0, c.Args[2:])
	if err != nil {
		return err
	}
	wanted := slots.Range{Last: slots.Count - 1}
	if o.hasSlot {
		wanted = slots.Range{First: o.slot, Last: o.slot}
	}
	matched, confined := slotOfPattern(o.pattern)
	hopeless := confined && !wanted.Has(matched)
	if confined {
		wanted = slots.Range{First: matched, Last: matched}
	}
	at, starts := clusterCursor{slot: wanted.First}, string(c.Args[1]) == "0"
	if !starts {
		if at, err = parseClusterCursor(c.Args[1]); err != nil {
			return err
		}
	}
	start, found := c.Reply.Mark(), 0
	switch {
	case !starts && o.hasSlot && at.slot != o.slot:
		return resp.Error("ERR Cursor slot mismatch with SLOT argument")
	case hopeless:
		at.slot = slots.Count
	case starts || !wanted.Has(at.slot): // The client must first go to that slot's node.
		at = clusterCursor{slot: wanted.First}
	case !c.HasWhole(at.slot):
		return resp.Errorf("TRYAGAIN Slot %d is moving key by key", at.slot)
	default:
		if space := strconv.FormatUint(c.CursorSpace(), 36); at.space != space {
			at.space, at.position = space, 0
		}
		if at, found, err = o.writeSlots(c, at, wanted.Last); err != nil {
			return err
		}
	}
	head := resp.Writer{Binary: c.Reply.Binary}
	head.Array(2)
	head.BulkString(at.String())
	head.Array(found)
	c.Reply.Buffer = slices.Insert(c.Reply.Buffer, int(start), head.Buffer...)
	return nil
}

// writeSlots is writeKeys from a cursor on, through the slots up to last that this node has in a row.
func (o *scanOptions) writeSlots(c *Call, at clusterCursor, last slots.Slot) (next clusterCursor, found int, err error) {
	w := keyWalk{scanOptions: o, call: c, left: o.count}
	for yielded := w.left; w.left > 0; {
		if err = c.ReachSlot(at.slot); err != nil || !c.HasWhole(at.slot) {
			break
		}
		at.position = c.ScanSlot(at.slot, at.position, min(w.left, keysPerStep), w.visit)
		if w.deleteExpired(); at.position == 0 {
			if at.slot == last {
				return clusterCursor{slot: slots.Count}, w.found, nil
			}
			at.slot++
		}
		if yielded-w.left >= keysPerStep {
			yielded = w.left
			c.Yield()
		}
	}
	return at, w.found, err
}
