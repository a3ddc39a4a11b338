"""An eval's figures, for a terminal."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import click

from agentsmesh.core.text import count
from agentsmesh.evals.scoring import Score
from agentsmesh.evals.summary import Comparison, Summary, by_prompt, summarise
from agentsmesh.views.text import plain


def print_progress(score: Score) -> None:
    click.echo(plain(f"Finished {score.task} in {score.seconds:.0f} s."), err=True)


def print_report(scores: Collection[Score], planned: int) -> None:
    for score in scores:
        head = f"{'solved' if score.solved else 'FAILED'}  {score.task}  ({score.ending}, run {score.run_id})"
        click.echo(plain("\n        ".join([head, *score.misses])))
    lines = [f"Finished: {len(scores)} of {planned} tasks"] if len(scores) < planned else []
    if scores:
        lines += _figures(summarise(scores))
    prompts = defaultdict(list)
    for name, summary in by_prompt(scores).items():
        calls = f"{count(sum(summary.tool_calls.values()), 'tool call')}, {sum(summary.tool_errors.values())} failed"
        prompts[f"{summary.solved} of {summary.tasks} solved, {_cost(summary)}, {calls}"].append(name)
    lines += [f"Tasks run with {', '.join(names)}: {figures}" for figures, names in prompts.items()]
    click.echo(plain("\n".join(["", *lines])))


def print_comparison(comparison: Comparison, left_out: Collection[str]) -> None:
    lines = [f"REGRESSED  {task}" for task in comparison.regressed]
    lines += [f"improved   {task}" for task in comparison.improved]
    for side, summary in (("A", comparison.before), ("B", comparison.after)):
        lines += [f"{side}:", *(f"  {line}" for line in _figures(summary))]
    if left_out:
        lines.append(f"Left out, as only one side has them or they differ: {', '.join(left_out)}")
    counts = f"{len(comparison.regressed)} regressed, {len(comparison.improved)} improved"
    lines.append(f"{counts} (sign test: p = {comparison.chance:.2g}).")
    click.echo(plain("\n".join(lines)))


def _figures(summary: Summary) -> Iterator[str]:
    low, high = summary.interval
    share = f"{summary.solved / summary.tasks:.0%}; 95% interval {low:.0%} to {high:.0%}"
    yield f"Solved: {summary.solved} of {summary.tasks} ({share})"
    if summary.verified:
        yield f"Verified but wrong: {summary.verified_wrong} of {summary.verified}"
    if catch := summary.catch:
        yield f"Reviews: {catch.found} of {catch.defects} defects found, {count(catch.false_alarms, 'false alarm')}"
    yield f"Used: {_cost(summary)}"
    if summary.tool_calls:
        errors = {name: f" ({times} failed)" for name, times in summary.tool_errors.items()}
        uses = (f"{name} {times}{errors.get(name, '')}" for name, times in sorted(summary.tool_calls.items()))
        yield f"Tools: {', '.join(uses)}"


def _cost(summary: Summary) -> str:
    dollars = "cost unknown" if summary.usage.cost_usd is None else f"${summary.usage.cost_usd:.4f}"
    return f"{summary.usage.tokens:,} tokens, {dollars}, {summary.seconds:.0f} s"
