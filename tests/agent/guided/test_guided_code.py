import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsmesh.agent.guided.examples import asserted, documented
from agentsmesh.agent.guided.functions import functions_in
from agentsmesh.agent.guided.guide import _difference
from agentsmesh.agent.guided.splicing import splice
from agentsmesh.agent.guided.suspects import take_turn
from agentsmesh.agent.guided.tweaks import tweaks
from agentsmesh.tools.editing import replace

FILE = '''\
"""Areas."""

import os


def other():
    return 1


@cached
def area(radius: float) -> float:
    """The area."""
    return radius


LAST = 1
'''


def spliced(code):
    return splice(FILE, functions_in("a.py", FILE)[1], code)


@pytest.mark.parametrize(
    "code",
    [
        "def area(radius):\n    return 3 * radius",
        'def area(radius):\n  """Other words."""\n  return 3 * radius',
        "    def area(radius):\n        return 3 * radius",
        "return 3 * radius",
        "def circle_area(radius):\n    return 3 * radius",
        "import json\n\ndef other():\n    return 2\n\ndef area(radius):\n    return 3 * radius\n\nprint(area(1))",
        "def area(radius):\n    return 3 * radius\n\nThis function's result is the area.",
    ],
)
def test_only_the_body_changes_whatever_the_slip(code):
    assert spliced(code) == FILE.replace("return radius", "return 3 * radius")


@pytest.mark.parametrize(
    "body", ["return (radius)  # same", "return (", "pass", "return unknown(radius)", '"""Only words."""']
)
def test_a_useless_version_is_refused(body):
    assert spliced(f"def area(radius):\n    {body}") is None


def test_imports_and_helpers_that_the_body_needs_come_along():
    helper = "def square(x):\n    return math.pow(x, 2)\n"
    edited = spliced(f"from math import pi, tau\n{helper}def area(radius):\n    return pi * square(radius)")
    assert "import os\nfrom math import pi\nimport math\n" in edited and f"{helper}\n\n@cached\n" in edited


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.js", "export const add = async (a, b) => {\n  if (a) { return '}'; }\n};"),
        ("a.ts", "add(a: number, b: number): number {\n  return a;\n}"),
        ("a.go", "func (s *Sum) add(a int) (int, error) {\n\treturn a, nil\n}"),
        ("a.rs", "pub fn add<T>(a: T) -> Option<T> {\n    match a { _ => None }\n}"),
        ("a.java", "public static int add(int a,\n    int b)\n{\n    return a;\n}"),
    ],
)
def test_functions_are_found_in_languages_with_braces(path, code):
    [function] = functions_in(path, f"x;\n\n// Adds.\n{code}\n\nrun(1);\n")
    assert (function.name, function.source, function.doc) == ("add", code, "// Adds.\n")


@pytest.mark.parametrize(
    ("text", "example"),
    [
        (">>> f(1, ')')\n[1,2]", "f(1, ')') == [1, 2]"),
        ("f(1) => true", "f(1) == True"),
        ("`f(n=1)` should return `'a b'`, not 3.", "f(n=1) == 'a b'"),
        ("f(1) == 2.5  # a remark", "f(1) == 2.5"),
        ("Say:\n  * f(1) => 2", "f(1) == 2"),
        ("3 * f(1) == 6", None),
        ("f(n) == 2", None),
        ("f(1) == 2 * f(0)", None),
        (">>> len(f(1))\n2", None),
        (">>> x = f(1)\n2", None),
        (">>> f(1)\n[1, ...]", None),
        ("f(1) returns 2, but should return 3", "f(1) == 3"),
        ("f(1) gives 2 instead of 3.", "f(1) == 3"),
    ],
)
def test_examples_are_read_from_prose(text, example):
    assert list(map(str, documented("f", text))) == ([example] if example else [])


def test_examples_are_read_from_tests():
    code = "assert f(1) == 2\nassert not m.f(2)\nself.assertEqual(4, f(3))\nassert f(x) == 1\nassert g(1) == 1"
    assert list(map(str, asserted("f", code))) == ["f(1) == 2", "f(2) == False", "f(3) == 4"]


def test_tweaks_undo_the_usual_slips_and_keep_the_rest():
    source = "def f(é, n):\n    for i in range(n):\n        é += (i) * 2  # twice\n    return max(é, n)"
    versions = {tweak.apply(source) for tweak in tweaks(source)}
    for old, new in [("+=", "-="), (") * 2", ") + 2"), ("2", "3"), ("range(n)", "range(n + 1)"), ("max", "min")]:
        assert source.replace(old, new) in versions
    assert source not in versions


def test_attempts_are_shared_out_by_suspicion():
    turns = [take_turn({"likely": 4, "less": 2}, turn) for turn in range(1, 5)]
    assert turns == [("likely", 0), ("less", 0), ("likely", 1), ("likely", 2)]


LINES = st.lists(st.sampled_from(["a\n", "b\n", "  a\n", "\n", "c"]), max_size=12).map("".join)


@given(LINES.filter(str.strip), LINES)
def test_the_smallest_edit_gives_exactly_the_new_text(before, after):
    assert replace(before, *_difference(before, after)) == after
