"""Small helpers for text that goes to a model or a person."""

import re
from collections.abc import Sequence


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a text that is longer than `limit` characters."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 5
    return f"{text[:head]}\n[... {len(text) - limit:,} characters left out ...]\n{text[len(text) - limit + head :]}"


def headline(text: str, limit: int = 100) -> str:
    """Return the first line of a text that is not blank, shortened."""
    line = text.lstrip()[: limit + 1].partition("\n")[0].rstrip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fenced(text: str, language: str = "") -> str:
    """Put text in a Markdown code fence that it cannot close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}"


def lines_of(text: str) -> list[str]:
    """Split at line feeds only, as git counts lines, and keep the line ends."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def some(names: Sequence[str], limit: int = 5) -> str:
    """Join the first few names, and count the rest."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
