"""pysvc SCENARIO SECONDS is an asyncio server. /api is cheap, and suffers from /slow.

healthy   /slow awaits asyncio.sleep.
blocking  The coroutine get_rates calls fetch_rates_sync, which sleeps 80 ms on the event loop.
"""

import asyncio
import os
import sys
import time

if len(sys.argv) != 3 or sys.argv[1] not in ("healthy", "blocking"):
    sys.exit("usage: pysvc healthy|blocking SECONDS")
SCENARIO = sys.argv[1]
SECONDS = float(sys.argv[2])
PORT = os.environ.get("PORT", "22040")


def fetch_rates_sync() -> None:
    time.sleep(0.08)


async def get_rates() -> None:
    if SCENARIO == "blocking":
        fetch_rates_sync()
    else:
        await asyncio.sleep(0.08)


async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            request = await reader.readuntil(b"\r\n\r\n")
            if b"/slow" in request:
                await get_rates()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    except (asyncio.IncompleteReadError, ConnectionError):
        pass


async def main() -> None:
    await asyncio.start_server(handle, "127.0.0.1", int(PORT))
    load = await asyncio.create_subprocess_exec(
        os.environ["LOADGEN"], PORT, str(SECONDS + 1), "/api:8:20", "/slow:1:40"
    )
    await asyncio.sleep(1)
    print("ready", os.getpid(), flush=True)
    await load.wait()
    os._exit(0)


asyncio.run(main())
