#!/usr/bin/env bash
# Starts, awaits and ends an incident's processes.

# start NAME COMMAND...: runs it in the background with its output in NAME.log. Its pid is then $!.
start() {
    local name=$1
    shift
    "$@" >>"$SCRATCH/$name.log" 2>&1 </dev/null &
}

die() {
    echo "setup failed: $*" >&2
    tail -n5 "$SCRATCH"/*.log >&2
    exit 1
}

# await COMMAND...: repeats it until it succeeds, and gives up after about 15 seconds.
await() {
    for _ in {1..300}; do
        if "$@" >/dev/null 2>&1; then
            return
        fi
        sleep 0.05
    done
    die "$*"
}

# process_tree PID: prints it and its descendants.
process_tree() {
    local child
    echo "$1"
    for child in $(ps -o pid= --ppid "$1"); do
        process_tree "$child"
    done
}

# PostgreSQL is asked to quit, so that it frees its shared memory. The other jobs are killed.
end_jobs() {
    local job
    local pids=()
    for job in $(jobs -pr); do
        if [ "$job" != "${POSTGRES_PID:-}" ]; then
            mapfile -t -O ${#pids[@]} pids < <(process_tree "$job")
        fi
    done
    [ ${#pids[@]} = 0 ] || kill -KILL "${pids[@]}"
    [ -z "${POSTGRES_PID:-}" ] || kill -QUIT "$POSTGRES_PID"
    wait
}
