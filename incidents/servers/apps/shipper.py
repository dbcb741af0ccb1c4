"""Reads a log from a FIFO slowly: 4 KiB every 100 ms."""

import os
import time

# Opened for writing too, a FIFO neither waits for a writer nor ends when one leaves.
fifo = os.open("log.pipe", os.O_RDWR)
while True:
    os.read(fifo, 4096)
    time.sleep(0.1)
