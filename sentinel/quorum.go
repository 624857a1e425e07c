package sentinel

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// Sentinels greet each other often until they have a quorum, and then to see who is up.
	greetWhileForming = 50 * time.Millisecond
	greetOnceFormed   = 250 * time.Millisecond
	// complainEvery paces the log of a sentinel that cannot get into a quorum.
	complainEvery = 5 * time.Second
)

// The calls between sentinels that form the quorum.
var (
	callGreet = control.NewCall[control.Nothing, greeting]("greet")
	callJoin  = control.NewCall[voter, control.Nothing]("join")
)

type greeting struct {
	ID string `json:"id"`
	// Formed says that the sentinel is, or has been, in a quorum.
	Formed bool `json:"formed"`
	// Voters and Term come from a leader only.
	Voters  []voter `json:"voters,omitempty"`
	Term    uint64  `json:"term,omitempty"`
	TLSPort int     `json:"tls_port,omitempty"`
	// Fingerprint comes from a leader too.
	Fingerprint *fingerprint `json:"fingerprint,omitempty"`
	// Level is the highest that its release supports.
	Level topology.Level `json:"level,omitempty"`
	// Applied is the index of the last command in its state.
	Applied uint64 `json:"applied,omitempty"`
	// WriteTime is what a write to its raft.db takes.
	WriteTime time.Duration `json:"write_ns,omitempty"`
	// Misses is the id of its leader, if that has long answered none of its greetings.
	Misses string `json:"misses,omitempty"`
}

// A quorum gets this sentinel into the Raft configuration, and knows which of the others are up.
type quorum struct {
	raft      *consensus
	client    *control.Client
	sentinels *control.Sentinels
	settings  *config.Sentinel
	logger    *slog.Logger
	// voters is Raft's configuration as of the last round of greetings.
	voters latest[[]voter]
	// tlsPorts maps the id of each sentinel that has answered to its announced tls-port.
	tlsPorts sync.Map
	links    links

	// mu guards heardAt, which is keyed by id.
	mu      sync.Mutex
	heardAt map[string]time.Time
}

func newQuorum(settings *config.Sentinel, raft *consensus, client *control.Client, logger *slog.Logger) *quorum {
	q := &quorum{
		raft: raft, client: client, settings: settings, logger: logger,
		sentinels: control.NewSentinels(client, settings.Sentinels), heardAt: map[string]time.Time{},
	}
	q.voters.set(raft.voters())
	return q
}

func (q *quorum) handle(listener *control.Listener) {
	callGreet.Handle(listener, func(context.Context, control.Nothing) (greeting, error) {
		reply := greeting{ID: q.raft.id, Level: topology.SupportedLevel, Formed: len(q.raft.voters()) > 0, TLSPort: daemon.AnnouncedTLSPort(&q.settings.Common)}
		if term := q.raft.raft.CurrentTerm(); q.raft.requireLeader() == nil {
			reply.Voters, reply.Term = q.raft.voters(), term
			reply.Fingerprint = q.raft.leaderFingerprint(term)
		}
		reply.Applied, reply.WriteTime = q.raft.progress.index.Load(), q.raft.disk.writeTime()
		if leader := q.raft.leader(); leader.ID != "" && q.silence(leader.ID) >= q.settings.DownAfter {
			reply.Misses = leader.ID
		}
		return reply, nil
	})
	control.AddSentinel.Handle(listener, q.add)
	control.RemoveSentinel.Handle(listener, q.remove)
	callJoin.Handle(listener, func(ctx context.Context, joiner voter) (control.Nothing, error) {
		if _, err := q.vet(ctx, joiner.Addr); err != nil {
			return control.Nothing{}, err
		}
		return control.Nothing{}, q.raft.admit(ctx, joiner)
	})
}

// size returns how many sentinels must agree that a node is down.
func (q *quorum) size() int {
	voters := len(q.raft.voters())
	return cmp.Or(min(q.settings.Quorum, voters), voters/2+1)
}

// status describes every voter.
func (q *quorum) status() []message.SentinelStatus {
	var all []message.SentinelStatus
	leader := q.raft.leader()
	for _, v := range q.raft.voters() {
		all = append(all, message.SentinelStatus{
			ID: v.ID, Addr: v.Addr, Leader: v == leader, Down: q.silence(v.ID) >= q.settings.DownAfter, Level: q.raft.levelOf(v.ID),
		})
	}
	return all
}

// silence returns the time since a voter last answered, or since it was first missed.
func (q *quorum) silence(id string) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, ok := q.heardAt[id]; !ok || id == q.raft.id {
		q.heardAt[id] = time.Now()
	}
	return time.Since(q.heardAt[id])
}

func (q *quorum) run(ctx context.Context) error {
	complained, reached := time.Now(), time.Now()
	for ctx.Err() == nil {
		pause := greetOnceFormed
		voters, applied := q.raft.voters(), q.raft.fingerprint.Load()
		answers := q.greetAll(ctx)
		if q.removed(voters, answers) {
			return errRemoved
		}
		if q.rewound(applied, answers) {
			return startOver{message.StartOverRequest{Sentinels: q.settings.Sentinels, Reset: true}, "the other sentinels have gone back to an earlier state"}
		}
		q.raft.allowForDisks(slowestWrite(answers))
		if !missedByMajority(q.raft.id, voters, answers) {
			reached = time.Now()
		} else if time.Since(reached) >= q.settings.DownAfter {
			q.logger.Warn("handing over the leadership, as the other sentinels cannot connect to this one",
				"error", await(ctx, q.raft.raft.LeadershipTransfer()))
			reached = time.Now()
		}
		if reason := q.takeSeat(ctx, answers); reason != "" {
			pause = greetWhileForming
			if time.Since(complained) >= complainEvery {
				q.logger.Warn("not in the quorum yet", "reason", reason)
				complained = time.Now()
			}
		}
		q.voters.set(q.raft.voters())
		q.sentinels.SetVoters(addrsOf(q.raft.voters()))
		wakeup.Sleep(ctx, pause)
	}
	return nil
}

type answer struct {
	greeting
	err error
}

// missedByMajority finds a leader that can dial out but cannot be dialled, as under a stale
// name. Raft would keep it, though it hears no opinions and so replaces no master.
func missedByMajority(id string, voters []voter, answers map[string]answer) bool {
	missing := map[string]bool{}
	for _, a := range answers {
		if a.Misses == id && hasVoter(voters, a.ID) {
			missing[a.ID] = true
		}
	}
	return len(missing) > len(voters)/2
}

func slowestWrite(answers map[string]answer) (slowest time.Duration) {
	for _, a := range answers {
		slowest = max(slowest, a.WriteTime)
	}
	return slowest
}

// greetAll returns the answers by address, of the listed sentinels and of the voters.
func (q *quorum) greetAll(ctx context.Context) map[string]answer {
	ctx, cancel := context.WithTimeout(ctx, q.settings.DownAfter/2)
	defer cancel()
	addrs := slices.Clone(q.settings.Sentinels)
	ids := map[string]string{}
	for _, v := range q.raft.voters() {
		if ids[v.Addr] = v.ID; !slices.Contains(addrs, v.Addr) {
			addrs = append(addrs, v.Addr)
		}
	}
	answers := map[string]answer{}
	var running sync.WaitGroup
	for _, addr := range addrs {
		running.Go(func() {
			q.links.called(ids[addr])
			reply, err := callGreet.Do(ctx, q.client, addr, control.Nothing{})
			q.links.ended(ids[addr], err == nil && reply.ID == ids[addr], nil)
			q.mu.Lock()
			defer q.mu.Unlock()
			answers[addr] = answer{reply, err}
			if err == nil {
				q.heardAt[reply.ID] = time.Now()
				q.tlsPorts.Store(reply.ID, reply.TLSPort)
				q.raft.levels.Store(reply.ID, reply.Level)
			}
		})
	}
	running.Wait()
	for _, addr := range q.settings.Sentinels {
		if a := answers[addr]; a.err == nil {
			q.raft.seenAt.Store(a.ID, addr)
		}
	}
	return answers
}

// takeSeat founds or joins the quorum if need be. It returns what it is waiting for, if anything.
func (q *quorum) takeSeat(ctx context.Context, answers map[string]answer) string {
	voters := q.raft.voters()
	seat := slices.IndexFunc(voters, func(v voter) bool { return v.ID == q.raft.id })
	listed := slices.IndexFunc(q.settings.Sentinels, func(addr string) bool { return answers[addr].ID == q.raft.id })
	if seat >= 0 && (listed < 0 || answers[voters[seat].Addr].ID == q.raft.id) {
		return ""
	}
	if listed < 0 {
		return "none of the addresses in the sentinels setting reaches this sentinel: correct it, or run holdfast sentinels add"
	}
	if seat < 0 && len(voters) > 0 {
		return "it is catching up with the quorum, or has been removed from it"
	}
	for _, a := range answers {
		if a.Formed {
			return q.join(ctx, voter{ID: q.raft.id, Addr: q.settings.Sentinels[listed]})
		}
	}
	return q.found(answers)
}

func (q *quorum) join(ctx context.Context, self voter) string {
	ctx, cancel := context.WithTimeout(ctx, q.settings.DownAfter/2)
	defer cancel()
	if _, err := callJoin.Ask(ctx, q.sentinels, self); err != nil {
		return err.Error()
	}
	return ""
}

// found needs every listed sentinel to be up and new. With fewer, two sentinels
// that had lost their disks could start a second history beside the third's.
func (q *quorum) found(answers map[string]answer) string {
	var founders []voter
	for _, addr := range q.settings.Sentinels {
		a := answers[addr]
		if a.err != nil {
			return "a new quorum needs all of its sentinels: " + a.err.Error()
		}
		founders = append(founders, voter{ID: a.ID, Addr: addr})
	}
	// One of them writes the first configuration, and Raft copies it to the others.
	if slices.ContainsFunc(founders, func(v voter) bool { return v.ID < q.raft.id }) {
		return "another sentinel is to found the quorum: check that all have the same sentinels setting"
	}
	if err := q.raft.bootstrap(founders); err != nil {
		return err.Error()
	}
	q.logger.Info("founded the quorum", "sentinels", q.settings.Sentinels)
	return ""
}
