package node

import (
	"bytes"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/replication"
)

// A replica goes on with its master's log as soon as it has named the point, and memos wait for no stripe.
func TestASnapshotHoldsNoMemoFromAfterItsPoint(t *testing.T) {
	const openAccount = "o" + "\x01\x00\x00\x00\x00\x00\x00\x00" + "\x01\x7f"
	data := &dataSet{engine: nodetest.Start(t).Engine}
	holdsReceipts := func(atPoint func()) bool {
		var file bytes.Buffer
		if err := data.Save(t.Context(), &file, func() replication.Point {
			atPoint()
			return replication.Point{}
		}); err != nil {
			t.Fatal(err)
		}
		return bytes.Contains(file.Bytes(), []byte(receiptsField))
	}
	if holdsReceipts(func() {
		if err := data.applyMemo([]byte(openAccount)); err != nil {
			t.Error(err)
		}
	}) {
		t.Error("the snapshot has an account that was opened after its point")
	}
	if !holdsReceipts(func() {}) {
		t.Error("the next snapshot lacks that account")
	}
}
