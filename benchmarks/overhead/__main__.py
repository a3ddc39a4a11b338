"""Framework overhead, side by side. Install `peers.txt` in an environment of its own, and give its Python."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

HERE = Path(__file__).parent
OURS = ("agentsmesh", "agentsmesh_litellm", "bare")
PEERS = ("agno", "autogen", "langgraph")
QUIET = {"AGNO_TELEMETRY": "false", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
WARM_UP_STEPS = 3


class Bench:
    def __init__(self, port, peers_python):
        self.address, self.peers_python = f"http://127.0.0.1:{port}", peers_python

    def output_of(self, script, name, *args, folder):
        python = sys.executable if name in OURS else self.peers_python
        env = {"PATH": os.environ["PATH"], "HOME": folder, "AGENTSMESH_HOME": folder, "OPENAI_API_KEY": "none", **QUIET}
        command = [python, HERE / script, name, *map(str, args)]
        return subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE, timeout=600).stdout

    def job(self, name, steps, *, latency_s=0, warm_ups=1, runs=1, at_once=1):
        """Run the job in a fresh process, and check that it really made every request."""
        with tempfile.TemporaryDirectory() as folder:
            started, goal = time.time(), f"{steps} {latency_s}"
            printed = self.output_of(
                "contenders.py", name, f"{self.address}/v1", goal, warm_ups, runs, at_once, folder=folder
            )
            stored = sum(path.stat().st_size for path in Path(folder).glob("*.db*"))
        with urllib.request.urlopen(f"{self.address}/tally") as response:
            tally = json.load(response)
        assert tally["requests"] == warm_ups * WARM_UP_STEPS + runs * at_once * steps, (name, tally)
        return json.loads(printed.splitlines()[-1]) | {"start_s": tally["first"] - started, "bytes": stored}

    def message_us(self, name):
        with tempfile.TemporaryDirectory() as folder:
            return 1e6 * float(self.output_of("buses.py", name, folder=folder))


def cases(bench, names):
    yield "CPU a step, 10 steps (ms)", names, lambda name: bench.job(name, 10, runs=30)["cpu_s"] / 0.3
    yield "CPU a step, 100 steps (ms)", names, lambda name: bench.job(name, 100, runs=3)["cpu_s"] / 0.3
    at_once = {"latency_s": 0.1, "at_once": 200}
    yield (
        "200 runs at once, 10 steps, 100 ms of latency (s)",
        names,
        lambda name: bench.job(name, 10, **at_once)["wall_s"],
    )
    yield "Process start to first request (s)", names, lambda name: bench.job(name, 1, warm_ups=0)["start_s"]
    yield "One bus message (µs)", ("agentsmesh", "autogen"), bench.message_us

    def stored_mb(name):
        return bench.job(name.replace("langgraph", "langgraph_sqlite"), 100, warm_ups=0)["bytes"] / 1e6

    yield "Stored after 100 steps (MB)", ("agentsmesh", "langgraph"), stored_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python", type=os.path.abspath)
    parser.add_argument("--repeats", type=int, default=7, help="Each figure is the median of so many, taken in turns.")
    parser.add_argument("--only", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    args = parser.parse_args()
    with subprocess.Popen([sys.executable, HERE / "server.py"], stdout=subprocess.PIPE) as server:
        try:
            bench = Bench(int(server.stdout.readline()), args.peers_python)
            print("| Case |", " | ".join(args.only), "| Ours ÷ best peer |\n" + "|---" * (len(args.only) + 2) + "|")
            for title, names, measure in cases(bench, args.only):
                turns = [{name: measure(name) for name in names if name in args.only} for _ in range(args.repeats)]
                medians = {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}
                best = min((medians[name] for name in PEERS if name in medians), default=None)
                cells = [f"{medians[name]:.3g}" if name in medians else "" for name in args.only]
                ratio = f"{medians['agentsmesh'] / best:.2f}" if best and "agentsmesh" in medians else ""
                print(f"| {title} |", " | ".join(cells), f"| {ratio} |", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
