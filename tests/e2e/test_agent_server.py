"""The Agent Server's threads, states and history."""

import uuid

import pytest
from recording import QUESTION


def state(server, thread_id, **params):
    return server.http.get(f"/threads/{thread_id}/state", params=params).raise_for_status().json()


def history(server, thread_id, **body):
    return (
        server.http.post(f"/threads/{thread_id}/history", json={"limit": 100} | body)
        .raise_for_status()
        .json()
    )


def test_info_has_what_the_apps_read(desk):
    assert desk.client(None).get("/info").json().keys() >= {"version", "flags", "host"}


def test_a_threads_interrupts_are_keyed_by_task(desk):
    thread, tasks = desk.http.get("/threads/parallel-1").json(), state(desk, "parallel-1")["tasks"]
    assert thread["interrupts"] == {task["id"]: task["interrupts"] for task in tasks}
    asked = {task["name"]: task["interrupts"][0]["value"] for task in tasks}
    assert asked == {"legal": "Legal ok?", "finance": "Finance ok?"}
    assert thread["created_at"].endswith("+00:00")


def test_a_breakpoint_is_interrupted_with_no_interrupts(desk):
    thread = desk.http.get("/threads/chat-stopped").json()
    assert (thread["status"], thread["interrupts"]) == ("interrupted", {})
    assert state(desk, "chat-stopped")["next"] == ["reply"]


def test_a_failed_task_stays_next_with_its_error_as_text(desk):
    latest = state(desk, "fail-1")
    [task] = latest["tasks"]
    assert (latest["next"], task["path"]) == (["charge"], ["__pregel_pull", "charge"])
    assert task["error"] == "ValueError('boom')"


def test_a_subgraphs_state_is_nested_on_request_or_fetched_by_its_namespace(desk):
    [flat], [nested] = state(desk, "subgraph-1")["tasks"], state(desk, "subgraph-1", subgraphs=True)["tasks"]
    assert (flat["checkpoint"]["checkpoint_ns"], flat["state"]) == (f"inner:{flat['id']}", None)
    assert (nested["checkpoint"], nested["state"]["next"]) == (None, ["ask"])
    assert nested["state"]["interrupts"][0]["value"] == QUESTION
    fetched = desk.http.post("/threads/subgraph-1/state/checkpoint", json={"checkpoint": flat["checkpoint"]})
    assert fetched.json() == nested["state"] == history(desk, "subgraph-1", checkpoint=flat["checkpoint"])[0]


def test_history_is_a_chain_from_the_newest_and_each_state_can_be_fetched(desk):
    states = history(desk, "chat-1")
    ids = [step["checkpoint_id"] for step in states]
    assert [step["metadata"]["step"] for step in states] == [4, 3, 2, 1, 0, -1]
    assert [step["parent_checkpoint_id"] for step in states] == [*ids[1:], None]
    assert [desk.http.get(f"/threads/chat-1/state/{at}").json() for at in ids] == states
    assert state(desk, "chat-1") == states[0]


def test_an_older_state_shows_the_question_beside_the_tasks_result(desk):
    latest, asking, *_ = history(desk, "ask-resumed")
    [task] = asking["tasks"]
    assert (latest["next"], latest["interrupts"], asking["next"]) == ([], [], ["ask"])
    assert task["interrupts"][0]["value"] == QUESTION
    assert task["result"]["messages"][0]["content"] == 'Answer: "yes"'


def test_history_takes_every_form_of_before(desk):
    states = history(desk, "chat-1")
    checkpoint, at = states[2]["checkpoint"], states[2]["checkpoint_id"]
    for before in (at, checkpoint, {"configurable": {"checkpoint_id": at}}):
        assert history(desk, "chat-1", before=before) == states[3:]
    assert desk.http.get("/threads/chat-1/history", params={"before": at, "limit": 2}).json() == states[3:5]


def test_history_filters_on_checkpoint_metadata(desk):
    assert [step["metadata"]["step"] for step in history(desk, "chat-1", metadata={"source": "input"})] == [
        2,
        -1,
    ]


def test_an_unknown_checkpoint_gives_an_empty_state(desk):
    empty = desk.http.get("/threads/chat-1/state/nowhere").json()
    assert (empty["checkpoint_id"], empty["values"], empty["tasks"]) == ("nowhere", {}, [])


@pytest.mark.parametrize(
    "path", ["/threads/nobody", "/threads/nobody/state", "/threads/nobody/history", "/nowhere"]
)
def test_an_unknown_thread_or_route_is_a_404(desk, path):
    reply = desk.http.get(path)
    assert (reply.status_code, list(reply.json())) == (404, ["detail"])


def test_a_wrong_method_is_a_405(desk):
    reply = desk.http.put("/threads/chat-1")
    assert reply.status_code == 405
    assert "PATCH" in reply.headers["Allow"]


def test_a_created_thread_has_no_state_and_takes_shallow_updates(recorded, serve):
    server = serve()
    created = server.http.post("/threads", json={"metadata": {"a": {"x": 1}, "b": 2}}).json()
    thread_id = created["thread_id"]
    assert (uuid.UUID(thread_id).version, created["status"], created["values"]) == (7, "idle", None)
    assert (state(server, thread_id)["values"], history(server, thread_id)) == ({}, [])
    assert server.http.post("/threads", json={"thread_id": thread_id}).status_code == 409

    path, change = f"/threads/{thread_id}", {"a": {"y": 1}, "c": None}
    reply = server.http.patch(path, json={"metadata": change}, headers={"Prefer": "return=minimal"})
    assert reply.status_code == 204
    assert server.http.get(path).json()["metadata"] == created["metadata"] | change


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/threads/ask-1/state", {"values": None, "as_node": "__end__"}),
        ("/threads/ask-1/runs", {"assistant_id": "agent", "input": {"messages": []}}),
        ("/threads", {"supersteps": [{"updates": []}]}),
        ("/assistants/search", {}),
        ("/v1/fleet/threads/ask-1/resolve-interrupt", {}),
    ],
)
def test_a_call_that_needs_the_graph_says_so(desk, path, body):
    reply = desk.http.post(path, json=body)
    assert reply.status_code == 422
    assert "graph's code" in reply.json()["detail"]
