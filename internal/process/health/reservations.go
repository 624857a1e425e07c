package health

import (
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A Reservation has kept a shard's keys for longer than a transaction takes while all is well.
type Reservation struct {
	message.Reservation
	Problem string `json:"problem"`
}

func lastingReservation(status message.StatusReply, shard *topology.Shard) *Reservation {
	oldest := status.Reports[shard.Master.Node].Reservation
	if oldest == nil || oldest.AgeMilliseconds < status.Group.DownAfter.Milliseconds() {
		return nil
	}
	waiting := fmt.Sprint(oldest.Waiting, " commands wait")
	if oldest.Waiting == 1 {
		waiting = "1 command waits"
	}
	advice := ". Check that the masters reach each other's control ports, and take writes."
	if home := status.Group.Shard(oldest.Home); home != nil && !Serves(status, home) {
		advice = ", which has no master that serves. The keys are freed once that has one."
	}
	age := (time.Duration(oldest.AgeMilliseconds) * time.Millisecond).Round(time.Second)
	return &Reservation{*oldest, fmt.Sprintf("a transaction across shards has reserved keys for %v, and %s\nIt waits for its home, shard %d%s", age, waiting, oldest.Home, advice)}
}
