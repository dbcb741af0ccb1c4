#!/usr/bin/python3 -B
"""Records healthy and faulty runs of ten services, and grades `peeka diff` on pairs of them.

`make score-diff` builds the programs and then runs this. It needs root. docs/diff.md has the
results. The exit status is 0 only if every pair is right.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from staging import Stage, await_exit

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Service:
    """A healthy and a faulty command. `fault` must match the first change, as JSON."""

    name: str
    healthy: str
    faulty: str
    fault: str
    has_clients: bool = True


# What each expects is model-labelled, from how its fault is staged.
SERVICES = [
    Service("native", "native healthy", "native convoy", "flush_log", has_clients=False),
    Service("cpp", "cppsvc healthy", "cppsvc queue", "enqueue|write_batch", has_clients=False),
    Service("rs", "rssvc healthy", "rssvc stdmutex", "flush_to_disk"),
    Service("py", "pysvc healthy", "pysvc blocking", "fetch_rates_sync"),
    Service("node", "nodesvc healthy", "nodesvc cpu", '"key": "(stall|busy)'),
    Service("java", "javasvc healthy", "javasvc sync", '"key": "lock'),
    Service("go", "gosvc healthy", "gosvc quota", '"key": "quota'),
    Service("redis", "ok_redis_moderate", "redis_keys", "keysCommand"),
    Service("pg", "ok_pg_moderate", "pg_cpu_query", "Exec|md5"),
    Service("nginx", "ok_nginx_gunicorn", "nginx_slow_upstream", '"key": "peer'),
]


@dataclass(frozen=True)
class Recording:
    """One run of a service, with so many times its usual load."""

    suffix: str
    is_faulty: bool
    seconds: int
    load: int = 1


HEALTHY = Recording("a", is_faulty=False, seconds=2)
OTHERS = [
    Recording("b", is_faulty=False, seconds=3),
    Recording("a2", is_faulty=False, seconds=2, load=2),
    Recording("f", is_faulty=True, seconds=3),
    Recording("f2", is_faulty=True, seconds=2, load=2),
]


def record(service: Service, recording: Recording, options: argparse.Namespace) -> Path:
    """Returns the recording's file. One that is there from an earlier run is used again."""
    file: Path = options.keep.resolve() / f"{service.name}-{recording.suffix}.data"
    if file.exists():
        return file
    command = service.faulty if recording.is_faulty else service.healthy
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(
            peeka=options.peeka.resolve(),
            built_programs=options.programs.resolve(),
            server_scripts=HERE / "servers",
            scratch=Path(scratch),
        )
        with stage.log.open("a") as log:
            load = ["env", f"LOAD_FACTOR={recording.load}"]
            incident = stage.start([*load, *command.split(), str(recording.seconds + 1)], log)
            try:
                flags = ["-g", "-d", str(recording.seconds), "-o", str(file)]
                flags += stage.await_target(incident)
                await_exit(stage.start([str(stage.peeka), "sched", "record", *flags], log))
            finally:
                await_exit(incident)
    return file


def diff(peeka: Path, files: list[Path], flags: list[str]) -> Any:
    return json.loads(subprocess.check_output([peeka, "diff", "--json", *files, *flags]))


def is_right(service: Service, recording: Recording, options: argparse.Namespace) -> bool:
    """A longer run is compared with a part of the healthy one that is half as long."""
    files = [record(service, side, options) for side in (HEALTHY, recording)]
    report = diff(options.peeka, files, [])
    if recording.seconds > HEALTHY.seconds:
        end = report["before"]["capture"]["start_ns"] / 1e9 + recording.seconds / 2
        report = diff(options.peeka, files, ["--time", f",{end:.6f}", "--time", ","])
    changes = report["changes"]
    if recording.is_faulty:
        right = bool(changes) and re.search(service.fault, json.dumps(changes[0])) is not None
    else:
        right = not changes
    pair = "faulty" if recording.is_faulty else "healthy"
    pair += ", twice the load" if recording.load > 1 else ", twice as long"
    first = changes[0]["summary"][:100] if changes else "no change"
    print(f"{'right' if right else 'WRONG':7}{service.name:8}{pair:25}{first}", flush=True)
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peeka", type=Path, required=True, help="the binary to score")
    parser.add_argument("--programs", type=Path, required=True, help="the built programs")
    parser.add_argument("--keep", type=Path, help="save the recordings in this directory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        options.keep.mkdir(parents=True, exist_ok=True)
        results = [
            is_right(service, recording, options)
            for service in SERVICES
            for recording in OTHERS
            if recording.load == 1 or service.has_clients
        ]
    print(f"\n{sum(results)} of {len(results)} pairs are right.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
