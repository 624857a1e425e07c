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
              description: holdfast status says how, and names any copies that were set aside. Get back what you need from them, then run holdfast acknowledge-loss, which ends this alert.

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
              description: holdfast status names it. Start it, or see its log.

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
              description: holdfast sentinels names it. Start it, or see its log.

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
              description: Bring back its replicas if it has fewer than min-replicas-to-write. Otherwise make its disk writable; its log has the error.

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
              description: Its log has the error. Enlarge or repair the disk, and leave the node running, as its files may be behind.

  - name: one reservation outlasts a failover, and another stays
    interval: 1m
    input_series:
      - {series: 'holdfast_oldest_reservation_seconds{job="holdfast",instance="a"}', values: 0 5.4 0 20+60x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastReservationLasts}
      - eval_time: 3m
        alertname: HoldfastReservationLasts
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a has kept keys reserved for a transaction across shards for more than 15 s
              description: Commands on those keys wait. holdfast status names the shard that must decide the transaction. Bring back its master, or let the two masters reach each other.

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
              description: Give it more memory and raise maxmemory, or add a shard.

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

  - name: a loss outlasts its shard
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x9}
      - {series: 'holdfast_group_losses{job="holdfast",instance="a",group="g"}', values: 1x9}
      - {series: 'holdfast_shard_may_have_lost_writes{job="holdfast",instance="a",group="g",shard="1"}', values: 1x3 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastLossNotAcknowledged}
      - eval_time: 5m
        alertname: HoldfastLossNotAcknowledged
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: critical}
            exp_annotations:
              summary: g may have lost acknowledged writes
              description: holdfast status says how, and names any copies that were set aside. Get back what you need from them, then run holdfast acknowledge-loss, which ends this alert.

  - name: the sentinels were put back
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x9}
      - {series: 'holdfast_group_disputed{job="holdfast",instance="a",group="g"}', values: 0 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastGroupDisputed}
      - eval_time: 2m
        alertname: HoldfastGroupDisputed
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: critical}
            exp_annotations:
              summary: The sentinels are behind the nodes of g, so nothing there can fail over
              description: Leave the nodes running, bring back any that are down, and run holdfast recover.

  - name: a copy was set aside
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x9}
      - {series: 'holdfast_group_copies_set_aside{job="holdfast",instance="a",group="g"}', values: 0 0 1x7}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastCopiesSetAside}
      - eval_time: 7m
        alertname: HoldfastCopiesSetAside
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: warning}
            exp_annotations:
              summary: Nodes of g have files with writes that the group may lack
              description: holdfast status names them. Move them to a safe place, since a node keeps only its latest five, and get back what you need.

  - name: every sentinel is down
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1 1 stale}
      - {series: 'up{job="holdfast",instance="a"}', values: 1 1 0x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastAllSentinelsDown}
      - eval_time: 3m
        alertname: HoldfastAllSentinelsDown
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: No sentinel answers, so nothing can fail over
              description: Start them with their directories, and check that Prometheus finds them. The shards serve meanwhile, so leave the nodes running.

  - name: discovery has long lost the sentinels, which a standalone node does not need
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1 1 stale}
      - {series: 'holdfast_managed{job="holdfast",instance="n"}', values: 1x200}
      - {series: 'holdfast_managed{job="holdfast-alone",instance="a"}', values: 0x200}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastAllSentinelsDown}
      - eval_time: 3h
        alertname: HoldfastAllSentinelsDown
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: No sentinel answers, so nothing can fail over
              description: Start them with their directories, and check that Prometheus finds them. The shards serve meanwhile, so leave the nodes running.

  - name: every target is down
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast",instance="a"}', values: 1 0x5}
      - {series: 'up{job="holdfast",instance="b"}', values: 1 1 1 0x3}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastNothingAnswers}
      - eval_time: 4m
        alertname: HoldfastNothingAnswers
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: Prometheus reaches no process of Holdfast
              description: Start the processes with their directories. If they run, check discovery, the network, metrics-password and metrics-tls.

  - name: one of two jobs has no target left
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast",instance="a"}', values: 1 1 stale}
      - {series: 'up{job="holdfast-other",instance="a"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastNothingAnswers}
      - eval_time: 3m
        alertname: HoldfastNothingAnswers
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: Prometheus reaches no process of Holdfast
              description: Start the processes with their directories. If they run, check discovery, the network, metrics-password and metrics-tls.

  - name: no target was ever found
    interval: 1m
    input_series:
      - {series: 'up{job="other",instance="a"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 30s, alertname: HoldfastNothingAnswers}
      - eval_time: 1m
        alertname: HoldfastNothingAnswers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus reaches no process of Holdfast
              description: Start the processes with their directories. If they run, check discovery, the network, metrics-password and metrics-tls.

  - name: a disk fills
    interval: 1m
    input_series:
      - {series: 'holdfast_disk_size_bytes{job="holdfast",instance="a"}', values: 100x20}
      - {series: 'holdfast_disk_free_bytes{job="holdfast",instance="a"}', values: 20x6 10x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastDiskFilling}
      - eval_time: 12m
        alertname: HoldfastDiskFilling
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a has less than 15% of its disk free
              description: Enlarge the disk, or move other files off it. Leave the files in its dir alone.

  - name: the data outgrows the disk, which a cache does not use
    interval: 1m
    input_series:
      - {series: 'holdfast_disk_free_bytes{job="holdfast",instance="a"}', values: 100x40}
      - {series: 'holdfast_disk_needed_bytes{job="holdfast",instance="a"}', values: 40x19 60x20}
      - {series: 'holdfast_disk_free_bytes{job="holdfast",instance="cache"}', values: 1x40}
      - {series: 'holdfast_disk_needed_bytes{job="holdfast",instance="cache"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: HoldfastNoRoomForSnapshot}
      - eval_time: 35m
        alertname: HoldfastNoRoomForSnapshot
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a has less room on disk than twice its data
              description: Enlarge the disk, or add a shard. A snapshot, or a rewrite of the append-only file, writes all data beside the old file.

  - name: memory fills, as it may in a cache or without a limit
    interval: 1m
    input_series:
      - {series: 'holdfast_memory_used_bytes{job="holdfast",instance="a"}', values: 80x6 90x10}
      - {series: 'holdfast_memory_max_bytes{job="holdfast",instance="a"}', values: 100x20}
      - {series: 'holdfast_memory_evicts{job="holdfast",instance="a"}', values: 0x20}
      - {series: 'holdfast_memory_used_bytes{job="holdfast",instance="cache"}', values: 100x20}
      - {series: 'holdfast_memory_max_bytes{job="holdfast",instance="cache"}', values: 100x20}
      - {series: 'holdfast_memory_evicts{job="holdfast",instance="cache"}', values: 1x20}
      - {series: 'holdfast_memory_used_bytes{job="holdfast",instance="free"}', values: 100x20}
      - {series: 'holdfast_memory_max_bytes{job="holdfast",instance="free"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastMemoryFilling}
      - eval_time: 12m
        alertname: HoldfastMemoryFilling
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a has used 85% of maxmemory, at which it refuses writes
              description: Give it more memory and raise maxmemory, or add a shard. holdfast keys --big shows the largest keys.

  - name: a process nears its ceiling
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="holdfast",instance="a"}', values: 80x6 95x10}
      - {series: 'holdfast_memory_ceiling_bytes{job="holdfast",instance="a"}', values: 100x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastMemoryNearCeiling}
      - eval_time: 12m
        alertname: HoldfastMemoryNearCeiling
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a holds 90% of the memory that its container or machine allows
              description: Give it more memory, or add a shard. MEMORY DOCTOR shows what takes it.

  - name: a certificate has 21 days left, and a process without TLS has none
    interval: 1m
    input_series:
      - {series: 'holdfast_tls_expiry_timestamp_seconds{job="holdfast",instance="a",kind="certificate"}', values: 1814550x9}
      - {series: 'holdfast_tls_expiry_timestamp_seconds{job="holdfast",instance="plain",kind="certificate"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastCertificateExpiring}
      - eval_time: 3m
        alertname: HoldfastCertificateExpiring
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, kind: certificate, severity: warning}
            exp_annotations:
              summary: A TLS certificate of a expires within 21 days
              description: Replace its file, which the process reads without a restart. Trust a new authority everywhere before you drop the old one.

  - name: a certificate has 3 days left, and a process without TLS has none
    interval: 1m
    input_series:
      - {series: 'holdfast_tls_expiry_timestamp_seconds{job="holdfast",instance="a",kind="certificate"}', values: 259350x9}
      - {series: 'holdfast_tls_expiry_timestamp_seconds{job="holdfast",instance="plain",kind="certificate"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastCertificateAboutToExpire}
      - eval_time: 3m
        alertname: HoldfastCertificateAboutToExpire
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, kind: certificate, severity: critical}
            exp_annotations:
              summary: A TLS certificate of a expires within 3 days
              description: Replace its file, which the process reads without a restart. Trust a new authority everywhere before you drop the old one.

  - name: a proxy lacks a master, at first because the shard is down
    interval: 1m
    input_series:
      - {series: 'holdfast_proxy_shards{job="holdfast",instance="a"}', values: 3x9}
      - {series: 'holdfast_proxy_shards_linked{job="holdfast",instance="a"}', values: 2x9}
      - {series: 'holdfast_shard_state{job="holdfast",instance="s",group="g",shard="1",state="down"}', values: 1x3 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastProxyCutOff}
      - eval_time: 6m
        alertname: HoldfastProxyCutOff
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: The proxy a does not reach every master
              description: holdfast status or its log says why. It needs the nodes' control ports and the cluster secret.

  - name: a proxy's commands time out
    interval: 1m
    input_series:
      - {series: 'holdfast_proxy_timed_out_total{job="holdfast",instance="a"}', values: 0x3 2x3}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastProxyFailsCommands}
      - eval_time: 5m
        alertname: HoldfastProxyFailsCommands
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: critical}
            exp_annotations:
              summary: Commands at the proxy a waited for a master in vain
              description: holdfast status says which shard is down. If none is, see the log of the proxy.

  - name: a proxy closes subscribers, and later a client in doubt
    interval: 1m
    input_series:
      - {series: 'holdfast_proxy_clients_closed_total{job="holdfast",instance="a",reason="subscriber"}', values: 0+5x7}
      - {series: 'holdfast_proxy_clients_closed_total{job="holdfast",instance="a",reason="in_doubt"}', values: 0x3 1x3}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastProxyClosesClients}
      - eval_time: 5m
        alertname: HoldfastProxyClosesClients
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: The proxy a has closed clients whose last commands may or may not have run
              description: Its log says why. If that is maxmemory-clients, give it more memory. Otherwise see holdfast events.

  - name: nothing archives g
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_group_archived{job="holdfast",instance="a",group="g"}', values: 1x99}
      - {series: 'holdfast_group_archivers{job="holdfast",instance="a",group="g"}', values: 1 1 0x99}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastArchiverMissing}
      - eval_time: 4m
        alertname: HoldfastArchiverMissing
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: warning}
            exp_annotations:
              summary: Nothing archives g
              description: Start holdfast archive soon, while the nodes still have the log that it lacks. Or, to archive no more, run holdfast config set archive-backlog-size 0.

  - name: the archive of g in d is more than a minute behind
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_archive_lag_seconds{job="holdfast",instance="a",group="g",destination="d",role="archiver"}', values: 6 6 61x99}
      - {series: 'holdfast_archive_lag_seconds{job="holdfast",instance="a",group="g",destination="d",role="follower"}', values: 61x99}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastArchiveLagging}
      - eval_time: 4m
        alertname: HoldfastArchiveLagging
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, destination: d, severity: warning}
            exp_annotations:
              summary: The archive of g in d is more than a minute behind
              description: holdfast status says why. Look at the archiver's log, its destination, and the machines' clocks.

  - name: the archiver or follower of g has a problem with d
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_archive_failing{job="holdfast",instance="a",group="g",destination="d",role="archiver"}', values: 0 0 1x99}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastArchiveFailing}
      - eval_time: 7m
        alertname: HoldfastArchiveFailing
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, destination: d, severity: warning}
            exp_annotations:
              summary: The archiver or follower of g has a problem with d
              description: holdfast status shows it.

  - name: the last verified restore point of g in d is more than 15 minutes old
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_archive_verified_age_seconds{job="holdfast",instance="a",group="g",destination="d",role="archiver"}', values: 120 120 901x99}
    alert_rule_test:
      - {eval_time: 6m, alertname: HoldfastArchiveUnverified}
      - eval_time: 7m
        alertname: HoldfastArchiveUnverified
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, destination: d, severity: warning}
            exp_annotations:
              summary: The last verified restore point of g in d is more than 15 minutes old
              description: Run holdfast archive verify, which names what is damaged or missing.

  - name: the archive of g in d still has no verified restore point
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_archive_failing{job="holdfast",instance="a",group="g",destination="d",role="archiver"}', values: 0x99}
      - {series: 'holdfast_archive_verified_age_seconds{job="holdfast",instance="a",group="g",destination="d",role="archiver"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 61m, alertname: HoldfastArchiveHasNoRestorePoint}
      - eval_time: 62m
        alertname: HoldfastArchiveHasNoRestorePoint
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, destination: d, severity: warning}
            exp_annotations:
              summary: The archive of g in d still has no verified restore point
              description: Its first snapshots have not been written and read back. Look at the archiver's log.

  - name: nothing follows an archive into the standby g
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_group_standby{job="holdfast",instance="a",group="g"}', values: 1x99}
      - {series: 'holdfast_group_followers{job="holdfast",instance="a",group="g"}', values: 1 1 0x99}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastStandbyNotFollowing}
      - eval_time: 4m
        alertname: HoldfastStandbyNotFollowing
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, severity: warning}
            exp_annotations:
              summary: Nothing follows an archive into the standby g
              description: Start holdfast restore --follow again. Or, to open the group to writes, run holdfast promote.

  - name: the standby g is more than a minute behind
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_archive_lag_seconds{job="holdfast",instance="a",group="g",destination="d",role="follower"}', values: 6 6 61x99}
      - {series: 'holdfast_archive_lag_seconds{job="holdfast",instance="a",group="g",destination="d",role="archiver"}', values: 61x99}
    alert_rule_test:
      - {eval_time: 3m, alertname: HoldfastStandbyLagging}
      - eval_time: 4m
        alertname: HoldfastStandbyLagging
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, destination: d, severity: warning}
            exp_annotations:
              summary: The standby g is more than a minute behind
              description: Look at the follower's log, and at the archiver that writes to d.

  - name: the standby g has had no consistent copy for an hour
    interval: 1m
    input_series:
      - {series: 'holdfast_raft_leader{job="holdfast",instance="a"}', values: 1x99}
      - {series: 'holdfast_archive_state{job="holdfast",instance="a",group="g",destination="d",role="follower",state="copying"}', values: 0 0 1x99}
    alert_rule_test:
      - {eval_time: 61m, alertname: HoldfastStandbyCopying}
      - eval_time: 62m
        alertname: HoldfastStandbyCopying
        exp_alerts:
          - exp_labels: {job: holdfast, group: g, destination: d, severity: warning}
            exp_annotations:
              summary: The standby g has had no consistent copy for an hour
              description: It is still loading snapshots from d. Look at the follower's log.
