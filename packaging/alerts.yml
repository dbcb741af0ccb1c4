# Alert rules for `peeka serve` and `peeka watch`. The thresholds suit services that answer in milliseconds.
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

  # Only `peeka watch` has the metrics for these.
  - name: peeka-watch
    rules:
      - alert: PeekaIncident
        # A new cgroup's first incident may come before its first scrape.
        expr: |
          increase(peeka_cgroup_incidents_total[10m]) > 0
            or (peeka_cgroup_incidents_total > 0 unless peeka_cgroup_incidents_total offset 10m)
        labels: {severity: info}
        annotations:
          summary: "{{ or $labels.pod $labels.name }} on {{ $labels.instance }} had an incident of the kind {{ $labels.kind }}"
          description: "The log of `peeka watch` on that host has the cause, and the path of its recording."

      - alert: PeekaCgroupHeldUp
        # Waiting for a peer, a thread or a timer may be a service's ordinary work.
        expr: rate(peeka_cgroup_lost_seconds_total{reason=~"lock|gc|pool|memory|stopped"}[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.name }} on {{ $labels.instance }} loses {{ $value | humanize }} threads' time to {{ $labels.reason }}"
          description: "`sudo peeka why --cgroup {{ $labels.cgroup }}` on that host names the cause."

      - alert: PeekaWatchIsBlind
        expr: rate(peeka_blind_seconds_total[15m]) > 0.25
        labels: {severity: info}
        annotations:
          summary: "peeka on {{ $labels.instance }} notices no incident for {{ $value | humanizePercentage }} of the time"
          description: "Its log says why. For a budget, raise --max-cpu or --max-memory, or narrow the target."

      - alert: PeekaCannotSave
        expr: increase(peeka_unsaved_incidents_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "peeka on {{ $labels.instance }} could not save an incident's recording"
          description: "Its log says why. Most often the disk of --dir is full."
