package reshard

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxLagBytes is how much of the log may pile up while one snapshot is sent.
const maxLagBytes = 512 << 20

// A tail picks out of the source's log what concerns the slots that have been copied.
// Transactions lose their MULTI and EXEC, as nobody sees the target's keys meanwhile.
type tail struct {
	table  *dispatch.Table
	emit   func(db int, command []byte) error
	copied slotfilter.Filter
	// tokenSlots has those whose tokens are picked.
	tokenSlots *slots.Set
	// doneBySlot lets the source log commands on several slots as they are again.
	doneBySlot func()

	reader *log.Reader
	// unread has left the reader, and begins at offset. Read stops at limit.
	unread        []byte
	offset, limit log.Offset
	// db is selected after the last command that was looked at.
	db       int
	commands resp.Reader
	picked   []resp.Command
}

// pin returns the log's end, and at first starts there. The caller holds all stripes.
func (t *tail) pin(source *log.Log) (end log.Offset, err error) {
	source.Enable()
	end, db := source.Position()
	if t.reader == nil {
		t.offset, t.db = end, db
		t.reader, err = source.NewReader(end, maxLagBytes)
	}
	return end, err
}

func (t *tail) close() {
	if t.doneBySlot(); t.reader != nil {
		t.reader.Close()
	}
}

// forward goes through the log up to an offset that it has reached.
func (t *tail) forward(to log.Offset) error {
	var pacer pace.Pacer
	for t.limit = to; t.offset < to; {
		pacer.Pace()
		if err := conduit.ReadBatches(&t.commands, t, t.pick); err != nil {
			return err
		}
	}
	return nil
}

// Read is for commands.
func (t *tail) Read(p []byte) (n int, err error) {
	if len(t.unread) == 0 {
		if t.unread, err = t.reader.Next(); err != nil {
			return 0, fmt.Errorf("cannot read the source's log: %w", err)
		}
	}
	n = copy(p, t.unread[:min(len(t.unread), int(t.limit-t.offset))])
	if t.unread, t.offset = t.unread[n:], t.offset+log.Offset(n); n == 0 {
		return 0, io.ErrNoProgress
	}
	return n, nil
}

func (t *tail) pick(batch []resp.Command) (err error) {
	for _, command := range batch {
		spec := t.table.Resolve(command.Args)
		if spec == nil {
			continue
		}
		if spec.FullName() == "swapdb" {
			return errors.New("databases were swapped while the slots were copied")
		}
		if spec.FullName() == "select" {
			if t.db, err = strconv.Atoi(string(command.Args[1])); err != nil {
				return err
			}
		}
		if t.picked, err = t.copied.Pick(t.picked[:0], spec, command); errors.Is(err, slotfilter.ErrStraddles) {
			return errors.New("the log has " + spec.FullName() + " on keys of which only some are moving")
		}
		if t.carriesToken(command) {
			t.picked = append(t.picked, command)
		}
		if len(t.picked) > 0 {
			err = t.emit(t.db, t.picked[0].Raw)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
