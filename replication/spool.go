package replication

import (
	"bytes"
	"fmt"
	"io"
	"sync"
)

// A spool holds the log that reaches a replica during a full sync. While the replica
// works through it, the spool goes on taking what arrives, so that the master never
// has to keep it. Once it has run empty, reads go straight to the source.
type spool struct {
	limitBytes int64
	source     io.Reader
	// shown follows bytes.
	shown *gauge

	mu      sync.Mutex // guards the fields below; a leaf
	changed sync.Cond
	chunks  [][]byte
	bytes   int64
	// filling says that fill is running, and draining that it should return.
	filling, draining bool
	err               error
}

func newSpool(source io.Reader, limitBytes int64) *spool {
	s := &spool{limitBytes: limitBytes, source: source}
	s.changed.L = &s.mu
	return s
}

// add takes a chunk that came beside the snapshot.
func (s *spool) add(chunk []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes >= s.limitBytes {
		return fmt.Errorf("the master sent more than replica-full-sync-buffer-limit (%d bytes) beside the snapshot", s.limitBytes)
	}
	s.push(chunk)
	return nil
}

func (s *spool) push(chunk []byte) {
	if len(chunk) > 0 {
		s.chunks = append(s.chunks, chunk)
		s.bytes += int64(len(chunk))
		s.shown.set(s.bytes)
	}
	s.changed.Broadcast()
}

// startFilling reads ahead in the background, until drain is called or the spool has
// run empty.
func (s *spool) startFilling(running *sync.WaitGroup) {
	s.filling = true
	running.Go(s.fill)
}

func (s *spool) fill() {
	buffer := make([]byte, readBytes)
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.draining && s.err == nil {
		if s.bytes >= s.limitBytes {
			s.changed.Wait()
			continue
		}
		s.mu.Unlock()
		n, err := s.source.Read(buffer)
		chunk := bytes.Clone(buffer[:n])
		s.mu.Lock()
		s.err = err
		s.push(chunk)
	}
	s.filling = false
	s.changed.Broadcast()
}

func (s *spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.changed.Broadcast()
}

func (s *spool) Read(p []byte) (int, error) {
	s.mu.Lock()
	for len(s.chunks) == 0 && s.filling {
		s.draining = true
		s.changed.Wait()
	}
	if len(s.chunks) == 0 && s.err == nil {
		s.mu.Unlock()
		return s.source.Read(p)
	}
	defer s.mu.Unlock()
	if len(s.chunks) == 0 {
		return 0, s.err
	}
	n := copy(p, s.chunks[0])
	if s.chunks[0] = s.chunks[0][n:]; len(s.chunks[0]) == 0 {
		s.chunks[0] = nil
		s.chunks = s.chunks[1:]
	}
	s.bytes -= int64(n)
	s.shown.set(s.bytes)
	s.changed.Broadcast()
	return n, nil
}
