"""The same calls on the small and the large file; start-up, memory and idle cost."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import servers
from live_agent import open_saver
from record import Thread, expect, read_record
from replies import check_found, check_snapshot, check_thread, newest
from report import duration, progress, ratio, size, table
from servers import FLEET, SNAPSHOT, Reply, Server
from workspace import Workspace, forget_index, warm
from wrk import each_once, hammer

SAMPLES = 50
IDLE_S = 5
TINY_THREADS = 100


def deep_cursor(server: Server, total: int) -> str:
    """Page through nine tenths of the list."""
    query = ""
    for _ in range(total * 9 // 1000):
        query = "&cursor=" + server.call(f"{FLEET}?page_size=100{query}").json()["next_cursor"]
    return query


def calls(server: Server, threads: list[Thread]) -> Iterator[tuple[str, Reply]]:
    """Make and check each call `SAMPLES` times, never so that a cache of whole replies could answer it."""
    search = f"{FLEET}/search"
    unread = iter(random.Random(1).sample(threads, len(threads)))
    for _ in range(SAMPLES):
        yield "`/ok`, the client's own share", server.call("/ok")
        thread = next(unread)
        yield "Get thread", (reply := server.call(f"{FLEET}/{thread.id}"))
        check_thread(reply.json(), thread)
        thread = next(unread)
        yield "Snapshot", (reply := server.call(SNAPSHOT + thread.id))
        check_snapshot(reply.json(), thread)

    cursor = deep_cursor(server, len(threads))
    waiting = sum(thread.phase == "waiting" for thread in threads)
    newest_waiting = newest(threads, ("waiting",), 20)
    renamed = next(thread for thread in threads if thread.phase == "finished")

    def fresh(path: str, body: object = None) -> Reply:
        """A new title, which goes to Threaddesk's own file, puts every cached list out of date."""
        server.call(f"{FLEET}/{renamed.id}", {"title": str(time.monotonic())}, "PATCH").checked()
        return server.call(path, body).checked()

    for _ in range(SAMPLES):
        yield "List, first page", (reply := fresh(f"{FLEET}?page_size=20"))
        expect("items on the first page", len(reply.json()["items"]), 20)
        yield "List, nine tenths deep", (reply := fresh(f"{FLEET}?page_size=20{cursor}"))
        expect("items on a deep page", len(reply.json()["items"]), 20)
        yield "Count all", (reply := fresh(f"{FLEET}/count", {}))
        expect("count of all", reply.json(), len(threads))
        yield "Count by phase", (reply := fresh(f"{FLEET}/count", {"phase": "waiting"}))
        expect("count of waiting", reply.json(), waiting)
        yield "Search by phase, first 20", (reply := fresh(search, {"phase": "waiting", "limit": 20}))
        check_found(reply.json(), newest_waiting)
        thread = next(unread)
        yield (
            "Search by metadata, 5 matches",
            (reply := fresh(search, {"metadata": {"user_id": thread.user_id}})),
        )
        check_found(reply.json(), [other for other in threads if other.user_id == thread.user_id])
        yield "Search by text, 1 match", (reply := fresh(search, {"query": thread.order}))
        check_found(reply.json(), [thread])
        yield "Search by text, 20 matches", (reply := fresh(search, {"query": thread.lot, "limit": 100}))
        check_found(reply.json(), [other for other in threads if other.lot == thread.lot])
        yield "Search by a common word, first 20", (reply := fresh(search, {"query": "order", "limit": 20}))
        expect("matches of a common word", len(reply.json()), 20)
        yield "Inbox page", fresh("/admin")


def idle_cpu(server: Server) -> str:
    before = server.cpu_seconds()
    time.sleep(IDLE_S)
    return f"{(server.cpu_seconds() - before) / IDLE_S:.2%}"


def measure(work: Workspace, database: Path) -> tuple[dict[str, list[Reply]], dict[str, str]]:
    """Return the replies to each call, and the other figures by name."""
    progress(f"scale, {database.name}")
    threads = read_record(database)
    gets = [f"{FLEET}/{thread.id}" for thread in random.Random(2).sample(threads, len(threads))]
    figures = {"File": size(database.stat().st_size)}
    forget_index(database)
    warm(database)
    with servers.starting_threaddesk(work, database) as server:
        figures["First answer after start, no index"] = duration(server.wait_for(gets[0]))
        figures["First full index"] = duration(server.wait_for_index())
        figures["Peak RSS while indexing"] = size(server.peak_rss())
    figures["Index on disk"] = size(
        sum(file.stat().st_size for file in Path(f"{database}.threaddesk").iterdir())
    )

    replies = defaultdict(list)
    with servers.starting_threaddesk(work, database) as server:
        figures["First answer after start, with an index"] = duration(server.wait_for(gets[0]))
        figures["Restart with an index, until ready"] = duration(server.wait_for_index())
        for name, reply in calls(server, threads):
            replies[name].append(reply)
        each_once(server, gets)
        hammer(server, gets, work.seconds)
        figures["Peak RSS under load, every thread read"] = size(server.peak_rss())
        figures["Idle CPU, no agent"] = idle_cpu(server)
        with open_saver(database):
            figures["Idle CPU, an idle agent holds the file"] = idle_cpu(server)
    forget_index(database)
    return replies, figures


def idle_rss(work: Workspace) -> str:
    with work.copy_of(work.load(TINY_THREADS)) as database, servers.threaddesk(work, database) as server:
        server.call("/admin").checked()
        return size(server.rss())


def run(work: Workspace) -> None:
    """Latency, start-up, memory and idle CPU as the file grows."""
    (small, small_figures), (large, large_figures) = (
        measure(work, work.load(n)) for n in (work.small, work.large)
    )
    header = ["", f"{work.small:,} threads", f"{work.large:,} threads"]
    rows = []
    for name in small:
        before, after = (median(reply.seconds for reply in replies[name]) for replies in (small, large))
        reply_size = size(median(len(reply.body) for reply in large[name]))
        rows.append([name, duration(before), duration(after), ratio(after, before), reply_size])
    table(f"Uncached calls, median of {SAMPLES}", [*header, "Ratio", "Reply"], rows)
    table(
        "Start-up, memory and idle cost",
        header,
        [[name, figure, large_figures[name]] for name, figure in small_figures.items()],
    )
    print(f"\nIdle RSS on a file of {TINY_THREADS} threads: {idle_rss(work)}.")
