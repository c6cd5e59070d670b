#!/usr/bin/env python3
"""The `pipeline` command beside DuckDB, on one core and on two. It needs Linux and GNU time, and installs DuckDB under the target folder.

usage: compare.py [WORKLOAD | csv | small | large | million]...
"""
import csv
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
connection.execute('SET enable_progress_bar = false')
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


def on_cores(count):
    return lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def ours(command, cores=1):
    """The seconds and MiB of the whole process. GNU time measures memory, as a child of ours would count ours."""
    with open(WORK / "ours.jsonl", "w") as output:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-f", "%M", "-o", WORK / "memory", *command]
        subprocess.run(timed, stdout=output, stderr=subprocess.DEVNULL, preexec_fn=on_cores(cores), check=True)
    return time.perf_counter() - start, int((WORK / "memory").read_text()) / 1024


def theirs(sql, events):
    """The seconds of the query alone, without starting Python."""
    source = f"read_json('{events}', format = 'newline_delimited', columns = {COLUMNS})"
    if events.suffix == ".csv":
        source = f"read_csv('{events}', header = true, auto_detect = false, columns = {COLUMNS})"
    copy = f"COPY ({sql.format(events=source)}) TO '{WORK / 'theirs.jsonl'}' (FORMAT json)"
    environment = {**os.environ, "PYTHONPATH": str(WORK / "packages")}
    return float(subprocess.check_output([sys.executable, "-c", TIMED_SQL, copy], env=environment, preexec_fn=on_cores(1)))


def events_file(count):
    path = WORK / f"events-{count}.jsonl"
    if not path.exists():
        subprocess.run([sys.executable, HERE / "events.py", str(count), WORK / "unfinished"], check=True)
        (WORK / "unfinished").rename(path)
    return path


def as_csv(events):
    path = events.with_suffix(".csv")
    if not path.exists():
        with open(events) as source, open(WORK / "unfinished", "w", newline="") as target:
            writer = csv.writer(target, lineterminator="\n")
            writer.writerow(["user", "time", "status", "path", "amount"])
            writer.writerows(json.loads(line).values() for line in source)
        (WORK / "unfinished").rename(path)
    return path


def medians(rounds):
    return map(statistics.median, zip(*rounds))


def compare(name, events):
    command, sql, agree = WORKLOADS[name]
    rounds = []
    for _ in range(ROUNDS):
        seconds, memory = ours(command(events))
        peer = theirs(sql, events)
        rounds.append((seconds, memory, peer, seconds / peer, seconds / ours(command(events), cores=2)[0]))
    assert agree(lines(WORK / "ours.jsonl"), lines(WORK / "theirs.jsonl")), "the answers differ"
    figures = "{:.2f} s and {:.1f} MiB; DuckDB {:.2f} s; ratio {:.2f}; {:.2f} times as fast on two cores"
    print(f"{name}, {events.name}:", figures.format(*medians(rounds)), flush=True)


def million_groups():
    path = WORK / "groups.jsonl"
    line = '{{"user":"user-{:07}","time":"2024-01-01T00:00:00Z","status":200,"amount":1}}\n'
    path.write_text("".join(line.format(index % 1_000_000) for index in range(3_000_000)))
    rounds = []
    for _ in range(ROUNDS):
        plain, saved = (ours(WORKLOADS[name][0](path)) for name in ("workflow", "checkpoints"))
        rounds.append((*plain, *saved, saved[0] / plain[0] - 1))
    figures = "{:.2f} s and {:.0f} MiB; with checkpoints {:.2f} s and {:.0f} MiB, {:+.0%}"
    print("a million live groups:", figures.format(*medians(rounds)))


def prepare():
    if not (WORK / "packages").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", WORK / "packages", "duckdb==2.0.1"], check=True)
    subprocess.run(["cargo", "build", "-q", "--release", "-p", "annotated-pipeline", "--features", "cli"], cwd=ROOT, check=True)


def main(names):
    prepare()
    for name in names or [*WORKLOADS, "csv", "small", "large", "million"]:
        if name == "million":
            million_groups()
        elif name == "csv":
            for workload in "filter", "group", "workflow":
                compare(workload, as_csv(events_file(EVENTS)))
        elif name in ("small", "large"):
            for workload in "group", "workflow":
                compare(workload, events_file(EVENTS // 20 if name == "small" else EVENTS * 5))
        else:
            compare(name, events_file(EVENTS))


if __name__ == "__main__":
    main(sys.argv[1:])
