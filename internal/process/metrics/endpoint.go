// Package metrics serves a process's metrics, health and readiness over HTTP. It
// keeps no figures: each scrape asks the process, so that commands pay nothing.
//
// It is the only importer of the Prometheus client.
package metrics

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

const (
	maxConnections = 256
	maxScrapes     = 8
	maxHeaderBytes = 32 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 30 * time.Second
	// idleTimeout outlasts the usual intervals between scrapes.
	idleTimeout = 90 * time.Second
)

// A Process is a node, a sentinel or a proxy. Its methods never wait behind a data lock.
// If it is an http.Handler too, it gets every other path.
type Process interface {
	Collect(*Scrape)
	// Unready says why clients should not be sent here, nor the next process
	// restarted. It returns "" if there is no reason.
	Unready() string
}

// A Diskless process keeps nothing in dir, so that a full disk is no news of it.
type Diskless interface{ KeepsNoFiles() }

// An Endpoint is a process's HTTP server.
type Endpoint struct {
	server      *http.Server
	connections atomic.Int64
	// running counts the listeners and the connections.
	running sync.WaitGroup
}

// Serve starts to answer on metrics-port. Without that setting it returns nil.
func Serve(present func() *config.Common, store *credentials.Store, logger *slog.Logger, process Process) (*Endpoint, error) {
	settings := present()
	if settings.MetricsPort == 0 {
		return nil, nil
	}
	listeners, err := server.Bind(settings.Bind, settings.MetricsPort, "metrics-port")
	if err != nil {
		return nil, err
	}
	dir := settings.Dir
	if _, diskless := process.(Diskless); diskless {
		dir = ""
	}
	e := new(Endpoint)
	e.server = &http.Server{
		Handler: routes(collector{process, dir, store}, present, logger), ConnState: e.track, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	for _, listener := range listeners {
		if settings.TLS.Metrics {
			listener = tls.NewListener(listener, &tls.Config{
				GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return store.Get().ForMetrics, nil },
			})
		}
		e.running.Go(func() { _ = e.server.Serve(listener) }) // It retries what it can, and ends with Close.
	}
	logger.Info("serving metrics", "addr", listeners[0].Addr())
	return e, nil
}

func routes(figures collector, g gate, logger *slog.Logger) http.Handler {
	process, registry := figures.Process, prometheus.NewRegistry()
	registry.MustRegister(figures, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", g.guard(promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	})))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if reason := process.Unready(); reason != "" {
			g.unavailable(w, r, reason)
		} else {
			fmt.Fprintln(w, "ready")
		}
	})
	mux.Handle("GET /stoppable", stoppable(process, g))
	if page, ok := process.(http.Handler); ok {
		mux.Handle("GET /", g.guard(page))
	}
	return mux
}

func (e *Endpoint) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		e.running.Add(1)
		if e.connections.Add(1) > maxConnections {
			// Over TLS an answer would need a handshake, for which the listener cannot wait.
			if _, encrypted := conn.(*tls.Conn); !encrypted {
				_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\nmetrics-port takes at most %d connections\n", maxConnections)
			}
			conn.Close()
		}
	case http.StateClosed:
		e.connections.Add(-1)
		e.running.Done()
	}
}

// Close returns once no request is running. It does nothing to a nil Endpoint.
func (e *Endpoint) Close() {
	if e != nil {
		e.server.Close()
		e.running.Wait()
	}
}
