#!/usr/bin/env bash
# Gives an incident a cgroup of its own, of either version.
# shellcheck disable=SC2034 # The incidents read these variables.

# make_cpu_cgroup MICROSECONDS: makes a cgroup that gets this much CPU time in each 100 ms.
# A command that follows "${IN_CGROUP[@]}" runs in it.
make_cpu_cgroup() {
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        CGROUP=/sys/fs/cgroup/peeka-case-$$
        mkdir "$CGROUP" || die cgroup
        echo "$1 100000" >"$CGROUP/cpu.max" || die cgroup
    else
        CGROUP=/sys/fs/cgroup/cpu/peeka-case-$$
        mkdir "$CGROUP" || die cgroup
        echo "$1" >"$CGROUP/cpu.cfs_quota_us" || die cgroup
    fi
    # shellcheck disable=SC2016 # The inner shell expands it.
    IN_CGROUP=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$CGROUP")
}

# A cgroup cannot be removed until its last process has exited.
remove_cgroup() {
    [ -d "${CGROUP:-}" ] || return 0
    for _ in {1..50}; do
        if rmdir "$CGROUP"; then
            return
        fi
        sleep 0.1
    done
}
