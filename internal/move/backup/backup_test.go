package backup

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/types/str"
	"github.com/holdfast-kv/holdfast/slots"
)

func nodeOf(server *nodetest.Node) Node {
	return Node{Node: transfer.Node{Engine: server.Engine}, Save: func(ctx context.Context, w io.Writer, ready func() error, atPoint func()) error {
		snapshot, err := server.Engine.Data.SnapshotWhen(ctx, nil, ready, atPoint)
		if err != nil {
			return err
		}
		defer snapshot.Close()
		return rdb.Save(w, snapshot, rdb.Extras{})
	}}
}

func TestABackupThatIsNotBeingReadHoldsUpNoWriterAndStaysWhole(t *testing.T) {
	const keys, valueBytes = 800, 60 << 10 // That is more than a snapshot keeps in memory.
	server := nodetest.Start(t)
	conn := server.Dial()
	writeAll := func(letter string) {
		for i := range keys {
			conn.SendWords([]string{"SET", fmt.Sprint(i), strings.Repeat(letter, valueBytes)})
			conn.Expect("", "+OK")
		}
	}
	node := nodeOf(server)
	writeAll("a")
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() {
		defer theirs.Close()
		node.sendBackup(t.Context(), theirs)
	}()
	in := bufio.NewReader(ours)
	if _, err := in.ReadString('\n'); err != nil {
		t.Fatal(err)
	}

	writeAll("b")
	old := 0
	_, err := transfer.EachKey(in, allSlots(), 0, func(key rdb.Key, _ slots.Slot) error {
		if string(str.Bytes(key.Value)) == strings.Repeat("a", valueBytes) {
			old++
		}
		return nil
	})
	if err != nil || old != keys {
		t.Errorf("the backup has %d old values of %d, and the error %v", old, keys, err)
	}
	_, _ = io.Copy(io.Discard, in) // It ends when the sender has.
}
