package backup

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	proxied "github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

var someKey = proxied.Scope{Keys: []proxied.Key{proxied.KeyOf([]byte("k"), 7)}}

// beginCut returns once the node has its turn.
func beginCut(t *testing.T) (*nodetest.Node, *proxied.Reservations, *download) {
	t.Parallel()
	server := nodetest.Start(t)
	ours, theirs := net.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer theirs.Close()
		nodeOf(server).sendCut(t.Context(), theirs)
	}()
	t.Cleanup(func() { <-ended })
	d := newDownload(t.Context(), 1, ours)
	if err := d.hear(); err != nil {
		t.Fatal(err)
	}
	d.say(keepTurn)
	return server, &server.Engine.Receipts.Reservations, d
}

func step(t *testing.T, d *download, step byte, wantError string) {
	t.Helper()
	d.say(step)
	if err := d.hear(); (err == nil) != (wantError == "") || err != nil && !strings.Contains(err.Error(), wantError) {
		t.Fatalf("step %q gave %v, want %q", step, err, wantError)
	}
}

func TestACutWaitsForReservationsAndGrantsNoneUntilItIsLifted(t *testing.T) {
	server, table, d := beginCut(t)
	table.Reserve(&proxied.Reservation{Scope: someKey})
	var earlier proxied.Turn
	table.Grants(someKey, &earlier)
	d.say(barStep)
	wait.Until(t, "the bar waits too", func() bool { return table.Census(0).Waiting == 2 })
	server.Dial().Expect("SET other before", "+OK")
	table.End(proxied.Attempt{})
	if err := d.hear(); err != nil {
		t.Fatal(err)
	}
	server.Dial().Expect("SET other after", "+OK")
	if table.Grants(someKey, &earlier) {
		t.Fatal("a reservation that had waited for longer passed the bar")
	}
	step(t, d, liftStep, "")
	wait.Until(t, "the bar is lifted", func() bool { return table.Grants(someKey, &earlier) })
	if saved, err := io.ReadAll(d.in); err != nil || !strings.Contains(string(saved), "before") {
		t.Errorf("the snapshot is %q, with the error %v", saved, err)
	}
}

func TestABarLapsesIfTheCommandFallsSilent(t *testing.T) {
	_, table, d := beginCut(t)
	step(t, d, barStep, "")
	wait.Until(t, "the bar lapses", table.Idle)
	step(t, d, liftStep, errBarLapsed.Error())
}

func TestACutGivesUpOnAReservationThatLasts(t *testing.T) {
	server, table, d := beginCut(t)
	table.Reserve(&proxied.Reservation{Scope: someKey})
	step(t, d, barStep, errNotDrained.Error())
	snapshot, err := server.Engine.Data.Snapshot(t.Context(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	if snapshot.Close(); table.Census(0).Waiting != 0 {
		t.Error("the bar has stayed")
	}
}

func TestAMasterOfAnotherEpochDoesNotConfirmACut(t *testing.T) {
	server, _, d := beginCut(t)
	step(t, d, barStep, "")
	server.Engine.SetState(dispatch.State{Role: dispatch.Master, Epoch: 2})
	step(t, d, liftStep, "did not stay")
}
