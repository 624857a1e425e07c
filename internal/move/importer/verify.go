package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/digest"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// maxNamed is how many differences a Comparison describes.
	maxNamed = 10
	// slackMillis allows for the clocks of three machines, and for the delay of a PTTL.
	slackMillis = 2000
)

// A Comparison is the outcome of Compare.
type Comparison struct {
	// Compared counts the source's keys, and may be read meanwhile.
	Compared atomic.Int64
	// Differences counts them all, and First describes some.
	Differences int64
	First       []string
}

// A side is a server of the source, or a master of the group.
type side struct {
	*browser
	slots     slots.Set
	databases []int
}

// A summary is what is compared of a key.
type summary struct {
	kind     string
	deadline int64
	sum      digest.Sum
}

type comparer struct {
	*Comparison
	decoder
	theirs, ours []side
}

// Compare looks for each key of the source in the group and, with bothWays, for each of the group's in the source.
func (s *Source) Compare(ctx context.Context, group transfer.Group, bothWays bool, outcome *Comparison) error {
	c := &comparer{Comparison: outcome, decoder: newDecoder()}
	defer c.close()
	for _, server := range s.Servers {
		session, err := s.login.dial(ctx, server.Addr)
		if err != nil {
			return err
		}
		defer session.close()
		now, err := session.info()
		if err != nil {
			return err
		}
		b, err := session.browse()
		if err != nil {
			return err
		}
		c.theirs = append(c.theirs, side{b, server.Slots, now.databases()})
	}
	databases := make([]int, max(group.Databases, 1))
	for db := range databases {
		databases[db] = db
	}
	for _, shard := range group.Shards {
		reader, err := replay.NewReader(ctx, group, shard)
		if err != nil {
			return err
		}
		defer reader.Close()
		c.ours = append(c.ours, side{&browser{run: reader.Run, exact: true}, slots.SetOf(shard.Slots...), databases})
	}
	if err := eachShare(c.theirs, c.ours, c.compare); err != nil || !bothWays {
		return err
	}
	return eachShare(c.ours, c.theirs, c.findStrays)
}

// eachShare scans some sides, and visits their keys by the other side that should have them too.
func eachShare(scanned, others []side, visit func(from, other side, db int, names []string) error) error {
	for _, from := range scanned {
		err := from.scanAll(from.databases, func(db int, names []string) error {
			shares := make([][]string, len(others))
			for _, name := range names {
				slot := slots.Of([]byte(name))
				for i := range others {
					if others[i].slots.Has(slot) && from.slots.Has(slot) {
						shares[i] = append(shares[i], name)
					}
				}
			}
			for i, share := range shares {
				if len(share) > 0 {
					if err := visit(from, others[i], db, share); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparer) differs(db int, name, format string, args ...any) {
	if c.Differences++; len(c.First) < maxNamed {
		c.First = append(c.First, fmt.Sprintf("%.100q in database %d ", name, db)+fmt.Sprintf(format, args...))
	}
}

// ends reports whether a key with this deadline may be gone by now, on either side.
func ends(deadline int64) bool {
	return deadline != 0 && deadline <= time.Now().UnixMilli()+slackMillis
}

// summarize leaves out the parts of values that expire before horizon, and the keys that have no others.
func (c *comparer) summarize(at side, db int, names []string, horizon int64) (map[string]summary, error) {
	found := map[string]summary{}
	if !slices.Contains(at.databases, db) {
		return found, nil
	}
	return found, at.dump(db, names, func(name string, payload []byte, deadline int64) error {
		err := c.with(db, name, payload, deadline, func(key rdb.Key) error {
			t, v := types.Of(key.Value), key.Value
			for parts, expires := t.(types.Expirer); expires && v.Alarm() != 0 && v.Alarm() <= horizon; {
				if parts.ExpireFirst(v); t.IsEmpty(v) {
					return nil
				}
			}
			s := summary{kind: t.Name(), deadline: deadline}
			if v.Kind() == keyspace.Stream {
				stream.Of(v).DigestShared(&s.sum)
			} else {
				t.Digest(&s.sum, v)
			}
			found[name] = s
			return nil
		})
		if errors.Is(err, errUnreadable) {
			found[name] = summary{kind: "value that Holdfast cannot read", deadline: deadline}
			return nil
		}
		return err
	})
}

func (c *comparer) compare(source, group side, db int, names []string) error {
	horizon := time.Now().UnixMilli() + 2*slackMillis
	theirs, err := c.summarize(source, db, names, horizon)
	if err != nil {
		return err
	}
	ours, err := c.summarize(group, db, names, horizon)
	if err != nil {
		return err
	}
	c.Compared.Add(int64(len(theirs)))
	for _, name := range names {
		want, wanted := theirs[name]
		got, found := ours[name]
		near := !source.exact && want.deadline != 0 && got.deadline != 0 && max(want.deadline-got.deadline, got.deadline-want.deadline) <= slackMillis
		switch {
		case !wanted, !found && ends(want.deadline):
		case !found:
			c.differs(db, name, "is missing in the group")
		case want.kind != got.kind:
			c.differs(db, name, "is a %s in the source, and a %s in the group", want.kind, got.kind)
		case want.sum != got.sum:
			c.differs(db, name, "has another value in the group")
		case want.deadline != got.deadline && !near:
			c.differs(db, name, "has %s in the source, and %s in the group", describeDeadline(want.deadline), describeDeadline(got.deadline))
		}
	}
	return nil
}

func describeDeadline(deadline int64) string {
	if deadline == 0 {
		return "no deadline"
	}
	return "the deadline " + time.UnixMilli(deadline).UTC().Format("2006-01-02T15:04:05.000Z")
}

func (c *comparer) findStrays(group, source side, db int, names []string) error {
	absent := names
	if slices.Contains(source.databases, db) {
		absent = nil
		err := source.each(db, source.deadlineCommand(), names, func(i int, reply resp.Value) error {
			if _, exists := source.deadlineOf(reply); !exists {
				absent = append(absent, names[i])
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	strays, err := c.summarize(group, db, absent, time.Now().UnixMilli()+slackMillis)
	for _, name := range absent {
		if stray, found := strays[name]; found && !ends(stray.deadline) {
			c.differs(db, name, "is only in the group")
		}
	}
	return err
}
