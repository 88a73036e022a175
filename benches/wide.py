"""Every route, page and command on threads of extreme size."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import servers
from events import open_streams
from langgraph.types import Command
from live_agent import open_saver
from make_extremes import BIG_STATE, LOOPS, loop_config, loop_graph, sizes
from record import expect, record_path
from report import duration, p99, progress, size, table
from servers import FLEET, SNAPSHOT, Server, run_command
from workspace import Workspace
from wrk import hammer

Route = tuple[str, str, Any]  # method, path, body

CHAT = "/v1/ai/workflow/chat"
THREAD_ROUTES: list[Route] = [
    ("GET", FLEET + "/{id}", None),
    ("GET", SNAPSHOT + "{id}", None),
    ("GET", CHAT + "/history?conversationId={id}", None),
    ("GET", "/threads/{id}", None),
    ("GET", "/threads/{id}/state?subgraphs=true", None),
    ("GET", "/threads/{id}/state/{checkpoint}", None),
    ("POST", "/threads/{id}/state/checkpoint", {"checkpoint": {"checkpoint_ns": ""}}),
    ("POST", "/threads/{id}/history", {"limit": 10}),
    ("GET", "/admin/threads/{id}", None),
    ("GET", "/admin/threads/{id}?view=steps", None),
    ("GET", "/admin/threads/{id}?view=state", None),
    ("POST", "/threads/{id}/tokens", {}),
    ("PATCH", FLEET + "/{id}", {"title": "Renamed"}),
    ("PATCH", "/threads/{id}", {"metadata": {"team": "support"}}),
]
FILE_ROUTES: list[Route] = [
    ("GET", FLEET, None),
    ("GET", CHAT + "/sessions", None),
    ("POST", "/threads/search", {}),
    ("POST", "/threads/search", {"select": ["thread_id", "status"]}),
    ("POST", "/threads/search", {"values": {"done": 10}}),
    ("POST", FLEET + "/search", {"query": "order"}),
    ("POST", "/threads/count", {}),
    ("POST", "/threads", {}),
    *(("GET", f"/admin{page}", None) for page in ("", "?phase=all", "?q=order", "/overview", "/storage")),
    ("GET", "/info", None),
    ("GET", "/openapi.json", None),
]
THREAD_COMMANDS = ["show", "export --format markdown", "export --format jsonl", "delete"]
FILE_COMMANDS = ["list", "list --json", "doctor", "export --format jsonl", "prune"]
STEPS_FOLLOWED = 5


def label(route: Route) -> str:
    method, path, body = route
    return f"`{method} {path}{' ' + json.dumps(body) if body else ''}`"


def call_twice(server: Server, route: Route, **fields: str) -> str:
    method, path, body = route
    first, again = (server.call(path.format(**fields), body, method).checked() for _ in range(2))
    return f"{duration(first.seconds)} / {duration(again.seconds)}, {size(len(first.body))}"


def command_twice(work: Workspace, command: str, *targets: str | Path) -> str:
    name, *options = command.split()
    (first, output), (again, _) = (run_command(work, name, *targets, *options) for _ in range(2))
    return f"{duration(first)} / {duration(again)}, {size(output)}"


def time_reads(work: Workspace, database: Path, names: list[str]) -> None:
    """Each route gets a new server, so that its first call finds nothing cached by another route."""
    with open_saver(database) as saver:
        ids = "SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id"
        history = {name: saver.conn.execute(ids, [name]).fetchall() for name in names}
    middle = {name: rows[len(rows) // 2][0] for name, rows in history.items()}
    rows = []
    for route in THREAD_ROUTES:
        with servers.threaddesk(work, database) as server:
            rows.append(
                [label(route), *(call_twice(server, route, id=n, checkpoint=middle[n]) for n in names)]
            )
    for command in THREAD_COMMANDS:
        rows.append([f"`{command}`", *(command_twice(work, command, database, name) for name in names)])
    table("One extreme thread: first call / repeated call, reply size", ["", *names], rows)

    rows = []
    for route in FILE_ROUTES:
        with servers.threaddesk(work, database) as server:
            rows.append([label(route), call_twice(server, route)])
    rows += [[f"`{command}`", command_twice(work, command, database)] for command in FILE_COMMANDS]
    table("The file of extreme threads", ["", "First call / repeated call, reply size"], rows)


def time_fast_beside_slow(work: Workspace, server: Server) -> None:
    def fast() -> float:
        return server.call(SNAPSHOT + "short").checked().seconds

    def row(name: str, times: list[float]) -> list[str]:
        return [name, *(duration(of(times)) for of in (median, p99, max))]

    rows = [row("nothing", [fast() for _ in range(1000)])]
    for path in ("/threads/5000-steps-plain/history?limit=200", f"/threads/{BIG_STATE}/history?limit=10"):
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(hammer, server.another_client(), [path], work.seconds, connections=1)
            times = []
            while not slow.done():
                times.append(fast())
            rows.append(row(f"`GET {path}`, {slow.result().per_second:.1f} a second", times))
    table(
        "A snapshot while a slow request runs on the same core", ["Beside", "Median", "p99", "Longest"], rows
    )


def time_new_step(server: Server, database: Path, name: str) -> list[str]:
    """Stop the thread at a question, then answer it: that adds exactly one step, and ends in an event."""
    samples = []
    with open_saver(database) as saver, open_streams(server, [name]) as streams:
        graph, config = loop_graph(name, saver), loop_config(name)
        for done in range(LOOPS[name] + 1, LOOPS[name] + 1 + STEPS_FOLLOWED):
            graph.invoke({"until": done, "ask": True}, config, durability="sync")
            streams.arrivals("event: thread.waiting")
            cpu_before, read_before = server.cpu_seconds(), server.bytes_read()
            graph.invoke(Command(resume=True), config, durability="sync")
            delay = streams.arrivals("event: thread.finished")[name] - saver.last_commit_at
            cpu, read = server.cpu_seconds() - cpu_before, server.bytes_read() - read_before
            reply = server.call(f"{FLEET}/{name}")
            expect(f"steps of {name}", reply.json()["values"]["done"], done)
            samples.append((delay, cpu, read, reply.seconds))
    delay, cpu, read, get = map(median, zip(*samples, strict=True))
    return [name, duration(delay), duration(cpu), size(read), duration(get)]


def time_changes(work: Workspace, database: Path, names: list[str]) -> None:
    def timed(*arguments: str | Path) -> str:
        return duration(run_command(work, *arguments)[0])

    backup = database.with_name("backup.sqlite")
    rows = [
        ["`backup`", timed("backup", database, backup)],
        *([f"`delete {name} --yes`", timed("delete", backup, name, "--yes")] for name in names),
        ["`prune --yes`", timed("prune", database, "--yes")],
        ["`compact`", timed("compact", database)],
    ]
    table("Commands that write, on the extreme threads (deletes on the backup)", ["", "Time"], rows)


def run(work: Workspace) -> None:
    """Every route, page and command on extreme threads."""
    original = work.extremes()
    record = json.loads(record_path(original).read_text())
    with work.copy_of(original) as database:
        progress("wide")
        with servers.starting_threaddesk(work, database) as server:
            figures = [
                size(database.stat().st_size),
                duration(server.wait_for_index()),
                size(server.peak_rss()),
            ]
            for name, wanted in record.items():
                expect(f"values of {name}", sizes(server.call(f"{FLEET}/{name}").json()["values"]), wanted)
        table("Indexing the extreme threads", ["File", "First full index", "Peak RSS"], [figures])
        time_reads(work, database, list(record))
        with servers.threaddesk(work, database) as server:
            time_fast_beside_slow(work, server)
            table(
                f"Following one new step, median of {STEPS_FOLLOWED}",
                ["", "Commit to event", "Server CPU", "Bytes read", "The next get"],
                [time_new_step(server, database, name) for name in LOOPS],
            )
        time_changes(work, database, list(record))
