package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

// A newHistory is the arguments of XSETID.
type newHistory struct {
	stream.History
	// MAXDELETEDID 0-0 changes nothing, unless it follows another MAXDELETEDID.
	hasCount, hasMaxDeleted bool
}

// logMaxDeleted logs an XSETID that puts MaxDeleted back, even to 0-0. Other servers take that
// as no change, and so go on following with only this number amiss.
func logMaxDeleted(c *Call, h stream.History) {
	last, option := idArg(c, h.LastID), []byte("MAXDELETEDID")
	c.Effect("XSETID", c.Args[1], last, option, last, option, idArg(c, h.MaxDeleted))
}

func xsetid(c *Call) error {
	given, err := parseHistory(c.Args[2:], c.Replayed())
	if err != nil {
		return err
	}
	s, err := getStream(c, c.Args[1])
	old := s.History()
	switch {
	case err != nil:
		return err
	case !s.Exists():
		return errNoSuchKey
	case given.LastID.Less(old.MaxDeleted) && !c.Replayed():
		return resp.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case given.LastID.Less(old.LastID) && given.LastID.Less(s.Last().ID):
		return resp.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case !given.hasCount:
		given.EntriesAdded = old.EntriesAdded
	case given.EntriesAdded < int64(s.Len()) && !c.Replayed():
		return resp.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if !given.hasMaxDeleted {
		given.MaxDeleted = old.MaxDeleted
	}
	s.SetHistory(given.History)
	changedGroup(c, c.Args[1], "xsetid")
	c.Reply.OK()
	return nil
}

// parseHistory takes any numbers if the command is replayed. A stream that moves may have a
// count that overflowed, or come from a server that checked less.
func parseHistory(args [][]byte, replayed bool) (h newHistory, err error) {
	h.LastID, err = parseStreamID(args[0])
	for o := parse.Options(args[1:]); o.More() && err == nil; {
		switch {
		case o.With("ENTRIESADDED", 1):
			h.hasCount = true
			if h.EntriesAdded, err = parse.Int(o.Next()); h.EntriesAdded < 0 && !replayed {
				err = resp.Error("ERR entries_added must be positive")
			}
		case o.With("MAXDELETEDID", 1):
			if h.MaxDeleted, err = parseStreamID(o.Next()); err == nil && h.LastID.Less(h.MaxDeleted) && !replayed {
				err = resp.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
			h.hasMaxDeleted = h.hasMaxDeleted || !h.MaxDeleted.IsZero()
		default:
			err = parse.ErrSyntax
		}
	}
	return h, err
}
