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
