"""The application of shop_orders.py, with a thread that syncs a log and delays no request."""

import os
import threading
import time

import meter
import shop_orders


def flush_audit_log() -> None:
    log = os.open("audit", os.O_WRONLY | os.O_CREAT)
    while True:
        os.write(log, b"x" * 200)
        os.fsync(log)
        time.sleep(0.004)


threading.Thread(target=flush_audit_log, daemon=True).start()
meter.run(shop_orders.factory, threads=1, pause_seconds=0)
