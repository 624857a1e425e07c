package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	pollInterval = 40 * time.Millisecond
	// leaderPatience covers an election.
	leaderPatience = 3 * time.Second
	// nodesSuffice annotates a command that needs no sentinels if it is given --nodes.
	nodesSuffice = "nodes-suffice"
)

// groupFlags name a group, and the way to its sentinels.
type groupFlags struct {
	sentinels, group string
	access           accessFlags
	timeout          time.Duration
	// withoutSentinels reports whether the command has another way to the group.
	withoutSentinels func() bool
}

func (f *groupFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	f.withoutSentinels = func() bool {
		return command.Annotations[nodesSuffice] != "" && flags.Lookup("nodes").Value.String() != "[]"
	}
	flags.StringVar(&f.sentinels, "sentinels", "", "the sentinels, as host:port,… (or set HOLDFAST_SENTINELS)")
	flags.StringVar(&f.group, "group", topology.DefaultGroup, "the group's name")
	f.access.addTo(command)
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "how long to wait for each step")
}

// A remoteGroup is a group as its sentinels know it.
type remoteGroup struct {
	operate.Group
	addrs  []string
	dialer control.Dialer
}

func (f *groupFlags) connect() (*remoteGroup, error) {
	own, err := f.access.credentials()
	if err != nil {
		return nil, err
	}
	return f.connectWith(own)
}

func (f *groupFlags) connectWith(own credentials.Set) (*remoteGroup, error) {
	addrs := strings.FieldsFunc(cmp.Or(f.sentinels, os.Getenv("HOLDFAST_SENTINELS")), func(r rune) bool { return r == ',' || r == ' ' })
	if len(addrs) == 0 && (f.withoutSentinels == nil || !f.withoutSentinels()) {
		return nil, usagef("name the sentinels: --sentinels host:port,… or HOLDFAST_SENTINELS")
	}
	for _, addr := range addrs {
		if _, err := control.BusAddr(addr); err != nil {
			return nil, usagef("--sentinels: %w", err)
		}
	}
	dialer := control.Dialer{Credentials: credentials.Fixed(own)}
	return &remoteGroup{Group: operate.Connect(dialer, addrs, f.group, f.timeout, pollInterval), addrs: addrs, dialer: dialer}, nil
}

// anyStatus settles for a sentinel that is not the leader: an old view is still of
// use to whoever must repair the quorum.
func (g *remoteGroup) anyStatus(ctx context.Context) (message.StatusReply, error) {
	status, err := g.Status(ctx, leaderPatience)
	if err == nil {
		return status, nil
	}
	return g.followerStatus(ctx, err)
}

// followerStatus returns the first that has the group, or else err.
func (g *remoteGroup) followerStatus(ctx context.Context, err error) (status message.StatusReply, _ error) {
	for _, addr := range g.addrs {
		call, cancel := context.WithTimeout(ctx, time.Second)
		status, _ = control.Status.Do(call, g.Client, addr, message.StatusRequest{Group: g.Name, AnySentinel: true, WithProxies: g.WithProxies})
		cancel()
		if status.Group != nil || status.Orphaned {
			return status, nil
		}
	}
	return status, err
}

func (g *remoteGroup) unknown(status message.StatusReply) error {
	if status.Orphaned {
		return fmt.Errorf("the sentinels have lost group %q, but its nodes still have it\nRun: holdfast recover", g.Name)
	}
	if len(status.Groups) > 0 {
		return fmt.Errorf("the sentinels have no group %q\nChoose one with --group: %s", g.Name, strings.Join(status.Groups, ", "))
	}
	return fmt.Errorf("no node has registered in group %q\nStart nodes with --sentinels and --group", g.Name)
}

// follow is Await for work that takes as long as the data is large, in a group that exists.
func (g *remoteGroup) follow(ctx context.Context, check func(message.StatusReply) error) (message.StatusReply, error) {
	return g.AwaitUntil(ctx, time.Now().Add(math.MaxInt64), func(status message.StatusReply) error {
		if status.Group == nil {
			return g.unknown(status)
		}
		return check(status)
	})
}

// known returns the leader's status of a group that exists.
func (g *remoteGroup) known(ctx context.Context) (message.StatusReply, error) {
	status, err := g.Status(ctx, g.Timeout)
	if err == nil && status.Group == nil {
		err = g.unknown(status)
	}
	return status, err
}

// created is known for a group that has shards.
func (g *remoteGroup) created(ctx context.Context) (message.StatusReply, error) {
	status, err := g.known(ctx)
	if err == nil && len(status.Group.Shards) == 0 {
		err = fmt.Errorf("group %q has no shards yet\nForm them with: holdfast create", g.Name)
	}
	return status, err
}

func (g *remoteGroup) cluster(ctx context.Context) (message.StatusReply, error) {
	status, err := g.created(ctx)
	if err == nil && !status.Group.Cluster {
		err = fmt.Errorf("group %q is no cluster, so its slots cannot move\n%s", g.Name, convertAdvice)
	}
	return status, err
}
