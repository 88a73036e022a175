"""A delete or prune that is cut off, by SIGKILL or a write, leaves every thread whole or gone."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from agent_file import (
    COUNT,
    audit,
    checkpoint_counts,
    clone,
    command,
    connect,
    files_holding,
    fill,
    kill_command,
    kill_midway,
    listed,
    report,
    rows,
)
from waiting import wait_until


def exported(file):
    """By thread id, without the transcript, whose times come from the history."""
    done = command("export", file, "--json")
    assert done.returncode == 0, done.stderr
    records = map(json.loads, done.stdout.splitlines())
    return {record["thread_id"]: record | {"transcript": None} for record in records}


@pytest.fixture
def seed(checkpoints):
    fill(checkpoints, "subgraph-1", texts=["One", "Two"], batch="old")
    return checkpoints


@pytest.fixture
def huge(checkpoints):
    """One thread of about 60 MB, which takes many batches."""
    fill(checkpoints, "chat-kept")
    fill(checkpoints, "chat-huge", texts=["zqxjkvmarker" + " " * 25_000] * 28)
    return checkpoints


def test_a_killed_delete_of_many_threads_leaves_each_whole_or_gone(seed, serve):
    clone(seed, "subgraph-1", 900)
    before = rows(seed)
    kill_command("delete", seed, "--where", "batch=old")
    after = rows(seed)
    assert 0 < len(after) < len(before)
    assert after == {thread_id: before[thread_id] for thread_id in after}

    server = serve()
    wait_until(lambda: listed(server) == set(checkpoint_counts(seed)), "the index to agree with the file")
    report("delete", seed, "--where", "batch=old", "--yes")
    assert rows(seed) == {}
    assert sorted(thread_id for _, thread_id in audit(seed, "deleted")) == sorted(before)


def test_a_killed_prune_of_many_threads_changes_no_state(seed):
    clone(seed, "subgraph-1", 150)
    before = exported(seed)
    kill_command("prune", seed)
    assert exported(seed) == before
    assert report("prune", seed, "--yes")["threads"] > 0
    assert exported(seed) == before


def test_a_killed_prune_of_a_huge_thread_changes_no_state(huge):
    before = exported(huge)
    kill_command("prune", huge)
    assert checkpoint_counts(huge)["chat-huge"] > 1
    assert exported(huge) == before
    report("prune", huge, "--yes")
    assert checkpoint_counts(huge) == {"chat-huge": 1, "chat-kept": 1}


def test_a_prune_that_a_write_cuts_short_is_audited_and_changes_no_state(huge):
    before = exported(huge)
    with connect(huge) as agent, ThreadPoolExecutor() as pool:
        count = agent.execute(COUNT).fetchone()
        pruning = pool.submit(report, "prune", huge, "--yes")
        wait_until(lambda: agent.execute(COUNT).fetchone() < (count[0] - 2,), "the first batch")
        newest = "SELECT * FROM checkpoints WHERE thread_id = 'chat-huge' ORDER BY checkpoint_id DESC LIMIT 1"
        agent.execute(f"REPLACE INTO checkpoints {newest}")
        assert pruning.result()["skipped"] == [{"thread_id": "chat-huge", "reason": "changed"}]
    assert ("command line", "chat-huge") in audit(huge, "pruned")
    assert exported(huge) == before


@pytest.mark.parametrize("victim", ["command", "server"])
def test_a_half_erased_thread_is_hidden_and_finished_after_a_restart(huge, serve, victim):
    if victim == "command":
        kill_command("delete", huge, "chat-huge")
    else:
        killed = serve()
        with ThreadPoolExecutor() as pool:
            requests = []

            def begin():
                requests.append(pool.submit(killed.http.delete, "/threads/chat-huge"))
                return killed.process

            kill_midway(huge, begin)
        assert isinstance(requests[0].exception(), httpx.TransportError)
    assert "chat-huge" in checkpoint_counts(huge)

    assert "not found" in command("show", huge, "chat-huge").stderr
    assert list(exported(huge)) == ["chat-kept"]
    assert [thread["thread_id"] for thread in report("list", huge)] == ["chat-kept"]

    server = serve()
    assert server.thread("chat-huge") is None
    wait_until(lambda: audit(huge, "deleted"), "the erasure to end")
    assert set(rows(huge)) == listed(server) == {"chat-kept"}
    wait_until(lambda: not files_holding(huge, "jkvmarker"), "the WALs to be emptied")
