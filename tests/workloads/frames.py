"""frames.py SCENARIO NAME: waits or runs in known Python functions, in threads called NAME."""

import ctypes
import itertools
import os
import sys
import threading
import time

libc = ctypes.CDLL(None)


class Shelf:
    def __init__(self, seconds):
        self.c(seconds)

    def c(self, seconds):
        time.sleep(seconds)


def a(seconds):
    """Reaches `b` through a callback from qsort."""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def b(left, right):
        Shelf(seconds)
        return 0

    libc.qsort((ctypes.c_int * 2)(), 2, 4, b)


def größe():
    yield time.sleep(0.05)


def 待つ():
    return list(größe())


def recurse(depth):
    recurse(depth - 1) if depth else time.sleep(0.05)


def bottomless(depth):
    bottomless(depth - 1) if depth else time.sleep(0.05)


def worker():
    time.sleep(0.005)
    os._exit(0)


def awkward():
    a(0.05)
    thread = threading.Thread(target=待つ)
    thread.start()
    thread.join()
    recurse(200)
    for _ in range(10):
        os.waitpid(os.fork() or worker(), 0)


def hang():
    for _ in range(100):
        threading.Thread(target=a, args=[60], daemon=True).start()
    print("ready", file=sys.stderr, flush=True)
    sys.stdin.read()


def parse():
    for i in range(50_000):
        i * i


def render():
    for i in range(30_000):
        str(i)


def store():
    for i in range(20_000):
        {i: i}  # noqa: B018 (the work is the point)


def doze():
    while True:
        time.sleep(0.05)


def spin():
    for _ in range(4):
        threading.Thread(target=doze, daemon=True).start()
    print("ready", file=sys.stderr, flush=True)
    end = time.monotonic() + 60
    while time.monotonic() < end:
        parse()
        render()
        store()


def timed(depth=30):
    """Prints the share of its time that was not lost, at the depth of a small service.

    A usual round meets no interruption, so it tells how fast the machine is at the moment.
    """
    if depth:
        return timed(depth - 1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("ready", file=sys.stderr, flush=True)
    sys.stdin.readline()
    usual = spent = 0
    while spent < 1e9:
        times = [time.monotonic_ns()]
        for _ in range(101):
            for i in range(1000):
                i * i
            times.append(time.monotonic_ns())
        usual += 101 * sorted(end - start for start, end in itertools.pairwise(times))[50]
        spent += times[-1] - times[0]
    print(usual / spent)


def nested():
    from concurrent import interpreters

    Shelf(0.05)
    other = interpreters.create()
    other.exec("import time\ndef inner(): time.sleep(0.05)\ninner()")
    Shelf(0.05)


def deep():
    bottomless(700)


with open("/proc/self/comm", "w") as comm:
    comm.write(sys.argv[2])
# A tracer has Python frames only once it has examined the interpreter, which takes a CPU.
time.sleep(float(os.environ.get("SETTLE", 0)))
globals()[sys.argv[1]]()
