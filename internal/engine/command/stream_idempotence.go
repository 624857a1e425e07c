package command

import (
	"cmp"
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

var streamIdempotenceFamily = Family{Group: "stream", Category: acl.Stream, Commands: []Spec{
	{Name: "xcfgset", Arity: -2, Flags: write | fast, Keys: firstKey(updates), Run: xcfgset,
		Syntax:  "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
		Summary: "Sets how long and how many messages of XADD IDMP a stream remembers. A change forgets them all."},
	{Name: "xidmprecord", Arity: 5, Flags: write | denyOOM | fast, Keys: firstKey(updates), Run: xidmprecord,
		Syntax: "key producer message id", Summary: "Remembers an entry as a producer's message, as XADD IDMP does.",
		Differs: "A message expires on time, where Redis keeps it for up to a second more, or until the producer's earlier ones have expired."},
}}

// A message is what a producer calls an entry, so that sending it again adds nothing.
type message struct {
	// name is nil after IDMPAUTO, until the fields have given it.
	producer, name []byte
}

func (m *message) isNamed() bool { return m.producer != nil }

// parseOption takes the next option of XADD, if it names the message.
func (m *message) parseOption(o *parse.Options) (matched bool, err error) {
	option := "IDMP"
	if o.With("IDMPAUTO", 1) {
		option = "IDMPAUTO"
	} else if !o.With("IDMP", 2) {
		return false, nil
	}
	if m.isNamed() {
		return true, resp.Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	}
	if m.producer = o.Next(); len(m.producer) == 0 {
		return true, resp.Errorf("ERR syntax error, %s requires a non-empty producer ID", option)
	}
	if option == "IDMP" {
		if m.name = o.Next(); len(m.name) == 0 {
			return true, resp.Error("ERR syntax error, IDMP requires a non-empty idempotent ID")
		}
	}
	return true, nil
}

// nameOfFields hashes an entry's fields, in any order. It must give what Redis does, or a message
// that was first sent to Redis would be added again after an import.
func nameOfFields(c *Call, fields [][]byte) []byte {
	var hasher xxh3.Hasher
	var sum, xor xxh3.Uint128
	var text [16]byte
	for i := 0; i < len(fields); i += 2 {
		hasher.Reset()
		for _, part := range [...][]byte{fields[i], binary.LittleEndian.AppendUint64(text[:0], uint64(len(fields[i]))), fields[i+1]} {
			_, _ = hasher.Write(part) // A hash takes everything.
		}
		pair := hasher.Sum128()
		sum.Lo, sum.Hi, xor.Lo, xor.Hi = sum.Lo+pair.Lo, sum.Hi+pair.Hi, xor.Lo^pair.Lo, xor.Hi^pair.Hi
	}
	binary.LittleEndian.PutUint64(text[:], sum.Lo^bits.RotateLeft64(xor.Hi, 1))
	binary.LittleEndian.PutUint64(text[8:], sum.Hi^bits.RotateLeft64(xor.Lo, 1))
	return c.Keep(text[:])
}

// answerDuplicate reports whether the message was added before, and if so replies with its entry's ID.
func (a *addition) answerDuplicate(c *Call, s stream.Stream) bool {
	if a.message.name == nil {
		a.message.name = nameOfFields(c, a.fields)
	}
	ledger, found := s.Ledger()
	if !found {
		return false
	}
	id, duplicate := ledger.Find(a.message.producer, a.message.name, c.Now())
	if c.Replayed() {
		// The master has decided, by its own clock. Redis logs a duplicate with its * still in place.
		duplicate = !a.id.hasMillis
	}
	if duplicate {
		countDuplicate(c, ledger)
		replyID(c.Reply, id)
	}
	return duplicate
}

func countDuplicate(c *Call, ledger stream.Ledger) {
	ledger.CountDuplicate()
	logLedgerNote(c, "DUPLICATE")
}

func (m *message) remember(c *Call, s stream.Stream, id stream.ID) {
	setRetention(c, s, retentionOf(c, s)).Remember(m.producer, m.name, id)
	logLedgerNote(c, "REMEMBER", m.producer, m.name, idArg(c, id))
}

func retentionOf(c *Call, s stream.Stream) config.Retention {
	if ledger, found := s.Ledger(); found {
		return ledger.Retention()
	}
	return c.Settings().StreamRetention
}

// setRetention logs both numbers, because a replica may have other settings.
func setRetention(c *Call, s stream.Stream, r config.Retention) stream.Ledger {
	ledger, changed := s.SetRetention(r)
	if changed {
		logLedgerNote(c, "RETAIN", c.IntArg(int64(r.Seconds)), c.IntArg(int64(r.Messages)))
	}
	return ledger
}

func existingStream(c *Call) (stream.Stream, error) {
	s, err := getStream(c, c.Args[1])
	if err == nil && !s.Exists() {
		err = errNoSuchKey
	}
	return s, err
}

func xcfgset(c *Call) error {
	s, err := existingStream(c)
	var given config.Retention
	for o := parse.Options(c.Args[2:]); o.More() && err == nil; {
		switch {
		case o.With("IDMP-DURATION", 1):
			err = parseRetention(&given.Seconds, o.Next(), "IDMP-DURATION", config.MaxRetention.Seconds, "seconds")
		case o.With("IDMP-MAXSIZE", 1):
			err = parseRetention(&given.Messages, o.Next(), "IDMP-MAXSIZE", config.MaxRetention.Messages, "entries")
		default:
			err = parse.ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	if given == (config.Retention{}) {
		return resp.Error("ERR At least one parameter must be specified")
	}
	old := retentionOf(c, s)
	setRetention(c, s, config.Retention{Seconds: cmp.Or(given.Seconds, old.Seconds), Messages: cmp.Or(given.Messages, old.Messages)})
	c.Reply.OK()
	return nil
}

func parseRetention(into *int, arg []byte, option string, most int, unit string) error {
	if *into != 0 {
		return resp.Errorf("ERR %s specified multiple times", option)
	}
	n, err := parse.Int(arg)
	if *into = int(n); err == nil && (n < 1 || n > int64(most)) {
		err = resp.Errorf("ERR %s must be between 1 and %d %s", option, most, unit)
	}
	return err
}

// parseEntry reads the ID of the entry that the message became, and checks the message's names.
func (m *message) parseEntry(arg []byte) (stream.ID, error) {
	id, err := parseStreamID(arg)
	switch {
	case err != nil:
	case len(m.producer) == 0:
		err = resp.Error("ERR producer ID must be non-empty")
	case len(m.name) == 0:
		err = resp.Error("ERR idempotent ID must be non-empty")
	}
	return id, err
}

func xidmprecord(c *Call) error {
	m := message{c.Args[2], c.Args[3]}
	id, err := m.parseEntry(c.Args[4])
	if err != nil {
		return err
	}
	s, err := existingStream(c)
	// A stream that moves brings messages whose entries are gone.
	isNew := true
	if err == nil && !c.Replayed() {
		isNew, err = m.isNewFor(c, s, id)
	}
	if c.Reply.OK(); err == nil && isNew {
		m.remember(c, s, id)
	}
	return err
}

// isNewFor reports whether the message has yet to be remembered as an entry, or why it cannot be.
func (m *message) isNewFor(c *Call, s stream.Stream, id stream.ID) (bool, error) {
	if _, exists := s.Get(id); !exists {
		return false, resp.Error("ERR No such message in stream")
	}
	ledger, found := s.Ledger()
	if !found {
		return true, nil
	}
	known, found := ledger.Find(m.producer, m.name, c.Now())
	if found && known != id {
		return false, resp.Error("ERR IID already exists for this producer with a different stream ID")
	}
	return !found, nil
}
