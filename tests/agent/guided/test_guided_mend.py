import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsmesh.agent.guided.functions import functions_in
from agentsmesh.agent.guided.lines import above, mends

GRADES = '''\
def grade(points):
    """Return the letter."""
    if points >= 90:
        return "A"
    points = round(points)
    if points >= 50:
        return "pass"
    return "F"
'''
MENDED = GRADES.replace('"pass"', '"B"')
CHECKS = ('grade(95) == "A"', 'grade(60) == "B"', 'grade(10) == "F"')


@pytest.fixture
def solve(guided, repo):
    async def run(source, checks, after, replies=None, files=None, **settings):
        tests = "".join(f"def test_{n}():\n    assert {check}\n" for n, check in enumerate(checks))
        repo.commit({"m.py": source, "test_m.py": f"from m import *\n{tests}", **(files or {})})
        async with guided(replies or {}, after=after, test="python -m pytest", **settings) as (team, model):
            result = await team.solve("The tests fail.")
            assert (await team.replay(result.run_id)).patch == result.patch
        if result.patch:
            repo.git("apply", stdin=result.patch.encode())
        return result, repo.read("m.py"), model

    return run


@pytest.mark.parametrize(("indent", "ending"), [("    ", "\n"), ("\t", "\n"), ("    ", "\r\n")])
async def test_the_line_that_only_the_failing_example_runs_is_asked_first_and_alone_changed(solve, indent, ending):
    def typed(text):
        return text.replace("    ", indent).replace("\n", ending)

    written = f'{indent * 2}return "B"\n{indent}else:\n{indent * 2}return "E'
    result, source, model = await solve(typed(GRADES), CHECKS, {"if points >= 50:": written})
    assert (result.verdict, source) == ("verified", typed(MENDED))
    assert result.output["summary"] == "Mended grade at line 7 of m.py."
    [shown] = model.shown
    assert '"pass"' not in shown and not model.asked("function `grade`")


async def test_a_missing_line_is_put_in(solve):
    source = (
        "def total(prices):\n    result = 0\n    for price in prices:\n        price = abs(price)\n    return result\n"
    )
    after = {"price = abs(price)": "        # add it up\n        result += price\n    return 7\n"}
    result, mended, _ = await solve(source, ["total([2, -3]) == 5", "total([7]) == 7"], after)
    assert (result.verdict, mended) == ("verified", source.replace("    return", "        result += price\n    return"))


async def test_a_helper_in_another_file_is_mended_before_its_caller_can_work_around_it(solve, repo):
    source = "from rates import tax\n\n\ndef gross(net):\n    return net + tax(net)\n"
    after = {"def tax(net):": "    return net // 5\n", "def gross(net):": "    return net + net // 5\n"}
    files = {"rates.py": "def tax(net):\n    return 0\n"}
    result, mended, _ = await solve(source, ["gross(100) == 120"], after, files=files)
    assert (result.verdict, mended) == ("verified", source)
    assert repo.read("rates.py") == "def tax(net):\n    return net // 5\n"


async def test_the_caller_of_a_function_that_is_shown_wrong_is_left_alone(solve):
    source = 'def tax(net):\n    """tax(5) => 1"""\n    return 0\n\n\ndef gross(net):\n    return net + tax(net)\n'
    after = {"def gross(net):": "    return net + net // 5\n"}
    _, mended, _ = await solve(source, ["gross(100) == 120"], after, {"`tax`": "```\nreturn net // 5\n```"})
    assert mended == source.replace("return 0", "return net // 5")


async def test_a_test_that_expects_an_exception_can_judge(solve):
    source = "def half(n):\n    return n // 2\n"
    tests = "import pytest\nfrom m import half\ndef test_odd():\n    with pytest.raises(ValueError):\n        half(3)\n"
    check = "    if n % 2:\n        raise ValueError(n)\n"
    after = {"def half(n):": f"{check}    return n / 2\n"}
    _, mended, _ = await solve(source, [], after, files={"test_m.py": f"{tests}    assert half(4) == 2\n"})
    assert mended == source.replace("    return", f"{check}    return")


CART = """\
class Holder:
    def __init__(self, prices):
        self.prices = prices


class Cart(Holder):
    {decorator}
    def total(self):
        super().__init__(list(self.prices))
        return max(self.prices)
"""
SUITES = {
    "pytest": "class TestCart:\n    def test_total(self):\n        assert Cart(range(4)).{use} == 6\n",
    "unittest": (
        "import unittest\nclass Carts(unittest.TestCase):\n    def setUp(self):\n        self.cart = Cart(range(4))\n"
        "    def test_total(self):\n        self.assertEqual(self.cart.{use}, 6)\n"
    ),
}


@pytest.mark.parametrize(
    ("runner", "decorator", "use"), [("pytest", "", "total()"), ("unittest", "@property", "total")]
)
async def test_a_method_is_mended_by_the_tests_that_reach_it(solve, runner, decorator, use):
    source = CART.format(decorator=decorator)
    with_fixture = "def test_other(tmp_path):\n    assert Cart([tmp_path]).prices\n"
    files = {"test_m.py": f"from m import Cart\n{SUITES[runner].format(use=use)}{with_fixture}"}
    after = {"super().__init__(list(self.prices))": "    return sum(self.prices)\n"}
    result, mended, _ = await solve(source, [], after, files=files)
    assert (result.verdict, mended) == ("verified", source.replace("max", "sum"))


async def test_a_passing_test_with_no_literal_example_keeps_a_wrong_line_out(solve):
    source = "def keep(test, items):\n    found = [item for item in items if not test(item)]\n    return found\n"
    after = {"found = [item for item in items if not test(item)]": "    return [1]\n"}
    after["def keep(test, items):"] = "    found = [item for item in items if test(item)]\n"
    _, mended, model = await solve(source, ["keep(bool, [0, 1]) == [1]", "keep(bool, []) == []"], after)
    assert mended == source.replace("not ", "") and len(model.shown) == 2


async def test_a_line_that_breaks_another_example_is_not_taken(solve):
    after = {"if points >= 90:": '        return "B"\n', '"""Return the letter."""': '    return "B"\n'}
    result, source, model = await solve(GRADES, CHECKS, after, {"function `grade`": f"```\n{MENDED}```"})
    assert (result.output["summary"], source) == ("Rewrote grade in m.py.", MENDED)
    assert len(model.shown) == 4


async def test_a_long_function_costs_no_more_than_twelve_questions(solve):
    source = "def count(n):\n" + "    n = int(n)\n" * 200 + "    return n\n"
    result, _, model = await solve(source, ["count(1) == 'one'"], {}, candidates=1, rounds=1)
    assert result.verdict == "rejected" and len(model.shown) == 12


async def test_a_model_that_takes_no_prefill_is_asked_for_the_whole_function(solve):
    replies = {"function `grade`": f"```\n{MENDED}```"}
    _, source, model = await solve(GRADES, CHECKS, {}, replies, model="other", style="guided")
    assert source == MENDED and not model.shown


async def test_a_rewrite_that_never_returns_does_not_reach_the_tests(solve):
    endless = "```\ndef grade(points):\n    while True:\n        points = 1\n```"
    replies = {"`grade`": [endless, f"```\n{MENDED}```"]}
    result, source, _ = await solve(GRADES, CHECKS[1:2], {}, replies, candidates=1, rounds=1)
    assert (result.verdict, source) == ("verified", MENDED)


def versions(source, line, written):
    [function] = functions_in("m.py", source)
    return [tweak.apply(function.source).rstrip() for tweak in mends(function, line, written)]


def test_the_right_half_of_a_line_is_taken_without_the_wrong_half():
    found = versions("def f(a, b):\n    return 'yes' if a or b else 'no'", 1, "    return 'Yes' if a and b else 'No'")
    assert found[0].endswith("'Yes' if a and b else 'No'")
    assert "def f(a, b):\n    return 'Yes' if a or b else 'No'" in found


def test_no_version_leaves_dead_code_or_writes_outside_the_function():
    source = "def f(a):\n    b = a\n    b += 1\n    return b"
    assert versions(source, 1, "    return a\nprint(f(1))") == ["def f(a):\n    return a"]


def test_an_early_return_does_not_take_a_long_function_with_it():
    assert versions("def f(a):\n" + "    a += 1\n" * 20 + "    return a", 1, "    return a") == []


LINES = st.sampled_from(
    ["    b = a", "    if a:", "        b += 1", "    return b", "", "  (", "x = 1", "    # é", '    """']
)


@given(st.integers(2, 7), st.lists(LINES, max_size=5).map("\n".join))
def test_every_version_is_new_valid_and_keeps_what_stands_above(line, written):
    [function] = functions_in("m.py", GRADES)
    found = versions(GRADES, line, written)
    assert len({ast.dump(ast.parse(text)) for text in [GRADES, *found]}) == len(found) + 1
    assert all(text.startswith(above(function, line).rstrip()) for text in found)
