package acl

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A DatabaseUse is a database that a command reaches.
type DatabaseUse struct {
	// Index is the argument that names it, or zero if none does.
	Index, DB int
}

var errDatabaseRange = errors.New("The provided database ID is out of range")

// setDatabases takes the list after "db=", which replaces any earlier one.
func (s *Selector) setDatabases(list string) error {
	var databases []int
	for text := range strings.SplitSeq(list, ",") {
		switch db, err := strconv.ParseInt(text, 10, 64); {
		case errors.Is(err, strconv.ErrSyntax):
			return errSyntax
		case db < 0 || db > math.MaxInt32:
			return errDatabaseRange
		default:
			databases = append(databases, int(db))
		}
	}
	slices.Sort(databases)
	s.someDatabases, s.databases = true, slices.Compact(databases)
	return nil
}

func (s *Selector) allowsDatabase(db int) bool {
	_, listed := slices.BinarySearch(s.databases, db)
	return listed || !s.someDatabases
}

// Databases returns the selector's rule for databases, which is empty if it allows none.
func (s *Selector) Databases() string {
	if !s.someDatabases {
		return "alldbs"
	}
	var text []byte
	for i, db := range s.databases {
		if i == 0 {
			text = append(text, "db="...)
		} else {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(db), 10)
	}
	return string(text)
}

// databaseRule leaves out the default, which Redis and 0.1.0 could not read.
func (s *Selector) databaseRule() string {
	switch {
	case !s.someDatabases:
		return ""
	case len(s.databases) == 0:
		return "resetdbs"
	}
	return s.Databases()
}

// LimitsDatabases reports whether rules, as Rules.String writes them, deny any database.
func LimitsDatabases(rules string) bool {
	return slices.ContainsFunc(strings.Split(rules, " "), func(word string) bool {
		return word == "resetdbs" || strings.HasPrefix(word, "db=")
	})
}
