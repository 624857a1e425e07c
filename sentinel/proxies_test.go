package sentinel

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func proxyReport(id, addr string, state message.ProxyState) message.ProxyReport {
	return message.ProxyReport{Group: "g", ProxyStatus: message.ProxyStatus{ID: id, Addr: addr, State: state}}
}

func TestASentinelListsTheProxiesThatReport(t *testing.T) {
	var list proxyList
	now := time.Now()
	step := func(later time.Duration, want string, reports ...message.ProxyReport) {
		t.Helper()
		now = now.Add(later)
		for _, report := range reports {
			if err := list.hear(now, report); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for _, p := range list.of(now, "g") {
			got = append(got, fmt.Sprint(p.ID, " ", p.State))
		}
		if strings.Join(got, ", ") != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	foreign := proxyReport("foreign", "z:1", message.ProxyReady)
	foreign.Group = "other"
	step(0, "a ready, b ready", proxyReport("b", "y:1", message.ProxyReady), proxyReport("a", "x:1", message.ProxyReady), foreign)
	step(time.Second, "restarted ready, b ready", proxyReport("restarted", "x:1", message.ProxyReady))
	step(proxyDownAfter, "restarted ready, b down", proxyReport("a", "x:1", message.ProxyStopped))
	step(0, "b down", proxyReport("restarted", "x:1", message.ProxyStopped))
	step(proxyForgetAfter, "")
}

func TestTheListOfProxiesIsBounded(t *testing.T) {
	var list proxyList
	now := time.Now()
	if err := list.hear(now, proxyReport("a", strings.Repeat("x", message.MaxProxyTextBytes), message.ProxyReady)); !message.Is(err, message.Refused) {
		t.Errorf("a huge report got %v", err)
	}
	for i := range maxProxies + 1 {
		if err := list.hear(now, proxyReport(fmt.Sprint(i), fmt.Sprint(i), message.ProxyReady)); (err != nil) != (i == maxProxies) {
			t.Fatalf("proxy %d got %v", i, err)
		}
	}
	if err := list.hear(now, proxyReport("0", "0", message.ProxyDraining)); err != nil {
		t.Errorf("a proxy on the full list got %v", err)
	}
	if err := list.hear(now.Add(2*proxyForgetAfter), proxyReport("new", "new", message.ProxyReady)); err != nil {
		t.Errorf("the silent ones still take the room: %v", err)
	}
}
