"""Build a large SqliteSaver file, and beside it a JSON record of what it holds.

    python benches/make_load.py OUT.sqlite --threads 100000

Real LangGraph runs about a hundred conversations, and `cloning` copies them. Of the threads, 80% are
finished, 12% wait on an interrupt, 5% failed and 3% stopped in mid-run; a tenth keep their messages in a
delta channel and a tenth run their tools in a subgraph. Three are very long. They are spread over the
last 90 days and written in time order, so their turns interleave. A sample is read back and resumed.

Clones still share their template's message lengths and channel versions, and the file has no free pages.
"""

import argparse
import heapq
import itertools
import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cloning import LOT, USER, Cells, Template, thread_id
from graphs import ORDER, QUESTION, Graphs, Shape, ToolFailure, config_of, filler
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from record import Phase, Thread, expect, write_record

PHASE_SHARES: dict[Phase, float] = {"finished": 0.80, "waiting": 0.12, "failed": 0.05, "stopped": 0.03}
SHAPE_SHARES: dict[Shape, float] = {"plain": 0.8, "delta": 0.1, "subgraph": 0.1}
TURNS: dict[Phase, tuple[int, ...]] = {
    "finished": (1,) * 10 + (2,) * 7 + (3, 3, 3, 4, 4, 5, 8),
    "waiting": (1, 1, 1, 2, 2, 2, 3, 4),
    "failed": (1, 1, 2, 3),
    "stopped": (1, 1, 2, 3),
}
LAST_TOOL: dict[Phase, str] = {"waiting": "refund", "failed": "sync_crm", "stopped": "find_order"}
LONG_TURNS = (40, 70, 100)
HOUR_S = 3600
SPAN_S = 90 * 24 * HOUR_S


@contextmanager
def scratch_saver() -> Iterator[SqliteSaver]:
    with SqliteSaver.from_conn_string(":memory:") as saver:
        saver.setup()
        yield saver


def run_template(saver: SqliteSaver, rng: random.Random, shape: Shape, phase: Phase, turns: int) -> Template:
    """Hold a conversation of `turns` user messages that ends in `phase`."""
    name = thread_id(rng, shape).decode()
    graphs = Graphs(saver)
    graph, config = graphs[name], config_of(name)
    config["metadata"] = {"user_id": USER, "channel": rng.choice(("web", "mobile", "email"))}
    for turn in range(turns):
        (tool,) = rng.choices(("", "find_order", "refund"), weights=(60, 32, 8))
        ending = phase != "finished" and turn == turns - 1
        tool = LAST_TOOL[phase] if ending else tool
        text = (f"{tool}: " if tool else "") + ("" if turn else f"{ORDER} {LOT} ") + filler(rng, 30, 200)
        # A breakpoint leaves the same rows as a process that is killed inside the node.
        pause = ["tools"] if ending and phase == "stopped" else None
        with suppress(ToolFailure):
            graph.invoke(
                {"messages": [HumanMessage(text)]}, config, interrupt_before=pause, durability="sync"
            )
        if tool == "refund" and not ending:
            graph.invoke(Command(resume="approved"), config, durability="sync")
    return Template(saver.conn, shape, phase, graphs.state(name))


def plan_mixed(rng: random.Random, total: int) -> list[Template]:
    """Return the template to copy for each thread."""
    with scratch_saver() as saver:
        plan = [run_template(saver, rng, "plain", "finished", turns) for turns in LONG_TURNS]
        weights = {
            run_template(saver, rng, shape, phase, turns): shape_share * phase_share / len(TURNS[phase])
            for shape, shape_share in SHAPE_SHARES.items()
            for phase, phase_share in PHASE_SHARES.items()
            for turns in TURNS[phase]
        }
    plan += rng.choices(list(weights), list(weights.values()), k=total - len(plan))
    rng.shuffle(plan)
    return plan


def plan_long_chats(rng: random.Random, total: int) -> list[Template]:
    with scratch_saver() as saver:
        return rng.choices([run_template(saver, rng, "plain", "finished", n) for n in LONG_TURNS], k=total)


def write_clones(out: Path, rng: random.Random, plan: list[Template]) -> list[Thread]:
    # The last hour stays empty, so that no stopped thread is recent enough to pass for a running one.
    deadline = time.time() - HOUR_S
    starts = sorted(deadline - HOUR_S - rng.uniform(0, SPAN_S) for _ in plan)
    threads = []
    pending: list[tuple[float, int, str, Cells]] = []
    sequence = itertools.count()
    with SqliteSaver.from_conn_string(str(out)) as saver:
        saver.setup()
        conn = saver.conn
        conn.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        for number, (start, next_start) in enumerate(itertools.pairwise([*starts, float("inf")])):
            template = plan[number]
            thread, rows = template.clone(rng, number, len(plan), template.times(rng, start, deadline))
            threads.append(thread)
            for at, insert, cells in rows:
                heapq.heappush(pending, (at, next(sequence), insert, cells))
            while pending and pending[0][0] < next_start:
                conn.execute(*heapq.heappop(pending)[2:])
        conn.commit()
        conn.execute("PRAGMA journal_mode = WAL")
    return threads


def verify(graphs: Graphs, thread: Thread) -> None:
    """Have LangGraph read a clone and carry it on."""
    state = graphs.state(thread.id)
    messages = state.values["messages"]
    expect(
        f"messages of {thread.id}",
        (len(messages), messages[0].text, messages[-1].id),
        (thread.message_count, thread.first_text, thread.last_message_id),
    )
    expect(f"next of {thread.id}", state.next, () if thread.phase == "finished" else ("tools",))
    expect(f"failure of {thread.id}", any(task.error for task in state.tasks), thread.phase == "failed")
    asked = (
        {thread.interrupt_id: {"question": QUESTION, "order_id": thread.order}} if thread.interrupt_id else {}
    )
    expect(f"interrupts of {thread.id}", {one.id: one.value for one in state.interrupts}, asked)
    if thread.phase in ("waiting", "stopped"):
        command: Command[str] | None = Command(resume={thread.interrupt_id: "approved"}) if asked else None
        end = graphs[thread.id].invoke(command, config_of(thread.id))
        expect(f"messages of {thread.id}, resumed", len(end["messages"]), thread.message_count + 2)


def verify_sample(out: Path, threads: list[Thread]) -> None:
    """Verify some threads of each shape and phase, on a copy in memory."""
    kinds: dict[tuple[str, str], list[Thread]] = {}
    for thread in threads:
        kinds.setdefault((thread.shape, thread.phase), []).append(thread)
    with scratch_saver() as saver, closing(sqlite3.connect(out)) as source:
        graphs = Graphs(saver)
        for thread in (thread for kind in kinds.values() for thread in kind[:20]):
            for table in ("checkpoints", "writes"):
                for row in source.execute(
                    f"SELECT * FROM {table} WHERE thread_id = ? ORDER BY rowid", [thread.id]
                ):
                    saver.conn.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
            verify(graphs, thread)


def make_load(out: Path, total: int, seed: int = 1, long_chats: bool = False) -> None:
    rng = random.Random(seed)
    threads = write_clones(out, rng, (plan_long_chats if long_chats else plan_mixed)(rng, total))
    verify_sample(out, threads)
    write_record(out, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a large SqliteSaver file.")
    parser.add_argument("out", type=Path, help="file to create; must not exist")
    parser.add_argument("--threads", type=int, default=10_000)
    parser.add_argument(
        "--seed", type=int, default=1, help="fixes all but the times and what derives from them"
    )
    parser.add_argument("--long-chats", action="store_true", help="only finished chats of 40 to 100 turns")
    args = parser.parse_args()
    if not len(LONG_TURNS) <= args.threads <= 900_000:
        parser.error(f"--threads must be between {len(LONG_TURNS)} and 900000")
    if args.out.exists():
        parser.error(f"{args.out} already exists")
    make_load(args.out, args.threads, args.seed, args.long_chats)
    print(f"{args.out}: {args.threads} threads, {args.out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
