#!/usr/bin/env python3
"""Times a workflow file for each feature of streams, on the events of compare.py, in a small and a large file.

usage: workflows.py [FEATURE]...
"""
import json
import sys

from compare import EVENTS, PIPELINE, WORK, events_file, medians, ours, prepare

ROUNDS = 3
SUM = '["sum", "amount"]'
SKETCHES = '{ paths = ["count-distinct", "path"], middle = ["median", "amount"] }'
FIXED = 'type = "fixed", range = "1m"'
OUTPUT = '{ name = "out", type = "output", plugin = "file", path = "totals.jsonl" }'


def file_input(name, path):
    return f'{{ name = "{name}", type = "input", plugin = "file", path = "{path.name}" }}'


def windowed(extents, aggregation=SUM, inputs=lambda events: [events]):
    def text(events):
        paths = inputs(events)
        tasks = [file_input(f"in-{index}", path) for index, path in enumerate(paths)]
        return f"""
            workflow = {json.dumps([[f"in-{index}", "per-user"] for index in range(len(paths))])}
            catalog = [{", ".join(tasks)}, {{ name = "per-user", type = "function", group-by-key = "user" }}, {OUTPUT}]
            windows = [{{ id = "w", task = "per-user", window-key = "time", {extents}, aggregation = {aggregation} }}]
            triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", sync = "out" }}]
        """

    return text


def joined(join, second=lambda events: events):
    return lambda events: f"""
        workflow = [["first", "join"], ["second", "join"], ["join", "out"]]
        catalog = [
            {file_input("first", events)}, {file_input("second", second(events))},
            {{ name = "join", type = "function", join = {{ {join} }} }}, {OUTPUT},
        ]
    """


def users(_):
    path = WORK / "users.csv"
    path.write_text("user,city\n" + "".join(f"user-{user:05},city-{user % 100}\n" for user in range(10_000)))
    return path


def dealt_into_256_files(events):
    lines = events.read_text().splitlines(keepends=True)
    paths = [WORK / f"part-{index}.jsonl" for index in range(256)]
    for index, path in enumerate(paths):
        path.write_text("".join(lines[index :: len(paths)]))
    return paths


FEATURES = {
    "fixed": windowed(FIXED),
    "days": windowed('type = "fixed", range = "1d", time-zone = "Europe/Berlin"'),
    "several": windowed(FIXED, f'{{ n = "count", total = {SUM}, most = ["max", "amount"] }}'),
    "top": windowed(FIXED, '["top", "amount", 3]'),
    "sketches": windowed(FIXED, SKETCHES),
    "hourly": windowed('type = "fixed", range = "1h"', SKETCHES),
    "session": windowed('type = "session", timeout-gap = "1m"'),
    "sliding": windowed('type = "sliding", range = "1h", slide = "1m"'),
    "sliding-last": windowed('type = "sliding", range = "1h", slide = "1m"', '["last", "amount"]'),
    "sliding-top": windowed('type = "sliding", range = "1h", slide = "1m"', '["top", "amount", 3]'),
    "inputs": windowed(FIXED, inputs=dealt_into_256_files),
    "lookup": joined('by = "user", lookup = "second"', users),
    "interval": joined('by = "path", with = "second", time = "time", within = "1m"'),
    "pair": joined('by = "path"'),
}


def main(names):
    prepare()
    for name in names or FEATURES:
        figures = []
        for count in EVENTS // 20, EVENTS:
            (WORK / "flow.toml").write_text(FEATURES[name](events_file(count)))
            command = [PIPELINE, "run", WORK / "flow.toml"]
            rounds = [(*ours(command), ours(command, cores=2)[0]) for _ in range(ROUNDS)]
            figures.append("{} events: {:.2f} s and {:.0f} MiB, {:.2f} s on two cores".format(count, *medians(rounds)))
        print(f"{name:<13}", "; ".join(figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
