#!/usr/bin/env python3
"""Tries the stated limits under a memory cap: `limits.py PIPELINE [WORD]`, with a release build of the command.

At a limit the command has to succeed, and beyond it to refuse with a message. It needs Linux.
"""
import contextlib
import gzip
import http.client
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PIPELINE, WORD = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])
MIB, CAP, SECONDS = 1 << 20, 1 << 30, 60
failures = []


def start(*arguments, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    return subprocess.Popen([PIPELINE, *arguments], preexec_fn=cap, **options)


def tell(name, is_right, began, said):
    print(f"{'ok' if is_right else 'WRONG':5} {name:44} {time.time() - began:5.1f} s  {said[:110]}", flush=True)
    failures.extend([] if is_right else [name])


def limit(name, within, beyond, command):
    """`command` makes the arguments for a size."""
    for size, status in [(within, 0)] + [(size, 1) for size in beyond] if WORD in name else []:
        arguments, began = command(size), time.time()
        with open("stdin", "a+b") as stdin:
            stdin.seek(0)
            process = start(*arguments, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            said = " ".join(process.communicate()[1].decode().split())
        tell(f"{name}: {size:,}", process.returncode == status, began, said)


def file(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def on(name, text, query=".a"):
    return ["query", query, file(name, text)]


def query(text, *options):
    return ["query", text, file("few.jsonl", '{"a": 1, "s": "x", "t": 0}\n'), *options]


def records():
    large = [17 * MIB, 2 * CAP]
    def zipped(lead, size, tail):
        return gzip.compress(lead) + gzip.compress(b"x" * MIB) * (size // MIB) + gzip.compress(tail)

    limit("a JSON record's bytes", 15 * MIB, large, lambda n: on("a.jsonl.gz", zipped(b'{"a":"', n, b'"}\n')))
    limit("an array element's bytes", 15 * MIB, large, lambda n: on("a.json.gz", zipped(b'[{"a":"', n, b'"}]')))
    limit("a CSV row's bytes", 15 * MIB, large, lambda n: on("a.csv.gz", zipped(b'a,b\n1,2\n1,"', n, b'"\n')))
    limit("a record's numbers", 8_000_000, [], lambda n: on("a.jsonl", '{"a":[' + "1," * n + "1]}\n"))
    limit("a record's objects", 2_000_000, [], lambda n: on("a.jsonl", '{"a":[' + '{"b":1},' * n + "1]}\n"))
    limit("a record's keys", 1_000_000, [], lambda n: on("a.jsonl", json.dumps({"a": dict.fromkeys(range(n), 1)})))
    limit("a record's nesting", 126, [129, 10**6], lambda n: on("a.jsonl", '{"a":' + "[" * n + "]" * n + "}\n"))
    def table(n):
        return ",".join(f"c{i}" for i in range(n)) + "\n" + ("1," * (n - 1) + "1\n") * 3

    limit("columns", 20_000, [20_001, 10**6], lambda n: on("a.csv", table(n), ".c1"))


def queries():
    limit("a query's bytes", 65_000, [66_000], lambda n: query(f'.where(s = "{"x" * n}")'))
    limit("a query's nesting", 30, [33, 30_000], lambda n: query(f".where({'(' * n}a = 1{')' * n})"))
    limit("operators", 256, [257, 5000], lambda n: query(".where(a = 1)" * n))
    limit("regexes", 64, [65], lambda n: query("".join(rf'.where(s ~= "\\w{{{60}}}{i}")' for i in range(n))))
    limit("a regex's size", 60, [10**6], lambda n: query(rf'.where(s ~= "\\w{{{n}}}")'))
    limit("doublings", 12, [13, 80], lambda n: query(".merge(_ _)" * n))
    limit("a format's width", 1000, [1001, 10**12], lambda n: query(f'.a.format("%{n}d")'))
    def jump(n):
        times = "".join(json.dumps({"t": (1_600_000_000 + at) * 1000}) + "\n" for at in (0, n))
        return on("a.jsonl", times, ".rate(1s)") + ["--time", "t"]

    limit("periods in one move", 1_000_000, [1_000_100, 10**9], jump)


def workflow(edges, tasks, **more):
    ends = [
        {"name": "in", "type": "input", "plugin": "file", "path": file("few.jsonl", '{"a": 1, "t": 200000}\n' * 20)},
        {"name": "out", "type": "output", "plugin": "discard"},
    ]
    return ["run", file("flow.json", json.dumps({"workflow": edges, "catalog": ends + tasks, **more}))]


def workflows():
    def task(name, **keys):
        return {"name": name, "type": "function", "query": ".where(a = 1)", **keys}

    def chain(n):
        names = ["in", *(f"t{i}" for i in range(n - 2)), "out"]
        return workflow(list(zip(names, names[1:])), [task(name) for name in names[1:-1]])

    def strangers(n):
        flow = json.loads(Path(chain(1000)[1]).read_text())
        return workflow(flow["workflow"] + [[f"x{i}", f"y{i}"] for i in range(n)], flow["catalog"][2:])

    def inputs(n):
        more = [{"name": f"i{i}", "type": "input", "plugin": "file", "path": "few.jsonl"} for i in range(n - 1)]
        return workflow([["in", "out"]] + [[each["name"], "out"] for each in more], more)

    def fan(n):
        names = [f"t{i}" for i in range(n)]
        return workflow([edge for name in names for edge in (["in", name], [name, "out"])], list(map(task, names)))

    def single(keys={}, **more):
        return workflow([["in", "t"], ["t", "out"]], [task("t", **keys)], **more)

    def window(slides=1, triggers=1):
        sliding = {"id": "w", "task": "t", "type": "sliding", "window-key": "t", "range": slides, "slide": 1}
        trigger = {"window-id": "w", "on": "watermark", "refinement": "discarding", "sync": "out"}
        return single(windows=[{**sliding, "aggregation": "count"}], triggers=[trigger] * triggers)

    def aggregated(aggregation):
        window = {"id": "w", "task": "t", "type": "global", "aggregation": aggregation}
        trigger = {"window-id": "w", "on": "segment", "threshold": 1, "refinement": "accumulating", "sync": "out"}
        return single(windows=[window], triggers=[trigger])

    def padded(n):
        arguments = single()
        return ["run", file("flow.json", Path(arguments[1]).read_text().ljust(n))]

    condition = {"from": "t", "to": ["out"], "predicate": "a = 1"}
    limit("tasks", 1000, [1001, 30_000], chain)
    limit("unknown tasks", 0, [100_000], strangers)
    limit("inputs", 256, [257], inputs)
    limit("successors", 64, [65], fan)
    limit("flow conditions", 64, [65, 50_000], lambda n: single(**{"flow-conditions": [condition] * n}))
    limit("peers", 10_000, [10_001, 10**12], lambda n: single({"n-peers": n}))
    limit("triggers", 32, [33, 30_000], lambda n: window(triggers=n))
    limit("slides", 100_000, [100_001, 10**15], lambda n: window(slides=n))
    limit("aggregations", 64, [65, 50_000], lambda n: aggregated({f"n{i}": "count" for i in range(n)}))
    limit("top segments", 10_000, [10_001, 10**15], lambda n: aggregated(["top", "a", n]))
    limit("quantiles", 100, [101, 100_000], lambda n: aggregated(["quantile", "a", [0.5] * n]))
    limit("a workflow file's bytes", 4 * MIB, [4 * MIB + 1, 200 * MIB], padded)
    def nested(n):
        arguments = single(**{"flow-conditions": [{**condition, "predicate": "X"}]})
        return ["run", file("flow.json", Path(arguments[1]).read_text().replace('"X"', '["not",' * n + '"a = 1"' + "]" * n))]

    limit("a workflow file's nesting", 60, [65, 400_000], nested)


def jobs():
    def add(n):
        file("stdin", f'"{"x" * (n - 2)}"\n')
        return ["jobs", "add", "large"]

    limit("a job's bytes", 8 * MIB, [8 * MIB + 1, CAP], add)
    file("stdin", "")
    limit("a job type's bytes", 1024, [1025], lambda n: ["jobs", "add", "x" * n, "1"])
    for key in ["sequence", "group"]:
        limit(f"a {key}'s bytes", 1024, [1025], lambda n: ["jobs", "add", "keyed", "1", f"--{key}", "x" * n])


def dashboard():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = start("serve", "--listen", f"127.0.0.1:{port}", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(1)

    def ask(method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        # It may answer before the body's end.
        with contextlib.suppress(ConnectionError):
            connection.request(method, path, body)
        return connection.getresponse()

    def expect(name, status, *request):
        began, reply = time.time(), ask(*request)
        tell(name, reply.status == status, began, f"{reply.status} {reply.read(200).decode() if status >= 400 else ''}")
        return reply

    def job(n):
        return json.dumps({"type": "large", "data": {"x": "x" * (n - 10)}})

    expect("a body of 8 MiB", 201, "PUT", "/job", job(8 * MIB))
    expect("a body of 9 MiB", 413, "PUT", "/job", job(9 * MIB))
    for _ in range(150):
        ask("PUT", "/job", job(8 * MIB)).read()
    expect("a range of 56 MiB", 200, "GET", "/jobs/large/inactive/0/to/6").read()
    began, streamed = time.time(), ask("GET", "/jobs/large/inactive/0/to/999")
    size = sum(map(len, iter(lambda: streamed.read(MIB), b"")))
    tell("a range of 1,200 MiB", size > 1200 * MIB, began, f"{size // MIB} MiB")
    expect("a range of 1,001 jobs", 400, "GET", "/jobs/0/to/1000")
    expect("a search of 1,200 MiB", 200, "GET", "/job/search/nothing")
    expect("a page of 1,200 MiB", 200, "GET", "/api/jobs?type=large").read()
    expect("the waits of 1,200 MiB", 200, "GET", "/metrics").read()
    first = json.load(ask("PUT", "/job", job(20)))["id"]
    for size, status in [(8 * MIB, 200), (8 * MIB + 1, 413)]:
        expect(f"new data of {size:,} bytes", status, "POST", f"/api/jobs/{first}/retry-with", f'"{"x" * (size - 2)}"')
    for size, status in [(256 * 1024, 200), (256 * 1024 + 1, 413)]:
        expect(f"a signal of {size:,} bytes", status, "POST", f"/api/jobs/{first}/signals/a", f'"{"x" * (size - 2)}"')
    for number in range(999):
        ask("POST", f"/api/jobs/{first}/signals/a", f'"{number:x>{256 * 1024 - 2}}"').read()
    expect("signal 1,001", 409, "POST", f"/api/jobs/{first}/signals/a", "0")
    expect("a job with 250 MiB of signals", 200, "GET", f"/api/jobs/{first}").read()
    for size, status in [(1000, 200), (1001, 400)]:
        selection = ",".join(f"{number}:failed" for number in range(size))
        expect(f"a selection of {size:,} jobs", status, "POST", f"/api/selected-jobs/cancel?jobs={selection}")
    expect("a bulk change of 1,200 MiB", 200, "POST", "/api/matching-jobs/cancel?type=large&search=xx").read()
    for name, most, request in [("subscriber", 256, ("GET", "/events")), ("live query", 16, ("POST", "/api/query", ".rate()"))]:
        held = [ask(*request) for _ in range(most - 1)]
        held.append(expect(f"{name} {most}", 200, *request))
        expect(f"{name} {most + 1}", 429, *request)
    server.kill()
    limit("a listing of 1,200 MiB", 1000, [], lambda n: ["jobs", "list", "--limit", str(n)])


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    records(), queries(), workflows(), jobs(), dashboard()
sys.exit(f"wrong: {', '.join(failures)}" if failures else 0)
