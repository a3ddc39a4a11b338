"""Tries versions of a function on examples. Never imported: the project's own Python runs its text in the sandbox.

The argument is JSON with the function's `module`, `owner`, `name` and `source`, `tweaks: [[start, end, text]]` and
`examples: [[call, expected, module]]`. A module is `[root, dotted name]`.
With no tweaks it prints what the source does on each example, and which of its lines ran. Else it prints the tweaks
with which all of them hold.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import json
import math
import os
import signal
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

CALL_S, TWEAKED_CALL_S, SEARCH_S = 2.0, 0.1, 20.0
ON_TRIAL, FIRST_LINE, TRACED_STEPS = "<on trial>", 2, 100_000


class Overdue(BaseException):
    """Not an Exception, so that few of the handlers in the code on trial catch it."""


def interrupt(*_: object) -> None:
    raise Overdue


def outcome(scope: dict[str, Any], call: str, expected: str | None, limit_s: float) -> tuple[str, str]:
    """Return `holds`, `differs`, `raises` or `hangs`, and what was seen."""
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, limit_s, limit_s)  # CPU time, which a busy machine does not stretch
            got = eval(call, scope)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        wanted = got if expected is None else eval(expected)
        is_close = isinstance(got, float) and isinstance(wanted, float) and math.isclose(got, wanted, rel_tol=1e-6)
        return "holds" if expected is None or is_close or got == wanted else "differs", repr(got)[:120]
    except Overdue:
        return "hangs", ""
    except BaseException as error:  # as SystemExit is, and what pytest.raises throws
        return "raises", f"{type(error).__name__}: {error}"[:120]


def traced(scope: dict[str, Any], call: str, expected: str | None) -> tuple[str, str, int]:
    """Add a bit for each line that ran. Only the start of a long call is traced, or it would seem to hang."""
    lines, steps = set(), itertools.count()

    def trace(frame: Any, event: str, _: object) -> Any:
        if next(steps) > TRACED_STEPS:
            sys.settrace(None)
        if frame.f_code.co_filename != ON_TRIAL:
            return None
        if event == "line":
            lines.add(1 << frame.f_lineno - FIRST_LINE)
        return trace

    sys.settrace(trace)
    try:
        return (*outcome(scope, call, expected, CALL_S), sum(lines))
    finally:
        sys.settrace(None)


def scope_of(root: str, module: str) -> dict[str, Any]:
    sys.path.insert(0, str(Path(root).resolve()))
    return vars(importlib.import_module(module))


def install(scope: dict[str, Any], owner: str, name: str, source: str) -> None:
    """Put the source's code into the live function, where every importer and decorator then finds it."""
    made: dict[str, Any] = {}
    text = f"class {owner}:\n{textwrap.indent(source, '    ')}" if owner else f"\n{source}"
    exec(compile(text, ON_TRIAL, "exec"), scope, made)
    holder = scope[owner] if owner else sys.modules[scope["__name__"]]
    live, new = vars(holder)[name], vars(made[owner])[name] if owner else made[name]
    try:
        live = inspect.unwrap(getattr(live, "fget", None) or getattr(live, "__func__", live))
        live.__code__, live.__defaults__, live.__kwdefaults__ = new.__code__, new.__defaults__, new.__kwdefaults__
    except (AttributeError, ValueError):  # it is built in, or hidden in a wrapper
        setattr(holder, name, new)


def attempt(order: dict[str, Any], scratch: str) -> list[Any]:
    sys.path[0], source = str(Path.cwd()), order["source"]
    scope = scope_of(*order["module"])
    examples = [(scope_of(*module), call, expected) for call, expected, module in order["examples"]]
    os.chdir(scratch)  # so that what the function writes does not join the patch
    if not order["tweaks"]:
        install(scope, order["owner"], order["name"], source)
        return [traced(*example) for example in examples]

    def holds(home: dict[str, Any], call: str, expected: str | None) -> bool:
        """A whole test, which has a home of its own, gets more time than one call."""
        return outcome(home, call, expected, TWEAKED_CALL_S if home is scope else CALL_S)[0] == "holds"

    holding = []
    for number, (start, end, text) in enumerate(order["tweaks"]):
        if time.process_time() > SEARCH_S:
            break
        with contextlib.suppress(Exception):  # it is no valid function
            install(scope, order["owner"], order["name"], source[:start] + text + source[end:])
            if all(holds(*example) for example in examples):
                holding.append(number)
    return holding


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, interrupt)
    signal.alarm(60)
    with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("w") as sink, contextlib.redirect_stdout(sink):
        answer = attempt(json.loads(sys.argv[1]), folder)
    print("trial:", json.dumps(answer))
