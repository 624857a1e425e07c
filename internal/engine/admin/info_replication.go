package admin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/replication"
)

// statusFor asks once for all sections.
func (r Roles) statusFor(info *Info) *replication.Status {
	if info.replication == nil {
		info.replication = new(r.Replicator.Status())
	}
	return info.replication
}

func (r Roles) replicationInfo(info *Info) {
	status, settings := *r.statusFor(info), r.Settings.Get()
	if info.proxied {
		status.Replicas = nil // A client that knew of them might go around its proxy.
	}
	if addr, isReplica := r.Master(); isReplica && !info.proxied {
		info.Add("role", "slave")
		describeLink(info, addr, status, settings)
		describeLinkHistory(info, status.Link, r.Replicator.Traffic())
	} else {
		info.Add("role", "master")
	}
	info.Add("connected_slaves", len(status.Replicas))
	if settings.MinReplicasToWrite > 0 && settings.MinReplicasMaxLag > 0 {
		info.Add("min_slaves_good_slaves", status.GoodReplicas)
	}
	for i, replica := range status.Replicas {
		info.Add(fmt.Sprint("slave", i), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=%d,lag=%d",
			replica.Host, replica.Port, replica.State, replica.Acked, wholeSeconds(replica.Silence)))
	}
	info.Add("replicas_waiting_psync", 0)
	failover := NoFailover
	if r.Standalone != nil {
		failover = r.Standalone.FailoverState()
	}
	info.Add("master_failover_state", failover)
	info.Add("master_replid", status.ID)
	info.Add("master_replid2", status.PreviousID)
	info.Add("master_repl_offset", int64(status.End))
	info.Add("second_repl_offset", int64(status.Fork)+1)
	info.Add("repl_backlog_active", status.HasBacklog)
	info.Add("repl_backlog_size", settings.BacklogSize())
	var firstByte int64
	if status.HasBacklog {
		firstByte = int64(status.Start) + 1
	}
	info.Add("repl_backlog_first_byte_offset", firstByte)
	info.Add("repl_backlog_histlen", int64(status.End-status.Start))
	if r.Managed != nil && !info.proxied {
		describeMembership(info, r.Managed.Membership(), status)
	}
}

func describeLink(info *Info, addr string, status replication.Status, settings *config.Node) {
	link := status.Link
	host, port := splitAddr(addr)
	info.Add("master_host", host)
	info.Add("master_port", port)
	up, lastIO, downFor := link.State == replication.LinkConnected, int64(-1), int64(-1)
	if up {
		lastIO = wholeSeconds(link.Silence)
		info.Add("master_link_status", "up")
	} else {
		info.Add("master_link_status", "down")
	}
	info.Add("master_last_io_seconds_ago", lastIO)
	info.Add("master_sync_in_progress", link.State == replication.LinkSyncing)
	info.Add("slave_read_repl_offset", int64(status.End))
	info.Add("slave_repl_offset", int64(status.End))
	if !link.DownSince.IsZero() {
		downFor = wholeSeconds(time.Since(link.DownSince))
	}
	if !up {
		info.Add("master_link_down_since_seconds", downFor)
	}
	if cause := cmp.Or(link.Unfit, link.NoRoom); cause != nil {
		info.Add("holdfast_sync_error", cause)
	}
	if link.State == replication.LinkSyncing {
		info.Add("master_sync_last_io_seconds_ago", wholeSeconds(link.Silence))
	}
	info.Add("slave_priority", settings.ReplicaPriority)
	info.Add("slave_read_only", settings.ReplicaReadOnly || settings.Managed())
	info.Add("replica_announced", settings.ReplicaAnnounced)
}

func describeLinkHistory(info *Info, link replication.LinkStatus, traffic replication.Traffic) {
	for _, prefix := range []string{"replicas_repl_buffer", "replica_full_sync_buffer"} {
		info.Add(prefix+"_size", traffic.Spooled)
		info.Add(prefix+"_peak", traffic.PeakSpooled)
	}
	info.Add("master_current_sync_attempts", link.Past.RecentAttempts)
	info.Add("master_total_sync_attempts", link.Past.Attempts)
	down := link.Past.Down
	if link.State == replication.LinkConnected {
		info.Add("master_link_up_since_seconds", wholeSeconds(time.Since(link.Past.UpSince)))
	} else if !link.DownSince.IsZero() {
		down += time.Since(link.DownSince)
	}
	info.Add("total_disconnect_time_sec", wholeSeconds(down))
}

func describeMembership(info *Info, membership Membership, status replication.Status) {
	info.Add("holdfast_node_id", string(membership.Self.Node))
	info.Add("holdfast_role", membership.Duty)
	if shard := membership.Shard; shard != nil {
		info.Add("holdfast_epoch", int64(shard.Epoch))
		info.Add("holdfast_commit_mode", string(shard.CommitMode))
		info.Add("holdfast_in_sync", shard.InSync.Has(membership.Self))
		info.Add("holdfast_in_sync_replicas", len(shard.InSync.Members)-1)
		info.Add("holdfast_lease", status.Leased)
	}
}

func (r Roles) syncInfo(info *Info) {
	syncs := r.statusFor(info).Syncs
	info.Add("sync_full", syncs.Full)
	info.Add("sync_partial_ok", syncs.Partial)
	info.Add("sync_partial_err", syncs.PartialRefused)
}

func wholeSeconds(d time.Duration) int64 { return int64(d / time.Second) }
