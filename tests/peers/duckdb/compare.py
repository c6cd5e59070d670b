#!/usr/bin/env python3
"""The `pipeline` command beside DuckDB, on one core. It needs Linux and GNU time, and installs DuckDB under the target folder.

usage: compare.py [WORKLOAD]...
"""
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
WORK = HERE.parent / "target" / "duckdb"
PIPELINE = ROOT / "target" / "release" / "pipeline"
EVENTS, ROUNDS = 2_000_000, 7
COLUMNS = "{user: 'VARCHAR', time: 'TIMESTAMP', status: 'INTEGER', path: 'VARCHAR', amount: 'INTEGER'}"
TIMED_SQL = """
import duckdb, sys, time
connection = duckdb.connect(config={'threads': 1})
start = time.perf_counter()
connection.execute(sys.argv[1])
print(time.perf_counter() - start)
"""


def lines(path):
    with open(path) as file:
        return [json.loads(line) for line in file]


def query(text):
    return lambda events: [PIPELINE, "query", text, events]


def workflow(*options):
    def command(events):
        for old in WORK.glob("state.db*"):
            old.unlink()
        (WORK / "flow.toml").write_text((HERE / "flow.toml").read_text().replace("events.jsonl", events.name))
        return [PIPELINE, "run", WORK / "flow.toml", *options]

    return command


def same_firings(_, theirs):
    def in_order(firings):
        return sorted(firings, key=lambda firing: (firing["lower"], firing["group"]))

    return in_order(lines(WORK / "totals.jsonl")) == in_order(theirs)


FIRINGS = """SELECT 'spend' AS window, user AS group, epoch_ms(time) // 60000 * 60000 AS lower, lower + 60000 AS upper,
    sum(amount)::BIGINT AS value FROM {events} WHERE status != 404 GROUP BY ALL"""

# Our command, DuckDB's query, and whether the answers are the same.
WORKLOADS = {
    "filter": (
        query(".where(status >= 500).path"),
        "SELECT path FROM {events} WHERE status >= 500",
        lambda ours, theirs: ours == [row["path"] for row in theirs],
    ),
    "group": (
        query(".group-by(user).amount.sum()"),
        "SELECT user, sum(amount)::BIGINT AS total FROM {events} GROUP BY user",
        lambda ours, theirs: ours == [{row["user"]: row["total"] for row in theirs}],
    ),
    "workflow": (workflow(), FIRINGS, same_firings),
    "checkpoints": (workflow("--state", WORK / "state.db"), FIRINGS, same_firings),
}


def on_one_core():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def ours(command):
    """The seconds and MiB of the whole process. GNU time measures memory, as a child of ours would count ours."""
    with open(WORK / "ours.jsonl", "w") as output:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-f", "%M", "-o", WORK / "memory", *command]
        subprocess.run(timed, stdout=output, stderr=subprocess.DEVNULL, preexec_fn=on_one_core, check=True)
    return time.perf_counter() - start, int((WORK / "memory").read_text()) / 1024


def theirs(sql, events):
    """The seconds of the query alone, without starting Python."""
    source = f"read_json('{events}', format = 'newline_delimited', columns = {COLUMNS})"
    copy = f"COPY ({sql.format(events=source)}) TO '{WORK / 'theirs.jsonl'}' (FORMAT json)"
    environment = {**os.environ, "PYTHONPATH": str(WORK / "packages")}
    return float(subprocess.check_output([sys.executable, "-c", TIMED_SQL, copy], env=environment, preexec_fn=on_one_core))


def events_file(count):
    path = WORK / f"events-{count}.jsonl"
    if not path.exists():
        subprocess.run([sys.executable, HERE / "events.py", str(count), WORK / "unfinished"], check=True)
        (WORK / "unfinished").rename(path)
    return path


def million_groups():
    path = WORK / "groups.jsonl"
    line = '{{"user":"user-{:07}","time":"2024-01-01T00:00:00Z","status":200,"amount":1}}\n'
    path.write_text("".join(line.format(index % 1_000_000) for index in range(3_000_000)))
    for name in "workflow", "checkpoints":
        print("{} with a million live groups: {:.2f} s and {:.0f} MiB".format(name, *ours(WORKLOADS[name][0](path))))


def main(names):
    if not (WORK / "packages").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", WORK / "packages", "duckdb==2.0.1"], check=True)
    subprocess.run(["cargo", "build", "-q", "--release", "-p", "annotated-pipeline", "--features", "cli"], cwd=ROOT, check=True)
    events, tenfold = events_file(EVENTS), events_file(10 * EVENTS)
    for name in names or WORKLOADS:
        command, sql, agree = WORKLOADS[name]
        rounds = [(*ours(command(events)), theirs(sql, events)) for _ in range(ROUNDS)]
        assert agree(lines(WORK / "ours.jsonl"), lines(WORK / "theirs.jsonl")), "the answers differ"
        seconds, memory, peer = map(statistics.median, zip(*rounds))
        ratio = statistics.median(own / other for own, _, other in rounds)
        long_seconds, long_memory = map(statistics.median, zip(*(ours(command(tenfold)) for _ in range(3))))
        print(f"{name}: {seconds:.2f} s and {memory:.1f} MiB; DuckDB {peer:.2f} s; ratio {ratio:.2f}")
        print(f"  at ten times the input: {long_seconds / seconds:.1f} times as long, {long_memory:.1f} MiB", flush=True)
    if not names:
        million_groups()


if __name__ == "__main__":
    main(sys.argv[1:])
