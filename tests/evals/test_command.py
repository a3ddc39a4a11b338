import shutil
import signal
import threading

import pytest

from agentsmesh.evals.archives import read_archive
from agentsmesh.evals.suite import load_suite
from tests.support.scripted import plays, says, writes
from tests.support.shop import BUGGY, EMPTIES_THE_CART, GOAL, TEST, unit_tests
from tests.support.user import API_KEY

FITTED = "def total(items):\n    return 13 if len(items) == 2 else 5\n"
DIFF = "--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+x = 1\n"


def test_a_regression_is_found_task_by_task(user, cast, cart, write_suite, tmp_path):
    suite, (good, bad) = write_suite(cart()), (tmp_path / name for name in ("good.jsonl", "bad.jsonl"))
    first = user.json("eval", suite, "--results", good, *user.flags(), "--price", "coder=1,1")
    assert (first["exit"], first["summary"]["solved"], first["summary"]["verified_wrong"]) == (0, 1, 0)
    assert first["summary"]["usage"]["calls"] == len(cast.requests)
    assert first["by_prompt"][f"coder@{first['tasks'][0]['prompts']['coder']}"]["tool_calls"]["write_file"] == 1
    cast.play(coder=writes({"cart.py": FITTED}))
    second = user.run("eval", suite, "--results", bad, *user.flags())
    assert "Solved: 0 of 1 (0%; 95% interval 0% to 79%)\nVerified but wrong: 1 of 1" in second.stdout
    worse = user.run("eval", "compare", good, bad)
    assert worse.returncode == 1 and "REGRESSED  cart" in worse.stdout
    better = user.json("eval", "compare", bad, good)
    assert (better["exit"], better["improved"]) == (0, ["cart"])


def test_a_failed_run_becomes_a_case_that_outlives_it(user, cast, repo, tmp_path):
    repo.write({"notes.txt": f"The key is {API_KEY}.\n", ".env": "PLAIN=hush\n", "logo.png": b"\x89\0\xff"})
    cast.play(coder=writes({"cart.py": FITTED}))
    assert user.solve()["verdict"] == "verified"
    repo.write({"test_more.py": unit_tests(unseen="total([(7, 3)]) == 21")})
    suite = tmp_path / "cases" / "suite.yaml"
    added = user.run("eval", "add", "last", suite, "--id", "fitted", "--hidden", "test_more.py")
    assert added.returncode == 0, added.stderr
    files = read_archive(suite.parent / "suite.files" / "fitted.tar.gz")
    assert sorted(files) == ["cart.py", "logo.png", "notes.txt", "test_cart.py"]
    assert files["logo.png"].data == b"\x89\0\xff" and b"[redacted:" in files["notes.txt"].data
    user.run("prune", "--older-than", "0s")
    shutil.rmtree(repo.path)
    [task] = user.json("eval", suite, *user.flags(), cwd=tmp_path)["tasks"]
    assert task["misses"] == ["Hidden tests fail: test_more.Total.test_unseen."]


def test_a_review_joins_a_suite_whose_text_stays(user, repo, tmp_path):
    head = b"# Ours\r\ntasks:\r\n  - {id: one, goal: Go., expect: {verdict: verified}}\r\n"
    suite = tmp_path / "suite.yaml"
    suite.write_bytes(head + b"description: Last.")
    repo.write({"cart.py": EMPTIES_THE_CART})
    assert user.review()["verdict"] == "approved"
    user.run("eval", "add", "last", suite, "--id", "missed", "--defect", "cart.py:4")
    written = suite.read_bytes()
    assert written.startswith(head) and written.endswith(b"\r\ndescription: Last.")
    assert load_suite(suite).tasks[1].files["cart.py"] == BUGGY
    again = user.run("eval", "add", "last", suite, "--id", "missed")
    assert again.returncode == 2 and "has the id 'missed' too" in again.stderr and suite.read_bytes() == written
    report = user.json("eval", suite, "--task", "missed", *user.flags())
    assert report["summary"]["catch"] == {"defects": 1, "found": 0, "false_alarms": 0}


@pytest.mark.parametrize(
    ("flags", "advice"), [((), "same command again to go on"), (("--fresh",), "same command again, without --fresh,")]
)
def test_ctrl_c_reports_what_is_finished(user, write_suite, flags, advice):
    asked, released = threading.Event(), threading.Event()
    user.role("quick", plays(says("42")), tools=[])
    user.role("slow", lambda request: asked.set() or (released.wait(60) and says("42")), tools=[])
    suite = write_suite(*({"id": r, "role": r, "goal": "Add.", "expect": {"output": "42"}} for r in ("quick", "slow")))
    process = user.start("eval", suite, *flags, *user.flags())
    assert asked.wait(60)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    released.set()
    assert process.returncode == 130 and "Finished: 1 of 2 tasks" in out and advice in err
    assert user.json("eval", suite, *user.flags())["summary"]["solved"] == 2


def test_a_hidden_file_that_the_command_never_runs_is_refused(user, cast, repo, tmp_path):
    cast.play(coder=writes({"cart.py": FITTED}))
    run = user.json("solve", GOAL, "--test", f"{TEST} test_cart", *user.flags())["run_id"]
    repo.write({"test_more.py": unit_tests(unseen="total([(7, 3)]) == 21")})
    blind, seeing = tmp_path / "blind.yaml", tmp_path / "seeing.yaml"
    user.run("eval", "add", run, blind, "--hidden", "test_more.py")
    refused = user.run("eval", blind, *user.flags())
    assert refused.returncode == 2 and "test_more.py, so it runs no hidden test" in refused.stderr
    user.run("eval", "add", run, seeing, "--hidden", "test_more.py", "--hidden-test", f"{TEST} test_more")
    assert user.json("eval", seeing, *user.flags())["summary"]["verified_wrong"] == 1


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"role": "codr"}, "Did you mean 'coder'?"),
        ({"scenario": "slove"}, "Did you mean 'solve'?"),
        ({"hidden": {"paths": ["tset_*.py"]}}, "fits none of the task's files"),
        ({"hidden": None, "patch": "fix.diff"}, "the text of a diff"),
        ({"hidden": None, "patch": DIFF, "expect": {"findings": [{"path": "crat.py"}]}}, "'crat.py' in `expect"),
        ({"hidden": None, "patch": DIFF, "expect": {"findings": [{"lines": [9, 2]}]}}, "first and then the last"),
    ],
)
def test_a_dry_run_finds_a_mistyped_task(user, cast, cart, write_suite, keys, said):
    checked = user.run("eval", write_suite(cart(**keys)), "--dry-run", *user.flags())
    assert checked.returncode == 2 and said in checked.stderr and not cast.requests


def test_a_misspelt_tool_does_not_count_as_unused(user, cart, write_suite):
    refused = user.run("eval", write_suite(cart(expect={"tools": {"unused": ["run_shel"]}})), *user.flags())
    assert refused.returncode == 2 and "Did you mean 'run_shell'?" in refused.stderr


def test_the_built_in_suite_is_sound_and_takes_no_case(user, repo):
    assert user.run("eval", "basics", "--dry-run", *user.flags()).returncode == 0
    refused = user.run("eval", "add", "last", "basics")
    assert refused.returncode == 2 and "built-in suite" in refused.stderr and not (repo.path / "basics").exists()


def test_a_dry_run_knows_a_built_in_script(user, cart, write_suite):
    assert user.run("eval", write_suite(cart(scenario="holidays")), "--dry-run", *user.flags()).returncode == 0
