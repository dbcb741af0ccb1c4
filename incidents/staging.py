"""Stages one incident, and asks `peeka why` about it."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cases import Case

TIMEOUT_SECONDS = 60


class StagingError(Exception):
    """The incident or peeka did not run, so there is nothing to grade."""


@dataclass(frozen=True)
class Stage:
    """The programs and the files of one run of one case."""

    peeka: Path
    built_programs: Path
    server_scripts: Path
    scratch: Path

    @property
    def report(self) -> Path:
        return self.scratch / "why.json"

    @property
    def log(self) -> Path:
        """All that the incident and peeka print goes to this file."""
        return self.scratch / "log"

    def diagnose(self, case: Case) -> None:
        """Leaves peeka's report in `self.report`, and returns when the incident is over."""
        with self.log.open("a") as log:
            if case.launch:
                self.ask_why(["--", *case.launch.split()], log)
                return
            # The extra second covers peeka's start.
            incident = self.start([*case.run.split(), str(case.seconds + 1)], log)
            try:
                target = self.await_target(incident)
                self.ask_why([*target, "-d", str(case.seconds)], log)
            finally:
                await_exit(incident)

    def truth(self) -> dict[str, str]:
        """Returns the value for each name in the incident's lines `truth NAME VALUE`."""
        return dict(re.findall(r"^truth (\S+) (\S+)$", self.read_log(), re.MULTILINE))

    def start(self, command: list[str], log: IO[str]) -> subprocess.Popen[bytes]:
        search_path = [str(self.built_programs), str(self.server_scripts), os.environ["PATH"]]
        environment = {
            **os.environ,
            "PATH": os.pathsep.join(search_path),
            "LOADGEN": str(self.built_programs / "loadgen"),
        }
        # In a process group of its own, an incident gets no Ctrl-C, and lives to clean up.
        return subprocess.Popen(
            command,
            env=environment,
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )

    def await_target(self, incident: subprocess.Popen[bytes]) -> list[str]:
        """Returns peeka's target, from the incident's line `ready PID` or `ready FLAGS`."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while incident.poll() is None and time.monotonic() < deadline:
            if ready := re.search(r"^ready (.+)\n", self.read_log(), re.MULTILINE):
                words = ready[1].split()
                return words if words[0].startswith("-") else ["-p", *words]
            time.sleep(0.01)
        raise StagingError(f"the incident did not start: {self.end_of_log()}")

    def ask_why(self, target: list[str], log: IO[str]) -> None:
        peeka = self.start([str(self.peeka), "why", "-o", str(self.report), *target], log)
        status = await_exit(peeka)
        if status != 0:
            raise StagingError(f"peeka exited with status {status}: {self.end_of_log()}")

    def read_log(self) -> str:
        return self.log.read_text(errors="replace")

    def end_of_log(self) -> str:
        return " ".join(self.read_log()[-200:].split())


def await_exit(process: subprocess.Popen[bytes]) -> int:
    """Returns the exit status of a process that should end by itself, and ends one that hangs."""
    try:
        return process.wait(TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        raise StagingError(f"{process.args!r} did not end in {TIMEOUT_SECONDS} s") from None
