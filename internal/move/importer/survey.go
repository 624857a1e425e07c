package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file looks for what would stop an import.

// IsRefusal reports whether the source has denied a command, or lacks it.
func IsRefusal(err error) bool { return errors.As(err, new(refusal)) }

// eachServer visits all side by side, each on a session of its own.
func (s *Source) eachServer(ctx context.Context, visit func(Server, *session) error) error {
	visiting, ctx := errgroup.WithContext(ctx)
	for _, server := range s.Servers {
		visiting.Go(func() error {
			session, err := s.login.dial(ctx, server.Addr)
			if err != nil {
				return err
			}
			defer session.close()
			return visit(server, session)
		})
	}
	return visiting.Wait()
}

// CheckSync returns a refusal if any server gives no log. An offset that is no number spares it a snapshot.
func (s *Source) CheckSync(ctx context.Context) error {
	return s.eachServer(ctx, func(_ Server, session *session) error {
		reply, err := psync.NewFollower(session.in, session).Call("PSYNC", "?", "probe")
		text, failed := strings.CutPrefix(reply, "-")
		if failed && !strings.Contains(text, "not an integer") {
			err = session.refused("PSYNC", text)
		}
		return err
	})
}

// CheckScan returns a refusal if any server lacks what a copy by SCAN, or a comparison, needs.
func (s *Source) CheckScan(ctx context.Context) error {
	return s.eachServer(ctx, func(_ Server, session *session) error {
		b, err := session.browse()
		if err != nil {
			return err
		}
		for _, words := range [][]string{{"SCAN", scanStart, "COUNT", "1"}, {"DUMP", ""}, {b.deadlineCommand(), ""}} {
			if reply, err := session.call(words...); reply.Type == 0 || IsRefusal(err) {
				return err
			}
		}
		return nil
	})
}

// MayHaveOtherTypes reports whether any server has modules, or is a Redis that has types of its own.
func (s *Source) MayHaveOtherTypes() bool {
	const firstWithMoreTypes = 8
	return slices.ContainsFunc(s.Servers, func(server Server) bool {
		return server.info.hasModules() || server.info.major() >= firstWithMoreTypes && server.info["holdfast_version"] == ""
	})
}

// HasModules reports whether a snapshot may hold data of modules beside its keys.
func (s *Source) HasModules() bool {
	return slices.ContainsFunc(s.Servers, func(server Server) bool { return server.info.hasModules() })
}

// maxTypes bounds the names of types that are told apart.
const maxTypes = 256

// OtherTypes looks at every key, and describes each type that Holdfast lacks.
func (s *Source) OtherTypes(ctx context.Context) (lines []string, err error) {
	var mu sync.Mutex // guards counts and examples
	counts, examples := map[string]int{}, map[string]string{}
	err = s.eachServer(ctx, func(server Server, session *session) error {
		b, err := session.browse()
		if err != nil {
			return err
		}
		return b.scanAll(server.info.databases(), func(db int, names []string) error {
			names = server.own(names)
			return b.each(db, "TYPE", names, func(i int, reply resp.Value) error {
				if reply.Text == "none" || types.Named(reply.Text) != nil {
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				if counts[reply.Text]++; len(counts) > maxTypes {
					return fmt.Errorf("%s has more than %d types", server.Addr, maxTypes)
				} else if examples[reply.Text] == "" {
					examples[reply.Text] = fmt.Sprintf("%.100q in database %d", names[i], db)
				}
				return nil
			})
		})
	})
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprintf("Holdfast lacks the type %.40q. Keys that have it: %d, such as %s.", name, counts[name], examples[name]))
	}
	return lines, err
}

// OtherCommands describes the writes that the source has run since its statistics began, and that would stop
// an import if they came again. keepsOthers is that of Options.
func (s *Source) OtherCommands(ctx context.Context, keepsOthers bool) (lines []string, err error) {
	engine := admin.NewBareEngine(1)
	defer engine.Close()
	var mu sync.Mutex // guards calls
	calls := map[string]int64{}
	err = s.eachServer(ctx, func(server Server, session *session) error {
		stats, err := session.info("commandstats")
		for field, value := range stats {
			name, isCommand := strings.CutPrefix(field, "cmdstat_")
			count := info{"": partOf(value, "calls")}.number("")
			if !isCommand || count == 0 {
				continue
			}
			words, why := bytes.Split([]byte(name), []byte("|")), ""
			switch {
			case keepsOthers && sweepOf(words) != "":
				why = "would reach the group's own keys"
			case strings.HasPrefix(name, "eval") && server.info.major() < 5:
				why = "this Redis logs as a script, and not as its writes"
			case engine.Table.Resolve(words) == nil:
				why = session.whyUnknown(name)
			}
			if why != "" {
				mu.Lock()
				calls[fmt.Sprintf("The source has run %.40q, which %s.", strings.ToUpper(strings.ReplaceAll(name, "|", " ")), why)] += count
				mu.Unlock()
			}
		}
		return errors.Join(err, session.failure)
	})
	for _, line := range slices.Sorted(maps.Keys(calls)) {
		lines = append(lines, fmt.Sprintf("%s Calls: %d.", line, calls[line]))
	}
	return lines, err
}

// whyUnknown returns nothing for a command that writes nothing.
func (s *session) whyUnknown(name string) string {
	const flagsAt = 2
	reply, err := s.call("COMMAND", "INFO", name)
	if err != nil || len(reply.Elements) != 1 || len(reply.Elements[0].Elements) <= flagsAt {
		return "Holdfast lacks, and which may write"
	} else if slices.ContainsFunc(reply.Elements[0].Elements[flagsAt].Elements, func(flag resp.Value) bool { return flag.Text == "write" }) {
		return "writes, and which Holdfast lacks"
	}
	return ""
}

// MostBytes is more than the source's keys can take here, by the servers' own accounts.
func (s *Source) MostBytes() (bytes int64) {
	for _, server := range s.Servers {
		used := server.info.number("used_memory")
		if used == 0 && server.Keys > 0 {
			return 1 << 60
		}
		bytes += 2 * used
	}
	return bytes
}

// Measure reads all keys, from a snapshot or by SCAN, and keeps only their sizes. A scan passes over the types that Holdfast lacks.
func (s *Source) Measure(ctx context.Context, scan bool) (*transfer.Sizes, error) {
	sizes := new(transfer.Sizes)
	// No two servers have the same slot.
	add := func(key rdb.Key, slot slots.Slot) error {
		sizes[slot] += key.Bytes()
		return nil
	}
	return sizes, s.eachServer(ctx, func(server Server, session *session) (err error) {
		if scan {
			err = session.eachDumped(server, add)
		} else {
			err = session.eachSaved(server, add)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", server.Addr, err)
		}
		return nil
	})
}

func (s *session) eachSaved(server Server, visit func(rdb.Key, slots.Slot) error) error {
	_, _ = s.call("REPLCONF", "rdb-only", "1") // An older server keeps a log for us meanwhile.
	_, snapshot, err := s.beginSync(psync.Request{})
	if err == nil {
		_, err = transfer.EachKey(snapshot, server.Slots, time.Now().UnixMilli(), visit)
	}
	return err
}

func (s *session) eachDumped(server Server, visit func(rdb.Key, slots.Slot) error) error {
	b, err := s.browse()
	if err != nil {
		return err
	}
	d := newDecoder()
	defer d.close()
	return b.scanAll(server.info.databases(), func(db int, names []string) error {
		return b.dump(db, server.own(names), func(name string, payload []byte, deadline int64) error {
			err := d.with(db, name, payload, deadline, func(key rdb.Key) error { return visit(key, slots.Of(key.Name)) })
			if errors.Is(err, errUnreadable) {
				return nil
			}
			return err
		})
	})
}
