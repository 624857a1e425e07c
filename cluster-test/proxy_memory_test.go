package clustertest

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestAProxyCountsAReplyWholeUntilItsEndHasLeft(t *testing.T) {
	t.Parallel()
	const size = 24 * megabyte
	g := harness.Start(t, harness.Options{Proxies: 1, DownAfter: calm, ProxyArgs: []string{"--maxmemory-clients", "64mb"}})
	nodetest.Dial(t, g.Master(1).Addr()).Expect(fmt.Sprint("SETRANGE large ", size-1, " x"), fmt.Sprint(":", size))
	// What these leave unread is at most 48 MB, but their replies keep 72 MB.
	for range 3 {
		slow := nodetest.Dial(t, g.Proxies[0].Addr())
		if err := slow.Conn.(*net.TCPConn).SetReadBuffer(64 << 10); err != nil {
			t.Fatal(err)
		}
		slow.Send("GET large")
		_, _ = io.CopyN(io.Discard, slow, size/2) // It may be the one that is closed.
	}
	harness.Eventually(t, "a client is closed", func() bool {
		return strings.Contains(g.Proxies[0].Log(), "closing a client to stay within maxmemory-clients")
	})
}

func TestALargeMessageToManySubscribersKeepsAProxyNearItsCeiling(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Proxies: 1, DownAfter: calm, ProxyArgs: []string{"--memory-ceiling", "100mb"}})
	subscribers := dialMany(t, g.Proxies[0], 200)
	for _, subscriber := range subscribers {
		subscriber.Expect("SUBSCRIBE c", `["subscribe", "c", :1]`)
	}
	publisher := nodetest.Dial(t, g.Master(1).Addr())
	publisher.SendWords([]string{"PUBLISH", "c", strings.Repeat("m", 4*megabyte)})
	publisher.Expect("", ":200")
	for _, subscriber := range subscribers {
		_, _ = subscriber.Read(make([]byte, 1)) // It gets the message, or is closed.
	}
	if peak := peakResidentBytes(t, g.Proxies[0]); peak > 200*megabyte {
		t.Errorf("the proxy took %d MB", peak>>20)
	}
}

func dialMany(t *testing.T, proxy *harness.Process, count int) (clients []*nodetest.Conn) {
	for range count {
		c := nodetest.Dial(t, proxy.Addr())
		c.Expect("PING", "+PONG")
		clients = append(clients, c)
	}
	return clients
}

func TestManyReadersOfALargeValueThroughAProxyKeepItsMasterSmall(t *testing.T) {
	t.Parallel()
	const size = 6 * megabyte
	g := harness.Start(t, harness.Options{Proxies: 1, DownAfter: calm, NodeArgs: []string{"--memory-ceiling", "512mb"}})
	nodetest.Dial(t, g.Master(1).Addr()).Expect(fmt.Sprint("SETRANGE large ", size-1, " x"), fmt.Sprint(":", size))
	var reading sync.WaitGroup
	for _, c := range dialMany(t, g.Proxies[0], 120) {
		c.Send("GET large")
		reading.Go(func() {
			if _, err := io.CopyN(io.Discard, c, size); err != nil {
				t.Error(err)
			}
		})
	}
	reading.Wait()
	if peak := peakResidentBytes(t, g.Master(1)); peak > 300*megabyte {
		t.Errorf("the master took %d MB", peak>>20)
	}
}

func TestLargeWritesForAFrozenMasterWaitWhereTheyAreCounted(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Proxies: 1, Metrics: true, DownAfter: 6 * calm})
	clients, master, value := dialMany(t, g.Proxies[0], 250), g.Master(1), strings.Repeat("v", 900_000)
	master.Freeze()
	for _, c := range clients {
		c.SendWords([]string{"SET", "k", value})
	}
	harness.Eventually(t, "the links take no more", func() bool { return g.Proxies[0].Metrics()["holdfast_proxy_clients_held"] > 0 })
	master.Resume()
	for _, c := range clients {
		c.Expect("", "+OK")
	}
	if lost := g.Proxies[0].Metrics()["holdfast_proxy_links_lost_total"]; lost > 0 {
		t.Errorf("they were held because %v links were lost", lost)
	}
}
