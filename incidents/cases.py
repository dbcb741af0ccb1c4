"""Reads cases.toml, whose opening comment describes each field."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Case:
    """An incident, and what a right first finding for it is."""

    name: str
    kinds: list[str]
    run: str = ""
    launch: str = ""
    seconds: int = 3
    symptoms: list[str] = field(default_factory=list)
    says: list[str] = field(default_factory=list)
    innocent: list[str] = field(default_factory=list)
    topic: str = "core"


def read_cases(path: Path) -> list[Case]:
    return [Case(name=name, **fields) for name, fields in tomllib.loads(path.read_text()).items()]
