"""acquisitions.py MODE TIMES takes a Lock TIMES times, and an RLock twice as often."""

import sys
import threading
import time

lock = threading.Lock()
reentrant = threading.RLock()

if sys.argv[1] == "held":
    print("ready", file=sys.stderr, flush=True)
    sys.stdin.readline()
for _ in range(int(sys.argv[2]) - 1):
    with lock:
        lock.acquire(blocking=False)
    with reentrant, reentrant:
        pass
lock.acquire()
lock.release()
for _ in range(2):
    reentrant.acquire()
    reentrant.release()
time.sleep(0.05)
