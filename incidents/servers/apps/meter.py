"""Makes load, and measures its latency."""

import random
import threading
import time
from collections.abc import Callable

Operation = Callable[[], None]


def run(make_operation: Callable[[], Operation], threads: int, pause_seconds: float) -> None:
    """Repeats an operation in each thread for good, and prints the latency so far every second."""
    latencies: list[float] = []

    def worker() -> None:
        operation = make_operation()
        while True:
            began = time.monotonic()
            operation()
            latencies.append(time.monotonic() - began)
            if pause_seconds:
                time.sleep(pause_seconds * random.uniform(0.5, 1.5))

    for _ in range(threads):
        threading.Thread(target=worker, daemon=True).start()
    started = time.monotonic()
    while True:
        time.sleep(1)
        print(summarize(sorted(latencies), time.monotonic() - started), flush=True)


def summarize(sorted_latencies: list[float], elapsed_seconds: float) -> str:
    count = len(sorted_latencies)
    if count == 0:
        return "nothing completed"
    median_ms = sorted_latencies[count // 2] * 1000
    p99_ms = sorted_latencies[count * 99 // 100] * 1000
    worst_ms = sorted_latencies[-1] * 1000
    rate = count / elapsed_seconds
    return f"{rate:.0f}/s p50 {median_ms:.2f} ms p99 {p99_ms:.2f} ms max {worst_ms:.1f} ms"
