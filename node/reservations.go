package node

import (
	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// This file shows the sentinels and Prometheus what transactions across shards have reserved.

// reservationCensus has no age on a replica, whose clock would still run from a term as master.
func reservationCensus(e *dispatch.Engine) session.Census {
	census := e.Receipts.Reservations.Census(clock.Now())
	if e.State().Role != dispatch.Master {
		census.Oldest = 0
	}
	return census
}

func oldestReservation(e *dispatch.Engine) *message.Reservation {
	census := reservationCensus(e)
	if census.Oldest == 0 {
		return nil
	}
	return &message.Reservation{AgeMilliseconds: census.Oldest.Milliseconds(), Home: census.OldestHome, Waiting: census.Waiting}
}

func (o *observer) collectReservations(s *metrics.Scrape) {
	census := reservationCensus(o.engine)
	s.Gauge("reservations", "Transactions across shards that have reserved keys here.", int64(census.Reservations))
	s.Gauge("reserved_keys", "The keys that they name.", int64(census.Keys))
	s.Gauge("reservation_waiters", "Commands that wait for a reservation to end.", int64(census.Waiting))
	s.Seconds("oldest_reservation_seconds", "How long this master has had its oldest reservation.", census.Oldest)
	s.Gauge("decisions", "Transactions that this shard has decided, and that others may not have applied yet.", int64(census.Decisions))
	for outcome, count := range map[string]int64{"given_up": census.GivenUp, "finished": census.Finished} {
		s.With("outcome", outcome).Counter("transactions_recovered_total", "Transactions across shards that this node ended without their proxy.", count)
	}
}
