package dispatch

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

// namedDatabases appends to found the databases that a command of the right arity names. It
// passes over one that the node lacks, as the command then fails.
func (e *Engine) namedDatabases(spec *Spec, args [][]byte, found []acl.DatabaseUse) []acl.DatabaseUse {
	add := func(index int) {
		if db, ok := e.parseDB(args[index]); ok {
			found = append(found, acl.DatabaseUse{Index: index, DB: db})
		}
	}
	switch spec.fullName {
	case "select":
		add(1)
	case "swapdb":
		add(1)
		add(2)
	case "move":
		add(2)
	case "copy":
		for i := 4; i < len(args); i++ {
			if bytes.EqualFold(args[i-1], []byte("DB")) {
				add(i)
			}
		}
	}
	return found
}

func (e *Engine) parseDB(arg []byte) (db int, exists bool) {
	n, ok := number.ParseInt(arg)
	return int(n), ok && n >= 0 && n < int64(e.Data.Databases())
}

// selectedAfter returns the database that a queued command leaves selected, if it starts in db.
func (e *Engine) selectedAfter(spec *Spec, args [][]byte, db int) int {
	if spec.fullName == "select" {
		if next, ok := e.parseDB(args[1]); ok {
			return next
		}
	}
	return db
}

// Databases returns those that a command which starts in db reaches with its keys, and the one that it leaves selected.
func (e *Engine) Databases(spec *Spec, args [][]byte, db int) (reached []int, selected int) {
	reached = append(reached, db)
	for _, use := range e.namedDatabases(spec, args, nil) {
		reached = append(reached, use.DB)
	}
	return reached, e.selectedAfter(spec, args, db)
}

// crossesDatabases reports whether a command that runs in db has keys in another one too.
func (e *Engine) crossesDatabases(spec *Spec, args [][]byte, db int) bool {
	for _, use := range e.namedDatabases(spec, args, nil) {
		if use.DB != db && len(spec.Keys) > 0 {
			return true
		}
	}
	return false
}
