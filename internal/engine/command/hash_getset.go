package command

import (
	"cmp"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/hash"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A fieldRequest is the arguments of HGETEX or HSETEX.
type fieldRequest struct {
	hash   hash.Hash
	fields [][]byte
	// Each of these holds the keyword that was chosen from its group, or "".
	expiry, onKey, onFields string
	unit                    timeUnit
	when                    []byte
	// deadline is zero unless expiry gives a time.
	deadline int64
}

func (r *fieldRequest) parse(c *Call, sets bool) error {
	width := 1
	if sets {
		width = 2
	}
	before, fields, after, err := splitAtFields(c.Args[2:], width)
	for before.More() {
		if !r.takeOption(&before, sets) && !(sets && before.Choose(&r.onKey, "NX", "XX")) {
			return parse.ErrSyntax
		}
	}
	for after.More() && r.takeNewOption(&after, sets) {
		if !after.More() {
			err = nil
		}
	}
	if r.fields = fields; err != nil {
		return err
	}
	if r.unit.keyword != "" {
		r.deadline, err = r.unit.fieldDeadline(c, r.when)
	}
	var typeErr error
	r.hash, typeErr = getHash(c, c.Args[1])
	return cmp.Or(typeErr, err)
}

// takeOption takes the next option, if it is one that both peers have.
func (r *fieldRequest) takeOption(o *parse.Options, sets bool) bool {
	switch {
	case chooseUnit(o, &r.expiry, &r.unit):
		r.when = o.Next()
		return true
	case sets:
		return o.Choose(&r.expiry, "KEEPTTL") || o.Choose(&r.onFields, "FNX", "FXX")
	}
	return o.Choose(&r.expiry, "PERSIST")
}

// takeNewOption is takeOption that refuses a repetition, as Redis does.
func (r *fieldRequest) takeNewOption(o *parse.Options, sets bool) bool {
	expiry, onFields := r.expiry, r.onFields
	return r.takeOption(o, sets) && (r.expiry != expiry || r.onFields != onFields)
}

// logWithFields logs a command on the first key, with the fields last, where every server takes them.
func logWithFields(c *Call, command string, fields [][]byte, width int, options ...string) {
	if w := c.BeginEffect(command, 3+len(options)+len(fields)); w != nil {
		w.Bulk(c.Args[1])
		for _, option := range options {
			w.BulkString(option)
		}
		w.BulkString("FIELDS")
		w.BulkInt(int64(len(fields) / width))
		for _, field := range fields {
			w.Bulk(field)
		}
	}
}

func hgetex(c *Call) error {
	var r fieldRequest
	if err := r.parse(c, false); err != nil {
		return err
	}
	changed := make([][]byte, 0, fewFields)
	c.Reply.Array(len(r.fields))
	for _, field := range r.fields {
		switch exists := replyField(c, r.hash, field); {
		case exists && r.deadline != 0:
			expireField(c, r.hash, field, r.deadline)
			changed = append(changed, field)
		case exists && r.expiry == "PERSIST" && r.hash.Persist(field):
			changed = append(changed, field)
		}
	}
	if r.deadline != 0 {
		reportFieldDeadlines(c, r.hash, changed, r.deadline)
	} else if len(changed) > 0 {
		logWithFields(c, "HPERSIST", changed, 1)
		changedFields(c, "hpersist", changed, 1)
	}
	return nil
}

func (r *fieldRequest) conditionsHold() bool {
	if r.onKey != "" && (r.hash.Len() > 0) != (r.onKey == "XX") {
		return false
	}
	for i := 0; i < len(r.fields) && r.onFields != ""; i += 2 {
		if _, exists := r.hash.Get(r.fields[i]); exists != (r.onFields == "FXX") {
			return false
		}
	}
	return true
}

func hsetex(c *Call) error {
	var r fieldRequest
	if err := r.parse(c, true); err != nil {
		return err
	}
	if !r.conditionsHold() {
		c.Reply.Flag(false)
		return nil
	}
	name, h := c.Args[1], orCreate(c, c.Args[1], r.hash)
	timed, deadline := make([][]byte, 0, fewFields), r.deadline
	if r.expiry == "KEEPTTL" {
		deadline = hash.KeepDeadline
	}
	for pair := range slices.Chunk(r.fields, 2) {
		if h.Put(pair[0], page.CellOf(pair[1]), deadline, thresholds(c)); r.deadline != 0 && c.Passed(r.deadline) {
			h.Delete(pair[0])
		}
		if r.deadline != 0 {
			timed = append(timed, pair[0])
		}
	}
	changedFields(c, "hset", r.fields, 2)
	if r.expiry == "KEEPTTL" {
		logWithFields(c, "HSETEX", r.fields, 2, "KEEPTTL")
	} else {
		logOnKey(c, "HSET", name, r.fields)
	}
	if r.deadline != 0 && c.Passed(r.deadline) {
		c.Notify(name, config.EventHash, "hexpire") // Valkey sets the deadline before it deletes.
	}
	reportFieldDeadlines(c, h, timed, r.deadline)
	c.Reply.Flag(true)
	return nil
}
