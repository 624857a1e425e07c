package str

import (
	"io"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A Loan reads a part of a long string as it was, with no lock, whatever becomes of its key.
type Loan struct {
	view        *keyspace.Value
	offset, end int
}

// Lend returns the bytes from start up to end of a string that is not Short. The caller must close the loan.
func Lend(v *keyspace.Value, start, end int) *Loan { return &Loan{v.Freeze(), start, end} }

func (l *Loan) Read(into []byte) (int, error) {
	if l.offset == l.end {
		return 0, io.EOF
	}
	into = into[:min(len(into), l.end-l.offset)]
	ReadAt(l.view, into, l.offset)
	l.offset += len(into)
	return len(into), nil
}

// Close frees what was kept only for the loan.
func (l *Loan) Close() error {
	l.view.Chunks().Release()
	return nil
}
