"""Lays out the score as the Markdown tables of docs/score.md."""

from dataclasses import dataclass, field

from cases import Case
from grading import Grade, Result, quoted


@dataclass
class CaseRuns:
    """A case, and the result of each of its runs. It counts as the worst of them."""

    case: Case
    results: list[Result] = field(default_factory=list)

    def worst(self) -> Result:
        return max(self.results, key=lambda result: result.grade)


def topics_table(scored: list[CaseRuns]) -> str:
    grades = [Grade.RIGHT, Grade.PARTIAL, Grade.SILENT, Grade.WRONG]
    if any(runs.worst().grade == Grade.FAILED for runs in scored):
        grades.append(Grade.FAILED)

    def row(title: str, members: list[CaseRuns]) -> list[str]:
        earned = [runs.worst().grade for runs in members]
        return [title, str(len(members)), *(str(earned.count(grade)) for grade in grades)]

    topics = sorted({runs.case.topic for runs in scored})
    rows = [row(topic, [runs for runs in scored if runs.case.topic == topic]) for topic in topics]
    rows.append(row("**All**", scored))
    return markdown_table(["Topic", "Cases", *(str(grade).title() for grade in grades)], rows)


def shortfalls_table(not_right: list[CaseRuns]) -> str:
    rows = []
    for runs in sorted(not_right, key=lambda runs: runs.case.topic):
        worst = runs.worst()
        grade = str(worst.grade)
        if len(runs.results) > 1:
            times = sum(result.grade == worst.grade for result in runs.results)
            grade += f" in {times} of {len(runs.results)}"
        expected = quoted(runs.case.kinds, " or ") or "no finding"
        rows.append([runs.case.name, runs.case.topic, grade, expected, worst.reason])
    return markdown_table(["Case", "Topic", "Grade", "Expected", "First finding"], rows)


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    rule = "|" + "---|" * len(header)
    return "\n".join([line(header), rule, *map(line, rows)])
