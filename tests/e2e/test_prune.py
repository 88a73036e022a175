"""Pruning drops history and never state."""

import json
import shutil

import pytest
from agent_file import (
    audit,
    backdate,
    checkpoint_counts,
    command,
    config_of,
    files_holding,
    fill,
    langgraph,
    listed,
    query,
    report,
    restart_with_reindex,
    rows,
    say,
)
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.types import Command
from waiting import wait_until

APPROVE = {"type": "approve"}
ANSWERS = {
    "ask": "yes",
    "twice": "yes",
    "parallel": "yes",
    "subgraph": "yes",
    "schema": {"amount": 5, "reason": "late"},
    "batch": {"decisions": [APPROVE, APPROVE]},
    "deep": {"decisions": [APPROVE]},
}


def keep_latest(server, *thread_ids):
    reply = server.http.post("/threads/prune", json={"thread_ids": thread_ids, "strategy": "keep_latest"})
    assert reply.status_code == 200, reply.text
    return reply.json()


def answer_all(graphs, thread_id):
    """Resume until nothing is asked, and return the conversation without its random ids."""
    graph, config = graphs.of(thread_id), config_of(thread_id)
    asked = graph.get_state(config).interrupts
    assert asked
    while asked:
        state = graph.invoke(Command(resume={each.id: ANSWERS[thread_id] for each in asked}), config)
        asked = state.get("__interrupt__")
    return [(message.type, message.content) for message in state["messages"]]


@pytest.mark.parametrize("thread_id", ANSWERS)
def test_langgraph_sees_the_same_state_and_resumes_to_the_same_end(checkpoints, thread_id):
    with langgraph(checkpoints) as graphs:
        say(graphs, thread_id, "First")
        answer_all(graphs, thread_id)
        say(graphs, thread_id, "Second")
        if thread_id == "twice":  # its first answer lives only in a pending write
            graphs.of(thread_id).invoke(Command(resume="earlier"), config_of(thread_id))
    unpruned = shutil.copy(checkpoints, checkpoints.with_name("unpruned.sqlite"))

    done = report("prune", checkpoints, "--yes")
    assert done["skipped"] == []
    assert done["checkpoints"] > 0 or thread_id == "deep"  # which needs every step since its last snapshot

    with langgraph(checkpoints) as ours, langgraph(unpruned) as control:
        config = config_of(thread_id)
        state = ours.of(thread_id).get_state(config, subgraphs=True)
        assert state == control.of(thread_id).get_state(config, subgraphs=True)
        assert state.values["messages"][0].content == "First"
        assert answer_all(ours, thread_id) == answer_all(control, thread_id)


def test_a_deep_agent_is_pruned_back_to_its_snapshot_and_resumes_whole(checkpoints):
    with langgraph(checkpoints) as graphs:
        graph, config = graphs.of("deep"), config_of("deep")
        for turn in range(16):  # enough updates for a snapshot
            graph.invoke({"messages": [HumanMessage(f"Turn {turn}")]}, config)
            graph.invoke(Command(resume=ANSWERS["deep"]), config)
        say(graphs, "deep", "Last")
    unpruned = shutil.copy(checkpoints, checkpoints.with_name("unpruned.sqlite"))

    assert report("prune", checkpoints, "--yes")["checkpoints"] > 0

    with langgraph(checkpoints) as ours, langgraph(unpruned) as control:
        assert ours.of("deep").get_state(config) == control.of("deep").get_state(config)
        end = answer_all(ours, "deep")
        assert end == answer_all(control, "deep")
        assert (end[0], len(end)) == (("human", "Turn 0"), 17 * 4)


def test_a_live_agent_resumes_pruned_threads_as_it_does_unpruned_ones(each_agent, serve):
    server, graphs = serve(), ["ask", "parallel", "subgraph", "batch"]
    asked = {
        f"{graph}-{kind}": each_agent.run(f"{graph}-{kind}")["interrupts"]
        for graph in graphs
        for kind in ("pruned", "control")
    }
    assert keep_latest(server, *(f"{graph}-pruned" for graph in graphs)) == {"pruned_count": 4, "skipped": {}}

    def end_of(thread_id):
        answers = {each["id"]: ANSWERS[thread_id.split("-")[0]] for each in asked[thread_id]}
        assert each_agent.resume(thread_id, answers) == {"interrupts": [], "error": None}
        messages = server.wait_for_phase(thread_id, "finished")["values"]["messages"]
        return sorted(message["content"] for message in messages), len(each_agent.tool_runs(thread_id))

    for graph in graphs:
        assert end_of(f"{graph}-pruned") == end_of(f"{graph}-control")


def test_a_file_of_long_chats_shrinks_tenfold(checkpoints):
    fill(checkpoints, "chat-1", "chat-2", texts=[f"Turn {turn}. " + "word " * 100 for turn in range(30)])
    before = checkpoints.stat().st_size
    report("prune", checkpoints, "--yes")
    report("compact", checkpoints)
    assert checkpoints.stat().st_size * 10 <= before
    assert len(report("show", checkpoints, "chat-1")["values"]["messages"]) == 60


def test_title_metadata_and_creation_time_outlive_two_prunes_and_a_new_index(checkpoints, serve):
    fill(checkpoints, "summary-1", texts=["The opening line"], campaign="spring")
    first = report("show", checkpoints, "summary-1")
    for _ in range(2):
        fill(checkpoints, "summary-1", texts=["More"] * 4, user="ana")
        assert report("prune", checkpoints, "--yes")["threads"] == 1
    server = serve()
    restart_with_reindex(server)
    thread = server.thread("summary-1")
    assert "The opening line" not in json.dumps(thread["values"])
    assert (thread["title"], thread["created_at"]) == ("The opening line", first["created_at"])
    assert listed(server, metadata={"campaign": "spring", "user": "ana"}) == {"summary-1"}


def test_the_preview_names_what_is_lost_and_the_prune_overwrites_it(checkpoints, serve):
    with langgraph(checkpoints) as graphs:
        graph, config = graphs.of("chat-1"), config_of("chat-1")
        say(graphs, "chat-1", "Hello")
        fork_from = graph.get_state(config).config
        say(graphs, "chat-1", "On an abandoned branch")
        secret = graph.invoke({"messages": [HumanMessage("My card is zqxjkvmarker")]}, fork_from)
        removals = [RemoveMessage(message.id) for message in secret["messages"][-2:]]
        graph.invoke({"messages": [*removals, HumanMessage("Forget that")]}, config)
    serve()
    before, count = rows(checkpoints), checkpoint_counts(checkpoints)["chat-1"]

    preview = report("prune", checkpoints)
    assert (preview["checkpoints"], preview["forks"], preview["messages_only_in_history"]) == (
        count - 1,
        1,
        2,
    )
    words = command("prune", checkpoints).stdout
    assert "1 abandoned fork" in words and "2 messages" in words and "--yes" in words
    assert rows(checkpoints) == before
    assert files_holding(checkpoints, "jkvmarker")

    assert report("prune", checkpoints, "--yes") == preview | {"applied": True}
    assert files_holding(checkpoints, "jkvmarker") == set()


def test_keep_leaves_the_newest_checkpoints(checkpoints):
    fill(checkpoints, "chat-1", texts=["One", "Two", "Three"])
    ids = "SELECT checkpoint_id FROM checkpoints ORDER BY 1"
    before = query(checkpoints, ids)
    assert command("prune", checkpoints, "--keep", 0, "--yes").returncode == 2
    report("prune", checkpoints, "--keep", 4, "--yes")
    assert query(checkpoints, ids) == before[-4:]
    report("prune", checkpoints, "--yes")
    assert query(checkpoints, ids) == before[-1:]
    assert len(query(checkpoints, "SELECT * FROM writes")) == 0


def test_older_than_spares_recent_threads(checkpoints):
    fill(checkpoints, "chat-old", "chat-new")
    backdate(checkpoints, "chat-old")
    report("prune", checkpoints, "--older-than", "30d", "--yes")
    assert checkpoint_counts(checkpoints) == {"chat-old": 1, "chat-new": 3}


def test_running_and_unreadable_threads_are_skipped(checkpoints, agent):
    agent.run("chat-damaged")
    agent.run("chat-1")
    query(checkpoints, "UPDATE checkpoints SET type = 'pickle' WHERE thread_id = 'chat-damaged'")
    agent.start("slow-1")
    agent.wait_at_gate("slow-1", "before")
    wait_until(lambda: checkpoint_counts(checkpoints).get("slow-1") == 2, "the run's checkpoints")

    skipped = report("prune", checkpoints, "--yes")["skipped"]

    reasons = {skip["thread_id"]: skip["reason"] for skip in skipped}
    assert reasons == {"chat-damaged": "unreadable", "slow-1": "running"}
    assert checkpoint_counts(checkpoints) == {"chat-damaged": 3, "slow-1": 2, "chat-1": 1}


def test_a_prune_that_would_change_the_state_is_rolled_back(checkpoints):
    fill(checkpoints, "ask-1", "chat-1")
    # The application's own trigger makes the removal of history take the pending question along.
    cascade = "DELETE FROM writes WHERE thread_id = old.thread_id"
    query(checkpoints, f"CREATE TRIGGER tidy AFTER DELETE ON checkpoints BEGIN {cascade}; END")
    before = rows(checkpoints)["ask-1"]
    done = report("prune", checkpoints, "--yes")
    assert done["skipped"] == [{"thread_id": "ask-1", "reason": "state_would_change"}]
    assert rows(checkpoints)["ask-1"] == before
    assert checkpoint_counts(checkpoints)["chat-1"] == 1


def test_the_route_prunes_only_the_named_threads_and_needs_a_strategy(checkpoints, serve):
    fill(checkpoints, "chat-1", "chat-2")
    server = serve()
    for strategy in ({}, {"strategy": None}, {"strategy": "newest"}):
        refusal = server.http.post("/threads/prune", json={"thread_ids": ["chat-1"], **strategy})
        assert refusal.status_code == 422 and "strategy" in refusal.text
    body = {"thread_ids": ["chat-1"], "strategy": "keep_latest"}
    assert server.client("approver").post("/threads/prune", json=body).status_code == 403
    assert keep_latest(server)["pruned_count"] == 0
    assert checkpoint_counts(checkpoints) == {"chat-1": 3, "chat-2": 3}

    assert keep_latest(server, "chat-1") == {"pruned_count": 1, "skipped": {}}
    assert checkpoint_counts(checkpoints) == {"chat-1": 1, "chat-2": 3}
    assert len(server.http.get("/threads/chat-1/history").json()) == 1
    assert audit(checkpoints, "pruned") == [("admin", "chat-1")]


def test_a_title_and_a_token_survive_a_prune(checkpoints, serve):
    fill(checkpoints, "chat-1")
    server = serve()
    server.http.patch("/v1/fleet/threads/chat-1", json={"title": "Renamed"})
    token = server.http.post("/threads/chat-1/tokens", json={}).json()["token"]
    fill(checkpoints, "chat-1")
    assert keep_latest(server, "chat-1")["pruned_count"] == 1
    restart_with_reindex(server)
    assert server.client(token).get("/v1/fleet/threads/chat-1").json()["title"] == "Renamed"
