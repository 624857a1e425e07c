package sentinel

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	maxProxies = 10_000
	// A proxy that is silent shows as down after the first of these, and is forgotten after the second.
	proxyDownAfter   = 4 * message.ProxyReportInterval
	proxyForgetAfter = time.Minute
)

// A proxyList holds the latest report of each proxy, of all groups.
type proxyList struct {
	// mu guards the fields below. It is a leaf.
	mu      sync.Mutex
	byPlace map[proxyPlace]heardProxy
	sweptAt time.Time
}

// A proxyPlace is where a proxy listens, so that a new run there replaces the old one.
type proxyPlace struct{ addr, hostname string }

type heardProxy struct {
	message.ProxyReport
	at time.Time
}

func (s *service) reportProxy(ctx context.Context, report message.ProxyReport) (control.Nothing, error) {
	if port, everywhere := strings.CutPrefix(report.Addr, ":"); everywhere {
		report.Addr = net.JoinHostPort(control.CallerHost(ctx), port)
	}
	return control.Nothing{}, s.proxies.hear(time.Now(), report)
}

func (l *proxyList) hear(now time.Time, r message.ProxyReport) error {
	if len(r.Group)+len(r.ID)+len(r.Addr)+len(r.Hostname)+len(r.Version)+len(r.State)+len(r.Problem) > message.MaxProxyTextBytes {
		return message.Errorf(message.Refused, "a proxy's report may have %d bytes of text", message.MaxProxyTextBytes)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	place := proxyPlace{r.Addr, r.Hostname}
	switch earlier, known := l.byPlace[place]; {
	case r.State == message.ProxyStopped:
		if earlier.ID == r.ID {
			delete(l.byPlace, place)
		}
	case !known && len(l.byPlace) == maxProxies:
		return message.Errorf(message.Refused, "a sentinel lists at most %d proxies; the others work all the same", maxProxies)
	default:
		l.byPlace[place] = heardProxy{r, now}
	}
	return nil
}

// sweep forgets the silent ones, at most once in an interval. The caller holds mu.
func (l *proxyList) sweep(now time.Time) {
	if l.byPlace == nil {
		l.byPlace = map[proxyPlace]heardProxy{}
	}
	if now.Sub(l.sweptAt) >= message.ProxyReportInterval {
		l.sweptAt = now
		maps.DeleteFunc(l.byPlace, func(_ proxyPlace, p heardProxy) bool { return now.Sub(p.at) > proxyForgetAfter })
	}
}

// of returns a group's proxies, by address.
func (l *proxyList) of(now time.Time, group string) (proxies []message.ProxyStatus) {
	l.mu.Lock()
	l.sweep(now)
	heard := slices.Collect(maps.Values(l.byPlace))
	l.mu.Unlock()
	heard = slices.DeleteFunc(heard, func(p heardProxy) bool { return p.Group != group })
	slices.SortFunc(heard, func(a, b heardProxy) int {
		return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Hostname, b.Hostname))
	})
	for _, p := range heard {
		if now.Sub(p.at) > proxyDownAfter {
			p.ProxyStatus = message.ProxyStatus{ID: p.ID, Addr: p.Addr, Hostname: p.Hostname, Version: p.Version, State: message.ProxyDown}
		}
		proxies = append(proxies, p.ProxyStatus)
	}
	return proxies
}
