"""Tells an event in one line."""

from collections.abc import Callable

from agentsmesh.core.events import Event
from agentsmesh.core.evidence import CheckResult, Finding, Ruling
from agentsmesh.core.text import count, headline, some
from agentsmesh.core.values import Json
from agentsmesh.views.findings import finding_spans, ruling_spans
from agentsmesh.views.lines import BAD, BOLD, CODE, DIM, GOOD, WARN, Line, Span, line
from agentsmesh.views.story import Story
from agentsmesh.views.story_parts import Task
from agentsmesh.views.wording import as_text, toned

Parts = tuple[str | Span, ...]


def stopwatch(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def stamp(clock: float) -> Span:
    return f"{stopwatch(clock):>5} ", DIM


def narrate(event: Event, story: Story) -> Line | None:
    """Return the line of an event that is news to someone who follows a run. It is the story's latest."""
    submits = event.kind == "tool" and event.data["name"] == "submit" and event.data["ok"]  # its report follows
    parts = () if event.kind == "model" or submits else told(event, story)
    return line((event.actor, BOLD), " ", *parts, lead=stamp(story.clock)) if parts else None


def told(event: Event, story: Story) -> Parts:
    """Return what an event's actor did, or nothing for mere book-keeping."""
    if event.kind == "check":
        return _check(event.data, next(iter(story.events.values())).snapshot)  # a run starts on its base
    if event.kind == "assignment":
        return _assignment(event.data, task_at(story, event.key))
    tell = _TELLERS.get(event.kind)
    return tell(event.data) if tell else ()


def task_at(story: Story, key: str) -> Task | None:
    """Return the task of a plan that a place belongs to."""
    plans = (story.plans[key[:at]] for at in reversed(range(len(key))) if key[at] == "/" and key[:at] in story.plans)
    return next((task for plan in plans for task in plan.tasks.values() if key.startswith(f"{task.key}/")), None)


def _assignment(data: Json, task: Task | None) -> Parts:
    if task and data["duty"] in ("code", "answer"):
        return "-> ", (data["role"], BOLD), f" (task {task.id}): {headline(task.description)}"
    gist = next((row for row in data["task"][:2000].split("\n") if row.strip() and not row.startswith("#")), "")
    return "-> ", (data["role"], BOLD), f" ({data['duty']}): {headline(gist)}"


def _report(data: Json) -> Parts:
    if data["stopped"]:
        return "stops: ", (headline(data["stopped"]), WARN)
    match data["output"]:
        case {"tasks": list(tasks)}:
            said = count(len(tasks), "task")
        case {"findings": list(findings)}:
            said = count(len(findings), "finding")
        case {"summary": str(said)} | {"decision": str(said)} | {"content": str(said)}:
            pass
        case other:
            said = " ".join(as_text(other)[:400].split())
    return (f"reports: {headline(said)}",)


def _model(data: Json) -> Parts:
    if "too_long" in data:
        return (("finds its prompt too long", WARN),)
    reply = data["reply"]
    called = some([call["name"] for call in reply["calls"]], 3)
    if called:
        return (f"calls {called}",)
    prefill = data["prompt"].get("prefill", "")
    written = reply["text"].removeprefix(prefill[: prefill.rfind("\n") + 1])  # from the line that the model finished
    return (f"says: {headline(written)}",)


def _tool(data: Json) -> Parts:
    return (data["name"], CODE), ": ", (headline(data["summary"]), "" if data["ok"] else WARN)


def _check(data: Json, base: str | None) -> Parts:
    result = CheckResult(**data["result"])
    if result.timed_out or not result.started:
        outcome = "timed out" if result.timed_out else "did not start"
    elif result.runner:
        outcome = f"{len(result.passed):,} passed, {len(result.failed):,} failed"
    else:
        outcome = f"exit {result.exit_code}"
    where = "the base" if data["snapshot"] == base else f"tree {data['snapshot'][:7]}"
    style = GOOD if not result.exit_code else WARN if data["snapshot"] == base else BAD
    return f"{where}{' again' if data['repeat'] else ''}: ", (outcome, style), (f"  {headline(result.command)}", DIM)


def _candidate(data: Json) -> Parts:
    outcome = ("passes", GOOD) if data["passes"] else (headline(data["shortfall"] or "falls short", 160), WARN)
    return f"weighs candidate {data['candidate']}, round {data['round']}: ", outcome


def _step_ended(data: Json) -> Parts:
    word = data.get("verdict") or ("skipped" if data["status"] == "skipped" else None if data["ok"] else "failed")
    return (f"ends step {data['id']}: ", toned(word)) if word else ()


def _answer(data: Json) -> Parts:
    said = f": {headline(data['text'])}" if data["text"] else ""
    return ("says yes", GOOD) if data["approved"] else ("says no", WARN), said


_TELLERS: dict[str, Callable[[Json], Parts]] = {
    "report": _report,
    "model": _model,
    "model.failed": lambda data: ((f"gets no reply from {data['model']}", WARN),),
    "tool": _tool,
    "plan": lambda data: (f"takes the plan: {some([task['id'] for task in data['tasks']], 8)}",),
    "task": lambda data: () if data["status"] == "running" else (f"ends task {data['id']}: ", toned(data["status"])),
    "candidate": _candidate,
    "merge": lambda data: ((f"meets conflicts in {some(data['conflicts'])}", WARN),) if data["conflicts"] else (),
    "blind_tests": lambda data: (f"keeps {len(data['kept'])} of {count(len(data['written']), 'new test file')}",),
    "finding": lambda data: ("files ", *finding_spans(Finding(**data))),
    "ruling": lambda data: ("rules: ", *ruling_spans(Ruling(**data)), (f"  {headline(data['reason'])}", DIM)),
    "approval": lambda data: ((f"waits for a person: {data['tool']} ({data['id']})", WARN),),
    "answer": _answer,
    "step.ended": _step_ended,
}
