"""What prune and compact give back, and what a mass delete costs a live agent."""

import time

from graphs import Graphs
from live_agent import live_agent, new_threads, open_saver
from make_load import verify
from record import expect, read_record
from report import duration, p99, progress, ratio, size, table
from servers import build_index, run_command
from workspace import Workspace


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


def mass_delete(work: Workspace) -> None:
    original = work.load(work.large)
    threads = sorted(read_record(original), key=lambda thread: thread.updated_at)
    half = len(threads) // 2
    cutoff = (threads[half - 1].updated_at + threads[half].updated_at) / 2
    with work.copy_of(original) as database:
        build_index(work, database)
        with live_agent(database, new_threads()) as log:
            age = f"{time.time() - cutoff:.0f}s"
            seconds, _ = run_command(work, "delete", database, "--older-than", age, "--yes")
        with open_saver(database) as saver:
            left = {row[0] for row in saver.conn.execute("SELECT DISTINCT thread_id FROM checkpoints")}
    gone = [thread for thread in threads if thread.id not in left]
    # The command reads the clock a little after we do.
    expect("newer threads deleted", sum(thread.updated_at > cutoff + 60 for thread in gone), 0)
    expect(
        "older threads left",
        sum(thread.updated_at < cutoff - 1 for thread in threads if thread.id in left),
        0,
    )
    expect("the agent's threads lost", len(log.last_commit_at.keys() - left), 0)
    figures = {
        "Threads deleted": f"{len(gone):,}",
        "Time": duration(seconds),
        "Threads a second": f"{len(gone) / seconds:,.0f}",
        "Agent's runs": f"{log.runs:,}",
        "Failed runs": str(log.failed_runs),
        "Commit p99": duration(p99(log.commit_seconds)),
        "Longest commit": duration(max(log.commit_seconds)),
    }
    title = f"Deleting half of {work.large:,} threads beside an agent writing flat out"
    table(title, list(figures), [list(figures.values())])


def run(work: Workspace) -> None:
    """Prune, compact, and a mass delete beside a live agent."""
    progress("upkeep, prune and compact")
    shrink(work)
    progress("upkeep, delete")
    mass_delete(work)
