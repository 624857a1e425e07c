package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// lookInterval is how soon the sentinels hear of a new state.
	lookInterval = 50 * time.Millisecond
	// maxProblemBytes leaves room for a report's other text, of which none is above 255 bytes.
	maxProblemBytes = message.MaxProxyTextBytes / 4
)

// keepReporting tells each sentinel how the proxy fares until ctx ends, and then that it has stopped.
func (o *observer) keepReporting(ctx context.Context) {
	self := message.ProxyStatus{ID: topology.NewID[string](), Addr: o.address(), Version: version.Holdfast}
	self.Hostname, _ = os.Hostname() // It only helps people to tell proxies apart.
	var told message.ProxyState
	var toldAt time.Time
	wakeup.Every(ctx, lookInterval, func() {
		if o.state() != told || time.Since(toldAt) >= message.ProxyReportInterval {
			toldAt = time.Now()
			status := o.describe(self)
			told = status.State
			o.tellAll(status)
		}
	})
	self.State = message.ProxyStopped
	o.tellAll(self)
}

func (o *observer) address() string {
	if !o.settings.HasTCP() {
		return o.clients.Addr().String()
	}
	host, port := daemon.Announced(&o.settings.Common)
	return net.JoinHostPort(host, fmt.Sprint(port))
}

func (o *observer) state() message.ProxyState {
	switch {
	case o.Unready() == "":
		return message.ProxyReady
	case o.isIn(draining):
		return message.ProxyDraining
	}
	return message.ProxyNotReady
}

func (o *observer) describe(self message.ProxyStatus) message.ProxyStatus {
	stats := o.forwarder.Stats()
	self.Clients, self.HeldClients, self.LinkedShards = len(o.clients.Conns()), stats.Held, stats.LinkedShards
	if self.State, self.Problem = o.state(), stats.Problem; self.State == message.ProxyNotReady {
		self.Problem = cmp.Or(stats.Problem, o.Unready())
	}
	self.Problem = self.Problem[:min(len(self.Problem), maxProblemBytes)]
	return self
}

// tellAll is never cut short, so that no report arrives after a later one.
func (o *observer) tellAll(status message.ProxyStatus) {
	var running sync.WaitGroup
	for _, addr := range o.sentinels.Addrs() {
		running.Go(func() {
			if _, err := call(context.Background(), o.caller, control.ReportProxy, addr, message.ProxyReport{Group: o.name, ProxyStatus: status}); err != nil {
				o.logger.Debug("cannot report to a sentinel", "sentinel", addr, "cause", err)
			}
		})
	}
	running.Wait()
}
