package node

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// receiptsField is the auxiliary field of a snapshot that holds the receipts of proxies' sessions.
const receiptsField = "holdfast-receipts-1"

// saveReceipts comes at a snapshot's point.
func (d *dataSet) saveReceipts(extras *rdb.Extras) {
	if saved := d.engine.Receipts.Snapshot(); len(saved) > 0 {
		// They follow the keys, as a replica looks for the size of the data in a head of limited length.
		extras.Series = append(extras.Series, rdb.Series{Name: receiptsField, Texts: slices.Values([][]byte{saved})})
	}
}

// restoreReceipts changes nothing until adopt is called.
func (d *dataSet) restoreReceipts(extras rdb.Extras) (adopt func(), err error) {
	ledger, err := session.Load([]byte(extras.Aux[receiptsField]))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", receiptsField, err)
	}
	return func() { d.engine.Receipts.Adopt(ledger) }, nil
}

// takeMemos applies those among some commands of a log, and returns the rest. No snapshot begins
// before those are applied too.
func (d *dataSet) takeMemos(commands []resp.Command) (rest []resp.Command, err error) {
	rest = slices.DeleteFunc(commands, func(command resp.Command) bool {
		memo, _ := log.MemoOf(command.Args)
		if memo != nil && err == nil {
			err = d.applyMemo(memo)
		}
		return memo != nil
	})
	return rest, err
}
