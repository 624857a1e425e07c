package stream

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// writeLedger writes a ledger with only some of its producers, as Redis lays one out: the
// retention, each producer's messages, and the totals.
func writeLedger(e *rdbio.Encoder, r config.Retention, totals Totals, producers ...sender) {
	e.Count(r.Seconds)
	e.Count(r.Messages)
	e.Count(len(producers))
	for _, producer := range producers {
		e.String(producer.name())
		e.Count(producer.len())
		for name, entry := range producer.sent() {
			e.String(name)
			writeID(e, entry)
		}
	}
	e.Length(uint64(totals.Added))
	e.Length(uint64(totals.Duplicates))
}

// readLedger adds to the stream's ledger. Redis writes one for every stream, so with
// skipUnused one that shows no sign of use is left out.
func readLedger(d *rdbio.Decoder, s Stream, skipUnused bool) {
	r := config.Retention{Seconds: int(d.Length()), Messages: int(d.Length())}
	if !r.IsValid() {
		d.Fail("a stream is to remember %d messages for %d seconds", r.Messages, r.Seconds)
		return
	}
	for producers := d.Length(); producers > 0 && d.Err == nil; producers-- {
		l, _ := s.SetRetention(r)
		producer := d.String(&d.First)
		for messages := d.Length(); messages > 0 && d.Err == nil; messages-- {
			name := d.String(&d.Second)
			if len(producer) == 0 || len(name) == 0 {
				d.Fail("a stream remembers a producer or a message without a name")
			}
			l.Remember(producer, name, readID(d))
		}
	}
	totals := Totals{int64(d.Length()), int64(d.Length())}
	if !skipUnused || totals != (Totals{}) || r != config.DefaultRetention {
		l, _ := s.SetRetention(r)
		l.setTotals(totals)
	}
}
