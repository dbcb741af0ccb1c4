#!/usr/bin/env bash
# Finds TCP ports on 127.0.0.1. /proc/net/tcp has addresses, ports and states in hexadecimal.

free_port() {
    local port
    while true; do
        port=$((21000 + RANDOM % 1000))
        if ! grep -q ":$(printf %04X "$port") " /proc/net/tcp; then
            echo "$port"
            return
        fi
    done
}

# is_listening PORT
is_listening() {
    grep -q "0100007F:$(printf %04X "$1") 00000000:0000 0A" /proc/net/tcp
}
