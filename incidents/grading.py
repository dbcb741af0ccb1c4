"""Grades the first finding of a report."""

import json
import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from cases import Case


class Grade(IntEnum):
    """The grades, from best to worst. A case has failed if it could not be staged."""

    RIGHT = 0
    PARTIAL = 1
    SILENT = 2
    WRONG = 3
    FAILED = 4

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Result:
    """The grade of one run of one case."""

    grade: Grade
    # The reason is in words that stay the same from run to run, and may be published.
    reason: str
    # The detail is peeka's own summary, or an error. It can name any process of the machine.
    detail: str = ""


def grade(case: Case, findings: list[dict[str, Any]], truth: dict[str, str]) -> Result:
    if not findings:
        return Result(Grade.SILENT if case.kinds else Grade.RIGHT, "no finding")
    first = findings[0]
    kind = first["kind"]
    summary = first["summary"]

    blamed = {culprit["comm"] for culprit in first.get("culprits") or []}
    if innocent := sorted(blamed & set(case.innocent)):
        return Result(Grade.WRONG, f"`{kind}`, but blames {quoted(innocent)}", summary)
    if kind not in case.kinds:
        if kind in case.symptoms:
            return Result(Grade.PARTIAL, f"`{kind}`, a symptom", summary)
        return Result(Grade.WRONG, f"`{kind}`", summary)

    text = json.dumps(first)
    missing = [pattern for pattern in case.says if not re.search(pattern.format(**truth), text)]
    if missing:
        return Result(Grade.PARTIAL, f"`{kind}`, but lacks {quoted(missing)}", summary)
    return Result(Grade.RIGHT, f"`{kind}`", summary)


def quoted(words: list[str], separator: str = ", ") -> str:
    return separator.join(f"`{word}`" for word in words)
