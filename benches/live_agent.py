"""A real LangGraph agent that writes beside the server, in its own process, and times its commits."""

import gc
import multiprocessing
import random
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from uuid import uuid4

from graphs import Graphs, config_of
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from vocabulary import text


class TimedSaver(SqliteSaver):
    """Times each transaction, with its wait for the file's lock, and can hold commits to a rate."""

    def __init__(self, conn: sqlite3.Connection, commits_per_second: float = float("inf")) -> None:
        super().__init__(conn)
        self.commit_seconds: list[float] = []
        self.last_commit_at = 0.0
        self._interval_s = 1 / commits_per_second
        self._due = time.monotonic()

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        if transaction and self._interval_s:
            self._due += self._interval_s
            time.sleep(max(0, self._due - time.monotonic()))
        with super().cursor(transaction) as cursor:
            began = time.monotonic()
            yield cursor
        if transaction:
            self.last_commit_at = time.monotonic()
            self.commit_seconds.append(self.last_commit_at - began)


@contextmanager
def open_saver(database: Path, commits_per_second: float = float("inf")) -> Iterator[TimedSaver]:
    """Hold the file as an agent does, from its first query on."""
    with closing(sqlite3.connect(database, check_same_thread=False)) as conn:
        saver = TimedSaver(conn, commits_per_second)
        saver.setup()
        yield saver


@dataclass
class Log:
    """What an agent did. Times are `time.monotonic`, which all processes share."""

    last_commit_at: dict[str, float] = field(default_factory=dict)  # by thread
    commit_seconds: list[float] = field(default_factory=list)
    runs: int = 0
    failed_runs: int = 0
    seconds: float = 0


def new_threads() -> Iterator[str]:
    while True:
        yield str(uuid4())


def converse(database: Path, thread_ids: Iterable[str], tool: str, rate: float, parent: Connection) -> None:
    """Add a turn that calls `tool` to each thread, until they run out or the parent says stop."""
    log, rng = Log(), random.Random()
    text(rng, 1)  # builds the vocabulary before the clock starts
    gc.freeze()  # collecting the records that the fork inherits would pass for a 150 ms commit
    with open_saver(database, rate) as saver:
        graphs = Graphs(saver)
        parent.send("started")
        began = time.monotonic()
        for thread_id in thread_ids:
            if parent.poll():
                break
            said = {"messages": [HumanMessage(f"{tool}: {text(rng, 120)}")]}
            log.runs += 1
            try:
                graphs[thread_id].invoke(said, config_of(thread_id), durability="sync")
            except sqlite3.OperationalError:
                log.failed_runs += 1
            log.last_commit_at[thread_id] = saver.last_commit_at
        log.seconds, log.commit_seconds = time.monotonic() - began, saver.commit_seconds
        parent.send(log)
        # Hold the file until told to stop, even if the threads ran out first.
        parent.recv()


@contextmanager
def live_agent(
    database: Path,
    thread_ids: Iterable[str],
    tool: str = "find_order",
    commits_per_second: float = float("inf"),
) -> Iterator[Log]:
    """Keep an agent writing during the block. The log is filled in when the block ends."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    process = forking.Process(target=converse, args=(database, thread_ids, tool, commits_per_second, theirs))
    process.start()
    theirs.close()
    ours.recv()
    log = Log()
    try:
        yield log
    finally:
        ours.send("stop")
        vars(log).update(vars(ours.recv()))
        process.join()
