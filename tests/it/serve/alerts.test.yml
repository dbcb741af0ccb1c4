# For `promtool test rules`. Host "bad" has each fault, and host "good" stays just short of it.
rule_files: [../../../packaging/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'peeka_runqueue_delay_seconds_bucket{instance="bad",le="0.01"}', values: 0+900x40}
      - {series: 'peeka_runqueue_delay_seconds_bucket{instance="bad",le="0.11"}', values: 0+1000x40}
      - {series: 'peeka_runqueue_delay_seconds_bucket{instance="bad",le="+Inf"}', values: 0+1000x40}
      - {series: 'peeka_runnable_seconds_total{instance="bad"}', values: 0+30x40}
      - {series: 'peeka_run_seconds_total{instance="bad"}', values: 0+60x40}
      # As long delays, but from a quota.
      - {series: 'peeka_runqueue_delay_seconds_bucket{instance="good",le="0.01"}', values: 0+900x40}
      - {series: 'peeka_runqueue_delay_seconds_bucket{instance="good",le="0.11"}', values: 0+1000x40}
      - {series: 'peeka_runqueue_delay_seconds_bucket{instance="good",le="+Inf"}', values: 0+1000x40}
      - {series: 'peeka_runnable_seconds_total{instance="good"}', values: 0+6x40}
      - {series: 'peeka_run_seconds_total{instance="good"}', values: 0+60x40}

      - {series: 'peeka_cgroup_run_seconds_total{instance="bad",cgroup="/db",name="db"}', values: 0+12x40}
      - {series: 'peeka_cgroup_runnable_seconds_total{instance="bad",cgroup="/db",name="db"}', values: 0+48x40}
      - {series: 'peeka_cgroup_throttled_seconds_total{instance="bad",cgroup="/db",name="db"}', values: 0+48x40}
      - {series: 'peeka_cgroup_run_seconds_total{instance="good",cgroup="/db",name="db"}', values: 0+60x40}
      - {series: 'peeka_cgroup_runnable_seconds_total{instance="good",cgroup="/db",name="db"}', values: 0+48x40}
      - {series: 'peeka_cgroup_throttled_seconds_total{instance="good",cgroup="/db",name="db"}', values: 0+15x40}

      - {series: 'peeka_untracked_tasks_total{instance="bad"}', values: 0+1x40}
      - {series: 'peeka_untracked_tasks_total{instance="good"}', values: 7+0x40}
      - {series: 'peeka_other_cgroups{instance="bad"}', values: 3+0x40}
      - {series: 'peeka_other_cgroups{instance="good"}', values: 0+0x40}

    alert_rule_test:
      - alertname: PeekaHostRunQueueDelay
        eval_time: 35m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "Threads on bad wait for a CPU: p99 100ms"
              description: "`sudo peeka why` on that host names who has the CPUs."
      - alertname: PeekaCgroupThrottled
        eval_time: 35m
        exp_alerts:
          - exp_labels: {instance: bad, cgroup: /db, name: db, severity: warning}
            exp_annotations:
              summary: "db on bad loses 80% of its time to a CPU quota"
              description: "Raise the CPU limit of /db or of its ancestor, or run fewer threads there."

    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{instance="bad"}', value: 5}

  - interval: 1m
    input_series:
      - {series: 'peeka_cgroup_incidents_total{instance="bad",name="c",pod="api",kind="lock"}', values: 0+0x30 1+0x9}
      - {series: 'peeka_cgroup_incidents_total{instance="bad",name="new",kind="quota"}', values: _x30 1+0x9}
      - {series: 'peeka_cgroup_incidents_total{instance="good",name="db",kind="lock"}', values: 0+0x9 1+0x30}
      - {series: 'peeka_cgroup_lost_seconds_total{instance="bad",cgroup="/db",name="db",reason="lock"}', values: 0+120x40}
      - {series: 'peeka_cgroup_lost_seconds_total{instance="good",cgroup="/db",name="db",reason="lock"}', values: 0+24x40}
      - {series: 'peeka_cgroup_lost_seconds_total{instance="good",cgroup="/db",name="db",reason="peer"}', values: 0+600x40}
      - {series: 'peeka_blind_seconds_total{instance="bad"}', values: 0+30x40}
      - {series: 'peeka_blind_seconds_total{instance="good"}', values: 0+12x40}
      - {series: 'peeka_unsaved_incidents_total{instance="bad"}', values: 0+0x30 1+0x9}
      - {series: 'peeka_unsaved_incidents_total{instance="good"}', values: 2+0x40}

    alert_rule_test:
      - alertname: PeekaIncident
        eval_time: 35m
        exp_alerts:
          - exp_labels: {instance: bad, name: c, pod: api, kind: lock, severity: info}
            exp_annotations:
              summary: "api on bad had an incident of the kind lock"
              description: "The log of `peeka watch` on that host has the cause, and the path of its recording."
          - exp_labels: {instance: bad, name: new, kind: quota, severity: info}
            exp_annotations:
              summary: "new on bad had an incident of the kind quota"
              description: "The log of `peeka watch` on that host has the cause, and the path of its recording."
      - alertname: PeekaCgroupHeldUp
        eval_time: 35m
        exp_alerts:
          - exp_labels: {instance: bad, cgroup: /db, name: db, reason: lock, severity: warning}
            exp_annotations:
              summary: "db on bad loses 2 threads' time to lock"
              description: "`sudo peeka why --cgroup /db` on that host names the cause."
      - alertname: PeekaWatchIsBlind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: "peeka on bad notices no incident for 50% of the time"
              description: "Its log says why. For a budget, raise --max-cpu or --max-memory, or narrow the target."
      - alertname: PeekaCannotSave
        eval_time: 35m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "peeka on bad could not save an incident's recording"
              description: "Its log says why. Most often the disk of --dir is full."
