"""What prune and compact give back, and what a mass delete costs a live agent."""

import os
import time
from contextlib import nullcontext
from pathlib import Path

from graphs import Graphs
from live_agent import live_agent, new_threads, open_saver
from make_load import verify
from record import Thread, expect, read_record
from report import duration, p99, progress, ratio, size, table
from servers import build_index, run_command, threaddesk
from workspace import Workspace

ALONE_SECONDS = 20.0


def shrink(work: Workspace) -> None:
    original = work.long_chats()
    threads = read_record(original)
    with work.copy_of(original) as database:
        prune_s, _ = run_command(work, "prune", database, "--yes")
        compact_s, _ = run_command(work, "compact", database)
        before = original.stat().st_size
        after = sum(file.stat().st_size for file in database.parent.iterdir() if file.is_file())
        with open_saver(database) as saver:
            graphs = Graphs(saver)
            for thread in threads:
                verify(graphs, thread)
    table(
        f"Prune and compact, {len(threads)} long chats",
        ["Before", "After", "Smaller by", "Prune", "Compact"],
        [[size(before), size(after), ratio(before, after), duration(prune_s), duration(compact_s)]],
    )


def delete_oldest(work: Workspace, database: Path, threads: list[Thread], count: int) -> list[str]:
    """Delete the first `count` of `threads` beside an agent, or with none just wait; give a table's row."""
    with live_agent(database, new_threads()) as log:
        if count:
            cutoff = (threads[count - 1].updated_at + threads[count].updated_at) / 2
            age = f"{(time.time() - cutoff) * 1000:.0f}ms"
            seconds, _ = run_command(work, "delete", database, "--older-than", age, "--yes")
        else:
            time.sleep(seconds := ALONE_SECONDS)
    with open_saver(database) as saver:
        left = {row[0] for row in saver.conn.execute("SELECT DISTINCT thread_id FROM checkpoints")}
    gone = sum(thread.id not in left for thread in threads)
    expect("older threads left", sum(thread.id in left for thread in threads[:count]), 0)
    # The command reads the clock a little after we do.
    expect("newer threads deleted", sum(thread.id not in left for thread in threads[count + 10 :]), 0)
    expect("the agent's threads lost", len(log.last_commit_at.keys() - left), 0)
    waits = [duration(p99(log.commit_seconds)), duration(max(log.commit_seconds))]
    return [f"{gone:,}", duration(seconds), f"{log.runs:,}", str(log.failed_runs), *waits]


def deletes(work: Workspace) -> None:
    original = work.load(work.large)
    threads = sorted(read_record(original), key=lambda thread: thread.updated_at)
    few, half, rows = len(threads) // 250, len(threads) // 2, []
    for is_served in (False, True):
        progress(f"upkeep, delete {'with' if is_served else 'without'} a server")
        with work.copy_of(original) as database:
            build_index(work, database)
            os.sync()
            with threaddesk(work, database) if is_served else nullcontext():
                for done, count in ((0, 0), (0, few), (few, half)):
                    row = delete_oldest(work, database, threads[done:], count)
                    rows.append(["yes" if is_served else "no", *row])
    table(
        f"Deleting from {work.large:,} threads beside an agent writing flat out",
        [
            "Server running",
            "Threads deleted",
            "Time",
            "Agent's runs",
            "Failed",
            "Commit p99",
            "Longest commit",
        ],
        rows,
    )


def run(work: Workspace) -> None:
    """Prune, compact, and a mass delete beside a live agent."""
    progress("upkeep, prune and compact")
    shrink(work)
    deletes(work)
