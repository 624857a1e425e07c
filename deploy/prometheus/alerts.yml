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
          description: holdfast status says how. The alert ends with the next failover of the shard.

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
          description: holdfast status names it.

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
          description: holdfast sentinels names it.

  - name: holdfast-processes
    rules:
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
          description: It has fewer replicas than min-replicas-to-write, or cannot write to its disk.

      - alert: HoldfastDiskFailing
        expr: holdfast_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its data files"
          description: Its log has the error.

      - alert: HoldfastOutOfMemory
        expr: sum without (code) (rate(holdfast_errors_total{code="OOM"}[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses commands at maxmemory"
          description: Raise maxmemory, add a shard, or choose a maxmemory-policy that evicts.

      - alert: HoldfastTooManyClients
        expr: holdfast_clients / holdfast_clients_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near maxclients"
          description: Raise maxclients, or find the client that leaks connections with CLIENT LIST.
