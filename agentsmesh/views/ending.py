"""How a run ended: what was done, the evidence, the remaining risks, the cost and the next command."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from agentsmesh.core.evidence import FileReview, TestSummary
from agentsmesh.core.result import Result
from agentsmesh.core.text import count, some
from agentsmesh.views.findings import finding_lines, finding_spans, ruling_lines
from agentsmesh.views.lines import BAD, BLANK, CODE, DIM, GOOD, WARN, Line, block, label, line, section, write
from agentsmesh.views.markdown import open_findings
from agentsmesh.views.text import plain
from agentsmesh.views.wording import as_text, duration, request_lines, spending, tone

_NAMES = 10
"""A longer list of tests or files ends in a count. `show` gives it whole."""
_MEANINGS = {
    "verified": "Tests that failed now pass, none broke, and no serious finding stands.",
    "approved": "No serious finding stands.",
}


def print_ending(result: Result) -> None:
    """A verdict on code goes to standard output. Any other run leaves that stream to its answer alone."""
    if _judges_code(result):
        return write(ending_lines(result), sys.stdout)
    if result.output is not None and result.status == "done":
        print(plain(as_text(result.as_json()["output"])), flush=True)
        result = result.model_copy(update={"output": None})
    return write(ending_lines(result), sys.stderr)


def ending_lines(result: Result, whole: bool = False) -> list[Line]:
    """With `whole`, no list is shortened, and findings that are closed keep their evidence."""
    if result.is_review:
        result = result.model_copy(update={"output": None})  # it is the findings again
    limit = sys.maxsize if whole else _NAMES
    closed = [finding for finding in result.findings if finding.state != "open"]
    in_brief = (line(*finding_spans(finding), lead="  ") for finding in closed)
    in_full = (
        one for f in closed for one in (*finding_lines(f), line((f.state, GOOD), lead=label("    Now", 14, DIM)))
    )
    standing = [one for finding in open_findings(result) for one in (BLANK, *finding_lines(finding))]
    return [
        *section("Open findings", standing[1:]),
        *section("Findings fixed or dismissed", in_full if whole else in_brief),
        *section("Rulings", (one for ruling in result.rulings for one in ruling_lines(ruling))),
        *(one for request in result.approvals for one in (BLANK, *request_lines(request))),
        BLANK,
        *_summary(result, limit),
    ]


def _judges_code(result: Result) -> bool:
    on_code = result.tests or result.files or result.verdict in ("verified", "accepted", "unverified")
    return bool(result.verdict and (on_code or result.output is None))


def _summary(result: Result, limit: int) -> Iterator[Line]:
    """This comes last, so that it is what stays on the screen."""
    word = result.verdict or result.status
    yield line((word.replace("_", " ").upper(), f"bold {tone(word)}"), (f"  run {result.run_id}".rstrip(), DIM))
    if reason := result.reason or _MEANINGS.get(word):
        yield from block(reason, "  ")
    if said := _said(result.as_json()["output"]):
        yield from block(said, label("  Said"))
    yield from _listed("Patch", _changes(result.patch), limit) if result.patch else ()
    yield from _tests(result.tests, limit) if result.tests else ()
    yield from _files(result.files, limit) if result.files else ()
    for number, risk in enumerate(result.risks):
        yield from block(risk, label("" if number else "  Risks"), WARN)
    if result.run_id:
        yield line(f"{spending(result.usage)}, {duration(result.seconds)}", lead=label("  Cost"))
        for number, (command, note) in enumerate(_next_commands(result)):
            yield line(
                (f"agentsmesh {command}", CODE), (note and f"  # {note}", DIM), lead=label("" if number else "  Next")
            )


def _said(output: Any) -> str:
    if isinstance(output, dict) and isinstance(output.get("summary"), str):
        output = output["summary"]
    return "" if output is None else as_text(output).strip()


def _listed(name: str, items: Sequence[str], limit: int) -> Iterator[Line]:
    for number, item in enumerate(items[:limit]):
        yield line(item, lead=label("" if number else f"  {name}"))
    if len(items) > limit:
        yield line((f"and {len(items) - limit:,} more", DIM), lead=label(""))


def _changes(patch: str) -> list[str]:
    """Return each file of a patch with its added and removed lines."""
    changes = []
    for part in re.split(r"(?m)^diff --git ", patch)[1:]:
        head, _, hunks = part.partition("\n@@")
        names = head.partition("\n")[0]
        renamed = re.findall(r"(?m)^rename (?:from|to) (.*)", head)
        name = " -> ".join(renamed) or names[len(names) // 2 + 1 :].replace("b/", "", 1)
        added, removed = hunks.count("\n+"), hunks.count("\n-")
        changes.append(f"{name}  +{added} -{removed}" if hunks else name)
    return changes


def _tests(tests: TestSummary, limit: int) -> Iterator[Line]:
    groups = (
        ("fixed", tests.fixed, GOOD),
        ("broken", tests.broken, BAD),
        ("failing", tests.failing, BAD),
        ("excused", tests.out_of_scope, WARN),
        ("flaky", tests.flaky, WARN),
    )
    totals = f"{tests.ran:,} ran, {len(tests.fixed):,} fixed, {len(tests.broken):,} broken"
    yield line(totals, (f"  ({tests.command})", DIM), lead=label("  Tests"))
    for word, names, style in groups:
        shown = [*names[:limit], *([f"and {len(names) - limit:,} more"] if len(names) > limit else [])]
        yield from (line(name, lead=label(f"{'':10}{word}", 18, style)) for name in shown)


def _files(files: Sequence[FileReview], limit: int) -> Iterator[Line]:
    by_cause: defaultdict[str | None, list[str]] = defaultdict(list)
    for file in files:
        by_cause[file.skipped].append(file.path if file.change == "modified" else f"{file.path} ({file.change})")
    reviewed = by_cause.pop(None, [])
    names = (f": {some(reviewed, limit)}" if reviewed else "", DIM)
    yield line(f"{len(reviewed):,} of {count(len(files), 'file')} reviewed", names, lead=label("  Files"))
    for cause, skipped in by_cause.items():
        yield line((f"{len(skipped):,} skipped, {cause}", WARN), f": {some(skipped, limit)}", lead=label(""))


def _next_commands(result: Result) -> Iterator[tuple[str, str]]:
    run = result.run_id
    for request in result.approvals:
        yes, no = ("uphold", "dismiss") if request.tool == "ruling" else ("", "")
        yield f"approve {run} {request.id}{' --answer TEXT' if request.question else ''}", yes
        yield f"deny {run} {request.id} --comment TEXT", no
    if result.status != "done":
        flag = re.search(r"--max-\w+", result.reason or "")
        yield f"resume {run}" + (f" {flag[0]} N" if flag else ""), ""
    if result.patch:
        yield f"show {run} --patch", "" if result.status == "done" else "the best so far"
    if result.patch and result.verdict == "rejected":
        yield f'solve --from {run} "FEEDBACK"', "go on from this patch"
    elif result.patch and result.status == "done":
        yield f"apply {run}", "or with --branch NAME"
    elif not result.approvals:
        yield f"show {run}", "every step, and every list in full"
