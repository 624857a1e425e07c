package dispatch

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// This file has the forms in which a proxy gives a master its share of commands on several shards.
// Each is a series of commands in RESP, of which the first holds numbers. Reservations and decisions
// store some, so docs/formats.md lists those.

// MaxCopiedBytes bounds the values that one attempt copies from its shards, and what it writes back.
const MaxCopiedBytes = 32 << 20

// ErrTooLargeToCopy is the reply past that.
const ErrTooLargeToCopy = resp.Error("ERR The command was not run: its keys are on several shards, and it would copy more than 32 MB between them. " +
	"Give them one hash tag, as in {user1}:name")

var errMalformedShare = errors.New("a proxy sent a share that this release cannot read")

// SelectedDB stands for the database that the session has selected.
const SelectedDB = -1

// A Share is what one shard does. Its commands have their own names, whatever has been renamed.
type Share struct {
	Form session.Form
	// Checks are only authorized. They are commands that the proxy has taken apart.
	Checks [][][]byte
	Views  []View
	Runs   [][][]byte
	Wait   Wait
}

// A View asks for enough of a key's value to give some commands the result that they would have on all of it.
type View struct {
	DB  int
	Key []byte
	// Without Whole it has the value's type and deadline, so many elements at each end of a list or sorted
	// set, and those of Names that are members of a set or groups of a stream.
	Whole bool
	Ends  int
	Names [][]byte
}

// A Wait is for an Await, whose Views name the keys.
type Wait struct {
	// Kind is that of a value which can be popped. Any change of a stream ends the wait.
	Kind keyspace.Kind
	// Timeout is zero for none. Poll, unless zero, ends the wait for another attempt.
	Timeout, Poll time.Duration
}

func writeNumbers(w *resp.Writer, more int, numbers ...int64) {
	w.Array(len(numbers) + more)
	for _, n := range numbers {
		w.BulkInt(n)
	}
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// readNumbers returns the words that follow them.
func readNumbers(words [][]byte, numbers ...*int64) (rest [][]byte, err error) {
	if len(words) < len(numbers) {
		return nil, errMalformedShare
	}
	for i, n := range numbers {
		if *n, err = strconv.ParseInt(string(words[i]), 10, 64); err != nil {
			return nil, errMalformedShare
		}
	}
	return words[len(numbers):], nil
}

// SplitCommands returns the words of each, which lie in text.
func SplitCommands(text []byte) (all [][][]byte, err error) {
	for parser := resp.ReaderOf(text); parser.Buffered() > 0; {
		batch, err := parser.Batch(resp.Limits{MaxBulkBytes: math.MaxUint32})
		if err != nil || len(batch) == 0 {
			return nil, errMalformedShare
		}
		words := 0
		for i := range batch {
			words += len(batch[i].Args)
		}
		room := make([][]byte, 0, words)
		all = slices.Grow(all, len(batch))
		for i := range batch {
			room = append(room, batch[i].Args...)
			all = append(all, room[len(room)-len(batch[i].Args):len(room):len(room)])
		}
	}
	return all, nil
}

// splitHeaded reads the numbers of the first command, and returns its other words and the other commands.
func splitHeaded(text []byte, numbers ...*int64) (words [][]byte, commands [][][]byte, err error) {
	if commands, err = SplitCommands(text); err != nil || len(commands) == 0 {
		return nil, nil, errMalformedShare
	}
	words, err = readNumbers(commands[0], numbers...)
	return words, commands[1:], err
}

func writeCommands(w *resp.Writer, commands [][][]byte) {
	for _, args := range commands {
		w.Command(args...)
	}
}

// Encode returns the Body of a step.
func (s *Share) Encode() []byte {
	var w resp.Writer
	writeNumbers(&w, 0, int64(s.Form), int64(len(s.Checks)), int64(len(s.Views)), int64(s.Wait.Kind), int64(s.Wait.Timeout), int64(s.Wait.Poll))
	writeCommands(&w, s.Checks)
	for _, view := range s.Views {
		writeNumbers(&w, 1+len(view.Names), int64(view.DB), flag(view.Whole), int64(view.Ends))
		w.Bulk(view.Key)
		for _, name := range view.Names {
			w.Bulk(name)
		}
	}
	writeCommands(&w, s.Runs)
	return w.Buffer
}

func parseShare(text []byte) (*Share, error) {
	var form, checks, views, kind, timeout, poll int64
	_, commands, err := splitHeaded(text, &form, &checks, &views, &kind, &timeout, &poll)
	if err != nil || uint64(checks) > uint64(len(commands)) || uint64(views) > uint64(len(commands))-uint64(checks) {
		return nil, errMalformedShare
	}
	s := &Share{
		Form: session.Form(form), Checks: commands[:checks], Runs: commands[checks+views:],
		Wait: Wait{keyspace.Kind(kind), time.Duration(timeout), time.Duration(poll)},
	}
	for _, words := range commands[checks : checks+views] {
		var db, whole, ends int64
		if words, err = readNumbers(words, &db, &whole, &ends); err != nil || len(words) == 0 {
			return nil, errMalformedShare
		}
		s.Views = append(s.Views, View{DB: int(db), Key: words[0], Whole: whole != 0, Ends: int(ends), Names: words[1:]})
	}
	return s, nil
}

// Values are a master's answer to the Views of a share.
type Values struct {
	// Now is its time in Unix milliseconds, and DB the session's database.
	Now int64
	DB  int
	// Commands fill an empty server with what was asked for.
	Commands [][][]byte
}

// ParseValues takes a bulk string.
func ParseValues(reply []byte) (v Values, err error) {
	start := slices.Index(reply, '\n') + 1
	if len(reply) < start+2 {
		return v, errMalformedShare
	}
	var db int64
	_, v.Commands, err = splitHeaded(reply[start:len(reply)-2], &v.Now, &db)
	v.DB = int(db)
	return v, err
}

// Effects are what commands did to the copies of one shard's keys, to be done to the keys themselves.
type Effects struct {
	// Commands are as the log has them, and begin with a SELECT. They notify nobody, as Events do that.
	Commands [][][]byte
	Events   []Event
}

// An Event is a keyspace notification.
type Event struct {
	DB    int
	Key   []byte
	Class config.Events
	Name  string
}

// Encode returns nothing if there are no commands.
func (e *Effects) Encode() []byte {
	if len(e.Commands) == 0 {
		return nil
	}
	var w resp.Writer
	writeNumbers(&w, 0, int64(len(e.Events)))
	for _, event := range e.Events {
		writeNumbers(&w, 2, int64(event.DB), int64(event.Class))
		w.Bulk(event.Key)
		w.BulkString(event.Name)
	}
	writeCommands(&w, e.Commands)
	return w.Buffer
}

func parseEffects(text []byte) (e Effects, err error) {
	if len(text) == 0 {
		return e, nil
	}
	var events int64
	_, commands, err := splitHeaded(text, &events)
	if err != nil || uint64(events) > uint64(len(commands)) {
		return e, errMalformedShare
	}
	for _, words := range commands[:events] {
		var db, class int64
		if words, err = readNumbers(words, &db, &class); err != nil || len(words) != 2 {
			return e, errMalformedShare
		}
		e.Events = append(e.Events, Event{int(db), words[0], config.Events(class), string(words[1])})
	}
	e.Commands = commands[events:]
	return e, nil
}

// work is what a reservation keeps of a share, so that any master can run it without its session.
type work struct {
	// instant is when it was reserved, in Unix nanoseconds. It runs as of then, so its keys are as they were.
	instant        int64
	db             int
	resp3, noTouch bool
	user           string
	runs           [][][]byte
}

func (k *work) encode() []byte {
	var w resp.Writer
	writeNumbers(&w, 1, k.instant, int64(k.db), flag(k.resp3), flag(k.noTouch))
	w.BulkString(k.user)
	writeCommands(&w, k.runs)
	return w.Buffer
}

func parseWork(text []byte) (k work, err error) {
	var db, resp3, noTouch int64
	words, runs, err := splitHeaded(text, &k.instant, &db, &resp3, &noTouch)
	if err != nil || len(words) == 0 {
		return k, errMalformedShare
	}
	k.db, k.resp3, k.noTouch, k.user, k.runs = int(db), resp3 != 0, noTouch != 0, string(words[0]), runs
	return k, nil
}
