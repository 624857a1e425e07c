package sentinel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// raftTimeout bounds one exchange with a peer, and the wait for room in the log.
	raftTimeout = 2 * time.Second
	// snapshotEvery is the number of log entries between snapshots.
	snapshotEvery = 1024
)

// A voter is a sentinel in Raft's configuration.
type voter struct {
	ID   string `json:"id"`
	Addr string `json:"address"`
}

// raftAddress includes the id, so that a sentinel that lost its disk and came
// back at the same address is not taken for the voter that it used to be.
func (v voter) raftAddress() raft.ServerAddress { return raft.ServerAddress(v.ID + "@" + v.Addr) }

func voterAt(address raft.ServerAddress) voter {
	id, addr, _ := strings.Cut(string(address), "@")
	return voter{ID: id, Addr: addr}
}

func addrsOf(voters []voter) []string {
	var addrs []string
	for _, v := range voters {
		addrs = append(addrs, v.Addr)
	}
	return addrs
}

func (v voter) Network() string { return "tcp" }
func (v voter) String() string  { return string(v.raftAddress()) }

// consensus is this sentinel's part in Raft.
type consensus struct {
	fsm
	id       string
	raft     *raft.Raft
	logger   *slog.Logger
	disk     *timedBolt
	progress progress
	// leading is true once this sentinel is leader and has applied the whole log.
	leading latest[bool]
	// seenAt maps each sentinel's id to the listed address at which it last answered.
	// Sentinels that have all moved need it to elect a leader, who then records the moves.
	seenAt sync.Map
	// levels maps each sentinel's id to the topology.Level that it last said it supports.
	levels sync.Map
	// era is the topology.EraID of this sentinel's latest leadership.
	era atomic.Uint64
}

func startConsensus(settings *config.Sentinel, store *store, listener *control.Listener, dialer control.Dialer, logger *slog.Logger) (*consensus, error) {
	options := raft.DefaultConfig()
	options.LocalID = raft.ServerID(store.id)
	options.Logger = raftLogger(logger)
	// An election then fits inside the time that it takes to find a master down.
	timeout := min(max(settings.DownAfter/4, 100*time.Millisecond), 500*time.Millisecond)
	options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = timeout, timeout, timeout
	options.ShutdownOnRemove = false // It may join again.
	options.SnapshotThreshold, options.TrailingLogs = snapshotEvery, snapshotEvery

	c := &consensus{id: store.id, logger: logger, disk: store.bolt}
	c.progress.FSM, c.progress.snapshots = &c.fsm, store.snapshots
	transport := &patientTransport{NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  streamLayer{listener.Acceptor(control.StreamRaft, voter{ID: store.id}), dialer, &c.seenAt},
		MaxPool: 3,
		Timeout: raftTimeout,
		Logger:  options.Logger,
	})}
	c.replay.begin(store.bolt, &c.state)
	var err error
	if c.raft, err = raft.NewRaft(options, &c.progress, &c.replay, store.bolt, store.snapshots, transport); err != nil {
		_ = transport.Close()
		return nil, fmt.Errorf("opening the Raft state in %s: %w", settings.Dir, err)
	}
	transport.raft.Store(c.raft)
	c.allowForDisks(0)
	return c, nil
}

func (c *consensus) stop() error { return c.raft.Shutdown().Error() }

// await gives up on a future when ctx ends. Raft abandons some at shutdown, so a goroutine that waited
// for one would stay for good. Each that can wait has a field to end that, which its interface hides.
func await(ctx context.Context, future raft.Future) error {
	if pending := reflect.ValueOf(future); pending.Kind() == reflect.Pointer {
		ended := make(chan struct{})
		defer context.AfterFunc(ctx, func() { close(ended) })()
		pending.Elem().FieldByName("ShutdownCh").Set(reflect.ValueOf(ended))
	}
	err := future.Error()
	if errors.Is(err, raft.ErrRaftShutdown) {
		return cmp.Or(ctx.Err(), err)
	}
	return err
}

func (c *consensus) followLeadership(ctx context.Context) {
	for {
		select {
		case elected := <-c.raft.LeaderCh():
			c.leading.set(false)
			if !elected {
				c.logger.Info("no longer the leader")
			} else if await(ctx, c.raft.Barrier(0)) == nil {
				c.logger.Info("elected leader")
				c.era.Store(rand.Uint64() | 1)
				c.leading.set(true)
			}
		case <-ctx.Done():
			return
		}
	}
}

// awaitLeadership reports false if ctx ends first.
func (c *consensus) awaitLeadership(ctx context.Context) bool {
	for {
		leading, changed := c.leading.get()
		if leading {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (c *consensus) voters() []voter {
	var voters []voter
	for _, server := range c.raft.GetConfiguration().Configuration().Servers {
		voters = append(voters, voterAt(server.Address))
	}
	return voters
}

// leader returns the zero voter while there is none.
func (c *consensus) leader() voter {
	_, id := c.raft.LeaderWithID()
	for _, v := range c.voters() {
		if v.ID == string(id) {
			return v
		}
	}
	return voter{}
}

// addrOf prefers where a voter last answered, since Raft may not have recorded its move yet.
func (c *consensus) addrOf(v voter) string {
	if addr, ok := c.seenAt.Load(v.ID); ok {
		return addr.(string)
	}
	return v.Addr
}

func (c *consensus) requireLeader() error {
	if leading, _ := c.leading.get(); leading {
		return nil
	}
	if leader := c.leader(); leader.ID != "" && leader.ID != c.id {
		return &message.Error{Code: message.NotLeader, Message: "the leader is " + leader.Addr, Leader: leader.Addr}
	}
	if len(c.voters()) == 0 {
		return message.Errorf(message.NotLeader, "it is in no quorum yet: at their first start, all sentinels must be up")
	}
	return message.Errorf(message.NotLeader, "it knows of no leader: a majority of the sentinels must be up")
}

// apply commits a command. A rejected one comes back with its group too.
func (c *consensus) apply(ctx context.Context, command authority.Command) (*topology.Group, error) {
	if err := c.requireLeader(); err != nil {
		return nil, err
	}
	if err := c.admits(command); err != nil {
		return nil, err
	}
	command.Era, command.At = topology.EraID(c.era.Load()), time.Now().UTC()
	data, err := authority.Encode(command)
	if err != nil {
		return nil, err
	}
	future := c.raft.Apply(data, raftTimeout)
	if err := await(ctx, future); err != nil {
		return nil, err
	}
	if command.Appoint != nil {
		// Followers learn of a commit from the next entry, and Sentinel clients are waiting.
		c.raft.Barrier(raftTimeout)
	}
	result := future.Response().(outcome)
	return result.group, result.err
}

func (c *consensus) bootstrap(voters []voter) error {
	var configuration raft.Configuration
	for _, v := range voters {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(v.ID), Address: v.raftAddress()})
	}
	if err := c.raft.BootstrapCluster(configuration).Error(); err != nil {
		return err
	}
	return c.standNow()
}

// standNow spares a new quorum the wait for a leader that it cannot have. Raft has no call
// for that, but a follower looks for its leader at once when the heartbeat's timeout falls.
func (c *consensus) standNow() error {
	usual := c.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	return errors.Join(c.raft.ReloadConfig(longer), c.raft.ReloadConfig(usual))
}

// admit makes a sentinel a voter, in place of any other at its address.
func (c *consensus) admit(ctx context.Context, joiner voter) error {
	if err := c.requireLeader(); err != nil {
		return err
	}
	for _, v := range c.voters() {
		seen, ok := c.seenAt.Load(v.ID)
		if moved := ok && seen != v.Addr; v.Addr == joiner.Addr && v.ID != joiner.ID && !moved {
			if err := await(ctx, c.raft.RemoveServer(raft.ServerID(v.ID), 0, raftTimeout)); err != nil {
				return err
			}
		}
	}
	return await(ctx, c.raft.AddVoter(raft.ServerID(joiner.ID), joiner.raftAddress(), 0, raftTimeout))
}

// dismiss removes a voter. A leader first hands over, and leaves the rest to its successor.
func (c *consensus) dismiss(ctx context.Context, id string) error {
	if id != c.id {
		return await(ctx, c.raft.RemoveServer(raft.ServerID(id), 0, raftTimeout))
	}
	if err := await(ctx, c.raft.LeadershipTransfer()); err != nil {
		return err
	}
	return message.Errorf(message.NotLeader, "it has just handed over its leadership")
}
