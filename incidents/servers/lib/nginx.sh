#!/usr/bin/env bash
# Runs an nginx of the incident's own, with two workers and a page of 2 KiB.
# shellcheck disable=SC2034 # The incidents read these variables.

# start_nginx DIRECTIVES [WRAPPER...]: adds the directives to its server block, runs it through the
# wrapper, and sets NGINX_PID and NGINX_PORT.
start_nginx() {
    local directives=$1
    shift
    NGINX_PORT=$(free_port)
    head -c 2048 /dev/zero | tr '\0' x >index.html
    cat >nginx.conf <<END
daemon off;
worker_processes 2;
pid $SCRATCH/nginx.pid;
error_log $SCRATCH/nginx.err;
events {
    worker_connections 512;
}
http {
    access_log off;
    keepalive_requests 100000000;
    client_body_temp_path $SCRATCH/client_body;
    proxy_temp_path $SCRATCH/proxy;
    fastcgi_temp_path $SCRATCH/fastcgi;
    uwsgi_temp_path $SCRATCH/uwsgi;
    scgi_temp_path $SCRATCH/scgi;
    server {
        listen 127.0.0.1:$NGINX_PORT;
        root $SCRATCH;
        $directives
    }
}
END
    start nginx "$@" nginx -p "$SCRATCH" -e "$SCRATCH/nginx.err" -c "$SCRATCH/nginx.conf"
    NGINX_PID=$!
    await is_listening "$NGINX_PORT"
}

# start_wrk OPTIONS...: asks nginx for its page on 8 connections, as fast as it answers.
start_wrk() {
    start wrk wrk -t1 -c8 -d9999 "$@" "http://127.0.0.1:$NGINX_PORT/"
}
