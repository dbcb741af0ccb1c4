#!/usr/bin/env bash
# Runs a MariaDB of the incident's own, and its clients.
# shellcheck disable=SC2034 # The incidents read these variables.

# start_mariadb OPTIONS...: makes the database sbtest, and sets MARIADB_PID and MARIADB_PORT.
start_mariadb() {
    local data=$SCRATCH/mariadb
    MARIADB_PORT=$(free_port)
    install -d -o nobody "$data"
    start mariadb mariadbd --no-defaults --user=nobody --datadir="$data" --tmpdir="$data" \
        --socket="$data/socket" --bind-address=127.0.0.1 --port="$MARIADB_PORT" \
        --skip-grant-tables --skip-name-resolve --innodb-log-file-size=16M "$@"
    MARIADB_PID=$!
    await mariadb_sql 'create database sbtest'
}

# mariadb_sql STATEMENTS
mariadb_sql() {
    mariadb --no-defaults -S "$SCRATCH/mariadb/socket" -uroot -Ne "$1"
}

# start_sysbench SCRIPT THREADS
start_sysbench() {
    start load sysbench "$1" --db-driver=mysql --mysql-host=127.0.0.1 --mysql-port="$MARIADB_PORT" \
        --mysql-user=root --report-interval=1 --time=0 --threads="$2" run
}
