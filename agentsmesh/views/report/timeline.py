"""Lays out agents and checks in lanes. Horizontal positions are percentages of the run's working time."""

import math
from dataclasses import dataclass, field

from agentsmesh.core.events import Event
from agentsmesh.core.messages import CHECKS, MANAGER
from agentsmesh.core.text import count
from agentsmesh.views.report.steps import gist, place_of, went_wrong
from agentsmesh.views.story import Story
from agentsmesh.views.story_parts import Agent, began
from agentsmesh.views.wording import duration

_OWN_LANES = 40
"""With more agents than this, those of one role that never overlap share a lane."""
_THINNEST = 0.15
_TICKS = 8
_DECISIONS = ("plan", "candidate", "merge", "ruling", "approval")


@dataclass(frozen=True, slots=True)
class Bar:
    key: str
    kind: str
    """agent, model, tool, check or decision."""
    x: float
    width: float
    title: str
    failed: bool


@dataclass(slots=True)
class Lane:
    number: int
    role: str
    detail: str
    bars: list[Bar] = field(default_factory=list)
    busy_until: float = 0.0


@dataclass(frozen=True, slots=True)
class Arrow:
    key: str
    kind: str
    """assignment or report."""
    x: float
    source: int
    target: int
    title: str


class Timeline:
    def __init__(self, story: Story) -> None:
        self._story, self.seconds = story, max(story.clock, 0.001)
        self.crowded = len(story.agents) > _OWN_LANES
        self.lanes = [Lane(0, MANAGER, "assigns and decides", busy_until=math.inf)]
        self.arrows: list[Arrow] = []
        self._lane_of: dict[str, Lane] = {}

    @property
    def ticks(self) -> list[tuple[float, str]]:
        rough = self.seconds / _TICKS
        unit = 3600 if rough >= 3600 else 60 if rough >= 60 else 1
        magnitude = unit * 10 ** math.floor(math.log10(rough / unit))
        step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= rough)
        moments = (step * number for number in range(math.ceil(0.96 * self.seconds / step)))
        return [(self._x(moment), f"{moment:g}s" if moment < 60 else duration(moment)) for moment in moments]

    def start_of(self, agent: Agent) -> float:
        """In a crowd most agents first wait for their turn, which takes up no lane."""
        return began(agent.calls[0]) if self.crowded and agent.calls else agent.start

    def add_agent(self, agent: Agent) -> None:
        start, end = self.start_of(agent), agent.report.clock if agent.report else self.seconds
        if self.crowded:
            lane = self._free_lane(agent.role, start) or self._new_lane(agent.role, "one agent after another")
        else:
            lane = self._new_lane(agent.role, place_of(agent.key).rpartition("/task/")[2])
        lane.busy_until, self._lane_of[agent.key] = end, lane
        title = f"{agent.role} at {agent.key}: {duration(end - start)}, {count(agent.usage.tokens, 'token')}"
        failed = bool(agent.report and agent.report.data["stopped"])
        lane.bars.append(self._bar(agent.key, "agent", start, end, title, failed))
        lane.bars += (self._effect(call, "tool" if call.kind == "tool" else "model") for call in agent.calls)
        sender = self._lane_of.get(agent.parent.key, self.lanes[0]).number if agent.parent else 0
        self._arrow(self._story.events[agent.key], sender, lane.number)
        if agent.report:
            self._arrow(agent.report, lane.number, sender)

    def add_check(self, event: Event) -> None:
        lane = self._free_lane(CHECKS, began(event)) or self._new_lane(CHECKS, "tests and proofs")
        lane.busy_until = event.clock
        lane.bars.append(self._effect(event, "check"))

    def add_decision(self, event: Event) -> None:
        self.lanes[0].bars.append(self._effect(event, "decision"))

    def _free_lane(self, role: str, start: float) -> Lane | None:
        return next((lane for lane in self.lanes if lane.role == role and lane.busy_until <= start), None)

    def _new_lane(self, role: str, detail: str) -> Lane:
        self.lanes.append(Lane(len(self.lanes), role, detail))
        return self.lanes[-1]

    def _arrow(self, event: Event, source: int, target: int) -> None:
        title = gist(event, self._story)
        self.arrows.append(Arrow(event.key, event.kind, self._x(event.clock), source, target, title))

    def _effect(self, event: Event, kind: str) -> Bar:
        return self._bar(event.key, kind, began(event), event.clock, gist(event, self._story), went_wrong(event))

    def _bar(self, key: str, kind: str, start: float, end: float, title: str, failed: bool) -> Bar:
        return Bar(key, kind, self._x(start), max(_THINNEST, self._x(end - start)), title, failed)

    def _x(self, moment: float) -> float:
        return 100 * moment / self.seconds


def timeline_of(story: Story) -> Timeline:
    timeline = Timeline(story)
    for agent in sorted(story.agents.values(), key=timeline.start_of):
        timeline.add_agent(agent)
    for event in sorted((event for event in story.events.values() if event.kind == "check"), key=began):
        timeline.add_check(event)
    for event in story.events.values():
        if event.kind in _DECISIONS:
            timeline.add_decision(event)
    return timeline
