"""client.py http|redis PORT THREADS PAUSE_SECONDS makes requests of a server on 127.0.0.1."""

import socket
import sys

import meter

PROTOCOL = sys.argv[1]
ADDRESS = ("127.0.0.1", int(sys.argv[2]))


def http_get() -> None:
    with socket.create_connection(ADDRESS) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        while connection.recv(65536):
            pass


def factory() -> meter.Operation:
    if PROTOCOL == "http":
        return http_get
    connection = socket.create_connection(ADDRESS)

    def cache_get() -> None:
        connection.sendall(b"GET k\r\n")
        connection.recv(4096)

    return cache_get


meter.run(factory, threads=int(sys.argv[3]), pause_seconds=float(sys.argv[4]))
