"""An application whose 12 threads share 2 connections, for queries of 50 ms."""

import os

import meter
import sqlalchemy  # type: ignore[import-not-found]

engine = sqlalchemy.create_engine(
    f"postgresql+psycopg2://postgres@127.0.0.1:{os.environ['PGPORT']}/postgres",
    pool_size=2,
    max_overflow=0,
    pool_timeout=9999,
)


def handle_request() -> None:
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("select pg_sleep(0.05)"))


meter.run(lambda: handle_request, threads=12, pause_seconds=0.005)
