package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// manifestFormat is the version of a backup's layout. Added fields leave it alone. So does
	// Missing, since a reader that does not know it refuses files which lack some slots.
	manifestFormat = 1
	manifestName   = "manifest.json"
	// unfinishedName is there from before the first file until after the manifest.
	unfinishedName = "backup.unfinished"
	// maxManifestBytes has room for a shard for each slot.
	maxManifestBytes = 16 << 20
)

// A Manifest describes a backup. It is written last.
type Manifest struct {
	Format  int       `json:"format"`
	Group   string    `json:"group"`
	Created time.Time `json:"created"`
	Parts   []Part    `json:"shards"`
	Missing []Gap     `json:"missing,omitempty"`
	// Warnings say how the files may fall short of what a backup promises.
	Warnings []string `json:"warnings,omitempty"`
}

// A Part is one shard's RDB file. Only its keys in Slots count.
type Part struct {
	File  string    `json:"file"`
	Slots slots.Set `json:"slots"`
	Keys  int64     `json:"keys"`
	// Backups of 0.1.0 have neither Bytes nor SHA256.
	Bytes  int64  `json:"bytes,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	// StandIn is the address of the node that gave the file, if that was not a serving master.
	StandIn string `json:"stand_in,omitempty"`
}

// A Gap is slots that could not be saved.
type Gap struct {
	// Shard is zero for slots without an owner.
	Shard topology.ShardID `json:"shard"`
	Slots slots.Set        `json:"slots"`
	Why   string           `json:"why"`
}

func (g Gap) String() string {
	if g.Shard == 0 {
		return fmt.Sprintf("slots %s: %s", g.Slots, g.Why)
	}
	return fmt.Sprintf("slots %s of shard %d: %s", g.Slots, g.Shard, g.Why)
}

// Keys counts the keys of all parts.
func (m *Manifest) Keys() (keys int64) {
	for _, part := range m.Parts {
		keys += part.Keys
	}
	return keys
}

// Lacks returns an error that names the gaps among some slots, and the way to restore the others.
func (m *Manifest) Lacks(wanted slots.Set) error {
	var text strings.Builder
	rest := wanted
	for _, gap := range m.Missing {
		if gap.Slots.Intersect(wanted).Len() > 0 {
			fmt.Fprintf(&text, "\n  %s", gap)
			rest = rest.Subtract(gap.Slots)
		}
	}
	switch {
	case rest == wanted:
		return nil
	case rest.Len() == 0:
		return fmt.Errorf("the backup has none of those slots. It lacks%s", &text)
	}
	return fmt.Errorf("the backup is not whole. It lacks%s\nTo restore what it has, use: --slots %s", &text, rest)
}

func (m *Manifest) namesEachSlotOnce() bool {
	var all slots.Set
	total := 0
	for _, part := range m.Parts {
		all, total = all.Union(part.Slots), total+part.Slots.Len()
	}
	for _, gap := range m.Missing {
		all, total = all.Union(gap.Slots), total+gap.Slots.Len()
	}
	return total == slots.Count && all.Len() == slots.Count
}

func (m *Manifest) write(ctx context.Context, store destination.Store) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return store.Create(ctx, manifestName, append(text, '\n'))
}

func readManifest(ctx context.Context, store destination.Store) (*Manifest, error) {
	object, err := store.Open(ctx, manifestName, 0, maxManifestBytes)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	text, err := io.ReadAll(object)
	if err != nil {
		return nil, err
	}
	return parseManifest(store.Path(manifestName), text)
}

func parseManifest(path string, text []byte) (*Manifest, error) {
	m := new(Manifest)
	switch err := json.Unmarshal(text, m); {
	case m.Format > manifestFormat:
		return nil, fmt.Errorf("%s has format %d, and this release reads up to %d\nUse a later release", path, m.Format, manifestFormat)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case m.Format < 1 || !m.namesEachSlotOnce():
		return nil, fmt.Errorf("%s lacks its format, or does not name each slot once", path)
	}
	for _, part := range m.Parts {
		if !filepath.IsLocal(part.File) {
			return nil, fmt.Errorf("%s names %q, which is not in the backup", path, part.File)
		}
	}
	return m, nil
}
