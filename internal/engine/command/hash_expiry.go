package command

import (
	"cmp"
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/types/hash"
)

const (
	fieldsSyntax    = "FIELDS numfields field [field ...]"
	conditionSyntax = "[NX | XX | GT | LT] " + fieldsSyntax
	deadlineSyntax  = "EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds"
)

var hashExpiryFamily = Family{Group: "hash", Category: acl.Hash, Commands: []Spec{
	{Name: "hexpire", Arity: -6, Flags: write | fast, Keys: firstKey(updates), Run: inSeconds.hexpire,
		Syntax: "key seconds " + conditionSyntax, Summary: "Makes fields expire after some seconds."},
	{Name: "hpexpire", Arity: -6, Flags: write | fast, Keys: firstKey(updates), Run: inMilliseconds.hexpire,
		Syntax: "key milliseconds " + conditionSyntax, Summary: "Makes fields expire after some milliseconds."},
	{Name: "hexpireat", Arity: -6, Flags: write | fast, Keys: firstKey(updates), Run: atSecond.hexpire,
		Syntax: "key unix-seconds " + conditionSyntax, Summary: "Makes fields expire at a time in seconds."},
	{Name: "hpexpireat", Arity: -6, Flags: write | fast, Keys: firstKey(updates), Run: atMillisecond.hexpire,
		Syntax: "key unix-milliseconds " + conditionSyntax, Summary: "Makes fields expire at a time in milliseconds."},
	{Name: "httl", Arity: -5, Flags: readOnly | fast, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: inSeconds.httl,
		Syntax: "key " + fieldsSyntax, Summary: "Returns the seconds that fields have left."},
	{Name: "hpttl", Arity: -5, Flags: readOnly | fast, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: inMilliseconds.httl,
		Syntax: "key " + fieldsSyntax, Summary: "Returns the milliseconds that fields have left."},
	{Name: "hexpiretime", Arity: -5, Flags: readOnly | fast, Keys: firstKey(reads), Run: atSecond.httl,
		Syntax: "key " + fieldsSyntax, Summary: "Returns the deadlines of fields, in seconds."},
	{Name: "hpexpiretime", Arity: -5, Flags: readOnly | fast, Keys: firstKey(reads), Run: atMillisecond.httl,
		Syntax: "key " + fieldsSyntax, Summary: "Returns the deadlines of fields, in milliseconds."},
	{Name: "hpersist", Arity: -5, Flags: write | fast, Keys: firstKey(updates), Run: hpersist,
		Syntax: "key " + fieldsSyntax, Summary: "Removes the deadlines of fields."},
	{Name: "hgetdel", Arity: -5, Flags: write | fast, Keys: firstKey(pops), Run: hgetdel,
		Syntax: "key " + fieldsSyntax, Summary: "Returns the values of fields, and removes them."},
	{Name: "hgetex", Arity: -5, Flags: write | fast, Keys: firstKey(readsAndUpdates), Run: hgetex,
		Syntax: "key [" + deadlineSyntax + " | PERSIST] " + fieldsSyntax, Summary: "Returns the values of fields, and sets their deadlines."},
	{Name: "hsetex", Arity: -6, Flags: write | denyOOM | fast, Keys: firstKey(updates), Run: hsetex,
		Syntax:  "key [NX | XX] [FNX | FXX] [" + deadlineSyntax + " | KEEPTTL] FIELDS numfields field value [field value ...]",
		Summary: "Sets fields and their deadlines."},
}}

// What the commands on deadlines answer for each field.
const (
	fieldMissing     = -2
	fieldHasNoExpiry = -1
	fieldUnchanged   = 0
	fieldChanged     = 1
	fieldDeleted     = 2
)

const errNumFields = resp.Error("ERR numfields should be greater than 0 and match the provided number of fields")

// fewFields is how many a command can gather without allocating.
const fewFields = 8

// logOnKey logs a command with a key and further arguments.
func logOnKey(c *Call, command string, name []byte, args [][]byte) {
	if w := c.BeginEffect(command, 1+len(args)); w != nil {
		w.Bulk(name)
		for _, arg := range args {
			w.Bulk(arg)
		}
	}
}

func logDeletedFields(c *Call, name []byte, fields [][]byte) { logOnKey(c, "HDEL", name, fields) }

func logFieldDeadlines(c *Call, name []byte, deadline int64, fields [][]byte) {
	if w := c.BeginEffect("HPEXPIREAT", 4+len(fields)); w != nil {
		w.Bulk(name)
		w.BulkInt(deadline)
		w.BulkString("FIELDS")
		w.BulkInt(int64(len(fields)))
		for _, field := range fields {
			w.Bulk(field)
		}
	}
}

// splitAtFields cuts "options… FIELDS numfields fields… options…" in three. Each field
// has width arguments. Only Redis takes options after the fields, so if any words are
// there, err is Valkey's for them, and the caller drops it once it has understood them.
func splitAtFields(args [][]byte, width int) (before parse.Options, fields [][]byte, after parse.Options, err error) {
	at := slices.IndexFunc(args[:len(args)-1], func(arg []byte) bool { return parse.Is(arg, "FIELDS") })
	if at < 0 {
		return nil, nil, nil, errNumFields
	}
	before, fields = args[:at], args[at+2:]
	count, err := parse.Int(args[at+1])
	switch {
	case err != nil:
		return before, nil, nil, err
	case count <= 0 || count > int64(len(fields)/width):
		return before, nil, nil, errNumFields
	}
	if fields, after = fields[:int(count)*width], fields[int(count)*width:]; after.More() {
		err = errNumFields
	}
	return before, fields, after, err
}

// hashAndFields reads the arguments "key FIELDS numfields field…".
func hashAndFields(c *Call) (hash.Hash, [][]byte, error) {
	args := c.Args[2:]
	if c.Replayed() && !parse.Is(args[0], "FIELDS") {
		args = slices.Concat([][]byte{[]byte("FIELDS")}, args[1:]) // Valkey takes any word there, and sends it on.
	}
	before, fields, _, err := splitAtFields(args, 1)
	if before.More() {
		err = parse.ErrSyntax
	}
	if err != nil {
		return hash.Hash{}, nil, err
	}
	h, err := getHash(c, c.Args[1])
	return h, fields, err
}

// fieldDeadline is deadline for the times that a field can have.
func (u timeUnit) fieldDeadline(c *Call, arg []byte) (int64, error) {
	deadline, err := u.deadline(c, arg)
	if c.Replayed() {
		deadline = min(deadline, hash.MaxDeadline) // Valkey allows later ones.
	}
	if err == nil && (deadline < u.origin(c) || deadline > hash.MaxDeadline) {
		err = errExpireTime(c)
	}
	return max(deadline, 1), err
}

func isOneCondition(o parse.Options) bool {
	var chosen string
	for o.Choose(&chosen, "NX", "XX", "GT", "LT") {
	}
	return !o.More()
}

func (u timeUnit) hexpire(c *Call) error {
	before, fields, after, fieldsErr := splitAtFields(c.Args[3:], 1)
	if after.More() && isOneCondition(slices.Concat(before, after)) {
		before, fieldsErr = after, nil
	}
	condition, err := parseDeadlineCondition(before)
	if err = cmp.Or(err, fieldsErr); err != nil {
		return err
	}
	deadline, err := u.fieldDeadline(c, c.Args[2])
	if err != nil {
		return err
	}
	h, err := getHash(c, c.Args[1])
	if err != nil {
		return err
	}
	changed := make([][]byte, 0, fewFields)
	c.Reply.Array(len(fields))
	for _, field := range fields {
		if old, exists := h.Expiry(field); !exists {
			c.Reply.Int(fieldMissing)
		} else if !condition.allows(old, deadline) {
			c.Reply.Int(fieldUnchanged)
		} else {
			c.Reply.Int(expireField(c, h, field, deadline))
			changed = append(changed, field)
		}
	}
	reportFieldDeadlines(c, h, changed, deadline)
	return nil
}

// expireField gives a field a deadline, or deletes it if that has passed.
func expireField(c *Call, h hash.Hash, field []byte, deadline int64) (outcome int) {
	if c.Passed(deadline) {
		h.Delete(field)
		return fieldDeleted
	}
	h.SetDeadline(field, deadline)
	return fieldChanged
}

// reportFieldDeadlines reports and logs what expireField did to some fields.
func reportFieldDeadlines(c *Call, h hash.Hash, fields [][]byte, deadline int64) {
	switch name := c.Args[1]; {
	case len(fields) == 0:
	case c.Passed(deadline):
		logDeletedFields(c, name, fields)
		deletedFields(c, h, "hexpired", fields)
	default:
		logFieldDeadlines(c, name, deadline, fields)
		changedFields(c, "hexpire", fields, 1)
	}
}

func (u timeUnit) httl(c *Call) error {
	h, fields, err := hashAndFields(c)
	if errors.Is(err, errNumFields) {
		return parse.ErrSyntax
	}
	c.Reply.Array(len(fields))
	for _, field := range fields {
		if deadline, exists := h.Expiry(field); !exists {
			c.Reply.Int(fieldMissing)
		} else if deadline == 0 {
			c.Reply.Int(fieldHasNoExpiry)
		} else {
			c.Reply.Int64((max(deadline-u.origin(c), 0) + u.milliseconds/2) / u.milliseconds)
		}
	}
	return err
}

func hpersist(c *Call) error {
	h, fields, err := hashAndFields(c)
	var persisted fieldTally
	c.Reply.Array(len(fields))
	for _, field := range fields {
		if deadline, exists := h.Expiry(field); !exists {
			c.Reply.Int(fieldMissing)
		} else if deadline != 0 {
			h.SetDeadline(field, 0)
			c.Reply.Int(fieldChanged)
			persisted.add(c, field)
		} else {
			c.Reply.Int(fieldHasNoExpiry)
		}
	}
	if persisted.count > 0 {
		changedFields(c, "hpersist", persisted.names, 1)
	}
	return err
}

func hgetdel(c *Call) error {
	h, fields, err := hashAndFields(c)
	var deleted fieldTally
	c.Reply.Array(len(fields))
	for _, field := range fields {
		if replyField(c, h, field); h.Delete(field) {
			deleted.add(c, field)
		}
	}
	if deleted.count > 0 {
		logDeletedFields(c, c.Args[1], fields)
		deletedFields(c, h, "hdel", deleted.names)
	}
	return err
}
