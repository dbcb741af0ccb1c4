#!/usr/bin/python3 -B
"""Stages each incident, asks `peeka why`, and grades its first finding. It needs root.

`make score` builds the programs and then runs this. docs/score.md has the method.
The exit status is 0 only if every run of every chosen case is right.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from cases import Case, read_cases
from grading import Grade, Result, grade
from staging import Stage, StagingError
from tables import CaseRuns, shortfalls_table, topics_table

HERE = Path(__file__).resolve().parent


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peeka", type=Path, required=True, help="the binary to score")
    parser.add_argument("--programs", type=Path, required=True, help="the built programs")
    parser.add_argument("--cases", type=Path, default=HERE / "cases.toml", help="a list of cases")
    parser.add_argument("--topic", nargs="*", default=[], help="only the cases of these topics")
    parser.add_argument("--only", nargs="*", default=[], help="only names that hold one of these")
    parser.add_argument("--runs", type=int, default=1, help="how often to stage each case")
    parser.add_argument("--keep", type=Path, help="save each report and log in this directory")
    options = parser.parse_args()
    if not options.peeka.is_file():
        parser.error(f"there is no peeka at {options.peeka}")
    if options.runs < 1:
        parser.error("the number of runs must be at least 1")
    return options


def choose_cases(cases: list[Case], topics: list[str], words: list[str]) -> list[Case]:
    """Exits if a topic or a word picks nothing, as a typing error must not shrink the score."""
    known_topics = sorted({case.topic for case in cases})
    for topic in topics:
        if topic not in known_topics:
            sys.exit(f"There is no topic {topic}. The topics are {', '.join(known_topics)}.")
    if topics:
        cases = [case for case in cases if case.topic in topics]
    for word in words:
        if not any(word in case.name for case in cases):
            sys.exit(f"No name holds {word}. They are {', '.join(case.name for case in cases)}.")
    if words:
        cases = [case for case in cases if any(word in case.name for word in words)]
    return cases


def run_case(case: Case, run_number: int, options: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(
            peeka=options.peeka.resolve(),
            built_programs=options.programs.resolve(),
            server_scripts=options.cases.resolve().parent / "servers",
            scratch=Path(scratch),
        )
        try:
            stage.diagnose(case)
            findings = json.loads(stage.report.read_text())["findings"]
            result = grade(case, findings, stage.truth())
        except (OSError, StagingError, json.JSONDecodeError) as error:
            result = Result(Grade.FAILED, "not staged", str(error))
        if options.keep:
            keep_files(stage, options.keep, f"{case.name}-{run_number}")
        return result


def keep_files(stage: Stage, directory: Path, name: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(stage.log, directory / f"{name}.log")
    if stage.report.exists():
        shutil.copyfile(stage.report, directory / f"{name}.json")


def print_result(case: Case, result: Result) -> None:
    explanation = result.reason.replace("`", "")
    if result.detail:
        explanation += f": {result.detail}"
    if result.grade != Grade.FAILED:
        explanation = explanation[:140]
    print(f"{result.grade!s:8}{case.name:20}{explanation}", flush=True)


def main() -> int:
    options = parse_options()
    cases = choose_cases(read_cases(options.cases), options.topic, options.only)
    scored = [CaseRuns(case) for case in cases]
    for run_number in range(1, options.runs + 1):
        for runs in scored:
            result = run_case(runs.case, run_number, options)
            runs.results.append(result)
            print_result(runs.case, result)

    print(f"\n{topics_table(scored)}")
    not_right = [runs for runs in scored if runs.worst().grade != Grade.RIGHT]
    if not_right:
        print(f"\n{shortfalls_table(not_right)}")
        return 1
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
