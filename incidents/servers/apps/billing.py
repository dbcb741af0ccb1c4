"""An application whose requests have a pool of $RENDERERS threads render their invoices."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import meter

RENDER_SECONDS = float(os.environ["RENDER_SECONDS"])
renderers = ThreadPoolExecutor(int(os.environ["RENDERERS"]))


def render_invoice() -> None:
    time.sleep(RENDER_SECONDS)


def send_invoice() -> None:
    renderers.submit(render_invoice).result()


meter.run(lambda: send_invoice, threads=10, pause_seconds=0.04)
