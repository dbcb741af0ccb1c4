#!/usr/bin/env python3
"""Writes src/runtimes/python/layouts.rs from CPython's headers.

    scripts/python-layouts.py $(scripts/install-pythons) > src/runtimes/python/layouts.rs

Each argument is an interpreter with its headers. Up to 3.12 the table holds the offsets
themselves. Later versions publish them in _Py_DebugOffsets, and the table says where in that.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PREAMBLE = """\
//! Where each version of CPython keeps what peeka reads. Written by scripts/python-layouts.py.

use super::layout::{Calls, Gil, PythonLayout};

/// `published` gives the word at an offset in the interpreter's `_Py_DebugOffsets`.
pub fn of(minor: u8, published: impl Fn(usize) -> Option<u16>) -> Option<PythonLayout> {
    Some(match minor {"""

ENDING = """\
        _ => return None,
    })
}"""


def offset(structure: str, member: str) -> str:
    return value(f"offsetof({structure}, {member})")


def value(expression: str) -> str:
    """Stands for a C expression until `evaluate` replaces it."""
    return f"`{expression}`"


def published(member: str) -> str:
    return f"published({offset('_Py_DebugOffsets', member)})?"


def calls(minor: int) -> str:
    """How the frames of one call of the interpreter are told from the next call's."""
    if minor == 10:
        current, outer = offset("PyThreadState", "cframe"), offset("CFrame", "previous")
        return f"Calls::OneFrameEach {{ current: {current}, outer: {outer} }}"
    if minor == 11:
        flag, outer = offset("_PyInterpreterFrame", "is_entry"), offset("_PyCFrame", "previous")
        return f"Calls::Flagged {{ flag: {flag}, outer: {outer} }}"
    owner = offset("_PyInterpreterFrame", "owner")
    if minor >= 13:
        owner = published("interpreter_frame.owner")
    first = value("FRAME_OWNED_BY_CSTACK" if minor <= 13 else "FRAME_OWNED_BY_INTERPRETER")
    return f"Calls::Marked {{ owner: {owner}, first_marker: {first} }}"


def fixed_fields(minor: int) -> dict[str, str]:
    old = minor == 10
    frame, code = "PyFrameObject" if old else "_PyInterpreterFrame", "PyCodeObject"
    gil = f"Gil::InRuntime({offset('_PyRuntimeState', 'ceval.gil')})"
    if minor == 12:
        gil = f"Gil::OfInterpreter({offset('PyInterpreterState', 'ceval.gil')})"
    return {
        "first_interpreter": offset("_PyRuntimeState", "interpreters.head"),
        "next_interpreter": offset("PyInterpreterState", "next"),
        "first_thread": offset("PyInterpreterState", "tstate_head" if old else "threads.head"),
        "gil": gil,
        "next_thread": offset("PyThreadState", "next"),
        "thread_id": offset("PyThreadState", "thread_id"),
        "frame_holder": "None" if old else f"Some({offset('PyThreadState', 'cframe')})",
        "current_frame": (
            offset("PyThreadState", "frame") if old else offset("_PyCFrame", "current_frame")
        ),
        "previous_frame": offset(frame, "f_back" if old else "previous"),
        "code": offset(frame, "f_code"),
        "name": offset(code, "co_name" if old else "co_qualname"),
        "file": offset(code, "co_filename"),
        "first_line": offset(code, "co_firstlineno"),
        "string_length": offset("PyASCIIObject", "length"),
        "string_state": offset("PyASCIIObject", "state"),
        "ascii_text": value("sizeof(PyASCIIObject)"),
    }


def published_fields() -> dict[str, str]:
    return {
        "first_interpreter": published("runtime_state.interpreters_head"),
        "next_interpreter": published("interpreter_state.next"),
        "first_thread": published("interpreter_state.threads_head"),
        "gil": f"Gil::OfInterpreter({published('interpreter_state.ceval_gil')})",
        "next_thread": published("thread_state.next"),
        "thread_id": published("thread_state.thread_id"),
        "frame_holder": "None",
        "current_frame": published("thread_state.current_frame"),
        "previous_frame": published("interpreter_frame.previous"),
        "code": published("interpreter_frame.executable"),
        "name": published("code_object.qualname"),
        "file": published("code_object.filename"),
        "first_line": published("code_object.firstlineno"),
        "string_length": published("unicode_object.length"),
        "string_state": published("unicode_object.state"),
        "ascii_text": published("unicode_object.asciiobject_size"),
    }


def match_arm(minor: int) -> str:
    fields = fixed_fields(minor) if minor <= 12 else published_fields()
    fields["wide_text"] = value("sizeof(PyCompactUnicodeObject)")
    fields["parks"] = "true" if minor >= 13 else "false"
    lines = [f"            {name}: {text}," for name, text in fields.items()]
    # Fails if a release has inserted a member, or a build has larger objects.
    canary = f"{published('unicode_object.size')} == {value('sizeof(PyUnicodeObject)')}"
    guard = "" if minor <= 12 else f" if {canary}"
    opening = f"        {minor}{guard} => PythonLayout {{"
    return "\n".join([opening, *lines, f"            calls: {calls(minor)},", "        },"])


def evaluate(text: str, minor: int, include: str) -> str:
    """Replaces each C expression with its value under these headers."""
    pattern = re.compile("`([^`]*)`")
    frames = "frameobject" if minor == 10 else "internal/pycore_frame"
    if minor >= 14:
        frames = "internal/pycore_interpframe"
    headers = ["Python", "stddef", "internal/pycore_runtime", "internal/pycore_interp", frames]
    source = "".join(f"#include <{header}.h>\n" for header in headers)
    prints = "".join(f'printf("%zu ", (size_t){found});' for found in pattern.findall(text))
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "layout")
        flags = ["-DPy_BUILD_CORE", f"-I{include}", f"-I{include}/internal", "-o", str(program)]
        source += f"int main(void) {{ {prints} }}"
        subprocess.run(["gcc", *flags, "-xc", "-"], input=source, text=True, check=True)
        values = iter(subprocess.check_output(program, text=True).split())
    return pattern.sub(lambda _: next(values), text)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    question = "import sys, sysconfig; print(sys.version_info.minor, sysconfig.get_path('include'))"
    print(PREAMBLE)
    for python in sys.argv[1:]:
        answer = subprocess.check_output([python, "-c", question], text=True)
        minor, include = answer.strip().split(" ", 1)
        print(evaluate(match_arm(int(minor)), int(minor), include))
    print(ENDING)


if __name__ == "__main__":
    main()
