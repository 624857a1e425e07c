package sweep

import (
	"io"
	"strings"
	"sync"
	"time"
)

// A pipeline deepens until it reaches one of these. By then the socket costs little.
const (
	maxDepth      = 256
	maxBatchBytes = 256 << 10
	maxBatchTime  = time.Millisecond
)

// A session is one case on one server.
type session struct {
	benchCase
	conn    *connection
	others  []*connection
	readers sync.WaitGroup
	pattern template
	dump    []byte
	batch   batch
	sent    int
}

// loading returns the commands that replace a server's data by that of the case.
func (c benchCase) loading() *batch {
	var b batch
	b.add(parse("FLUSHALL SYNC"), place{})
	load := parse(c.on.load)
	for key := range c.keys {
		b.add(load, place{size: c.size, numbers: c.numbers, key: key})
	}
	return &b
}

// open returns a session that must be closed, even with an error.
func (c benchCase) open(addr string, loading *batch) (s *session, err error) {
	s = &session{benchCase: c, pattern: parse(c.request)}
	if s.conn, err = dial(addr); err != nil {
		return s, err
	}
	if err = s.conn.exchange(loading); err != nil {
		return s, err
	}
	for turn := range c.bystanders {
		other, err := dial(addr)
		if err != nil {
			return s, err
		}
		s.others = append(s.others, other)
		if err := other.do(c.greeting, place{turn: turn}); err != nil {
			return s, err
		}
		s.readers.Go(func() { _, _ = io.Copy(io.Discard, other.replies) }) // It ends when the session closes.
	}
	if strings.Contains(c.request, "<dump>") {
		s.dump, err = s.conn.dump()
	}
	return s, err
}

func (s *session) close() {
	for _, conn := range append(s.others, s.conn) {
		if conn != nil {
			conn.Close()
		}
	}
	s.readers.Wait()
}

// send pipelines some requests, and returns how long the server took to answer them.
func (s *session) send(requests int) (time.Duration, error) {
	s.batch.reset()
	for range min(requests, s.supply-s.sent) {
		s.batch.add(s.pattern, place{size: s.size, numbers: s.numbers, key: s.sent % s.keys, turn: s.sent / s.keys, dump: s.dump})
		s.sent++
	}
	began := time.Now()
	err := s.conn.exchange(&s.batch)
	return time.Since(began), err
}

// warmUp finds the depth of the pipeline.
func (s *session) warmUp() (depth int, err error) {
	if _, err := s.send(1); err != nil {
		return 0, err
	}
	for depth = 1; depth < maxDepth && s.sent+depth <= s.supply/4; depth *= 2 {
		s.conn.moved = 0
		took, err := s.send(depth)
		if err != nil || took > maxBatchTime && depth > 1 || took > 4*maxBatchTime || s.conn.moved > maxBatchBytes {
			return depth, err
		}
	}
	return depth, nil
}

// measure returns the nanoseconds of CPU time that the server takes for one request.
func (s *session) measure(pid int, duration time.Duration) (float64, error) {
	depth, err := s.warmUp()
	if err != nil {
		return 0, err
	}
	before, err := restingCPUTime(pid)
	if err != nil {
		return 0, err
	}
	untimed := s.sent
	for duration > 0 && s.sent < s.supply {
		took, err := s.send(depth)
		if err != nil {
			return 0, err
		}
		duration -= took
	}
	after, err := restingCPUTime(pid)
	return float64(after-before) / float64(s.sent-untimed), err
}
