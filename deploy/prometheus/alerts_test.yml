# Each alert is quiet at one time, and fires at a later one.
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: a shard is down, in the view of whoever leads
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1 1 1 0 0}
      - {series: 'holdfast_raft_leader{job="holdfast",instance="b"}', values: 0 0 0 1 1}
      - {series: 'holdfast_shard_state{job="holdfast",instance="a",group="g",shard="1",state="down"}', values: 0 0 1 0 0}
      - {series: 'holdfast_shard_state{job="holdfast",instance="b",group="g",shard="1",state="down"}', values: 1 1 1 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastShardDown}
      - eval_time: 3m
        alertname: HoldfastShardDown
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, shard: "1", severity: critical}
            exp_annotations:
              summary: Shard 1 of g does not serve
              description: holdfast status says why, and what brings it back.

  - name: a failover may have lost writes
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x70}
      - {series: 'holdfast_shard_may_have_lost_writes{job="holdfast",instance="a",group="g",shard="1"}', values: 0 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastWritesMayBeLost}
      - eval_time: 2m
        alertname: HoldfastWritesMayBeLost
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, shard: "1", severity: critical}
            exp_annotations:
              summary: Shard 1 of g may have lost acknowledged writes
              description: holdfast status says how. The alert ends with the next failover of the shard.

  - name: a shard stays at risk
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x70}
      - {series: 'holdfast_shard_state{job="holdfast",instance="a",group="g",shard="1",state="at-risk"}', values: 1 1 1 0 1x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: HoldfastShardAtRisk}
      - eval_time: 9m
        alertname: HoldfastShardAtRisk
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, shard: "1", severity: warning}
            exp_annotations:
              summary: Shard 1 of g has only one sure copy
              description: Bring back its replica, or start a spare.

  - name: one of two replicas stays out of sync
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x70}
      - {series: 'holdfast_shard_replicas{job="holdfast",instance="a",group="g",shard="1"}', values: 2x40}
      - {series: 'holdfast_shard_replicas_in_sync{job="holdfast",instance="a",group="g",shard="1"}', values: 2x19 1x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: HoldfastReplicaOutOfSync}
      - eval_time: 35m
        alertname: HoldfastReplicaOutOfSync
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, shard: "1", severity: warning}
            exp_annotations:
              summary: Shard 1 of g has a replica that is down or not in sync
              description: holdfast status names it.

  - name: a replica falls ever further behind
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x70}
      - {series: 'holdfast_shard_lag_bytes{job="holdfast",instance="a",group="g",shard="1"}', values: 0+10000000x20}
    alert_rule_test:
      - {eval_time: 11m, alertname: HoldfastReplicaLagging}
      - eval_time: 12m
        alertname: HoldfastReplicaLagging
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, shard: "1", severity: warning}
            exp_annotations:
              summary: Shard 1 of g has a replica more than 64 MB behind
              description: Look at its network and its load.

  - name: automatic failovers count, and planned ones do not
    interval: 1m
    input_series:
      - {series: 'holdfast_group_failovers_total{job="holdfast",instance="a",group="g",kind="planned"}', values: 0+1x30}
      - {series: 'holdfast_group_failovers_total{job="holdfast",instance="a",group="g",kind="automatic"}', values: 0x15 1 1 1 1 2 3}
    alert_rule_test:
      - {eval_time: 19m, alertname: HoldfastFrequentFailovers}
      - eval_time: 21m
        alertname: HoldfastFrequentFailovers
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: warning}
            exp_annotations:
              summary: Masters of g keep failing
              description: See holdfast events. If they only stall, raise down-after-milliseconds.

  - name: a job moves for a while and then stalls
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x120}
      - {series: 'holdfast_group_job_slots{job="holdfast",instance="a",group="g"}', values: 100x120}
      - {series: 'holdfast_group_job_slots_moved{job="holdfast",instance="a",group="g"}', values: 0+1x40 40x80}
    alert_rule_test:
      - {eval_time: 60m, alertname: HoldfastJobStalled}
      - eval_time: 110m
        alertname: HoldfastJobStalled
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: warning}
            exp_annotations:
              summary: A job of g has moved no slot for 30 minutes
              description: holdfast jobs says what holds it up.

  - name: the sentinels lose their leader
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1 1 0 0}
      - {series: 'holdfast_raft_leader{job="holdfast",instance="b"}', values: 0 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastNoLeader}
      - eval_time: 3m
        alertname: HoldfastNoLeader
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: The sentinels have no leader, so nothing can fail over
              description: Bring back a majority of them or, if they are gone for good, run holdfast recover.

  - name: a sentinel stays down
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x70}
      - {series: 'holdfast_sentinels_down{job="holdfast",instance="a"}', values: 0x6 1x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastSentinelDown}
      - eval_time: 12m
        alertname: HoldfastSentinelDown
        exp_alerts:
          - exp_labels: {job: holdfast, severity: warning}
            exp_annotations:
              summary: A sentinel does not answer the leader
              description: holdfast sentinels names it.

  - name: a process of ours is down
    interval: 1m
    input_series:
      - {series: 'up{job="other",instance="c"}', values: 0x10}
      - {series: 'up{job="holdfast",instance="a"}', values: 1 1 1 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: HoldfastProcessDown}
      - eval_time: 5m
        alertname: HoldfastProcessDown
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a does not answer scrapes
              description: See its log.

  - name: a master refuses writes
    interval: 1m
    input_series:
      - {series: 'holdfast_writes_refused{job="holdfast",instance="a"}', values: 0 0 1 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastWritesRefused}
      - eval_time: 3m
        alertname: HoldfastWritesRefused
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: critical}
            exp_annotations:
              summary: a refuses writes
              description: It has fewer replicas than min-replicas-to-write, or cannot write to its disk.

  - name: a disk fails
    interval: 1m
    input_series:
      - {series: 'holdfast_disk_failing{job="holdfast",instance="a"}', values: 0 0 1 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastDiskFailing}
      - eval_time: 3m
        alertname: HoldfastDiskFailing
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot write its data files
              description: Its log has the error.

  - name: commands get OOM
    interval: 1m
    input_series:
      - {series: 'holdfast_errors_total{job="holdfast",instance="a",code="ERR"}', values: 0+5x10}
      - {series: 'holdfast_errors_total{job="holdfast",instance="a",code="OOM"}', values: 7x4 10+5x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: HoldfastOutOfMemory}
      - eval_time: 7m
        alertname: HoldfastOutOfMemory
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: critical}
            exp_annotations:
              summary: a refuses commands at maxmemory
              description: Raise maxmemory, add a shard, or choose a maxmemory-policy that evicts.

  - name: clients near their limit
    interval: 1m
    input_series:
      - {series: 'holdfast_clients_max{job="holdfast",instance="a"}', values: 100x20}
      - {series: 'holdfast_clients{job="holdfast",instance="a"}', values: 80x6 95x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastTooManyClients}
      - eval_time: 12m
        alertname: HoldfastTooManyClients
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a is near maxclients
              description: Raise maxclients, or find the client that leaks connections with CLIENT LIST.
