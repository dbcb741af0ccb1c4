"""Sleeps in a Python frame that is its own caller, and whose name claims to be endless."""

import ctypes
import os
import sys
import time


def word(address):
    return ctypes.c_size_t.from_address(address)


def on_the_stack(frame):
    """From 3.11, a frame object only points to what the interpreter links."""
    return word(id(frame) + 24).value if sys.version_info >= (3, 11) else id(frame)


def ouroboros():
    own, caller = on_the_stack(sys._getframe()), on_the_stack(sys._getframe(1))
    link = next(at for at in range(own, own + 128, 8) if word(at).value == caller)
    print("ready", file=sys.stderr, flush=True)
    word(link).value = own
    word(id(ouroboros.__code__.co_name) + 16).value = 1 << 62
    for _ in range(1200):
        time.sleep(0.05)
    os._exit(0)


ouroboros()
