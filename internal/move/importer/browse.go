package importer

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

// This file reads keys by ordinary commands, from the source or from the group.

const (
	// keysAtOnce is the COUNT of a SCAN, and the most keys in one pipeline.
	keysAtOnce = 512
	// A pipeline of DUMPs is sized for about dumpBytes of replies, which the server must buffer.
	dumpBytes = 4 << 20
)

// A pipeline runs commands in a database, and gives take one reply at a time. An error reply ends it, and its connection's use.
type pipeline func(db int, commands [][]string, take func(i int, reply resp.Value) error) error

// A browser reads the keys of one server.
type browser struct {
	run pipeline
	// exact says that the server has PEXPIRETIME. With PTTL, a deadline is late by the time that the reply took.
	exact bool
	// width is how many keys the next pipeline of DUMPs has.
	width int
}

// browse must be the session's last use.
func (s *session) browse() (*browser, error) {
	s.readLimit = patience
	// A cluster answers MOVED if it has the command.
	reply, err := s.call("PEXPIRETIME", "")
	if reply.Type == 0 {
		return nil, err
	}
	selected := 0
	run := func(db int, commands [][]string, take func(int, resp.Value) error) error {
		if db != selected {
			if _, err := s.call("SELECT", strconv.Itoa(db)); err != nil {
				return err
			}
			selected = db
		}
		var w resp.Writer
		for _, command := range commands {
			w.BulkStrings(command...)
		}
		_, _ = s.Write(w.Buffer) // The read fails too.
		for i, command := range commands {
			reply, err := s.receive(command[0], logstream.AnyLength)
			if err == nil {
				err = take(i, reply)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return &browser{run: run, exact: !errors.As(err, new(refusal))}, nil
}

// scanStart is the cursor with which a scan begins and ends.
const scanStart = "0"

func (b *browser) scan(db int, cursor string) (next string, names []string, err error) {
	err = b.run(db, [][]string{{"SCAN", cursor, "COUNT", strconv.Itoa(keysAtOnce)}}, func(_ int, reply resp.Value) error {
		if len(reply.Elements) != 2 {
			return fmt.Errorf("SCAN was answered with %.200s", reply)
		}
		next = reply.Elements[0].Text
		for _, name := range reply.Elements[1].Elements {
			names = append(names, name.Text)
		}
		return nil
	})
	return next, names, err
}

// scanAll visits the names in some databases. One may come twice if the server's table shrinks.
func (b *browser) scanAll(databases []int, visit func(db int, names []string) error) error {
	for _, db := range databases {
		for cursor, first := scanStart, true; first || cursor != scanStart; first = false {
			var names []string
			var err error
			if cursor, names, err = b.scan(db, cursor); err == nil && len(names) > 0 {
				err = visit(db, names)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// each runs one command on each key.
func (b *browser) each(db int, command string, names []string, take func(i int, reply resp.Value) error) error {
	commands := make([][]string, len(names))
	for i, name := range names {
		commands[i] = []string{command, name}
	}
	return b.run(db, commands, take)
}

func (b *browser) deadlineCommand() string {
	if b.exact {
		return "PEXPIRETIME"
	}
	return "PTTL"
}

// deadlineOf reads the reply to deadlineCommand. A deadline of zero is none.
func (b *browser) deadlineOf(reply resp.Value) (deadline int64, exists bool) {
	n, err := strconv.ParseInt(reply.Text, 10, 64)
	switch {
	case err != nil || n < 0:
		return 0, n == -1
	case b.exact:
		return max(n, 1), true
	}
	return max(n, n+time.Now().UnixMilli()), true // The sum may overflow.
}

// dump visits those of some keys that exist, with one value in memory at a time.
func (b *browser) dump(db int, names []string, visit func(name string, payload []byte, deadline int64) error) error {
	for len(names) > 0 {
		some := names[:min(len(names), max(b.width, 1))]
		names = names[len(some):]
		var commands [][]string
		for _, name := range some {
			commands = append(commands, []string{"DUMP", name}, []string{b.deadlineCommand(), name})
		}
		var payload resp.Value
		bytes := 1
		err := b.run(db, commands, func(i int, reply resp.Value) error {
			if i%2 == 0 {
				payload, bytes = reply, bytes+len(reply.Text)
			} else if deadline, exists := b.deadlineOf(reply); exists && !payload.Null {
				return visit(some[i/2], []byte(payload.Text), deadline)
			}
			return nil
		})
		if err != nil {
			return err
		}
		b.width = min(keysAtOnce, 2*max(b.width, 1), dumpBytes*len(some)/bytes)
	}
	return nil
}

// A decoder turns the replies to DUMP into values. It must be closed.
type decoder struct {
	memory   *keyspace.Keyspace
	encoding *config.Encoding
}

func newDecoder() decoder {
	return decoder{keyspace.New(1, false), &config.Default[config.Node]().Encoding}
}

func (d decoder) close() { d.memory.Close() }

// errUnreadable is for a value of a type, or in a form, that Holdfast lacks.
var errUnreadable = errors.New("Holdfast cannot read its DUMP")

// with lends the key to use.
func (d decoder) with(db int, name string, payload []byte, deadline int64, use func(rdb.Key) error) error {
	v := d.memory.NewValue(keyspace.String)
	defer v.Remove()
	if err := rdb.Restore(payload, v, rdb.Options{Encoding: d.encoding}); err != nil {
		return fmt.Errorf("key %.100q of database %d: %w: %w", name, db, errUnreadable, err)
	}
	return use(rdb.Key{DB: db, Name: []byte(name), Deadline: deadline, Value: v})
}
