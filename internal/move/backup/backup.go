// Package backup saves a group's shards as RDB files with a manifest, and reads those again. It
// holds both ends, the CLI's and the node's, and changes nothing in a group.
package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// backupFormat is the version of a backup's layout. Added fields leave it alone.
	backupFormat = 1
	manifestName = "manifest.json"
)

var errSlotsChanged = errors.New("slots changed hands during the backup\nTry again")

// A Backup is a directory with a snapshot of each shard. Its JSON form is the manifest,
// which is written last.
type Backup struct {
	Format  int       `json:"format"`
	Group   string    `json:"group"`
	Created time.Time `json:"created"`
	Parts   []Part    `json:"shards"`

	dir string
}

// A Part is one shard's RDB file. Only its keys in Slots count.
type Part struct {
	File  string    `json:"file"`
	Slots slots.Set `json:"slots"`
	Keys  int64     `json:"keys"`
}

// Keys counts the keys of all parts.
func (b *Backup) Keys() (keys int64) {
	for _, part := range b.Parts {
		keys += part.Keys
	}
	return keys
}

// A Group is one that is to be saved.
type Group struct{ transfer.Group }

// CheckEmpty returns an error unless a backup can go in dir.
func CheckEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty\nGive each backup a directory of its own", dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// BackUp saves all shards in an empty directory, with no part of a transaction, and reads the
// files back. latest returns the present topology. After an error it has removed the files.
func (g Group) BackUp(ctx context.Context, dir string, latest func() (*topology.Group, error)) (_ *Backup, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	b := &Backup{Format: backupFormat, Group: g.Name, Created: time.Now().UTC().Truncate(time.Second), Parts: make([]Part, len(g.Shards)), dir: dir}
	var created []*os.File
	defer func() {
		for _, file := range created {
			if file.Close(); err != nil {
				os.Remove(file.Name())
			}
		}
	}()
	for i, shard := range g.Shards {
		b.Parts[i].File = fmt.Sprintf("shard-%d.rdb", shard.ID)
		file, err := os.OpenFile(filepath.Join(dir, b.Parts[i].File), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return nil, err
		}
		created = append(created, file)
	}
	saving, ctx := errgroup.WithContext(ctx)
	var cut map[topology.ShardID]*download
	if needsCut(g.Group.Group) {
		if cut, err = g.cutPatiently(ctx, latest); err != nil {
			return nil, err
		}
	}
	for i, shard := range g.Shards {
		saving.Go(func() (err error) {
			part, from := &b.Parts[i], cut[shard.ID]
			if from == nil {
				if from, err = g.beginDownload(ctx, shard, backupStream); err != nil {
					return err
				}
			}
			defer from.close()
			if err = from.saveTo(created[i]); err == nil {
				part.Slots = from.header.Slots
				part.Keys, _, err = b.inspect(ctx, *part, new(transfer.Sizes))
			}
			return err
		})
	}
	if err := saving.Wait(); err != nil {
		return nil, err
	}
	after, err := latest()
	if err != nil {
		return nil, err
	}
	// A key that moved between two snapshots is in neither.
	if !b.coversEachSlotOnce() || (transfer.Group{Group: after}).Steady() != nil || !slices.EqualFunc(g.Shards, after.Shards, sameSlots) {
		return nil, errSlotsChanged
	}
	if cut == nil && needsCut(after) {
		return nil, errors.New("the group's upgrade ended during the backup, so transactions may have begun to span its shards\nTry again")
	}
	return b, b.writeManifest()
}

func sameSlots(a, b topology.Shard) bool { return a.ID == b.ID && slices.Equal(a.Slots, b.Slots) }

func (b *Backup) coversEachSlotOnce() bool {
	var all slots.Set
	total := 0
	for _, part := range b.Parts {
		all, total = all.Union(part.Slots), total+part.Slots.Len()
	}
	return total == slots.Count && all.Len() == slots.Count
}

func (b *Backup) writeManifest() error {
	text, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(b.dir, manifestName), append(text, '\n'))
}

// read gives a part's file to a function.
func (b *Backup) read(part Part, use func(*bufio.Reader) error) error {
	file, err := os.Open(filepath.Join(b.dir, part.File))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := use(bufio.NewReaderSize(file, readBufferBytes)); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return nil
}

// inspect reads a whole part, and returns how many keys it has and its highest database.
// It adds those that have not expired to sizes.
func (b *Backup) inspect(ctx context.Context, part Part, sizes *transfer.Sizes) (keys int64, lastDB int, err error) {
	now := time.Now().UnixMilli()
	err = b.read(part, func(r *bufio.Reader) error {
		_, err := transfer.EachKey(r, part.Slots, 0, func(key rdb.Key, slot slots.Slot) error {
			if key.Deadline == 0 || key.Deadline > now {
				sizes[slot] += key.Bytes()
			}
			keys, lastDB = keys+1, max(lastDB, key.DB)
			return context.Cause(ctx)
		})
		return err
	})
	return keys, lastDB, err
}
