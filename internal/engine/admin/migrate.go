package admin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/command"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/slots"
)

// One of these words, and a ticket, end each RESTORE-ASKING from an open slot.
const escortedWord, unescortedWord = "HOLDFAST-MOVE", "HOLDFAST-COPY"

// moved is what MIGRATE does with its keys.
const moved = dispatch.RW | dispatch.Delete | dispatch.Access

const errMigrateWrite = resp.Error("IOERR error or timeout writing to target instance")

var errForeignTarget = errors.New("the target is not of this group")

func (h *host) migrateFamily() Family {
	return Family{Group: "generic", Category: acl.Keyspace, Commands: []Spec{
		{Name: "migrate", Arity: -6, Flags: write, Categories: acl.Dangerous, Tips: dispatch.Nondeterministic, RunAdmin: h.migrate,
			Keys:     []dispatch.KeySpec{{Flags: moved, Index: 3}, {Flags: moved | dispatch.Incomplete, Index: -2, Keyword: "KEYS", Last: -1}},
			FindKeys: migrateKeys, Secret: isMigrateSecret,
			Syntax:  `host port key|"" db timeout [COPY] [REPLACE] [AUTH password | AUTH2 user password] [KEYS key [key ...]]`,
			Summary: "Moves keys to another server.", Instead: "Use DUMP and RESTORE, or `holdfast reshard`.",
			Differs: "Each call opens a connection of its own. It holds up only the commands whose keys share a lock with its own. " +
				"From an open slot to its importer, it is refused with COPY, to another database, and in a transaction or script."},
		{Name: "restore-asking", Arity: -4, Flags: write | denyOOM | dispatch.Asking, Categories: acl.Dangerous, RunAdmin: restoreAsking,
			Keys:   []dispatch.KeySpec{{Flags: dispatch.OW | dispatch.Update, Index: 1}},
			Syntax: command.RestoreSyntax, Summary: "Is RESTORE, as MIGRATE sends it in a cluster.", Instead: "Use RESTORE."},
	}}
}

// A migration is the options of MIGRATE. Its spans are indexes of arguments.
type migration struct {
	db                                   int64
	copies, replaces                     bool
	firstKey, endKey, firstAuth, endAuth int
}

func parseMigration(args [][]byte) (m migration, err error) {
	m.firstKey, m.endKey = 3, 4
	for o := parse.Options(args[6:]); o.More(); {
		switch next := len(args) - len(o) + 1; {
		case o.Flag("COPY"):
			m.copies = true
		case o.Flag("REPLACE"):
			m.replaces = true
		case o.With("AUTH", 1):
			m.firstAuth, m.endAuth, o = next, next+1, o[1:]
		case o.With("AUTH2", 2):
			m.firstAuth, m.endAuth, o = next, next+2, o[2:]
		case !o.Flag("KEYS"):
			return m, parse.ErrSyntax
		case len(args[3]) > 0:
			return m, resp.Error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")
		default:
			m.firstKey, m.endKey, o = next, len(args), nil
		}
	}
	return m, nil
}

func migrateKeys(args [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	m, _ := parseMigration(args)
	for index := m.firstKey; index < m.endKey; index++ {
		found = append(found, dispatch.KeyArg{Index: index, Flags: moved})
	}
	return found
}

func isMigrateSecret(args [][]byte, index int) bool {
	return index > 6 && (parse.Is(args[index-1], "AUTH") || parse.Is(args[index-1], "AUTH2") || parse.Is(args[index-2], "AUTH2"))
}

func (h *host) migrate(c *Call) error {
	m, err := parseMigration(c.Args)
	millis, millisErr := parse.Int(c.Args[5])
	var dbErr error
	m.db, dbErr = parse.Int(c.Args[4])
	if err = cmp.Or(err, millisErr, dbErr); err != nil {
		return err
	}
	var names [][]byte
	for _, name := range c.Args[m.firstKey:m.endKey] {
		if c.Forget(); c.Find(name) != nil {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		c.Reply.Status("NOKEY")
		return nil
	}
	const defaultMillis, mostMillis = 1000, 1 << 40
	target, err := h.dialTarget(c, time.Duration(cmp.Or(min(max(millis, 0), mostMillis), defaultMillis))*time.Millisecond)
	if err != nil {
		return err
	}
	defer target.conn.Close()
	if err := m.greet(c, target); err != nil {
		return err
	}
	c.Reply.OK()
	return m.transfer(c, target, names)
}

// greet waits for its answers, so that no key lands in the wrong database.
func (m migration) greet(c *Call, target *migrationTarget) error {
	if m.endAuth > 0 {
		target.send("AUTH", c.Args[m.firstAuth:m.endAuth]...)
		if err := target.await(); err != nil {
			return err
		}
	}
	target.send("SELECT", c.Args[4])
	return target.await()
}

// transfer deletes each key that the target confirms, and returns the first error.
func (m migration) transfer(c *Call, target *migrationTarget, names [][]byte) error {
	if slot := slots.Of(names[0]); c.Escorted(slot) {
		if err := m.ship(c, target, slot, names); !errors.Is(err, errForeignTarget) {
			return err
		}
	}
	taken, err := m.restoreAll(c, target, names)
	if !m.copies {
		deleteMoved(c, taken)
	}
	return err
}

// ship moves keys of an open slot to another shard of the group.
func (m migration) ship(c *Call, target *migrationTarget, slot slots.Slot, names [][]byte) error {
	// A failover here could otherwise take the receipt of a write, and leave its key on the target.
	if err := c.AwaitCommit(target.timeout); err != nil {
		return resp.Error("TRYAGAIN the keys have writes that the replicas lack")
	}
	shipment, err := c.State().Escort.Ship(slot)
	if err != nil {
		return resp.Errorf("TRYAGAIN %v", err)
	}
	// The rest of a transaction could not wait for a doubt to be resolved.
	word := escortedWord
	if m.copies || c.Nested() || m.db != int64(c.DB()) {
		word = unescortedWord
	}
	taken, err := m.restoreAll(c, target, names, []byte(word), shipment.Ticket())
	switch {
	case target.broken != nil:
		if word == escortedWord {
			shipment.Doubt(c.DB(), names)
		}
		return target.broken
	case len(taken) == 0:
		if err != nil && strings.HasSuffix(err.Error(), string(parse.ErrSyntax)) {
			return errForeignTarget
		}
		return err
	}
	if err := shipment.Confirm(target.timeout); err != nil {
		if shipment.Doubt(c.DB(), taken); errors.As(err, new(dispatch.Refusal)) {
			return err
		}
		return resp.Errorf("IOERR error or timeout waiting for the target instance to secure the keys: %v", err)
	}
	deleteMoved(c, taken)
	return err
}

// restoreAll returns the keys that the target has taken, and the first error.
func (m migration) restoreAll(c *Call, target *migrationTarget, names [][]byte, more ...[]byte) (taken [][]byte, firstErr error) {
	restore := "RESTORE"
	if c.Settings().ClusterEnabled {
		restore = "RESTORE-ASKING"
	}
	var sent [][]byte
	for _, name := range names {
		c.Forget()
		v, ttl := c.Peek(name), int64(0)
		if v == nil { // its last fields expired since it was found
			continue
		}
		if v.Deadline() != 0 {
			ttl = max(v.Deadline()-c.Now(), 1)
		}
		args := [][]byte{name, c.IntArg(ttl), command.Payload(c.Call, v)}
		if m.replaces {
			args = append(args, []byte("REPLACE"))
		}
		target.send(restore, append(args, more...)...)
		sent = append(sent, name)
	}
	for _, name := range sent {
		err := target.await()
		if firstErr = cmp.Or(firstErr, err); err == nil {
			taken = append(taken, name)
		}
	}
	return taken, firstErr
}

func deleteMoved(c *Call, names [][]byte) {
	for _, name := range names {
		c.Forget()
		if v := c.Peek(name); v != nil {
			c.Delete(name, v)
			c.Effect("DEL", name)
		}
	}
}

// restoreAsking takes a key from MIGRATE. A server outside the group finds a syntax error in
// the two last words that ship adds, and so does this one if they are another group's.
func restoreAsking(c *Call) error {
	escort, last := c.State().Escort, len(c.Args)-1
	if escort == nil || last < 5 || !parse.Is(c.Args[last-1], escortedWord) && !parse.Is(c.Args[last-1], unescortedWord) {
		err := command.Restore(c.Call)
		if err == nil && !c.Nested() {
			c.ReplyOnceSecure() // The sender deletes its copy next.
		}
		return err
	}
	switch ours, err := escort.Admit(slots.Of(c.Args[1]), c.Args[last]); {
	case !ours:
		return parse.ErrSyntax
	case err != nil:
		return err
	case parse.Is(c.Args[last-1], unescortedWord):
		return resp.Error("ERR within a cluster, MIGRATE takes the keys of an open slot only without COPY, to the same database, and outside transactions and scripts")
	}
	all := c.Args
	defer func() { c.Args = all }()
	c.Args = all[:last-1]
	return command.Restore(c.Call)
}

// A migrationTarget is a connection that may be silent for timeout at a stretch.
type migrationTarget struct {
	conn    net.Conn
	replies *bufio.Reader
	timeout time.Duration
	// broken is the first failure of the connection.
	broken error
}

func (h *host) dialTarget(c *Call, timeout time.Duration) (*migrationTarget, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := h.Dialer.DialServer(ctx, net.JoinHostPort(string(c.Args[1]), string(c.Args[2])), c.Settings().TLS.Cluster)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errMigrateWrite // Redis and Valkey notice a refusal only then, and clients know their words.
	}
	if err != nil {
		return nil, resp.Error("IOERR error or timeout connecting to the client")
	}
	// The replies are short, and a server that sends more must not fill the memory.
	limit := int64(len(c.Args)) * 4096
	return &migrationTarget{conn: conn, replies: bufio.NewReader(io.LimitReader(conn, limit)), timeout: timeout}, nil
}

func (t *migrationTarget) send(command string, args ...[]byte) {
	const bytesPerTimeout = 64 << 10
	var w resp.Writer
	w.Command(slices.Concat([][]byte{[]byte(command)}, args)...)
	for part := range slices.Chunk(w.Buffer, bytesPerTimeout) {
		if t.broken != nil {
			return
		}
		_ = t.conn.SetDeadline(time.Now().Add(t.timeout)) // if this fails, so does the write
		if _, err := t.conn.Write(part); err != nil {
			t.broken = errMigrateWrite
		}
	}
}

// await reads the reply to the next command.
func (t *migrationTarget) await() error {
	if t.broken != nil {
		return t.broken
	}
	_ = t.conn.SetDeadline(time.Now().Add(t.timeout)) // if this fails, so does the read
	switch reply, err := resp.ReadValue(t.replies, resp.MaxStatusBytes); {
	case err == nil && reply.Type == '-':
		return resp.Errorf("ERR Target instance replied with error: %s", reply.Text)
	case err != nil || reply.Type != '+':
		t.broken = resp.Error("IOERR error or timeout reading to target instance")
	}
	return t.broken
}
