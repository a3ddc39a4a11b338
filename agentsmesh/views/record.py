"""A run's steps for `show`: a list in which each has a number, and the whole record of any one."""

from collections.abc import Iterator

from agentsmesh.core.chat import Usage
from agentsmesh.core.errors import ConfigError
from agentsmesh.core.events import Event
from agentsmesh.core.text import count
from agentsmesh.core.values import Json
from agentsmesh.views.lines import BLANK, BOLD, CODE, DIM, Line, Span, block, label, line, section
from agentsmesh.views.narration import stopwatch, told
from agentsmesh.views.story import Story
from agentsmesh.views.story_parts import Agent
from agentsmesh.views.wording import as_text, duration, spending

LISTED_STEPS = 300
"""A longer run is listed without its agents' calls, and then cut short, unless all of it is asked for."""


def step_lines(story: Story, everything: bool = False) -> list[Line]:
    """Each assignment is followed by its calls and its report, however its agent took turns with others."""
    owned = {event.key for agent in story.agents.values() for event in _own_events(agent)}
    folded = not everything and len(owned) > LISTED_STEPS
    lines: list[Line] = []
    for key, event in story.events.items():
        if key not in owned and (parts := told(event, story)):
            lines.append(_step(event, (event.actor, BOLD), " ", *parts))
        if key in story.agents and not folded:
            lines += _calls(story, story.agents[key])
    if not everything and (folded or len(lines) > 2 * LISTED_STEPS):
        lines[LISTED_STEPS:] = [line(("Some steps are left out. --all lists them.", DIM), lead="  ")]
    return section("Steps (--step N shows one in full)", lines)


def spending_lines(story: Story) -> list[Line]:
    column = 4 + max(map(len, [*story.by_role, *story.by_tool]), default=0)
    roles = sorted(story.by_role.items(), key=lambda item: -item[1].usage.tokens)
    by_role = (
        line(f"{spending(spent.usage)}, {duration(spent.seconds)}", lead=label(f"  {role}", column, ""))
        for role, spent in roles
    )
    by_tool = (
        line(
            f"{count(use.calls, 'call')}, {use.failed} failed, {duration(use.seconds)}",
            lead=label(f"  {name}", column, ""),
        )
        for name, use in story.by_tool.items()
    )
    return [*section("By role", by_role), *section("By tool", by_tool)]


def find_step(story: Story, handle: str) -> Event:
    """Return the event with this number or key."""
    numbered = (event for event in story.events.values() if str(event.seq) == handle)
    if event := story.events.get(handle) or next(numbered, None):
        return event
    raise ConfigError(
        f"This run has no step {handle!r}. Give a number from 1 to {len(story.events)}, or an event's key."
    )


def step_record(story: Story, event: Event) -> Json:
    """Return an event as it is stored, but a model call with its whole prompt in place of what was new in it."""
    whole = {"prompt": story.prompt(event.key)} if event.key in story.turns else {}
    return event.as_json() | {"data": event.data | whole}


def record_lines(story: Story, event: Event) -> Iterator[Line]:
    data = step_record(story, event)["data"]
    took = f", took {duration(event.seconds)}" if event.seconds else ""
    yield line((f"Step {event.seq}: {event.kind}", BOLD), f" by {event.actor} at {stopwatch(event.clock)}{took}")
    yield line((event.key, DIM))
    if event.kind == "model":
        yield from _model_call(data)
        return
    for name, value in (data.pop("result", {}) | data).items():
        text = as_text(value)
        yield from _part(name, text) if "\n" in text.strip() else block(text, (f"{name}: ", BOLD))
    if agent := story.agents.get(event.key):
        yield from section("Its steps", _calls(story, agent))


def _own_events(agent: Agent) -> list[Event]:
    return [*agent.calls, agent.report] if agent.report else agent.calls


def _calls(story: Story, agent: Agent) -> Iterator[Line]:
    for event in _own_events(agent):
        tokens = f"  {count(Usage(**event.data['usage']).tokens, 'token')}" if event.kind == "model" else ""
        yield _step(event, "  ", *told(event, story), (tokens, DIM))


def _step(event: Event, *parts: str | Span) -> Line:
    return line(*parts, lead=(f"{event.seq:>5} {stopwatch(event.clock):>5}  ", DIM))


def _model_call(data: Json) -> Iterator[Line]:
    prompt, usage = data["prompt"], Usage(**data["usage"])
    yield line(f"{data['model']}: {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    if prompt["tools"]:
        yield line(
            ("Tools: ", BOLD), ", ".join(tool["name"] for tool in prompt["tools"]), (" (--json has their schemas)", DIM)
        )
    for message in prompt["messages"]:
        yield from _part(message["role"], as_text(message.get("content") or ""))
        for call in message.get("tool_calls") or ():
            yield from block(f"{call['function']['name']} {as_text(call['function']['arguments'])}", style=CODE)
    for name in ("schema", "prefill"):
        yield from _part(name, as_text(prompt[name])) if name in prompt else ()
    if "too_long" in data:
        yield from _part("no reply", data["too_long"])
        return
    yield from _part("reply (cut off)" if data["reply"]["cut_off"] else "reply", data["reply"]["text"])
    for call in data["reply"]["calls"]:
        yield from block(f"{call['name']} {as_text(call['arguments'])}", style=CODE)


def _part(title: str, text: str) -> Iterator[Line]:
    yield BLANK
    yield line((f"── {title} ──", BOLD))
    yield from block(text) if text else ()
