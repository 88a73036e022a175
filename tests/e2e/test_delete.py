"""Deleting threads through both APIs and the command."""

import signal

import pytest
from agent_file import (
    audit,
    backdate,
    checkpoint_counts,
    clone,
    command,
    connect,
    files_holding,
    fill,
    is_sound,
    langgraph,
    listed,
    own_file,
    query,
    report,
    rows,
    say,
)
from waiting import wait_until

MARKER = "zqxjkvmarker"
# The search index stores a word without the start that it shares with the word before it.
TRACE = MARKER[3:]
ROUTES = {
    "fleet": lambda client, thread_id: client.delete(f"/v1/fleet/threads/{thread_id}"),
    "agent_server": lambda client, thread_id: client.delete(f"/threads/{thread_id}"),
    "prune": lambda client, thread_id: client.post(
        "/threads/prune", json={"thread_ids": [thread_id], "strategy": "delete"}
    ),
}


@pytest.mark.parametrize(("route", "status"), [("fleet", 204), ("agent_server", 204), ("prune", 200)])
def test_a_delete_removes_one_thread_and_is_audited(checkpoints, serve, route, status):
    fill(checkpoints, "subgraph-1", "subgraph-10")
    kept, server = rows(checkpoints)["subgraph-10"], serve()
    assert server.thread("subgraph-1")

    assert ROUTES[route](server.http, "subgraph-1").status_code == status

    assert server.thread("subgraph-1") is None
    assert listed(server) == {"subgraph-10"}
    assert rows(checkpoints) == {"subgraph-10": kept}
    assert audit(checkpoints, "deleted") == [("admin", "subgraph-1")]


def test_each_api_meets_a_missing_thread_in_its_own_way(checkpoints, serve):
    fill(checkpoints, "chat-1")
    server = serve()
    replies = {name: route(server.http, "nobody") for name, route in ROUTES.items()}
    assert (replies["fleet"].status_code, replies["agent_server"].status_code) == (204, 404)
    assert replies["prune"].json() == {"pruned_count": 0, "skipped": {"nobody": "not_found"}}
    assert audit(checkpoints, "deleted") == []


def test_only_an_admin_deletes(checkpoints, serve):
    fill(checkpoints, "chat-1")
    before, server = rows(checkpoints), serve()
    for route in ROUTES.values():
        statuses = [route(server.client(key), "chat-1").status_code for key in (None, "viewer", "approver")]
        assert statuses == [401, 403, 403]
    assert rows(checkpoints) == before


def test_read_only_refuses_every_change(checkpoints, serve):
    fill(checkpoints, "chat-1")
    before, server = rows(checkpoints), serve({"checkpoints": {"read_only": True}})
    assert [route(server.http, "chat-1").status_code for route in ROUTES.values()] == [403] * 3
    pruned = server.http.post("/threads/prune", json={"thread_ids": ["chat-1"], "strategy": "keep_latest"})
    assert pruned.status_code == 403
    for name, *arguments in (["delete", "chat-1", "--yes"], ["prune", "--yes"], ["compact"]):
        done = command(name, checkpoints, *arguments, "--config", server.config_path)
        assert done.returncode == 1 and "read_only" in done.stderr
    assert rows(checkpoints) == before


def test_a_running_thread_is_refused_until_it_has_finished(checkpoints, agent, serve):
    server, run = serve(), agent.start("slow-1")
    agent.wait_at_gate("slow-1", "before")
    server.wait_for_phase("slow-1", "running")

    assert ROUTES["fleet"](server.http, "slow-1").status_code == 409
    assert ROUTES["agent_server"](server.http, "slow-1").status_code == 409
    assert ROUTES["prune"](server.http, "slow-1").json()["skipped"] == {"slow-1": "running"}
    refused = report("delete", checkpoints, "slow-1", "--yes", code=1)
    assert refused["skipped"] == [{"thread_id": "slow-1", "reason": "running"}]

    agent.open_gate("slow-1", "before")
    assert run.result()["error"] is None
    assert len(server.wait_for_phase("slow-1", "finished")["values"]["messages"]) == 2
    assert ROUTES["fleet"](server.http, "slow-1").status_code == 204


@pytest.mark.parametrize("way", [*ROUTES, "command", "command_with_the_server_stopped"])
def test_no_byte_of_either_file_keeps_a_deleted_word(checkpoints, serve, way):
    fill(checkpoints, "chat-kept")
    server = serve({"agent": {"resume_command": ["false"]}})
    fill(checkpoints, "chat-1", "ask-1", texts=[f"{MARKER} " + "filler " * 2000, MARKER], note=MARKER)
    wait_until(lambda: listed(server, status="interrupted") == {"ask-1"}, "the index")
    assert server.http.patch("/v1/fleet/threads/chat-1", json={"title": f"On {MARKER}"}).status_code == 200
    answered = server.http.post("/threads/ask-1/runs", json={"command": {"resume": f"Yes, {MARKER}"}})
    assert answered.status_code == 200
    wait_until(lambda: server.thread("ask-1")["phase"] != "running", "the hand-over to end")
    assert {name.split(".")[0] for name in files_holding(checkpoints, TRACE)} == {"checkpoints", "threaddesk"}

    if way in ROUTES:
        assert all(ROUTES[way](server.http, thread_id).is_success for thread_id in ("chat-1", "ask-1"))
    else:
        if way != "command":
            server.kill()  # leaves our WAL behind
        assert report("delete", checkpoints, "chat-1", "ask-1", "--yes")["threads"] == 2

    assert files_holding(checkpoints, TRACE) == set()
    server.restart()
    assert listed(server) == {"chat-kept"}
    assert files_holding(checkpoints, TRACE) == set()


def test_the_wal_of_a_live_agent_keeps_no_deleted_word(checkpoints, agent, serve):
    server = serve()
    agent.run("chat-1", MARKER)
    server.wait_for_phase("chat-1", "finished")
    assert "checkpoints.sqlite-wal" in files_holding(checkpoints, TRACE)
    assert ROUTES["fleet"](server.http, "chat-1").status_code == 204
    assert files_holding(checkpoints, TRACE) <= {"checkpoints.sqlite"}  # pages that the agent itself freed
    assert agent.run("chat-2")["error"] is None


def test_compact_clears_the_pages_that_the_agent_freed_without_overwriting(checkpoints):
    with langgraph(checkpoints, secure_delete=False) as graphs:
        say(graphs, "chat-kept")
        say(graphs, "chat-1", *[f"{MARKER} " * 2000] * 3)
        graphs.saver.delete_thread("chat-1")
        say(graphs, "chat-1", MARKER)

    assert "compact" in command("delete", checkpoints, "chat-1", "--yes").stdout
    assert files_holding(checkpoints, TRACE) == {"checkpoints.sqlite"}
    report("compact", checkpoints)
    assert files_holding(checkpoints, TRACE) == set()
    assert set(rows(checkpoints)) == {"chat-kept"}


def test_a_reused_id_inherits_nothing(checkpoints, serve):
    fill(checkpoints, "chat-1", texts=["First life"], owner="ana")
    server = serve()
    server.http.patch("/v1/fleet/threads/chat-1", json={"title": "Old", "metadata": {"tier": "gold"}})
    report("prune", checkpoints, "--yes")
    ROUTES["fleet"](server.http, "chat-1")
    fill(checkpoints, "chat-1", texts=["Second life"])
    thread = server.wait_for_phase("chat-1", "finished")
    assert thread["title"] == "Second life"
    assert not {"owner", "tier"} & set(thread["metadata"])


def test_the_command_previews_what_it_then_deletes(checkpoints):
    fill(checkpoints, "chat-1", "chat-2")
    before, count = checkpoints.read_bytes(), checkpoint_counts(checkpoints)["chat-1"]

    assert "--yes" in command("delete", checkpoints, "chat-1").stdout
    preview = report("delete", checkpoints, "chat-1")
    assert (preview["threads"], preview["checkpoints"], preview["applied"]) == (1, count, False)
    assert 0 < preview["bytes"] < len(before)
    assert checkpoints.read_bytes() == before

    assert report("delete", checkpoints, "chat-1", "--yes") == preview | {"applied": True}
    assert set(rows(checkpoints)) == {"chat-2"}
    assert audit(checkpoints, "deleted") == [("command line", "chat-1")]


@pytest.mark.parametrize(
    ("selection", "gone"),
    [
        (["--where", "user=ana"], {"chat-ana-old", "chat-ana-new"}),
        (["--where", "seats=7"], {"chat-bo-old", "chat-bo-new"}),
        (["--where", "user=ana", "--where", "seats=7"], set()),
        (["--where", "user=an"], set()),
        (["--older-than", "30d"], {"chat-ana-old", "chat-bo-old"}),
        (["--where", "user=ana", "--older-than", "30d"], {"chat-ana-old"}),
        (["chat-ana-new", "chat-bo-new", "--where", "user=bo"], {"chat-bo-new"}),
    ],
)
def test_the_command_deletes_only_what_matches_every_condition(checkpoints, selection, gone):
    fill(checkpoints, "chat-ana-old", "chat-ana-new", user="ana")
    fill(checkpoints, "chat-bo-old", "chat-bo-new", user="bo", seats=7)
    backdate(checkpoints, "chat-ana-old", "chat-bo-old")
    before = set(rows(checkpoints))
    assert report("delete", checkpoints, *selection, "--yes")["threads"] == len(gone)
    assert set(rows(checkpoints)) == before - gone


def test_a_thread_that_no_longer_matches_is_spared_although_the_index_is_behind(checkpoints, serve):
    fill(checkpoints, "chat-1", "chat-2", plan="trial")
    server = serve()
    with connect(own_file(checkpoints)) as writer:
        writer.execute("BEGIN IMMEDIATE")  # so that the server is not frozen in the middle of a write
        server.process.send_signal(signal.SIGSTOP)  # it keeps the index, and so nobody else may update it
    fill(checkpoints, "chat-1", plan="paid")
    done = report("delete", checkpoints, "--where", "plan=trial", "--yes", code=1)
    assert done["skipped"] == [{"thread_id": "chat-1", "reason": "changed"}]
    assert set(rows(checkpoints)) == {"chat-1"}


def test_the_command_needs_to_be_told_which_threads(checkpoints):
    fill(checkpoints, "chat-1")
    assert command("delete", checkpoints, "--yes").returncode == 2
    assert set(rows(checkpoints)) == {"chat-1"}


def test_the_command_fails_for_a_missing_id_and_still_deletes_the_others(checkpoints):
    fill(checkpoints, "chat-1")
    done = report("delete", checkpoints, "nobody", "chat-1", "--yes", code=1)
    assert done["skipped"] == [{"thread_id": "nobody", "reason": "not_found"}]
    assert rows(checkpoints) == {}


def test_a_running_server_learns_of_the_commands_delete(checkpoints, serve):
    fill(checkpoints, "chat-1", "chat-2")
    server = serve()
    assert server.thread("chat-1")
    with server.http.stream("GET", "/events", params={"thread_id": "chat-1"}) as events:
        report("delete", checkpoints, "chat-1", "--yes")
        assert server.thread("chat-1") is None
        assert listed(server) == {"chat-2"}
        lines = events.iter_lines()
        wait_until(lambda: next(lines) == "event: thread.deleted", "the event")


def test_an_agent_keeps_running_through_a_long_delete(checkpoints, open_agent):
    fill(checkpoints, "chat-doomed", batch="old")
    clone(checkpoints, "chat-doomed", 600)
    schema = query(checkpoints, "SELECT * FROM sqlite_master")
    agent = open_agent()
    runs = [agent.start(f"chat-live-{number}") for number in range(60)]
    assert report("delete", checkpoints, "--where", "batch=old", "--yes")["threads"] == 601
    assert [run.result()["error"] for run in runs] == [None] * 60
    assert checkpoint_counts(checkpoints) == {f"chat-live-{number}": 3 for number in range(60)}
    assert query(checkpoints, "SELECT * FROM sqlite_master") == schema
    assert is_sound(checkpoints)
