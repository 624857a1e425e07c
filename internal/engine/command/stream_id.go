package command

import (
	"iter"
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

// This file reads and writes the IDs and entries of streams.

const errStreamID = resp.Error("ERR Invalid stream ID specified as stream command argument")

func parseStreamID(arg []byte) (stream.ID, error) {
	id, ok := stream.ParseID(arg, 0)
	if !ok {
		return id, errStreamID
	}
	return id, nil
}

// parseIDOrEnd also reads - and +. An ID without a sequence gets the one given.
func parseIDOrEnd(arg []byte, sequence uint64) (stream.ID, error) {
	switch string(arg) {
	case "-":
		return stream.ID{}, nil
	case "+":
		return stream.MaxID(), nil
	}
	if id, ok := stream.ParseID(arg, sequence); ok {
		return id, nil
	}
	return stream.ID{}, errStreamID
}

func parseRangeStart(arg []byte) (stream.ID, error) {
	return parseIDBound(arg, 0, stream.ID.Next, resp.Error("ERR invalid start ID for the interval"))
}

func parseIDRange(start, end []byte) (first, last stream.ID, err error) {
	if first, err = parseRangeStart(start); err == nil {
		last, err = parseIDBound(end, math.MaxUint64, stream.ID.Previous, resp.Error("ERR invalid end ID for the interval"))
	}
	return first, last, err
}

// parseIDBound reads one end of a range. An ID after "(" is left out, by a step inward.
func parseIDBound(arg []byte, sequence uint64, inward func(stream.ID) (stream.ID, bool), noStep error) (stream.ID, error) {
	if len(arg) < 2 || arg[0] != '(' {
		return parseIDOrEnd(arg, sequence)
	}
	id, ok := stream.ParseID(arg[1:], sequence)
	if !ok {
		return id, errStreamID
	}
	if id, ok = inward(id); !ok {
		return id, noStep
	}
	return id, nil
}

// countIDs checks that all arguments are IDs, and only then counts those for which act is true.
func countIDs(args [][]byte, act func(stream.ID) bool) (count int, err error) {
	for _, arg := range args {
		if _, err := parseStreamID(arg); err != nil {
			return 0, err
		}
	}
	for _, arg := range args {
		if id, _ := stream.ParseID(arg, 0); act(id) {
			count++
		}
	}
	return count, nil
}

func parseStreamIDs(args [][]byte) (ids []stream.ID, err error) {
	ids = make([]stream.ID, len(args))
	for i := 0; i < len(args) && err == nil; i++ {
		ids[i], err = parseStreamID(args[i])
	}
	return ids, err
}

// logIDs logs a command on the first key, with some arguments and then IDs, as often as the IDs need.
func logIDs(c *Call, ids []stream.ID, command string, args ...[]byte) {
	const idsPerCommand = 512
	for some := range slices.Chunk(ids, idsPerCommand) {
		if w := c.BeginEffect(command, 1+len(args)+len(some)); w != nil {
			w.Bulk(c.Args[1])
			for _, arg := range args {
				w.Bulk(arg)
			}
			replyIDs(w, some)
		}
	}
}

func idArg(c *Call, id stream.ID) []byte {
	var text [stream.MaxIDLen]byte
	return c.Keep(id.Append(text[:0]))
}

func replyID(reply *resp.Writer, id stream.ID) {
	var text [stream.MaxIDLen]byte
	reply.Bulk(id.Append(text[:0]))
}

func replyEntry(reply *resp.Writer, entry stream.Entry) {
	reply.Array(2)
	replyIDAndFields(reply, entry)
}

func replyIDAndFields(reply *resp.Writer, entry stream.Entry) {
	replyID(reply, entry.ID)
	reply.Array(2 * entry.Len)
	for name, value := range entry.Fields() {
		replyCell(reply, name)
		replyCell(reply, value)
	}
}

// replyEntries writes an array of at most limit entries, which is positive.
func replyEntries(reply *resp.Writer, entries iter.Seq[stream.Entry], limit int64) {
	replyUpTo(reply, entries, limit, func(entry stream.Entry) { replyEntry(reply, entry) })
}

// replyUpTo writes an array of at most limit items, which is positive.
func replyUpTo[T any](reply *resp.Writer, items iter.Seq[T], limit int64, write func(T)) {
	start, count := reply.Mark(), 0
	for item := range items {
		write(item)
		if count++; int64(count) == limit || reply.Full() {
			break
		}
	}
	reply.StartAt(start, (*resp.Writer).Array, count)
}
