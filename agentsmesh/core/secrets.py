"""Keeps keys and credential-shaped text out of journals, prompts and reports."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

MARK = "[redacted:"
SHORTEST_SECRET = 8
_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_CLEAN_TEXTS, _CLEAN_CHARS = 128, 4096
_PLAIN = frozenset((int, float, bool, type(None)))
_PLACEHOLDER = r"\[redacted:[0-9a-f]{8}\]"
_SECRET_NAME = r"(?i)(API_?KEY|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIAL|ACCESS_KEY|PRIVATE_KEY)(_|$)"
_SECRET_KEYS = ("key", "secret", "token", "password", "passwd")
_PAGING = "".join(f"(?<!{word})(?<!{word}_)" for word in ("page", "next", "continuation", "sync", "pagination"))
"""Such a token is a position in a list, which an agent must be able to send back."""
_RANDOM = r"(?=[\w+/=-]{0,200}\d)(?=[\w+/=-]{0,200}[A-Za-z])"

# A pattern is compiled and run only on text that holds one of its lower-case hints. Its last group is the secret.
_SHAPES: tuple[tuple[tuple[str, ...], str], ...] = (
    (("sk-",), rf"(?<![\w-])(sk-{_RANDOM}[\w-]{{16,}})"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\b((?:gh[pousr]|github_pat)_\w{20,})"),
    (("glpat-", "xox", "pypi-"), r"\b(glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|pypi-[\w-]{50,})"),
    (("akia", "asia"), r"\b(A[KS]IA[0-9A-Z]{16})\b"),
    (("aiza",), r"\b(AIza[\w-]{35})"),
    (("k_live_", "k_test_", "hf_", "npm_", "gsk_"), r"\b((?:[sr]k_live|[sr]k_test|hf|npm|gsk)_[A-Za-z0-9]{20,})\b"),
    (("eyj",), r"(?<![\w-])(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"),
    (("private key",), r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){40,16000})"),
    (("://",), r"://[^\s/:@'\"]{0,100}:(?![$%{<\[])([^\s/@'\"]{3,200})@"),
    (("bearer ",), rf"(?i)\bbearer ({_RANDOM}[\w.+/=-]{{20,}})"),
    (
        ("key", "secret", "token", "passw"),
        rf"(?i)(?:(?:api|access|secret|private)[_-]?key|secret|{_PAGING}token|passw(?:or)?d)"
        r"[\"']?(?: ?[=:] ?| is )[\"']?"
        rf"({_RANDOM}(?![a-z\d]+(?:_[a-z\d]+){{2}})[\w+/=-]{{16,}})(?![\w+/=(\[-]|\.\w)",
    ),
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _placeholder(secret: str) -> str:
    return f"{MARK}{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:8]}]"


class Redactor:
    """Replaces known secrets, and anything shaped like a credential, by a placeholder that names it by its hash."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: list[str] = []
        self.learn(secrets)

    @classmethod
    def of_environment(cls, environ: Mapping[str, str]) -> "Redactor":
        """Know the value of every variable whose name says that it is a secret, unless it is a plain word or a path."""
        named = (environ[name] for name in environ if _compiled(_SECRET_NAME).search(name))
        return cls(value for value in named if not (value.isalpha() and value.islower()) and not value.startswith("/"))

    def learn(self, secrets: Iterable[str]) -> None:
        known = {*self._known, *(secret for secret in secrets if len(secret) >= SHORTEST_SECRET)}
        self._known = sorted(known, key=len, reverse=True)
        hints = [*(hint for hints, _ in _SHAPES for hint in hints), *(secret.lower() for secret in known)]
        self._hint = re.compile("|".join(map(re.escape, hints)))  # one search clears most texts
        self._clean: set[str] = set()
        """Short texts that hold no secret. Each passes several times, on its way to the journal and to the model."""

    def text(self, text: str) -> str:
        if len(text) < SHORTEST_SECRET or text in (clean := self._clean):
            return text
        found = list(self._find(text)) if self._hint.search(text.lower()) else ()
        for secret in found:
            text = text.replace(*secret)
        if not found and len(text) <= _CLEAN_CHARS:
            if len(clean) >= _CLEAN_TEXTS:
                clean.clear()
            clean.add(text)
        return text

    def so_far(self, text: str) -> str:
        """Redact a text that is still arriving, and hold back an end that may be the start of a secret."""
        text = self.text(text).rstrip(_WORD_CHARACTERS)
        begun = (size for secret in self._known for size in range(len(secret)) if text.endswith(secret[:size]))
        return text[: len(text) - max(begun, default=0)]

    def data(self, value: T) -> T:
        """Redact every string in something that JSON can hold, apart from the keys of its objects."""
        result: Any = value
        if isinstance(value, dict):
            result = dict(value)
            for key, item in value.items():
                if isinstance(item, str):
                    if len(item) >= SHORTEST_SECRET:
                        result[key] = self._under(key, item)
                elif type(item) not in _PLAIN:
                    result[key] = self.data(item)
        elif isinstance(value, str):
            result = self.text(value)
        elif isinstance(value, (list, tuple)):
            result = [self.data(item) for item in value]
        return result  # type: ignore[no-any-return]

    def restore(self, text: str, original: str) -> str | None:
        """Undo the redaction of `original` in a text made from it. Return None if a placeholder has no source."""
        if MARK not in text:
            return text
        for real, redacted in reversed(list(self._find(original))):
            # The placeholder alone, as the model may have moved it away from the words around it.
            head = redacted.index(MARK)
            tail = len(redacted) - redacted.index("]", head) - 1
            text = text.replace(redacted[head : len(redacted) - tail], real[head : len(real) - tail])
        return text if all(left in original for left in _compiled(_PLACEHOLDER).findall(text)) else None

    def _under(self, key: object, value: str) -> str:
        """A key such as `api_key` makes a secret of its value, as it does in text."""
        if isinstance(key, str) and key.lower().endswith(_SECRET_KEYS):
            return self.text(f"{key}={value}").removeprefix(f"{key}=")
        return self.text(value)

    def _find(self, text: str) -> Iterator[tuple[str, str]]:
        """Yield each stretch of text that holds a secret, with what replaces it."""
        for secret in self._known:
            if secret in text:
                yield secret, _placeholder(secret)
        lower = text.lower()
        for hints, pattern in _SHAPES:
            for hint in hints:
                if hint in lower:
                    for match in _compiled(pattern).finditer(text):
                        if MARK not in match[1]:
                            before, after = text[match.start() : match.start(1)], text[match.end(1) : match.end()]
                            yield match[0], before + _placeholder(match[1]) + after
                    break
