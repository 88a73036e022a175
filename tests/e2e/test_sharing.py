"""Living beside the agent's file without harming it, whatever its user does to it."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from recording import PHASES, sql
from waiting import wait_until


def dump(path):
    tables = ("sqlite_master", "checkpoints", "writes")
    return [sql(path, f"SELECT rowid, * FROM {table} ORDER BY rowid") for table in tables]


def wait_until_let_go(checkpoints):
    """Whoever closes the file last folds the WAL in, and from then on the file stands alone."""

    def is_folded_in():
        try:
            return checkpoints.with_name(f"{checkpoints.name}-wal").stat().st_size == 0
        except FileNotFoundError:
            return True

    wait_until(is_folded_in, "the WAL to be folded in")


@contextmanager
def reading(server, readers):
    """Keep the server reading the agent's file (history is never cached), and give the statuses seen."""
    done, statuses = threading.Event(), set()

    def read():
        while not done.wait(0.002):
            statuses.add(server.http.get("/threads/chat-old/history?limit=10").status_code)

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(read) for _ in range(readers)]
        try:
            yield statuses
        finally:
            done.set()
    for reader in running:
        reader.result()


@pytest.mark.parametrize("readers", [0, 2], ids=["idle", "under load"])
@pytest.mark.parametrize("ending", ["close", "kill"])
def test_the_file_can_be_deleted_and_restored_while_the_agent_is_stopped(
    serve, agent, checkpoints, recording, ending, readers
):
    server = serve()

    def stop_the_agent():
        getattr(agent, ending)()
        wait_until_let_go(checkpoints)

    def carry_on(thread_id, others):
        server.wait_for_listed(others)
        assert agent.open().run(thread_id)["error"] is None
        assert server.thread(thread_id)["phase"] == "finished"
        server.wait_for_listed([*others, thread_id])
        assert sql(checkpoints, "PRAGMA integrity_check") == [("ok",)]
        assert {row[0] for row in sql(checkpoints, "SELECT thread_id FROM checkpoints")} == {
            *others,
            thread_id,
        }

    with reading(server, readers) as statuses:
        agent.run("chat-old")
        server.wait_for_listed(["chat-old"])
        stop_the_agent()
        checkpoints.unlink()
        carry_on("chat-old", others=[])

        stop_the_agent()
        shutil.copyfile(recording, checkpoints)
        assert server.thread("chat-old") is None
        carry_on("chat-new", others=list(PHASES))
    assert statuses <= {200, 404, 503}


def test_a_backup_can_be_moved_over_the_file(serve, agent, checkpoints, recording):
    server = serve()
    agent.run("chat-1", "Since the backup")
    assert server.thread("chat-1")["title"] == "Since the backup"
    agent.close()
    wait_until_let_go(checkpoints)
    shutil.copyfile(recording, checkpoints.with_name("backup")).replace(checkpoints)
    assert server.thread("chat-1")["title"] == "First"
    assert agent.open().run("chat-1", "Third")["error"] is None
    assert len(server.thread("chat-1")["values"]["messages"]) == 6
    server.wait_for_listed(PHASES)


def test_serving_changes_no_schema_and_no_row(recorded, serve):
    before, server = dump(recorded), serve()
    for thread_id in ("ask-1", "subgraph-1", "fail-1"):
        server.http.post(f"/threads/{thread_id}/history", json={"limit": 100}).raise_for_status()
        server.http.patch(f"/v1/fleet/threads/{thread_id}", json={"title": "Renamed"}).raise_for_status()
        server.token(thread_id)
    server.http.post("/threads", json={"thread_id": "new"}).raise_for_status()
    assert server.stop() == 0
    assert sorted(path.name for path in recorded.parent.glob("checkpoints.*")) == [
        recorded.name,
        server.data_dir.name,
    ]
    assert dump(recorded) == before


def test_the_data_folder_is_private_and_ignored_by_git(desk):
    assert desk.data_dir.stat().st_mode & 0o777 == 0o700
    assert (desk.data_dir / ".gitignore").read_text() == "*\n"


def test_a_restart_catches_up_with_what_the_agent_did_meanwhile(recorded, serve, agent):
    server = serve()
    server.stop()
    agent.run("chat-new", "Written meanwhile")
    agent.resume("ask-1", "yes")
    agent.delete_thread("fail-1")
    server.start()
    assert set(server.search()) == PHASES.keys() - {"fail-1"} | {"chat-new"}
    assert server.http.post("/threads/count", json={"phase": "failed"}).json() == 0
    assert server.search(query="meanwhile") == ["chat-new"]
    assert server.search(ids=["ask-1"], phase="finished") == ["ask-1"]


def test_a_half_built_index_refuses_lists_but_not_reads_by_id(recorded, serve):
    copies = 10_000  # far more than a list would wait for
    cloning = """
        WITH RECURSIVE copy(n) AS (SELECT 1 UNION SELECT n + 1 FROM copy LIMIT ?)
        INSERT INTO checkpoints
        SELECT 'copy-' || n, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata
        FROM copy, checkpoints WHERE thread_id = 'chat-french'
    """
    sql(recorded, cloning, copies)
    server = serve(ready=False)
    replies = [server.http.post("/threads/count")]
    assert server.thread(f"copy-{copies}")["phase"] == "finished"
    wait_until(
        lambda: replies.append(server.http.post("/threads/count")) or replies[-1].is_success, "the index"
    )
    *refusals, whole = replies
    assert {(reply.status_code, reply.headers["Retry-After"]) for reply in refusals} == {(503, "1")}
    assert all("index" in reply.json()["detail"] for reply in refusals)
    assert whole.json() == copies + len(PHASES)
