"""Puts the page together. Outside text reaches it only through the template's escaping, or as JSON."""

import base64
import hashlib
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agentsmesh.core.text import clip, count, headline
from agentsmesh.journal.store import RunRow
from agentsmesh.scenario.history import History
from agentsmesh.views.redaction import redactor_for
from agentsmesh.views.report.candidates import contests_of
from agentsmesh.views.report.diffs import Differ, pin_findings
from agentsmesh.views.report.evidence import disputes_of, spending_of, unmet_tests
from agentsmesh.views.report.graphs import graphs_of
from agentsmesh.views.report.steps import place_of, steps_of
from agentsmesh.views.report.timeline import timeline_of
from agentsmesh.views.story import Story
from agentsmesh.views.text import plain
from agentsmesh.views.wording import as_text, dollars, duration, tone

_DIFF_LINES = 20_000
_HUES = 8


async def render_report(history: History, run: RunRow) -> str:
    """Return the page of a run, whether it has ended or not. The journal is redacted already; snapshots are not."""
    result, spec, story = await history.result(run), history.store.spec(run), Story(history.store.events(run))
    redactor = redactor_for(Path(spec["repo"]), spec["settings"]["env"], spec["settings"]["env_file"])
    differ = Differ(history.snapshots(run) if result.base else None, redactor)
    shown = spec["start"] if result.status != "done" and result.snapshot == result.base else result.snapshot
    diff = await differ.between(result.base, shown, _DIFF_LINES)
    pin_findings(diff, result.findings)
    places = {key: number for number, key in enumerate(story.events)}
    roles = dict.fromkeys([*(agent.role for agent in story.agents.values()), *story.by_role])
    style, script = _asset("report.css"), _asset("report.js")
    page = _environment().get_template("page.html")
    return page.render(
        run=run,
        title=redactor.text(run.title),
        started=f"{datetime.fromtimestamp(run.created, UTC):%Y-%m-%d %H:%M} UTC",
        inputs={name: value for name, value in spec["inputs"].items() if value not in ("", run.title)},
        result=result,
        outcome=result.verdict or history.status(run),
        story=story,
        unmet=unmet_tests(story, result),
        disputes=disputes_of(story, result),
        spending=spending_of(story),
        timeline=timeline_of(story),
        graphs=graphs_of(story, spec["scenario"].get("steps", ())),
        contests=await contests_of(story, differ, result.snapshot),
        diff=diff,
        steps=steps_of(story, places),
        places=places,
        hues={role: f"hue{number % _HUES}" for number, role in enumerate(roles)},
        style=style,
        script=script,
        policy=_policy(style, script),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (as_text, clip, count, dollars, duration, headline, place_of, tone)
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters["grouped"] = "{:,}".format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def _visible(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 3)
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


def _policy(style: str, script: str) -> str:
    """Let the page's own style and script work, and nothing else run or load."""
    own = [f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'" for text in (style, script)]
    return f"default-src 'none'; style-src {own[0]}; script-src {own[1]}; base-uri 'none'; form-action 'none'"
