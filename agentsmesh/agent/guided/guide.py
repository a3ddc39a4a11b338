"""What a duty's script works with: questions to the model, and calls of the role's tools."""

import json
import re
import types
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

from agentsmesh.agent.guided.sources import Sources
from agentsmesh.agent.style import Situation
from agentsmesh.core.chat import Prompt, Reply, ToolCall
from agentsmesh.core.text import clip
from agentsmesh.core.tooling import ToolResult
from agentsmesh.core.values import Json, digest
from agentsmesh.models.pool import LOCAL

_CONVENTIONS_CHARS = 600
_SHORTEST_CHARS = 400


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    background: str
    """What comes before the text, and may be cut if the model has no room for it."""
    form: Prompt
    """All but the user's message."""
    final: bool
    """Whether it gives the answer, and so is still worth asking on the agent's last turn."""

    @property
    def prompt(self) -> Prompt:
        message = {"role": "user", "content": f"{self.background}\n\n{self.text}".strip()}
        return replace(self.form, messages=[*self.form.messages, message])

    def shortened(self) -> "Question | None":
        if len(self.background) <= _SHORTEST_CHARS:
            return None
        return replace(self, background=clip(self.background, len(self.background) // 2))


Step = Question | ToolCall


@types.coroutine
def _take(step: Step) -> Generator[Step, Any, Any]:
    """Suspend the script until the agent loop has taken this step."""
    return (yield step)


class Guide:
    def __init__(self, situation: Situation) -> None:
        self.situation, self.brief = situation, situation.assignment.brief
        self.hurried = False
        """Whether a limit has been reached. Calls then fail, and only a final question gets a reply."""
        self._asked = count()
        self._refused: set[str] = set()

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.situation.around.workspace)

    @property
    def can_prefill(self) -> bool:
        """Whether the model reads a prefill. Others must be told all of it in the question."""
        around = self.situation.around
        return around.link.spec.settings.model_of(around.role).startswith(LOCAL)

    def has(self, tool: str) -> bool:
        return tool not in self._refused and any(own.name == tool for own in self.situation.tools)

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        result: ToolResult = await _take(ToolCall(tool, arguments))
        if tool == "run_shell" and result.content.startswith("Error: "):  # by the role's rules or a person
            self._refused.add(tool)
        return result

    async def ask(self, text: str, *, background: str = "", final: bool = False, **form: Any) -> Reply:
        """`form` holds fields of `Prompt`."""
        place = [self.situation.assignment.key, next(self._asked)]
        seed = int(digest(place)[:7], 16) if form.get("temperature") else 0
        system = [{"role": "system", "content": self._system}] if self._system else []
        reply: Reply = await _take(
            Question(text, background, Prompt(system, seed=seed, **{"temperature": 0, **form}), final)
        )
        return reply

    async def ask_json(self, text: str, schema: Json, **more: Any) -> Json | None:
        """Return the object that the model wrote, or None if it is cut off or lacks a required key."""
        reply = await self.ask(text, schema=schema, **more)
        try:
            found, _ = json.JSONDecoder().raw_decode(reply.text, max(0, reply.text.find("{")))
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) and found.keys() >= set(schema.get("required", ())) else None

    async def ask_code(
        self, text: str, language: str, start: str = "", *, stop: Sequence[str] = (), by_line: bool = False, **more: Any
    ) -> str:
        """Return the code in the reply's first fence, which begins with `start` if the model can be made to.

        Of code that is cut off nothing is returned, or with `by_line` its whole lines.
        """
        fence = max(["```", *re.findall("`{4,}", text)], key=len)
        stops = [f"\n{fence}" if self.can_prefill else f"\n{fence}\n", *stop]
        reply = await self.ask(text, prefill=f"{fence}{language}\n{start}", stop=stops, **more)
        opening = re.search(r"(?m)^[ \t]*(`{3,})[^`\n]*\n", reply.text)
        code, *closed = re.split(rf"(?m)^{opening[1]}", reply.text[opening.end() :]) if opening else [reply.text]
        if reply.cut_off and not closed:
            code = code.rpartition("\n")[0] if by_line else ""
        return code.strip("\n").rstrip()

    async def save(self, path: str, before: str | None, after: str) -> bool:
        """Put a file's new text in place by the smallest edit, and return whether that worked."""
        if before and before.strip() and self.has("edit_file"):
            old, new = _difference(before, after)
            return (await self.call("edit_file", {"path": path, "old": old, "new": new})).ok
        return self.has("write_file") and (await self.call("write_file", {"path": path, "content": after})).ok

    @cached_property
    def _system(self) -> str:
        """The later paragraphs of a team role's prompt are about the tool loop, and would only distract."""
        prompt, conventions = self.situation.around.role.prompt.strip(), self.situation.conventions
        if self.brief.duty != "answer":
            prompt = re.split(r"\n\s*\n", prompt)[0]
        if conventions and self.brief.duty in ("answer", "code", "test"):
            prompt += f"\n\nThe project's conventions:\n{clip(conventions, _CONVENTIONS_CHARS)}"
        return prompt.strip()


def object_of(**properties: Json) -> Json:
    """Return the schema of an object with exactly these keys, which a model writes in this order."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def sentence(chars: int = 200) -> Json:
    return {"type": "string", "maxLength": chars}


def _difference(before: str, after: str) -> tuple[str, str]:
    """Return the lines that differ, with enough of those around them to be found only once."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    tail = next((at for at in range(shortest - head) if old[-1 - at] != new[-1 - at]), shortest - head)
    margin = 1
    while True:
        start, kept = max(0, head - margin), max(0, tail - margin)
        quoted = "".join(old[start : len(old) - kept])
        if (len(quoted.strip().splitlines()) > 1 and before.find(quoted) == before.rfind(quoted)) or quoted == before:
            return quoted, "".join(new[start : len(new) - kept])
        margin *= 2
