package sentinel

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
	"github.com/holdfast-kv/holdfast/internal/process/statuspage"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// An observer answers for a sentinel on metrics-port, from its own view.
type observer struct {
	*service
	clients *server.Server
	lookout *lookout
}

// Unready implements metrics.Process.
func (o observer) Unready() string { return o.lookout.lag() }

// Needed implements metrics.Member. One that is not current is of no use to the others.
func (o observer) Needed(ctx context.Context) string {
	if o.Unready() != "" {
		return ""
	}
	answers := o.quorum.greetAll(ctx)
	for _, v := range o.raft.voters() {
		if v.ID != o.raft.id && answers[v.Addr].ID != v.ID {
			return fmt.Sprintf("the sentinel at %s does not answer", v.Addr)
		}
	}
	return ""
}

// ownStatus has no Group for an unknown name.
func (o observer) ownStatus(group string) message.StatusReply {
	status, _ := o.status(context.Background(), message.StatusRequest{Group: group, AnySentinel: true, WithProxies: true}) // Only a call for the leader fails.
	return status
}

// ServeHTTP shows the status page.
func (o observer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	statuspage.Page{Self: o.raft.id, Status: o.ownStatus, History: o.history, Failovers: o.watchers.events.failovers.latest}.ServeHTTP(w, r)
}

// Collect implements metrics.Process.
func (o observer) Collect(s *metrics.Scrape) {
	s.Clients(o.clients, o.quorum.settings.MaxClients)
	quorum := o.ownStatus("")
	var down int64
	for _, sentinel := range quorum.Sentinels {
		if sentinel.Down {
			down++
		}
	}
	s.Gauge("sentinels", "Voters in the quorum.", int64(len(quorum.Sentinels)))
	s.Gauge("sentinels_down", "Voters that do not answer this sentinel.", down)
	s.Flag("raft_leader", "Whether this sentinel leads.", o.raft.leader().ID == o.raft.id)
	s.Flag("raft_has_leader", "Whether it knows a leader. Without one, nothing fails over.", o.raft.leader().ID != "")
	s.Gauge("raft_term", "The Raft term, which rises with each election.", int64(o.raft.raft.CurrentTerm()))
	for _, name := range quorum.Groups {
		if status := o.ownStatus(name); status.Group != nil {
			o.collectGroup(s.With("group", name), status)
		}
	}
}

func (o observer) collectGroup(s *metrics.Scrape, status message.StatusReply) {
	group := health.OfGroup(status)
	s.Gauge("group_spares", "Nodes without a place in a shard.", int64(len(group.Spares)))
	s.Gauge("group_losses", "Shards whose possible loss of writes nobody has acknowledged.", int64(len(group.Losses)))
	s.Gauge("group_copies_set_aside", "Files on its nodes that may hold writes which the group lacks.", int64(len(group.SetAside)))
	s.Flag("group_disputed", "Whether a node knows a topology that the sentinels lack, so that they promote nobody.", status.Group.Dispute != nil)
	s.Gauge("group_feature_level", "What all of its members support.", int64(group.FeatureLevel))
	counts := o.watchers.events.failovers.counts(group.ID)
	for _, kind := range health.FailoverKinds {
		s.With("kind", string(kind)).Counter("group_failovers_total", "Failovers that this sentinel has seen end.", counts[kind])
	}
	var job health.Job
	if group.Job != nil {
		job = *group.Job
	}
	s.Gauge("group_job_slots", "Slots in the running job, or 0.", int64(job.Slots))
	s.Gauge("group_job_slots_moved", "Those of them that have moved.", int64(job.SlotsMoved))
	for _, shard := range group.Shards {
		collectShard(s.With("shard", fmt.Sprint(shard.ID)), shard)
	}
	collectArchiving(s, group.Archiving)
}

func collectArchiving(s *metrics.Scrape, group health.Archiving) {
	s.Flag("group_archived", "Whether its nodes keep their logs for an archiver.", group.Archived)
	s.Gauge("group_archivers", "Archivers that report, spare ones included.", group.Running(false))
	s.Flag("group_standby", "Whether it is a standby, and so closed to writes.", group.Standby != config.NoStandby)
	s.Gauge("group_followers", "Processes that report that they follow an archive into it.", group.Running(true))
	for _, a := range group.Archives {
		if !a.Speaks {
			continue
		}
		s := s.With("role", a.Role()).With("destination", a.Destination)
		for _, state := range []message.ArchiveState{
			message.ArchiveWriting, message.ArchiveSpare, message.ArchiveCopying, message.ArchiveFollowing, message.ArchiveStopped, message.ArchiveDown,
		} {
			s.With("state", string(state)).Flag("archive_state", "1 for the state that holdfast status shows, 0 for the others.", a.State == state)
		}
		s.Flag("archive_failing", "Whether the archiver or the follower reports a problem, which holdfast status shows.", a.Runs() && a.Problem != "")
		if a.LagSeconds != nil {
			s.Seconds("archive_lag_seconds", "The age of the time before which the archive, or the standby, has every write.", seconds(*a.LagSeconds))
		}
		if a.VerifiedAgeSeconds != nil {
			s.Seconds("archive_verified_age_seconds", "The age of the latest time for whose restore everything has been read back.", seconds(*a.VerifiedAgeSeconds))
		}
	}
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func collectShard(s *metrics.Scrape, shard health.Shard) {
	for _, state := range []health.State{health.OK, health.AtRisk, health.FailingOver, health.Down} {
		s.With("state", string(state)).Flag("shard_state", "1 for the state that holdfast status shows, 0 for the others.", shard.State == state)
	}
	var up, inSync, lag int64
	for _, replica := range shard.Replicas {
		if lag = max(lag, replica.LagBytes); replica.Up {
			up++
		}
		if replica.Up && replica.InSync {
			inSync++
		}
	}
	s.Gauge("shard_epoch", "The epoch at which the master was appointed.", int64(shard.Epoch))
	s.Gauge("shard_slots", "Slots that the shard owns.", int64(shard.SlotCount))
	s.Gauge("shard_keys", "Keys on its master.", shard.Master.Keys)
	s.Gauge("shard_memory_bytes", "Memory that its master uses.", shard.Master.MemoryBytes)
	s.Gauge("shard_replicas", "Its replicas, up or not.", int64(len(shard.Replicas)))
	s.Gauge("shard_replicas_up", "Those that answer.", up)
	s.Gauge("shard_replicas_in_sync", "Those that answer and are in the in-sync set.", inSync)
	s.Gauge("shard_replicas_too_small", "Those that have too little memory for the master's data, or nearly so.", shard.SmallReplicas())
	s.Gauge("shard_lag_bytes", "How far the slowest replica that answers is behind.", lag)
	s.Flag("shard_may_have_lost_writes", "Whether it went on without proof that it had every acknowledged write, and nobody has acknowledged that.", shard.Warning != "")
}
