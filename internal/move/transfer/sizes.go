package transfer

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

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

// MostBytes is more than the source's keys can take here, by the servers' own accounts.
func (s *Source) MostBytes() (bytes int64) {
	for _, server := range s.Servers {
		if server.MemoryBytes == 0 && server.Keys > 0 {
			return 1 << 60
		}
		bytes += 2 * server.MemoryBytes
	}
	return bytes
}

// Measure reads a snapshot of each server, and keeps only the sizes.
func (s *Source) Measure(ctx context.Context) (*Sizes, error) {
	sizes := new(Sizes)
	measuring, ctx := errgroup.WithContext(ctx)
	for _, server := range s.Servers {
		// No two servers have the same slot.
		measuring.Go(func() error {
			if err := s.measure(ctx, server, sizes); err != nil {
				return fmt.Errorf("measuring %s: %w", server.Addr, err)
			}
			return nil
		})
	}
	return sizes, measuring.Wait()
}

func (s *Source) measure(ctx context.Context, server Server, sizes *Sizes) error {
	session, err := s.login.dial(ctx, server.Addr)
	if err != nil {
		return err
	}
	defer session.close()
	_, _ = session.call("REPLCONF", "rdb-only", "1") // An older server keeps a log for us meanwhile.
	_, snapshot, err := session.beginSync()
	if err != nil {
		return err
	}
	_, err = EachKey(snapshot, server.Slots, time.Now().UnixMilli(), func(key rdb.Key, slot slots.Slot) error {
		sizes[slot] += key.Bytes()
		return nil
	})
	return err
}
