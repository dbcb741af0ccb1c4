#!/usr/bin/env bash
# Runs a PostgreSQL of the incident's own, and its clients.
# shellcheck disable=SC2034 # The incidents read these variables.

# start_postgres OPTIONS...: sets POSTGRES_PID, POSTGRES_BIN, and the variables that clients read.
start_postgres() {
    local as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)
    local data=$SCRATCH/pg
    POSTGRES_BIN=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -n1)
    PGPORT=$(free_port)
    export PGPORT PGHOST=127.0.0.1 PGUSER=postgres PGDATABASE=postgres

    install -d -o postgres "$data"
    "${as_postgres[@]}" "$POSTGRES_BIN/initdb" -N -A trust --no-locale -D "$data" >init.log 2>&1 ||
        die initdb
    start postgres "${as_postgres[@]}" "$POSTGRES_BIN/postgres" -D "$data" -k "$data" \
        -h 127.0.0.1 -p "$PGPORT" -c max_parallel_workers_per_gather=0 -c jit=off "$@"
    POSTGRES_PID=$!
    await postgres_sql 'select 1'
}

# postgres_sql STATEMENTS
postgres_sql() {
    "$POSTGRES_BIN/psql" -XAtq -v ON_ERROR_STOP=1 -c "$1"
}

# fill_pgbench_tables SCALE: makes 100,000 accounts for each unit of scale.
fill_pgbench_tables() {
    "$POSTGRES_BIN/pgbench" -i -q -I dtGvp -s "$1" >>init.log 2>&1 || die pgbench -i
}

# start_pgbench OPTIONS...
start_pgbench() {
    start load "$POSTGRES_BIN/pgbench" -n -T 9999 -P 1 "$@"
}

# start_idle_session STATEMENTS: starts a client that sends them, and then stays connected.
start_idle_session() {
    # shellcheck disable=SC2016 # The inner shell expands it.
    start session sh -c '{ echo "$1"; exec sleep 9999; } | "$0" -X' "$POSTGRES_BIN/psql" "$1"
}
