"""An application that looks up a session in Redis for each request."""

import os
import socket

import meter


def connect() -> meter.Operation:
    connection = socket.create_connection(("127.0.0.1", int(os.environ["REDIS_PORT"])))

    def load_session() -> None:
        connection.sendall(b"GET session\r\n")
        connection.recv(4096)

    return load_session


meter.run(connect, threads=3, pause_seconds=0.02)
