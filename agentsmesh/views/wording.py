"""The words and colours that every terminal view gives to the same facts."""

import json
from collections.abc import Iterator
from typing import Any

from agentsmesh.core.approvals import Request
from agentsmesh.core.chat import Usage
from agentsmesh.core.text import count
from agentsmesh.views.lines import BAD, BOLD, CODE, DIM, GOOD, WARN, Line, Span, block, label, line
from agentsmesh.views.text import plain

_GOOD = ("verified", "accepted", "approved", "done", "fixed", "merged", "low")
_BAD = ("rejected", "changes_requested", "failed", "blocker", "major", "unresolved", "high", "critical")


def tone(word: str) -> str:
    """Return the colour of a verdict, a status, a severity or a risk."""
    return GOOD if word in _GOOD else BAD if word in _BAD else WARN


def toned(word: str) -> Span:
    return word.replace("_", " "), tone(word)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.1f}s" if seconds < 10 else f"{rest}s"
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def spending(usage: Usage) -> str:
    cost = "price unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    return f"{count(usage.calls, 'model call')}, {count(usage.tokens, 'token')}, {cost}"


def as_text(value: Any) -> str:
    """Return text as it is, and anything else as JSON that is still valid once it is made safe to print."""
    if isinstance(value, str):
        return value
    readable = json.dumps(value, indent=2, ensure_ascii=False)
    return readable if plain(readable) == readable else json.dumps(value, indent=2)


def request_lines(request: Request) -> Iterator[Line]:
    """Yield all that a person must know to answer. Nothing is shortened, since the answer is bound to all of it."""
    name = (f"  {request.id}", DIM)
    if request.question is not None:
        yield line((f"{request.role} asks", BOLD), name)
        yield from block(request.question, "  ")
    elif request.tool == "ruling":
        yield line((f"An objection needs your ruling: {request.arguments['subject']}", BOLD), name)
        yield from block(request.reason, "  ")
    else:
        yield line((f"{request.role} wants to call {request.tool}", BOLD), name)
        for key, value in request.arguments.items():
            yield from block(as_text(value), (f"    {key}: ", DIM), CODE)
        yield from block(request.reason or "None given.", label("  Reason"))
        yield line(toned(request.risk), lead=label("  Risk"))
