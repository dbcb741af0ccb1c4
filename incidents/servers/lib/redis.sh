#!/usr/bin/env bash
# Runs a Redis of the incident's own.
# shellcheck disable=SC2034 # The incidents read these variables.

# Sets REDIS_PID and REDIS_PORT, and REDIS_CLI to the command of a client.
start_redis() {
    REDIS_PORT=$(free_port)
    REDIS_CLI=(redis-cli -h 127.0.0.1 -p "$REDIS_PORT")
    start redis redis-server --bind 127.0.0.1 --port "$REDIS_PORT" --dir "$SCRATCH" --save '' \
        --enable-debug-command local
    REDIS_PID=$!
    await "${REDIS_CLI[@]}" ping
}
