"""till.py writes orders to SQLite. `till.py export` keeps that database locked most of the time."""

import sqlite3
import sys
import time

import meter


def connect() -> sqlite3.Connection:
    database = sqlite3.connect("orders.db", timeout=60, isolation_level=None)
    database.execute("pragma synchronous = off")
    database.execute("create table if not exists orders (total)")
    return database


def export_orders() -> None:
    database = connect()
    while True:
        database.execute("begin exclusive")
        time.sleep(0.3)
        database.execute("commit")
        time.sleep(0.2)


def open_till() -> meter.Operation:
    database = connect()

    def save_order() -> None:
        database.execute("insert into orders values (1)")

    return save_order


if sys.argv[1:] == ["export"]:
    export_orders()
meter.run(open_till, threads=2, pause_seconds=0.03)
