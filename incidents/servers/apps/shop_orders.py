"""An application whose one thread repeats a query that scans a whole table."""

import meter
import psycopg2  # type: ignore[import-untyped]


def factory() -> meter.Operation:
    connection = psycopg2.connect(host="127.0.0.1")
    connection.autocommit = True
    cursor = connection.cursor()

    def load_orders() -> None:
        cursor.execute("select count(*) from pgbench_accounts where md5(aid::text) = 'x'")

    return load_orders


if __name__ == "__main__":
    meter.run(factory, threads=1, pause_seconds=0)
