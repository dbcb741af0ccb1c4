#!/usr/bin/env bash
# Runs the programs of ../apps, with the distribution's Python, which has their libraries.
# shellcheck disable=SC2034 # The incidents read these variables.

PYTHON=/usr/bin/python3
export PYTHONDONTWRITEBYTECODE=1

# start_app FILE: starts an application that makes its own load, and sets APP_PID.
start_app() {
    start load "$PYTHON" "$APPS/$1"
    APP_PID=$!
}

# start_clients http|redis PORT THREADS PAUSE_SECONDS
start_clients() {
    start load "$PYTHON" "$APPS/client.py" "$1" "$2" $(($3 * ${LOAD_FACTOR:-1})) "$4"
}

# start_gunicorn WORKERS SECONDS_PER_REQUEST: sets GUNICORN_PID and GUNICORN_PORT.
start_gunicorn() {
    GUNICORN_PORT=$(free_port)
    start gunicorn "$PYTHON" -m gunicorn --workers "$1" --env "PAYMENT_SECONDS=$2" \
        --bind "127.0.0.1:$GUNICORN_PORT" --worker-tmp-dir "$SCRATCH" --pythonpath "$APPS" \
        checkout:app
    GUNICORN_PID=$!
    await is_listening "$GUNICORN_PORT"
    # It listens before its workers have started.
    sleep 0.7
}
