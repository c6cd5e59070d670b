"""Times `pipeline serve` over a million jobs, beside a thousand. It needs redis-server."""

import contextlib
import http.client
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PIPELINE = ROOT / "target/release/pipeline"
PATHS = [
    "/stats",
    "/jobs/0/to/24",
    "/jobs/0/to/24/desc",
    "/jobs/-25/to/-1",
    "/jobs/inactive/0/to/24",
    "/jobs/failed/0/to/24/desc",
    "/jobs/active/0/to/24",
    "/jobs/rare/inactive/0/to/24",
    "/jobs/email/inactive/stats",
    "/api/queue",
    "/api/jobs",
    "/api/jobs?type=rare",
    "/api/jobs?type=email&state=complete",
]


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def redis(stack, _):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    server = start(stack, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", stdout=subprocess.PIPE)
    next(line for line in server.stdout if b"Ready to accept" in line)
    return f"redis://127.0.0.1:{port}?durability=none"


def sqlite(stack, size):
    return f"{stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / 'target'))}/{size}.db"


def timed(client, path, method="GET"):
    began = time.perf_counter()
    client.request(method, path)
    response = client.getresponse()
    assert response.read() and response.status == 200, path
    return time.perf_counter() - began


def filled(stack, store, size):
    """The rare type, and the failed and complete jobs, are the oldest, where a scan would come to them last."""
    for job_type, count in ("rare", 100), ("email", size // 2), ("report", size // 2 - 100):
        lines = "".join(f'{{"to": "customer{number:07}@example.com"}}\n' for number in range(count))
        subprocess.run([PIPELINE, "jobs", "add", job_type, "--store", store], input=lines.encode(), stdout=subprocess.DEVNULL, check=True)
    server = start(stack, PIPELINE, "serve", "--store", store, "--listen", "127.0.0.1:0", stderr=subprocess.PIPE, text=True)
    client = http.client.HTTPConnection(server.stderr.readline().strip().split("//")[1])
    for job in range(101, 201):
        timed(client, f"/job/{job}/state/{'failed' if job % 2 else 'complete'}", "PUT")
    return client


subprocess.run(["cargo", "build", "-q", "--release", "-p", "annotated-pipeline", "--features", "cli"], cwd=ROOT, check=True)
for kind in sqlite, redis:
    with contextlib.ExitStack() as stack:
        clients = [filled(stack, kind(stack, size), size) for size in (1000, 1_000_000)]
        for path in PATHS:
            few, many = map(statistics.median, zip(*([timed(client, path) for client in clients] for _ in range(201))))
            print(f"{kind.__name__:7}{path:38}{few * 1e3:6.2f} ms{many * 1e3:6.2f} ms{many / few:6.2f} x", flush=True)
        print(f"{kind.__name__:7}a search that finds nothing: {timed(clients[1], '/job/search/nothing'):.1f} s")
