package server

// Stats counts connections and traffic since the start or the last reset.
type Stats struct {
	Accepted, Rejected                  int64
	BytesIn, BytesOut                   int64
	Reads, Writes                       int64
	InputLimitCloses, OutputLimitCloses int64
	FailedHandshakes, AuthTimeouts      int64
}

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.statsLocked()
}

func (s *Server) statsLocked() Stats {
	stats := s.stats
	for _, conn := range s.conns {
		stats.addTraffic(conn)
	}
	return stats
}

// ResetStats sets the counters to zero.
func (s *Server) ResetStats() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.statsLocked()
	s.stats = Stats{BytesIn: s.stats.BytesIn - now.BytesIn, BytesOut: s.stats.BytesOut - now.BytesOut,
		Reads: s.stats.Reads - now.Reads, Writes: s.stats.Writes - now.Writes}
}

func (s *Server) count(counter *int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter++
}

func (s *Stats) addTraffic(conn *Conn) {
	s.BytesIn += conn.bytesIn.Load()
	s.BytesOut += conn.bytesOut.Load()
	s.Reads += conn.reads.Load()
	s.Writes += conn.writes.Load()
}

func (c *Conn) countWrite(bytes int) {
	c.bytesOut.Add(int64(bytes))
	c.writes.Add(1)
}
