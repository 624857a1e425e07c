package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

const prefix = "holdfast_"

// A histogram's bounds rise fourfold from about 4 µs to about 4 s.
const firstBound, lastBound time.Duration = 1 << 12, 1 << 32

type collector struct {
	Process
	// dir is empty for a process that is Diskless.
	dir         string
	credentials *credentials.Store
}

// Describe names nothing, which leaves the set of metrics open.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := &Scrape{out: out}
	s.With("version", version.Holdfast).Flag("build_info", "Always 1. The label names the release.", true)
	s.Flag("ready", "Whether /readyz succeeds.", c.Unready() == "")
	var disk unix.Statfs_t
	if c.dir != "" && unix.Statfs(c.dir, &disk) == nil {
		s.Gauge("disk_free_bytes", "Room that the process may still use on the file system of dir.", int64(disk.Bavail*uint64(disk.Bsize)))
		s.Gauge("disk_size_bytes", "The size of that file system.", int64(disk.Blocks*uint64(disk.Bsize)))
	}
	set := c.credentials.Get()
	for kind, expiry := range map[string]time.Time{"certificate": set.CertificateExpiry, "authority": set.AuthorityExpiry} {
		s.With("kind", kind).Gauge("tls_expiry_timestamp_seconds", "When the first of those in use expires; 0 without any.", max(expiry.Unix(), 0))
	}
	c.Process.Collect(s)
}

// A Scrape takes a process's present figures. Names come without "holdfast_".
type Scrape struct {
	out            chan<- prometheus.Metric
	labels, values []string
}

// With returns a Scrape that adds a label. Its values must be few.
func (s *Scrape) With(label, value string) *Scrape {
	return &Scrape{s.out, append(slices.Clip(s.labels), label), append(slices.Clip(s.values), quoted.Printable(value))}
}

func (s *Scrape) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, s.labels, nil)
}

// Gauge gives a figure that may rise and fall.
func (s *Scrape) Gauge(name, help string, value int64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, float64(value), s.values...)
}

// Seconds gives a gauge of time.
func (s *Scrape) Seconds(name, help string, value time.Duration) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value.Seconds(), s.values...)
}

// Flag gives a gauge that is 1 or 0.
func (s *Scrape) Flag(name, help string, holds bool) {
	s.Gauge(name, help, map[bool]int64{true: 1}[holds])
}

// Counter gives a figure that only rises.
func (s *Scrape) Counter(name, help string, value int64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value), s.values...)
}

// Durations gives a histogram in seconds.
func (s *Scrape) Durations(name, help string, histogram *stats.Histogram, sum time.Duration) {
	buckets := map[float64]uint64{}
	for bound := firstBound; bound <= lastBound; bound *= 4 {
		buckets[bound.Seconds()] = uint64(histogram.Below(bound))
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), uint64(histogram.Count()), sum.Seconds(), buckets, s.values...)
}

// Clients gives the figures of the port for clients.
func (s *Scrape) Clients(clients *server.Server, maxClients int) {
	counts := clients.Stats()
	s.Gauge("clients", "Open connections on the port for clients.", int64(len(clients.Conns())))
	s.Gauge("clients_max", "The setting maxclients.", int64(maxClients))
	s.Counter("connections_accepted_total", "Connections accepted.", counts.Accepted)
	s.Counter("connections_rejected_total", "Connections refused, as at maxclients.", counts.Rejected)
	for buffer, closes := range map[string]int64{"input": counts.InputLimitCloses, "output": counts.OutputLimitCloses} {
		s.With("buffer", buffer).Counter("connections_over_limit_total", "Connections closed because a buffer passed its limit.", closes)
	}
	s.Counter("tls_handshakes_failed_total", "TLS handshakes that failed.", counts.FailedHandshakes)
	s.Counter("auth_timeouts_total", "Connections closed because they did not authenticate in time.", counts.AuthTimeouts)
	s.Counter("received_bytes_total", "Bytes read from clients.", counts.BytesIn)
	s.Counter("sent_bytes_total", "Bytes written to clients.", counts.BytesOut)
}
