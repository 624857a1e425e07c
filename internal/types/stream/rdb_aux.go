package stream

import (
	"bufio"
	"bytes"
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// Redis 7.0 and Valkey cannot read the later layouts of a stream. So what those add follows the
// stream in aux fields, which other readers pass over, in a file and in a DUMP payload.
const (
	// activeTimesField holds eight bytes for each consumer, in the order in which they were written.
	activeTimesField = "holdfast-stream-active-1"
	// releasedField holds a group's name, whether its nameless consumer is only a stand-in, and
	// the IDs that were released, after their count.
	releasedField = "holdfast-stream-released-1"
	// ledgerField holds a part of the ledger. One comes without producers, and one for each of them.
	ledgerField = "holdfast-stream-idmp-1"
)

func writeAuxFields(e *rdbio.Encoder, s Stream) {
	writeActiveTimes(e, s)
	for group := range s.Groups() {
		if group.ReleasedCount() > 0 {
			writeAux(e, releasedField, func(e *rdbio.Encoder) { writeReleased(e, group) })
		}
	}
	if l, found := s.Ledger(); found {
		writeAux(e, ledgerField, func(e *rdbio.Encoder) { writeLedger(e, l.Retention(), l.Totals()) })
		for producer := range l.senders() {
			writeAux(e, ledgerField, func(e *rdbio.Encoder) { writeLedger(e, l.Retention(), l.Totals(), producer) })
		}
	}
}

func writeAux(e *rdbio.Encoder, name string, write func(*rdbio.Encoder)) {
	var contents rdbio.Encoder
	write(&contents)
	e.Byte(rdbio.OpAux)
	e.String([]byte(name))
	e.String(contents.Bytes())
}

func readAuxFields(d *rdbio.Decoder, s Stream) {
	for d.Take(rdbio.OpAux) {
		switch name, contents := d.String(&d.First), d.String(&d.Second); string(name) {
		case activeTimesField:
			readActiveTimes(d, s, contents)
		case releasedField:
			readAux(d, contents, func(d *rdbio.Decoder) { readReleasedField(d, s) })
		case ledgerField:
			readAux(d, contents, func(d *rdbio.Decoder) { readLedger(d, s, false) })
		}
	}
}

func readAux(d *rdbio.Decoder, contents []byte, read func(*rdbio.Decoder)) {
	inner := rdbio.NewDecoder(bufio.NewReaderSize(bytes.NewReader(contents), min(len(contents), 4<<10)))
	inner.MayExpand = d.MayExpand
	if read(&inner); inner.Err != nil {
		d.Fail("%w", inner.Err)
	}
}

func writeActiveTimes(e *rdbio.Encoder, s Stream) {
	var times []byte
	for group := range s.Groups() {
		if needsStandIn(group) {
			times = binary.LittleEndian.AppendUint64(times, 0)
		}
		for consumer := range group.Consumers() {
			times = binary.LittleEndian.AppendUint64(times, uint64(consumer.Active()))
		}
	}
	if len(times) > 0 {
		writeAux(e, activeTimesField, func(e *rdbio.Encoder) { e.Raw(times) })
	}
}

func readActiveTimes(d *rdbio.Decoder, s Stream, times []byte) {
	for group := range s.Groups() {
		for consumer := range group.Consumers() {
			if len(times) < 8 {
				d.Fail("a consumer lacks its active time")
				return
			}
			consumer.SetActive(int64(binary.LittleEndian.Uint64(times)))
			times = times[8:]
		}
	}
}

func writeReleased(e *rdbio.Encoder, group Group) {
	e.String(group.Name())
	if needsStandIn(group) {
		e.Byte(1)
	} else {
		e.Byte(0)
	}
	e.Count(group.ReleasedCount())
	writePendingIDs(e, group.Released())
}

func readReleasedField(d *rdbio.Decoder, s Stream) {
	group, found := s.Group(d.String(&d.First))
	if !found {
		d.Fail("entries were released in a consumer group that is not there")
		return
	}
	isStandIn := d.Byte() != 0
	nameless, _ := group.Consumer(nil)
	if readReleased(d, group, nameless); isStandIn && nameless.Exists() {
		nameless.Destroy()
	}
}
