package importer

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

// streamPrefix starts the names of an import's bookmarks. Its number is the format of their notes.
const streamPrefix = "import-1 "

// streamName goes by the slots, since a source's master may fail over.
func streamName(set slots.Set) string {
	return fmt.Sprintf("%s%.8x", streamPrefix, sha256.Sum256([]byte(set.String())))
}

// A note is what a bookmark keeps of the source.
type note struct {
	// ID names the source's log. Since is an offset that the group's keys may have reached, even
	// if the bookmark has none. DB is selected at the bookmark.
	ID    string `json:"id"`
	Since int64  `json:"since"`
	DB    int    `json:"db"`
	// The server was as follows at the Unix time Seen.
	Addr    string `json:"addr"`
	RunID   string `json:"run_id"`
	Replica bool   `json:"replica,omitempty"`
	Keys    int64  `json:"keys"`
	Seen    int64  `json:"seen"`
	// Copied counts the keys of the full copy. Merged says that the group had keys of its own.
	Copied int64 `json:"copied"`
	Merged bool  `json:"merged,omitempty"`
	// Scan is how far a copy by SCAN has come.
	Scan *scanPlace `json:"scan,omitempty"`
}

func (n note) encode() []byte {
	text, _ := json.Marshal(n) // It has nothing that could fail.
	return text
}

func noteOf(mark replay.Mark) (n note, err error) {
	if err := json.Unmarshal(mark.Note, &n); err != nil {
		return n, fmt.Errorf("the bookmark %q is damaged: %w\nRemove it with: holdfast import --abandon", mark.Name, err)
	}
	return n, nil
}

// Earlier describes an import into a group that has not finished.
type Earlier struct {
	// Others says that the group may have keys which that import did not bring.
	Others bool
	// streams has a bookmark of each.
	streams map[string]replay.Mark
}

// FindEarlier reads the group's bookmarks.
func FindEarlier(ctx context.Context, group transfer.Group) (*Earlier, error) {
	marks, err := replay.List(ctx, group)
	if err != nil {
		return nil, err
	}
	e, shards := &Earlier{streams: map[string]replay.Mark{}}, map[string]int{}
	for _, mark := range marks {
		if !strings.HasPrefix(mark.Name, streamPrefix) {
			e.Others = true
			continue
		}
		n, err := noteOf(mark)
		e.Others, e.streams[mark.Name] = e.Others || mark.Shared || n.Merged || err != nil, mark
		shards[mark.Name]++
	}
	// A shard without a bookmark has not noted its clients' writes.
	e.Others = e.Others || e.Found() && slices.Max(slices.Collect(maps.Values(shards))) < len(group.Shards)
	return e, nil
}

// Found reports whether there was such an import.
func (e *Earlier) Found() bool { return len(e.streams) > 0 }

// stale returns the streams for slots that no server of a source has as its share.
func (e *Earlier) stale(source *Source) map[string]replay.Mark {
	stale := maps.Clone(e.streams)
	for _, server := range source.Servers {
		delete(stale, streamName(server.Slots))
	}
	return stale
}

// Matches returns an error if the import was from a source whose masters had other slots.
func (e *Earlier) Matches(source *Source) error {
	isNew := func(server Server) bool { return e.streams[streamName(server.Slots)].Name == "" }
	if len(e.stale(source)) > 0 && slices.ContainsFunc(source.Servers, isNew) {
		return errors.New("an earlier import has not finished, and its source's masters had other slots\n" + adviseRecopy)
	}
	return nil
}

const adviseRecopy = "The group keeps what it has. To copy the source afresh as it is now, add --recopy"

// retire keeps the stale streams from ever going on, as others are about to write their slots.
func (e *Earlier) retire(ctx context.Context, group transfer.Group, source *Source) error {
	for name, mark := range e.stale(source) {
		if err := withStream(ctx, group, name, func(s *replay.Stream) error { return s.Reset(replay.Nowhere, mark.Note) }); err != nil {
			return err
		}
	}
	return nil
}

// Abandon removes the bookmarks of imports. The keys stay.
func Abandon(ctx context.Context, group transfer.Group) error {
	e, err := FindEarlier(ctx, group)
	if err != nil {
		return err
	}
	for name := range e.streams {
		if err := withStream(ctx, group, name, (*replay.Stream).Forget); err != nil {
			return err
		}
	}
	return nil
}

func withStream(ctx context.Context, group transfer.Group, name string, use func(*replay.Stream) error) error {
	stream, err := replay.Open(ctx, group, name, slots.Set{})
	if err != nil {
		return err
	}
	defer stream.Close()
	return use(stream)
}
