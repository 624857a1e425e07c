# Alerts on shards take the view of the leading sentinel, so that each fires once.
# Test them with: promtool test rules alerts_test.yml
groups:
  - name: holdfast-shards
    rules:
      - alert: HoldfastShardDown
        expr: max by (job, group, shard) (holdfast_shard_state{state=~"down|failing-over"} and on (job, instance) holdfast_raft_leader == 1) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.group }} does not serve"
          description: holdfast status says why, and what brings it back.

      - alert: HoldfastWritesMayBeLost
        expr: max by (job, group, shard) (holdfast_shard_may_have_lost_writes and on (job, instance) holdfast_raft_leader == 1) == 1
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.group }} may have lost acknowledged writes"
          description: holdfast status says how, and names any copies that were set aside. Get back what you need from them, then run holdfast acknowledge-loss, which ends this alert.

      # For a loss that HoldfastWritesMayBeLost does not show, as when its shard is gone.
      - alert: HoldfastLossNotAcknowledged
        expr: max by (job, group) (holdfast_group_losses and on (job, instance) holdfast_raft_leader == 1) > 0 unless on (job, group) holdfast_shard_may_have_lost_writes == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} may have lost acknowledged writes"
          description: holdfast status says how, and names any copies that were set aside. Get back what you need from them, then run holdfast acknowledge-loss, which ends this alert.

      - alert: HoldfastGroupDisputed
        expr: max by (job, group) (holdfast_group_disputed and on (job, instance) holdfast_raft_leader == 1) == 1
        labels: {severity: critical}
        annotations:
          summary: "The sentinels are behind the nodes of {{ $labels.group }}, so nothing there can fail over"
          description: Leave the nodes running, bring back any that are down, and run holdfast recover.

      - alert: HoldfastCopiesSetAside
        expr: max by (job, group) (holdfast_group_copies_set_aside and on (job, instance) holdfast_raft_leader == 1) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.group }} have files with writes that the group may lack"
          description: holdfast status names them. Move them to a safe place, since a node keeps only its latest five, and get back what you need.

      - alert: HoldfastShardAtRisk
        expr: max by (job, group, shard) (holdfast_shard_state{state="at-risk"} and on (job, instance) holdfast_raft_leader == 1) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.group }} has only one sure copy"
          description: Bring back its replica, or start a spare.

      - alert: HoldfastReplicaOutOfSync
        expr: max by (job, group, shard) (holdfast_shard_replicas - holdfast_shard_replicas_in_sync and on (job, instance) holdfast_raft_leader == 1) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.group }} has a replica that is down or not in sync"
          description: holdfast status names it. Start it, or see its log.

      - alert: HoldfastReplicaLagging
        expr: max by (job, group, shard) (holdfast_shard_lag_bytes and on (job, instance) holdfast_raft_leader == 1) > 64e6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.group }} has a replica more than 64 MB behind"
          description: Look at its network and its load.

      - alert: HoldfastFrequentFailovers
        expr: max by (job, group) (increase(holdfast_group_failovers_total{kind="automatic"}[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Masters of {{ $labels.group }} keep failing"
          description: See holdfast events. If they only stall, raise down-after-milliseconds.

      - alert: HoldfastJobStalled
        expr: max by (job, group) (holdfast_group_job_slots > 0 and changes(holdfast_group_job_slots_moved[30m]) == 0 and on (job, instance) holdfast_raft_leader == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.group }} has moved no slot for 30 minutes"
          description: holdfast jobs says what holds it up.

  - name: holdfast-sentinels
    rules:
      # A sentinel that is down, or gone from discovery, has no series. A job needs sentinels if
      # its nodes say so, or if it had some within the hour.
      - alert: HoldfastAllSentinelsDown
        expr: count by (job) (holdfast_managed == 1 or last_over_time(holdfast_raft_leader[1h])) unless on (job) holdfast_raft_leader
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No sentinel answers, so nothing can fail over"
          description: Start them with their directories, and check that Prometheus finds them. The shards serve meanwhile, so leave the nodes running.

      - alert: HoldfastNoLeader
        expr: max by (job) (holdfast_raft_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The sentinels have no leader, so nothing can fail over"
          description: Bring back a majority of them or, if they are gone for good, run holdfast recover.

      - alert: HoldfastSentinelDown
        expr: max by (job) (holdfast_sentinels_down and on (job, instance) holdfast_raft_leader == 1) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A sentinel does not answer the leader"
          description: holdfast sentinels names it. Start it, or see its log.

  - name: holdfast-proxies
    rules:
      # A shard that is down has an alert of its own.
      - alert: HoldfastProxyCutOff
        expr: holdfast_proxy_shards_linked < clamp_min(holdfast_proxy_shards, 1) unless on (job) holdfast_shard_state{state=~"down|failing-over"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The proxy {{ $labels.instance }} does not reach every master"
          description: holdfast status or its log says why. It needs the nodes' control ports and the cluster secret.

      - alert: HoldfastProxyFailsCommands
        expr: increase(holdfast_proxy_timed_out_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Commands at the proxy {{ $labels.instance }} waited for a master in vain"
          description: holdfast status says which shard is down. If none is, see the log of the proxy.

      - alert: HoldfastProxyClosesClients
        expr: sum without (reason) (increase(holdfast_proxy_clients_closed_total{reason=~"in_doubt|memory"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The proxy {{ $labels.instance }} has closed clients whose last commands may or may not have run"
          description: Its log says why. If that is maxmemory-clients, give it more memory. Otherwise see holdfast events.

  - name: holdfast-processes
    rules:
      - alert: HoldfastNothingAnswers
        expr: group by (job) (last_over_time(up{job=~"holdfast.*"}[1h])) unless on (job) up == 1 or absent(up{job=~"holdfast.*"}) unless on () last_over_time(up{job=~"holdfast.*"}[1h])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus reaches no process of Holdfast"
          description: Start the processes with their directories. If they run, check discovery, the network, metrics-password and metrics-tls.

      - alert: HoldfastProcessDown
        expr: up{job=~"holdfast.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: See its log.

      - alert: HoldfastWritesRefused
        expr: holdfast_writes_refused == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes"
          description: Bring back its replicas if it has fewer than min-replicas-to-write. Otherwise make its disk writable; its log has the error.

      - alert: HoldfastReservationLasts
        expr: holdfast_oldest_reservation_seconds > 15
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has kept keys reserved for a transaction across shards for more than 15 s"
          description: Commands on those keys wait. holdfast status names the shard that must decide the transaction. Bring back its master, or let the two masters reach each other.

      - alert: HoldfastDiskFailing
        expr: holdfast_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its data files"
          description: Its log has the error. Enlarge or repair the disk, and leave the node running, as its files may be behind.

      - alert: HoldfastDiskFilling
        expr: holdfast_disk_free_bytes / holdfast_disk_size_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has less than 15% of its disk free"
          description: Enlarge the disk, or move other files off it. Leave the files in its dir alone.

      - alert: HoldfastNoRoomForSnapshot
        expr: holdfast_disk_free_bytes < 2 * holdfast_disk_needed_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has less room on disk than twice its data"
          description: Enlarge the disk, or add a shard. A snapshot, or a rewrite of the append-only file, writes all data beside the old file.

      - alert: HoldfastMemoryFilling
        expr: holdfast_memory_used_bytes / (holdfast_memory_max_bytes > 0) > 0.85 unless holdfast_memory_evicts == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used 85% of maxmemory, at which it refuses writes"
          description: Give it more memory and raise maxmemory, or add a shard. holdfast keys --big shows the largest keys.

      - alert: HoldfastMemoryNearCeiling
        expr: process_resident_memory_bytes / (holdfast_memory_ceiling_bytes > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds 90% of the memory that its container or machine allows"
          description: Give it more memory, or add a shard. MEMORY DOCTOR shows what takes it.

      - alert: HoldfastOutOfMemory
        expr: sum without (code) (rate(holdfast_errors_total{code="OOM"}[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses commands at maxmemory"
          description: Give it more memory and raise maxmemory, or add a shard.

      - alert: HoldfastCertificateExpiring
        expr: (holdfast_tls_expiry_timestamp_seconds > 0) - time() < 21 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A TLS {{ $labels.kind }} of {{ $labels.instance }} expires within 21 days"
          description: Replace its file, which the process reads without a restart. Trust a new authority everywhere before you drop the old one.

      - alert: HoldfastCertificateAboutToExpire
        expr: (holdfast_tls_expiry_timestamp_seconds > 0) - time() < 3 * 86400
        labels: {severity: critical}
        annotations:
          summary: "A TLS {{ $labels.kind }} of {{ $labels.instance }} expires within 3 days"
          description: Replace its file, which the process reads without a restart. Trust a new authority everywhere before you drop the old one.

      - alert: HoldfastTooManyClients
        expr: holdfast_clients / holdfast_clients_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near maxclients"
          description: Raise maxclients, or find the client that leaks connections with CLIENT LIST.

  - name: holdfast-archives
    rules:
      - alert: HoldfastArchiverMissing
        expr: max by (job, group) (holdfast_group_archived == 1 and holdfast_group_archivers == 0 and on (job, instance) holdfast_raft_leader == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Nothing archives {{ $labels.group }}"
          description: Start holdfast archive soon, while the nodes still have the log that it lacks. Or, to archive no more, run holdfast config set archive-backlog-size 0.

      - alert: HoldfastArchiveLagging
        expr: max by (job, group, destination) (holdfast_archive_lag_seconds{role="archiver"} and on (job, instance) holdfast_raft_leader == 1) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.group }} in {{ $labels.destination }} is more than a minute behind"
          description: holdfast status says why. Look at the archiver's log, its destination, and the machines' clocks.

      - alert: HoldfastArchiveFailing
        expr: max by (job, group, destination) (holdfast_archive_failing and on (job, instance) holdfast_raft_leader == 1) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The archiver or follower of {{ $labels.group }} has a problem with {{ $labels.destination }}"
          description: holdfast status shows it.

      - alert: HoldfastArchiveUnverified
        expr: max by (job, group, destination) (holdfast_archive_verified_age_seconds and on (job, instance) holdfast_raft_leader == 1) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last verified restore point of {{ $labels.group }} in {{ $labels.destination }} is more than 15 minutes old"
          description: Run holdfast archive verify, which names what is damaged or missing.

      - alert: HoldfastArchiveHasNoRestorePoint
        expr: max by (job, group, destination) ((holdfast_archive_failing{role="archiver"} unless holdfast_archive_verified_age_seconds) and on (job, instance) holdfast_raft_leader == 1)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.group }} in {{ $labels.destination }} still has no verified restore point"
          description: Its first snapshots have not been written and read back. Look at the archiver's log.

      - alert: HoldfastStandbyNotFollowing
        expr: max by (job, group) (holdfast_group_standby == 1 and holdfast_group_followers == 0 and on (job, instance) holdfast_raft_leader == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Nothing follows an archive into the standby {{ $labels.group }}"
          description: Start holdfast restore --follow again. Or, to open the group to writes, run holdfast promote.

      - alert: HoldfastStandbyLagging
        expr: max by (job, group, destination) (holdfast_archive_lag_seconds{role="follower"} and on (job, instance) holdfast_raft_leader == 1) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The standby {{ $labels.group }} is more than a minute behind"
          description: Look at the follower's log, and at the archiver that writes to {{ $labels.destination }}.

      - alert: HoldfastStandbyCopying
        expr: max by (job, group, destination) (holdfast_archive_state{state="copying"} and on (job, instance) holdfast_raft_leader == 1) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The standby {{ $labels.group }} has had no consistent copy for an hour"
          description: It is still loading snapshots from {{ $labels.destination }}. Look at the follower's log.
