"""Check a server's replies against the generator's record."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphs import QUESTION, Graphs
from live_agent import open_saver
from record import Thread, expect
from servers import FLEET, SNAPSHOT, Server

STATUS = {"finished": "idle", "waiting": "interrupted", "failed": "error", "stopped": "interrupted"}


def check_thread(body: Any, thread: Thread) -> None:
    messages = body["values"]["messages"]
    found = (body["thread_id"], len(messages), messages[0]["content"], messages[-1]["id"])
    expect("a thread", found, (thread.id, thread.message_count, thread.first_text, thread.last_message_id))
    expect(f"user of {thread.id}", body["metadata"]["user_id"], thread.user_id)
    asked = [one["id"] for group in body["interrupts"].values() for one in group]
    expect(f"interrupts of {thread.id}", asked, [thread.interrupt_id] if thread.interrupt_id else [])
    # The peer has no `phase`, and cannot tell a stopped run from a live one.
    if "phase" in body or body["status"] != "busy" or thread.phase != "stopped":
        expect(f"status of {thread.id}", body["status"], STATUS[thread.phase])
        expect(f"phase of {thread.id}", body.get("phase", thread.phase), thread.phase)


def check_snapshot(body: Any, thread: Thread) -> None:
    asked = {"question": QUESTION, "order_id": thread.order} if thread.interrupt_id else None
    expect(f"question of {thread.id}", body["data"]["pendingInterrupt"], asked)
    if thread.phase != "stopped":
        expect(f"isActive of {thread.id}", body["data"]["isActive"], False)


def check_reads(server: Server, threads: Iterable[Thread]) -> None:
    for thread in threads:
        check_thread(server.call(f"{FLEET}/{thread.id}").json(), thread)
        check_snapshot(server.call(SNAPSHOT + thread.id).json(), thread)


def check_found(body: Any, threads: list[Thread]) -> None:
    """A search must give exactly these threads."""
    by_id = {thread.id: thread for thread in threads}
    expect("threads found", sorted(one["thread_id"] for one in body), sorted(by_id))
    for one in body:
        check_thread(one, by_id[one["thread_id"]])


def check_fresh(server: Server, database: Path, thread_ids: Iterable[str]) -> None:
    """Threads that an agent has just changed must read as LangGraph reads them now."""
    served = {thread_id: server.call(f"{FLEET}/{thread_id}").json() for thread_id in thread_ids}
    with open_saver(database) as saver:
        graphs = Graphs(saver)
        for thread_id, body in served.items():
            found = [message["id"] for message in body["values"]["messages"]]
            wanted = [message.id for message in graphs.state(thread_id).values["messages"]]
            expect(f"messages of {thread_id} after a write", found, wanted)


def newest(threads: Iterable[Thread], phases: tuple[str, ...], count: int) -> list[Thread]:
    matching = [thread for thread in threads if thread.phase in phases]
    return sorted(matching, key=lambda thread: thread.updated_at, reverse=True)[:count]
