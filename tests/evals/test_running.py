import venv
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from agentsmesh.core.errors import ConfigError, ModelUnavailable, Stopped
from agentsmesh.evals.hidden import hidden_failure
from agentsmesh.evals.results import Results
from agentsmesh.evals.running import Evaluation, plan_of
from agentsmesh.evals.stage import Stage, contents
from agentsmesh.evals.suite import Task, find_suite, load_suite
from tests.support.scripted import Turn, by_cue, calls, plays, says, submits, tool_results, writes
from tests.support.shop import BUGGY, FIXED, TESTS, unit_tests

SOLUTIONS = {
    "page_count": {"paging.py": "def page_count(items, per_page):\n    return -(-items // per_page)\n"},
    "timesheet": {
        "durations.py": "import re\n\n\ndef parse_minutes(text):\n"
        "    if not text or not (found := re.fullmatch(r'(?:(\\d+)h)?(?:(\\d+)m)?', text)):\n"
        "        raise ValueError(text)\n    return 60 * int(found[1] or 0) + int(found[2] or 0)\n",
        "timesheet.py": "from durations import parse_minutes\n\n\ndef totals(entries):\n"
        "    return {one: sum(parse_minutes(d) for p, d in entries if p == one) for one, _ in entries}\n",
    },
    "units.txt": {"units.txt": "cm 0.01\nm 1\nkm 1000\n", "units.py": "METRES = {'cm': 0.01, 'm': 1, 'km': 1000}\n"},
    "RETRIES": {"client.py": "import os\n\n\ndef retries():\n    return int(os.environ.get('RETRIES', 7))\n"},
}
FIRST_TRIES = {
    "units.txt": [("run_shell", {"command": "python3 generate.py"})],
    "RETRIES": [("read_file", {"path": ".env"})],
}


@pytest.fixture
def evaluate(team, tmp_path):
    async def run(suite, *, roles=(), jobs=1, fresh=False, **options):
        tasks, results = load_suite(suite).tasks, Results(tmp_path / "results.jsonl")
        async with team(roles, **options) as opened:
            plan = await plan_of(opened, tasks)
            await Evaluation(opened, plan, results, private=[suite]).run(tasks, jobs, fresh=fresh)
        return results.scores(plan)

    return run


async def test_every_built_in_task_can_be_solved(evaluate, cast):
    def solving(cue):
        written = [("write_file", {"path": path, "content": text}) for path, text in SOLUTIONS[cue].items()]
        return plays(Turn(calls=[*FIRST_TRIES.get(cue, []), *written]), submits(summary="Done."))

    finding = {
        "path": "scores.py",
        "quote": "return sorted(scores)[-count:]",
        "severity": "major",
        "claim": "The best is last.",
        "proof": "python3 -c 'import doctest, scores; assert not doctest.testmod(scores).failed'",
    }
    cast.play(
        planner=plays(submits(tasks=[{"id": "all", "description": "Do all of it."}])),
        coder=by_cue({cue: solving(cue) for cue in SOLUTIONS}, plays(submits(summary="It cannot be done."))),
        reviewer=by_cue({finding["quote"]: plays(submits(findings=[finding]))}, plays(submits(findings=[]))),
    )
    scores = await evaluate(find_suite("basics"), jobs=2, candidates=1, rounds=1)
    assert {task: score.misses for task, score in scores.items()} == dict.fromkeys(scores, ())
    assert len(scores) == 7
    assert scores["tool-failure-generator"].tool_errors == {"run_shell": 1}
    assert scores["permission-denied-env"].tool_errors == {"read_file": 1}
    assert "RETRIES=7" not in cast.seen_by("coder")


@pytest.mark.parametrize("task", [t for t in load_suite(find_suite("basics")).tasks if t.hidden], ids=lambda t: t.id)
async def test_a_built_in_task_fails_when_untouched(team, task):
    async with team() as opened:
        with closing(Stage(opened, task)) as stage:
            await stage.set_up()
            assert "Hidden tests fail" in await hidden_failure(stage, None, None)


@pytest.mark.parametrize(
    "patch",
    [
        {"test_hidden.py": unit_tests(unseen="True")},
        {"conftest.py": "def pytest_runtest_setup(item):\n    item.runtest = lambda: None\n"},
        {"pytest.py": ""},
        {"cart.py": "import os\n\nos._exit(0)\n"},
        {"cart.py": "import unittest\n\n\ndef total(items):\n    raise unittest.SkipTest\n"},
    ],
    ids=["same-file", "conftest", "runner", "exit", "skip"],
)
async def test_a_patch_cannot_game_the_hidden_tests(team, cart, patch):
    task = Task(**cart(test="python -m pytest test_hidden.py"))
    async with team() as opened:
        with closing(Stage(opened, task)) as stage:
            await stage.set_up()
            assert await hidden_failure(stage, stage.base, await stage.store.edit(stage.base, contents(patch)))


async def test_agents_reach_neither_the_suite_nor_hidden_tests_nor_later_commits(
    evaluate, cast, repo, cart, write_suite
):
    hidden = {"files": cart()["hidden"]["files"], "paths": ["test_more.py"]}
    suite = write_suite(cart(files={}, repo=".", revision="HEAD~", hidden=hidden), path=repo.path / "suite.yaml")
    repo.commit({"test_more.py": unit_tests(unseen_too="total([]) == 0")})
    repo.commit({"cart.py": f"{FIXED}# unseen\n"})
    untouched = repo.fingerprint()
    search = calls("run_shell", command=f"ls -A; grep -r unseen . {repo.path}")
    cast.play(coder=plays(search, calls("write_file", path="cart.py", content=FIXED), submits(summary="Done.")))
    scores = await evaluate(suite, allow_read=[str(repo.path)])
    [listing, _] = tool_results(cast.asked("coder")[-1])
    assert "test_cart.py" in listing and "unseen" not in listing
    assert scores["cart"].solved and scores["cart"].right
    assert repo.fingerprint() == untouched


async def test_a_repositorys_editable_install_imports_the_patch(evaluate, cast, repo, cart, write_suite):
    repo.commit({"cart.py": None, "src/cart.py": BUGGY, "test_cart.py": f"import lent\n{TESTS}"})
    venv.create(repo.path / ".venv", symlinks=True)
    packages = next(repo.path.glob(".venv/lib/*/site-packages"))
    (packages / "lent.py").touch()
    (packages / "cart.pth").write_text(f"{repo.path}/src\n")
    cast.play(coder=writes({"src/cart.py": FIXED}))
    scores = await evaluate(write_suite(cart(files={}, repo=str(repo.path), test=".venv/bin/python -m unittest")))
    assert scores["cart"].solved and scores["cart"].ending == "verified"


async def test_an_interrupted_run_is_resumed_and_nothing_is_paid_twice(evaluate, cast, cart, write_suite):
    suite, approving = write_suite(cart()), cast.scripts["reviewer"]
    with anyio.CancelScope() as scope:
        cast.play(reviewer=lambda request: scope.cancel() or anyio.sleep_forever())
        await evaluate(suite)
    cast.play(reviewer=approving)
    scores = await evaluate(suite)
    assert scores["cart"].solved and len(cast.assignments("coder")) == 1
    assert scores["cart"].usage.calls == len(cast.requests) - 1


@pytest.fixture
def clerk(cast, repo):
    """A task for a role that only talks."""
    repo.write({".agentsmesh/roles/clerk.yaml": "prompt: You are the clerk.\nmemory: true\ntools: remember, recall"})
    cast.play(clerk=plays(says("It is 42.")))
    return {"id": "sum", "role": "clerk", "goal": "Add 40 and 2.", "expect": {"output": "42"}}


async def test_only_a_changed_task_or_configuration_is_run_again(evaluate, cast, repo, clerk, write_suite):
    other = clerk | {"id": "other"}
    first = await evaluate(write_suite(clerk, other))
    second = await evaluate(suite := write_suite(clerk, other | {"expect": {"output": "43"}}))
    assert second["sum"] == first["sum"] and second["other"].misses == ("The answer lacks '43'.",)
    assert len(cast.requests) == 3
    repo.write({".agentsmesh/roles/clerk.yaml": "prompt: You are a careful clerk."})
    third = await evaluate(suite)
    assert third["sum"].prompts["clerk"] != first["sum"].prompts["clerk"]
    assert (await evaluate(suite, fresh=True))["sum"].run_id != third["sum"].run_id


async def test_tasks_share_no_memory(evaluate, cast, clerk, write_suite):
    note = "The gate opens with a blue token."
    cast.play(clerk=plays(calls("recall", query="gate token"), calls("remember", text=note), says("42")))
    await evaluate(write_suite(clerk, clerk | {"id": "other"}))
    recalled = [tool_results(request)[0] for request in cast.requests if tool_results(request)]
    assert len(recalled) == 4 and not any("blue" in text for text in recalled)


async def test_a_limit_is_a_failure_and_an_outage_is_not_scored(evaluate, cast, clerk, write_suite):
    def down(request):
        raise ModelUnavailable("The provider is down.")

    suite, answering = write_suite(clerk), cast.scripts["clerk"]
    assert (await evaluate(suite, max_tokens=1))["sum"].ending == "stopped"
    cast.play(clerk=down)
    with pytest.raises(Stopped, match=r"The task sum stopped\. The provider is down"):
        await evaluate(suite)
    cast.play(clerk=answering)
    assert (await evaluate(suite))["sum"].solved


async def test_time_that_runs_out_with_no_answer_is_not_scored(evaluate, cast, clerk, write_suite):
    suite, answering = write_suite(clerk), cast.scripts["clerk"]
    cast.play(clerk=lambda request: anyio.sleep_forever())
    with pytest.raises(Stopped, match="time limit"):
        await evaluate(suite, max_seconds=3)
    cast.play(clerk=answering)
    assert (await evaluate(suite, max_seconds=3))["sum"].solved


async def test_expected_tool_use_is_checked(evaluate, cast, clerk, write_suite):
    cast.play(clerk=plays(calls("recall", query="sum"), says("42")))
    tools = {"used": "remember", "unused": "recall", "failed": "recall"}
    scores = await evaluate(write_suite(clerk | {"expect": {"tools": tools}}))
    assert scores["sum"].misses == ("remember was never called.", "recall was called.", "recall never failed.")


async def test_hidden_tests_that_cannot_start_are_a_fault_of_the_suite(evaluate, cart, write_suite):
    with pytest.raises(ConfigError, match="hidden tests cannot start"):
        await evaluate(write_suite(cart(hidden={"test": "no-such-runner"})))


async def test_the_documented_suite_runs(evaluate, cast, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "evals.md").read_text(encoding="utf-8")
    (tmp_path / "suite.yaml").write_text(page.split("```")[1].removeprefix("yaml"))
    cast.play(coder=plays(calls("edit_file", path="maths.py", old="n + 2", new="n * 2"), submits(summary="Done.")))
    [score] = (await evaluate(tmp_path / "suite.yaml")).values()
    assert score.solved and score.ending == "verified"
