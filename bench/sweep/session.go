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
	depth   int
	// sent counts the requests, of which the first untimed came before the server had run for cpuBefore.
	sent, untimed     int
	cpuBefore, worked time.Duration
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

// warmUp finds the depth of the pipeline, and then starts the timing.
func (s *session) warmUp(pid int) error {
	_, err := s.send(1)
	slow := 0
	for s.depth = 1; err == nil && s.depth < maxDepth && s.sent+s.depth <= s.supply/4; s.depth *= 2 {
		var took time.Duration
		s.conn.moved = 0
		if took, err = s.send(s.depth); took > maxBatchTime {
			slow++
		} else {
			slow = 0
		}
		// One slow batch may have met a pause of the machine.
		if slow == 2 || s.conn.moved > maxBatchBytes {
			break
		}
	}
	if s.untimed = s.sent; err == nil {
		s.cpuBefore, err = restingCPUTime(pid)
	}
	return err
}

// workUntil keeps the server busy until it has been so for a duration in all, or the data is used up.
func (s *session) workUntil(duration time.Duration) error {
	for s.worked < duration && s.sent < s.supply {
		took, err := s.send(s.depth)
		if s.worked += took; err != nil {
			return err
		}
	}
	return nil
}

// cost returns the nanoseconds of CPU time that the server has taken for one request.
func (s *session) cost(pid int) (float64, error) {
	cpu, err := restingCPUTime(pid)
	return float64(cpu-s.cpuBefore) / float64(s.sent-s.untimed), err
}
