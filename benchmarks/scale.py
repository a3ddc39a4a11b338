"""Times the commands on large repositories and long runs, with a scripted model: `python -m benchmarks.scale`."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.soak import user_of
from tests.support.scripted import by_cue, calls, plays, says, step_of, submits, writes
from tests.support.shop import BUGGY, FIXED, GOAL, fixing_cast
from tests.support.user import COMMAND

TEST = "grep -q '[*]' cart.py"
"""It takes no time, so that the figures are of everything but the tests."""

WORKTREE, FIRST, AGAIN, FURTHER = (
    "`git worktree add`",
    "`solve`, the first time",
    "`solve`, again",
    "A further candidate",
)

_MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, ending, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(ending), time.perf_counter() - started, usage.ru_maxrss / 1024)
"""
"""Run in a small process of its own, since a child's peak memory starts at its parent's."""


def timed(user, *args, status=0):
    """Return the seconds and the peak megabytes of one command."""
    os.sync()  # so that it does not pay for what an earlier one wrote
    command = [sys.executable, "-c", _MEASURE, COMMAND, *map(str, args)]
    done = subprocess.run(command, cwd=user.repo.path, env=user.env, stdin=subprocess.DEVNULL, capture_output=True)
    ending, seconds, megabytes = map(float, done.stdout.split())
    assert ending == status, done.stderr
    return seconds, megabytes


def row(title, figures):
    cells = (f"{seconds:.2f} s" + (f", {megabytes:.0f} MB" if megabytes else "") for seconds, megabytes in figures)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def source_files(count):
    chance = random.Random(count)
    for number in range(count):
        lines = (f"value_{line} = {chance.getrandbits(40)}\n" for line in range(chance.randrange(10, 150)))
        yield f"src/p{number % 37}/q{number // 37 % 41}/m{number}.py", "".join(lines)


def on_repository(count):
    looks = (calls("search_code", query="def total"), calls("read_file", path="cart.py"))
    fixes = plays(*looks, calls("write_file", path="cart.py", content=FIXED), calls("run_tests"), submits(summary="."))
    cast = fixing_cast()
    with user_of(cast) as user:
        user.repo.git("config", "gc.auto", "0")
        user.repo.commit(dict(source_files(count)))
        user.repo.git("repack", "-adq")
        os.sync()
        started = time.perf_counter()
        user.repo.git("worktree", "add", "-q", "--detach", str(Path(user.roles).with_name("worktree")))
        figures = {WORKTREE: (time.perf_counter() - started, 0)}
        solve = ("solve", GOAL, "--test", TEST, "--rounds", 1, "--candidates", 9, *user.flags())
        cast.play(coder=fixes)
        figures[FIRST] = timed(user, *solve)
        figures[AGAIN] = timed(user, *solve)
        failing = {
            f"Try {n}.": writes({"cart.py": f"{BUGGY}# {n}\n"}, summary=f"Try {n + 1}.") for n in range(7, 0, -1)
        }
        cast.play(coder=by_cue({"Try 8.": fixes, **failing}, writes({"cart.py": BUGGY + "\n"}, summary="Try 1.")))
        figures[FURTHER] = ((timed(user, *solve)[0] - figures[AGAIN][0]) / 8, 0)
        figures["`show`"] = timed(user, "show", "last")
        figures["`report`"] = timed(user, "report", "last", "-o", user.roles / "report.html")
        user.repo.write({"cart.py": FIXED})
        figures["`review`"] = timed(user, "review", "--test", TEST, *user.flags())
    return figures


def on_run(events):
    steps = events // 2 - 4

    def script(request):
        step = step_of(request)
        last = calls("list_files") if step == steps else says("Done.")
        return calls("calculator", expression=f"{step} ** 40") if step < steps else last

    with user_of(fixing_cast()) as user:
        keys = {"tools": ["calculator", "list_files"], "permissions": {"confirm": ["list_files"]}}
        user.role("clerk", script, limits={"steps": events}, **keys)
        figures = {"`ask`": timed(user, "ask", "clerk", "Count.", *user.flags(), status=3)}
        user.run("approve", "last")
        figures["`resume`"] = timed(user, "resume", "last")
        figures["`show`"] = timed(user, "show", "last")
        figures["`report`"] = timed(user, "report", "last", "-o", user.roles / "report.html")
    return figures


def median(runs, title):
    return tuple(map(statistics.median, zip(*(run[title] for run in runs), strict=True)))


def print_ratios(size, runs):
    """Each run's figures are divided by its own `git worktree add`."""
    print(f"\n| At {size:,} files, ÷ {WORKTREE} | Median | Each run |\n|---|---|---|")
    for title in (FIRST, AGAIN, FURTHER):
        ratios = sorted(run[title][0] / run[WORKTREE][0] for run in runs)
        print(f"| {title} | {statistics.median(ratios):.2f} | {', '.join(f'{ratio:.2f}' for ratio in ratios)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="*", default=[50, 5000, 50_000])
    parser.add_argument("--events", type=int, nargs="*", default=[100, 10_000])
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    for unit, sizes, measure in (("files", args.files, on_repository), ("events", args.events, on_run)):
        # Each repeat starts from nothing: a new repository, and a new state folder.
        if columns := [[measure(size) for _ in range(args.repeats)] for size in sizes]:
            print("\n| |", " | ".join(f"{size:,} {unit}" for size in sizes), "|\n" + "|---" * (len(sizes) + 1) + "|")
            for title in columns[0][0]:
                row(title, (median(runs, title) for runs in columns))
            if measure is on_repository:
                print_ratios(sizes[-1], columns[-1])


if __name__ == "__main__":
    main()
