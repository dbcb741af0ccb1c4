"""An application whose 2 threads lock a file for each request."""

import fcntl

import meter


def save_state() -> None:
    with open("state.lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


meter.run(lambda: save_state, threads=2, pause_seconds=0.01)
