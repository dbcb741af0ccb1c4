#!/usr/bin/env bash
# Each incident sources this file, which moves it to a scratch directory and cleans up when it ends.
# An incident needs root, and its one argument is for how many seconds it lasts.
#
# It prints `ready` and peeka's target once the fault is in progress, `truth NAME VALUE` for what a
# right finding must name, and at the end `load` and the latency that its clients measured.
set -u

LIB=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
source "$LIB/processes.sh"
source "$LIB/ports.sh"
source "$LIB/cgroup.sh"
source "$LIB/postgres.sh"
source "$LIB/mariadb.sh"
source "$LIB/redis.sh"
source "$LIB/nginx.sh"
source "$LIB/python.sh"

INCIDENT_SECONDS=${1:-12}
APPS=$(dirname "$LIB")/apps
PATH=$PATH:/usr/sbin

# Unlike /tmp, /var/tmp is on a disk. Servers that drop root must be able to enter the directory.
SCRATCH=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
chmod 755 "$SCRATCH"
cd "$SCRATCH" || exit

# ready FLAGS...: lets the load warm up, announces peeka's target, and lets the incident last.
ready() {
    sleep "${WARM_UP_SECONDS:-1}"
    echo "ready $*"
    # Signals interrupt `wait`, but not a command in the foreground.
    sleep "$INCIDENT_SECONDS" &
    wait $! 2>/dev/null
}

# truth NAME VALUE
truth() {
    echo "truth $1 $2" >&2
}

clean_up() {
    trap '' TERM INT HUP
    trap - EXIT
    grep -hsv "queue length" load.log | tail -n1 | sed 's/^/load /' >&2
    # The shell would report each job that is killed.
    exec 2>/dev/null
    end_jobs
    remove_cgroup
    cd /
    rm -rf "$SCRATCH"
}
trap clean_up EXIT
trap 'exit 0' TERM INT HUP
