package rdb

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// Extras is what a snapshot holds beside its keys.
type Extras struct {
	// Aux holds named facts, such as "repl-id" and "repl-offset".
	Aux map[string]string
	// Series is for Save.
	Series []Series
	// Functions holds the source of each function library.
	Functions [][]byte
	// Compressed asks Save for LZF where that shortens a string. Load leaves it unset.
	Compressed bool
	// ForValkey asks Save for Valkey's form of field deadlines, not Redis's. Load leaves it unset.
	ForValkey bool
	// Pace, if set, is called by Save after each bit of work. Its error ends the save.
	Pace func() error
}

// A Series is an auxiliary field that comes any number of times, after the keys.
type Series struct {
	Name  string
	Texts iter.Seq[[]byte]
}

// Save writes a whole snapshot, in large writes. The caller closes the snapshot.
func Save(w io.Writer, snapshot *keyspace.Snapshot, extras Extras) error {
	counts := slices.Clone(snapshot.Counts())
	e := saver{rdbio.NewEncoder(reporter{w, snapshot}, extras.Pace), extras.ForValkey}
	e.header(counts, extras)
	if extras.Compressed {
		e.Compress()
	}
	selected := -1
	err := snapshot.Each(func(db int, v *keyspace.Value) error {
		if db != selected {
			e.selectDB(db, counts[db])
			selected, counts[db] = db, keyspace.Counts{}
		}
		e.entry(v)
		return e.Err
	})
	if err != nil {
		return err
	}
	for _, series := range extras.Series {
		e.series(series)
	}
	e.Byte(opEnd)
	return e.Finish()
}

type saver struct {
	*rdbio.Encoder
	forValkey bool
}

// A reporter tells a snapshot that its reader is getting on.
type reporter struct {
	io.Writer
	snapshot *keyspace.Snapshot
}

func (r reporter) Write(output []byte) (int, error) {
	written, err := r.Writer.Write(output)
	r.snapshot.Sent(written)
	return written, err
}

func (e saver) header(counts []keyspace.Counts, extras Extras) {
	switch {
	case !slices.ContainsFunc(counts, func(c keyspace.Counts) bool { return c.WithAlarm > 0 }):
		e.Raw(fmt.Appendf(nil, "REDIS%04d", rdbio.BaseVersion))
	case e.forValkey:
		e.Raw(fmt.Appendf(nil, "VALKEY%03d", rdbio.ValkeyVersion))
	default:
		e.Raw(fmt.Appendf(nil, "REDIS%04d", rdbio.FieldDeadlineVersion))
	}
	for _, name := range slices.Sorted(maps.Keys(extras.Aux)) {
		e.Byte(rdbio.OpAux)
		e.String([]byte(name))
		e.String([]byte(extras.Aux[name]))
	}
	for _, source := range extras.Functions {
		e.Byte(opFunction)
		e.String(source)
	}
}

func (e saver) series(series Series) {
	for text := range series.Texts {
		// Without this it would count among the fields of the head, or of a stream that comes before it.
		e.selectDB(0, keyspace.Counts{})
		e.Byte(rdbio.OpAux)
		e.String([]byte(series.Name))
		if e.String(text); e.Err != nil {
			return
		}
	}
}

// selectDB also gives the database's size, unless counts is empty.
func (e saver) selectDB(db int, counts keyspace.Counts) {
	e.Byte(opSelectDB)
	e.Count(db)
	if counts.Keys > 0 {
		e.Byte(opResizeDB)
		e.Count(counts.Keys)
		e.Count(counts.WithDeadline)
	}
}

func (e saver) entry(v *keyspace.Value) {
	if deadline := v.Deadline(); deadline != 0 {
		e.Byte(opDeadlineMillis)
		e.Uint64(uint64(deadline))
	}
	form := types.Of(v).Form(v, e.forValkey)
	e.Byte(byte(form.Code))
	e.String(v.Key())
	form.Write(e.Encoder, v)
}
