"""How soon an agent's commit becomes an event, and what being followed costs the agent."""

import os
import random
import resource
import time
from pathlib import Path
from statistics import median

import servers
from events import open_streams
from live_agent import live_agent, new_threads
from record import expect, read_record
from report import duration, p99, progress, ratio, table
from workspace import Workspace

STREAMS = 1000
COMMITS_PER_SECOND = 250


def event_delays(work: Workspace, database: Path, thread_ids: list[str]) -> list[float]:
    """Have each followed thread ask a question; the last commit of that run is what makes it wait."""
    with (
        servers.threaddesk(work, database) as server,
        open_streams(server, thread_ids) as streams,
        live_agent(database, thread_ids, "refund", COMMITS_PER_SECOND) as log,
    ):
        arrived = streams.arrivals("event: thread.waiting")
    expect("failed runs of the agent", log.failed_runs, 0)
    return [arrived[thread_id] - log.last_commit_at[thread_id] for thread_id in thread_ids]


def median_commit(work: Workspace, database: Path) -> float:
    os.sync()  # a commit waits for the disk, so earlier writes would count against it
    with live_agent(database, new_threads()) as log:
        time.sleep(work.seconds)
    expect("failed runs of the agent", log.failed_runs, 0)
    return median(log.commit_seconds)


def with_range(seconds: list[float]) -> str:
    return f"{median(seconds) * 1e6:.0f} µs ({min(seconds) * 1e6:.0f} to {max(seconds) * 1e6:.0f})"


def run(work: Workspace) -> None:
    """From commit to event with 1,000 streams open; the agent's commit time."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    original = work.load(work.large)
    finished = [thread.id for thread in read_record(original) if thread.phase == "finished"]
    followed = random.Random(1).sample(finished, min(STREAMS, len(finished)))
    alone, beside = [], []
    with work.copy_of(original) as database:
        progress("follow, events")
        delays = event_delays(work, database, followed)
        progress("follow, commit times")
        for _ in range(work.rounds):
            alone.append(median_commit(work, database))
            with servers.threaddesk(work, database):
                beside.append(median_commit(work, database))
    table(
        f"From commit to event at {work.large:,} threads",
        ["Streams, one thread each", "Commits a second", "Median", "p99", "Longest"],
        [
            [
                f"{len(followed):,}",
                str(COMMITS_PER_SECOND),
                *(duration(of(delays)) for of in (median, p99, max)),
            ]
        ],
    )
    table(
        f"The median commit of an agent writing flat out, {work.rounds} rounds of {work.seconds} s",
        ["Alone", "Followed", "Ratio"],
        [[with_range(alone), with_range(beside), ratio(median(beside), median(alone))]],
    )
