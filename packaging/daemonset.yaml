# `peeka watch` on every node. docs/fleets.md says how to use it. It needs Kubernetes 1.30 or later.
apiVersion: v1
kind: Namespace
metadata:
  name: peeka
  labels:
    # Only this level allows the host's process ids and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: peeka
  namespace: peeka
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: peeka}
  template:
    metadata:
      labels: {app.kubernetes.io/name: peeka}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9733"}
    spec:
      # Peeka sees only the threads of its own PID namespace.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      containers:
        - name: peeka
          # Put the name here under which you have pushed the image of `make dist`.
          image: peeka:@VERSION@
          args: [watch, --dir, /var/lib/peeka, --json, --listen, "0.0.0.0:9733"]
          ports:
            - {name: metrics, containerPort: 9733}
          # There is no CPU limit, as a throttled peeka loses events. --max-cpu bounds it.
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's profile lets a container read only other containers.
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              # Add SYS_ADMIN where kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
              add:
                - BPF # to load the programs
                - PERFMON # to attach them, and to sample
                - SYS_PTRACE # to read other users' stacks
                - DAC_READ_SEARCH # to read their binaries
                - SYSLOG # to name the kernel's functions
          volumeMounts:
            - {name: incidents, mountPath: /var/lib/peeka}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: incidents
          hostPath: {path: /var/lib/peeka, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
