// Package operate acts on a group through its control ports, and waits for the outcome.
// The holdfast command and holdfasttest share it. It prints nothing, asks nothing, and
// reads neither flags nor the environment.
package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A Group is a group as its sentinels know it. A copy shares its connections.
type Group struct {
	Name string
	// Timeout bounds each step, and Interval is the pause between two looks at the status.
	Timeout, Interval time.Duration
	// WithProxies makes each status list the proxies.
	WithProxies bool

	Client    *control.Client
	Sentinels *control.Sentinels
}

// Connect returns the group of that name. It dials the sentinels only when it first needs them.
// Without any, only nodes can be asked.
func Connect(dialer control.Dialer, sentinels []string, name string, timeout, interval time.Duration) Group {
	client := control.NewClient(dialer)
	g := Group{Name: name, Timeout: timeout, Interval: interval, Client: client}
	if len(sentinels) > 0 {
		g.Sentinels = control.NewSentinels(client, sentinels)
	}
	return g
}

// Close closes the connections.
func (g *Group) Close() { g.Client.Close() }

// Ask makes a call to the leader of the sentinels, within patience and the group's Timeout.
func Ask[Request, Reply any](ctx context.Context, g *Group, patience time.Duration, call control.Call[Request, Reply], req Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, min(patience, g.Timeout))
	defer cancel()
	return call.Ask(ctx, g.Sentinels, req)
}

// Status asks the leader. The reply's Group may be nil.
func (g *Group) Status(ctx context.Context, patience time.Duration) (message.StatusReply, error) {
	status, err := Ask(ctx, g, patience, control.Status, message.StatusRequest{Group: g.Name, WithProxies: g.WithProxies})
	// A long command outlives the one sentinel that it may have been given.
	g.Sentinels.SetVoters(SentinelAddrs(status))
	return status, err
}

// SentinelAddrs returns where the voters are.
func SentinelAddrs(status message.StatusReply) (addrs []string) {
	for _, sentinel := range status.Sentinels {
		addrs = append(addrs, sentinel.Addr)
	}
	return addrs
}

// Probe asks a node itself, since the sentinels' reports may be out of date.
func (g *Group) Probe(ctx context.Context, addr string) (message.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	// Without Follower, a replica would take this as proof that the Raft leader reaches it.
	report, err := control.Probe.Do(ctx, g.Client, addr, message.ProbeRequest{Follower: true})
	if err != nil {
		err = fmt.Errorf("%s does not answer: %w", addr, err)
	}
	return report, err
}
