"""Requests a second: Threaddesk, the peer and bare actix take turns in every round.

Only one server runs at a time. A waiting peer would hold the file open, and Threaddesk would take it
for an agent.
"""

import itertools
import random
from collections import defaultdict
from pathlib import Path
from statistics import median

import servers
from live_agent import live_agent
from record import Thread, expect, read_record
from replies import check_found, check_fresh, check_reads, newest
from report import duration, progress, ratio, size, table
from servers import FLEET, SNAPSHOT, Server
from workspace import Workspace
from wrk import Load, each_once, hammer

COMMITS_PER_SECOND = 100
SEARCH = {"status": "interrupted", "limit": 20}
GET, SNAP, FIND = "Get thread", "Snapshot", "Search, interrupted, limit 20"
GET_LIVE, SNAP_LIVE, FIRST = (
    "Get thread, agent writing",
    "Snapshot, agent writing",
    "Get thread, first read of each",
)


class Contest:
    def __init__(self, work: Workspace, database: Path, threads: list[Thread]) -> None:
        self.work, self.database, self.threads = work, database, threads
        self.rng = random.Random(1)
        shuffled = self.rng.sample(threads, len(threads))
        self.gets = [f"{FLEET}/{thread.id}" for thread in shuffled]
        self.snapshots = [SNAPSHOT + thread.id for thread in shuffled]
        self.unwritten = {thread.id: thread for thread in threads}
        self.writable = itertools.cycle([thread.id for thread in shuffled if thread.phase == "finished"])
        self.commit_rates: list[float] = []

    def sample(self) -> list[Thread]:
        return self.rng.sample(list(self.unwritten.values()), min(200, len(self.unwritten)))

    def reads(self, server: Server) -> tuple[Load, Load]:
        return hammer(server, self.gets, self.work.seconds), hammer(server, self.snapshots, self.work.seconds)

    def turn(self, server: Server, interrupted: tuple[str, ...]) -> dict[str, Load]:
        """Measure every row on a server that has just started."""
        loads = {FIRST: each_once(server, self.gets)}
        each_once(server, self.snapshots)
        loads[GET], loads[SNAP] = self.reads(server)
        loads[FIND] = hammer(server, [f"{FLEET}/search"], self.work.seconds, SEARCH)
        check_found(server.call(f"{FLEET}/search", SEARCH).json(), newest(self.threads, interrupted, 20))
        check_reads(server, self.sample())

        # The agent adds turns to the threads being read, so cached replies go out of date.
        chosen = list(itertools.islice(self.writable, COMMITS_PER_SECOND * self.work.seconds // 2))
        with live_agent(self.database, itertools.cycle(chosen), commits_per_second=COMMITS_PER_SECOND) as log:
            loads[GET_LIVE], loads[SNAP_LIVE] = self.reads(server)
        expect("failed runs of the agent", log.failed_runs, 0)
        self.commit_rates.append(len(log.commit_seconds) / log.seconds)
        check_fresh(server, self.database, log.last_commit_at)
        for thread_id in log.last_commit_at:
            self.unwritten.pop(thread_id, None)
        check_reads(server, self.sample())
        return loads

    def save_typical_reply(self, server: Server, paths: list[str], name: str) -> Path:
        """Keep the reply nearest to the mean size, for the bare server to send."""
        bodies = [server.call(path).checked().body for path in paths[:1000]]
        mean = sum(map(len, bodies)) / len(bodies)
        file = self.database.with_name(name)
        file.write_bytes(min(bodies, key=lambda body: abs(len(body) - mean)))
        return file


def run(work: Workspace) -> None:
    """Threaddesk, the peer and bare actix under wrk."""
    original = work.load(work.small)
    results: dict[tuple[str, str], list[Load]] = defaultdict(list)
    with work.copy_of(original) as database:
        contest = Contest(work, database, read_record(original))
        with servers.threaddesk(work, database) as server:
            thread_reply = contest.save_typical_reply(server, contest.gets, "thread.json")
            snapshot_reply = contest.save_typical_reply(server, contest.snapshots, "snapshot.json")
        sizes = f"{size(thread_reply.stat().st_size)} and {size(snapshot_reply.stat().st_size)}"
        for number in range(work.rounds):
            progress(f"throughput, round {number + 1} of {work.rounds}")
            with servers.threaddesk(work, database) as server:
                ours = contest.turn(server, ("waiting", "stopped"))
            with servers.peer(work, database) as server:
                theirs = contest.turn(server, ("waiting",))
            with servers.bare(work, thread_reply, snapshot_reply) as server:
                limit = dict(zip((GET, SNAP), contest.reads(server), strict=True))
            for name, loads in (("ours", ours), ("peer", theirs), ("bare", limit)):
                for row, load in loads.items():
                    results[name, row].append(load)

    def rate(name: str, row: str) -> float:
        return median(load.per_second for load in results[name, row])

    def cells(name: str, row: str) -> list[str]:
        if not results[name, row]:
            return ["", ""]
        return [f"{rate(name, row):,.0f}", duration(median(load.p99_s for load in results[name, row]))]

    def against_peer(name: str, row: str) -> str:
        return ratio(rate(name, row), rate("peer", row)) if results[name, row] else ""

    table(
        f"Throughput at {work.small:,} threads",
        ["", "Threaddesk req/s", "p99", "Peer req/s", "p99", "Ratio", "Bare req/s", "p99", "Bare ratio"],
        [
            [row, *cells("ours", row), *cells("peer", row), against_peer("ours", row)]
            + [*cells("bare", row), against_peer("bare", row)]
            for row in (GET, SNAP, FIND, GET_LIVE, SNAP_LIVE, FIRST)
        ],
    )
    print(
        f"\nMedians of {work.rounds} rounds of {work.seconds} s, 16 connections. "
        f"Bare sends replies of Threaddesk's mean sizes, {sizes}. "
        f"The agent shares wrk's core and made {min(contest.commit_rates):.0f} to "
        f"{max(contest.commit_rates):.0f} commits a second."
    )
