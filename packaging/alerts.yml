# Alert rules for `peeka serve`. The thresholds suit services that answer in milliseconds.
groups:
  - name: peeka
    rules:
      - alert: PeekaHostRunQueueDelay
        # Quotas lengthen delays too, so this also asks that threads wait for a free CPU.
        expr: |
          histogram_quantile(0.99, rate(peeka_runqueue_delay_seconds_bucket[5m])) > 0.02
            and rate(peeka_runnable_seconds_total[5m]) > 0.2 * rate(peeka_run_seconds_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Threads on {{ $labels.instance }} wait for a CPU: p99 {{ $value | humanizeDuration }}"
          description: "`sudo peeka why` on that host names who has the CPUs."

      - alert: PeekaCgroupStarved
        # Unlike the histogram, this counts a thread that never gets to run.
        expr: |
          rate(peeka_cgroup_runnable_seconds_total[5m]) > 0.5
            and rate(peeka_cgroup_runnable_seconds_total[5m]) > rate(peeka_cgroup_run_seconds_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} waits for a CPU longer than it runs"
          description: "`sudo peeka why` on that host names who has the CPUs."

      - alert: PeekaCgroupThrottled
        expr: |
          rate(peeka_cgroup_throttled_seconds_total[5m])
            / (rate(peeka_cgroup_throttled_seconds_total[5m]) + rate(peeka_cgroup_run_seconds_total[5m]))
            > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its time to a CPU quota"
          description: "Raise the CPU limit of {{ $labels.cgroup }} or of its ancestor, or run fewer threads there."

      - alert: PeekaLosesData
        expr: |
          increase(peeka_untracked_tasks_total[15m]) > 0
            or increase(peeka_lost_events_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "peeka on {{ $labels.instance }} leaves out threads or delays"
          description: "If peeka_untracked_tasks_total grows, raise --max-tasks. If peeka_lost_events_total does, peeka was kept from running."

      - alert: PeekaTooManyCgroups
        expr: peeka_other_cgroups > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} cgroups on {{ $labels.instance }} have no series of their own"
          description: "Raise --max-cgroups, or narrow the target with --cgroup."
