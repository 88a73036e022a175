"""Fleet's routes: get, list, create and update."""

import uuid

import pytest
from recording import ODD_ID, PHASES, QUESTION, in_phase, sql

THREADS = "/v1/fleet/threads"
DEFAULT_ASSISTANT = str(uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "agent"))


def listed(server, **params):
    return [item["id"] for item in server.http.get(THREADS, params=params).json()["items"]]


def test_a_waiting_thread_has_every_field(desk, recording):
    thread = desk.thread("ask-1")
    [(newest,)] = sql(recording, "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = 'ask-1'")
    [interrupt_id] = thread["interrupts"]
    created, updated, written, since = map(
        thread.pop, ("created_at", "updated_at", "state_updated_at", "phase_since")
    )
    assert created < written == updated == since
    values = thread.pop("values")
    assert (values["mode"], [message["content"] for message in values["messages"]]) == ("review", ["Hello"])
    assert thread == {
        "id": "ask-1",
        "thread_id": "ask-1",
        "agent_id": DEFAULT_ASSISTANT,
        "title": "Hello",
        "status": "interrupted",
        "phase": "waiting",
        "interrupts": {interrupt_id: [{"id": interrupt_id, "value": QUESTION}]},
        "has_interrupts": True,
        "error": None,
        "next": ["ask"],
        "omitted_channels": [],
        "config": {"configurable": {"thread_id": "ask-1", "checkpoint_ns": "", "checkpoint_id": newest}},
        "metadata": {"graph_id": "agent", "assistant_id": DEFAULT_ASSISTANT},
    }


def test_a_failed_thread_names_the_error_and_its_node(desk):
    assert desk.thread("fail-1")["error"] == {"error": "ValueError", "message": "boom", "node": "charge"}


def test_metadata_is_merged_over_runs_with_the_newest_winning(desk):
    thread = desk.thread("chat-1")
    defaults = {"graph_id": "agent", "assistant_id": DEFAULT_ASSISTANT}
    assert thread["metadata"] == defaults | {"user_id": "u-1", "plan": "pro", "seats": 3}
    assert thread["config"]["configurable"]["user_id"] == "u-1"


def test_an_id_is_any_text(desk):
    assert desk.thread(ODD_ID)["id"] == ODD_ID


def test_an_unknown_thread_is_a_404_in_fleets_words(desk):
    reply = desk.http.get(f"{THREADS}/nobody")
    error = reply.json()
    assert reply.status_code == error["status"] == 404
    assert (error.keys(), error["code"]) == ({"type", "code", "detail", "status"}, "thread_not_found")


@pytest.mark.parametrize("select", [["values.mode", "values.absent"], "values.mode,values.absent"])
def test_select_narrows_the_values_and_nothing_else(desk, select):
    narrowed = desk.http.get(f"{THREADS}/ask-1", params={"select": select}).json()
    assert narrowed == desk.thread("ask-1") | {"values": {"mode": "review"}}


def test_the_cursor_walks_every_thread_once_from_the_newest(desk):
    pages = [desk.http.get(THREADS, params={"page_size": 4}).json()]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(desk.http.get(THREADS, params={"page_size": 4, "cursor": cursor}).json())
    assert [item["id"] for page in pages for item in page["items"]] == list(reversed(PHASES))
    assert {len(page["items"]) for page in pages[:-1]} == {4}


def test_a_list_item_previews_the_thread_without_its_state(desk):
    [item] = [item for item in desk.http.get(THREADS).json()["items"] if item["id"] == "chat-1"]
    assert (item["title"], item["status"], item["has_interrupts"]) == ("First", "idle", False)
    assert item["last_message"] == {"type": "ai", "content": "You said: Second"}
    assert not item.keys() & {"values", "interrupts"}


def test_the_list_filters_by_status_and_agent(desk):
    assert sorted(listed(desk, status="interrupted")) == in_phase("waiting", "stopped")
    assert len(listed(desk, agent_id=DEFAULT_ASSISTANT)) == len(PHASES)
    assert listed(desk, agent_id=str(uuid.uuid4())) == []


def test_a_created_thread_is_idle_until_the_agent_takes_it_over(serve, agent):
    server = serve()
    reply = server.http.post(THREADS, json={"thread_id": "ask-new", "metadata": {"team": "red"}})
    assert reply.status_code == 201
    created = server.thread("ask-new")
    assert (created["status"], created["state_updated_at"], created["values"]) == ("idle", None, {})
    assert listed(server) == ["ask-new"]

    agent.run("ask-new")
    taken = server.thread("ask-new")
    assert (taken["phase"], taken["metadata"]["team"]) == ("waiting", "red")
    assert taken["state_updated_at"] > created["created_at"]
    server.wait_for_listed(["ask-new"], phase="waiting", metadata={"team": "red"})
    assert listed(server) == ["ask-new"]


def test_creating_a_taken_id_conflicts_unless_told_to_do_nothing(recorded, serve):
    server = serve()
    before = server.thread("ask-1")
    asked = {"thread_id": "ask-1", "metadata": {"team": "red"}}
    assert server.http.post(THREADS, json=asked).status_code == 409
    assert server.http.post(THREADS, json=asked | {"if_exists": "do_nothing"}).json() == before


def test_pinned_threads_and_test_runs_have_their_own_lists(recorded, serve):
    server = serve()
    trial = server.http.post(THREADS, json={"options": {"test_run": True}}).json()["id"]
    server.http.patch(f"{THREADS}/ask-1", json={"metadata": {"is_pinned": True}})
    server.http.patch(f"{THREADS}/chat-1", json={"metadata": {"is_pinned": {"set": True, "value": True}}})
    assert listed(server, is_pinned=True) == ["ask-1", "chat-1"]
    assert listed(server, test_run=True) == [trial]
    assert trial not in listed(server)


def test_a_title_and_metadata_outlive_a_restart_and_null_clears_the_title(recorded, serve):
    server = serve()
    before = server.thread("chat-1")
    server.http.patch(f"{THREADS}/chat-1", json={"title": "Renamed"}).raise_for_status()
    server.http.patch(f"{THREADS}/chat-1", json={"metadata": {"plan": "gold"}}).raise_for_status()
    after = server.restart().thread("chat-1")
    assert (after["title"], after["metadata"]) == ("Renamed", before["metadata"] | {"plan": "gold"})
    assert after["updated_at"] > after["state_updated_at"] == before["state_updated_at"]
    assert server.search(query="renamed") == server.search(metadata={"plan": "gold"}) == ["chat-1"]
    assert server.http.patch(f"{THREADS}/chat-1", json={"title": None}).json()["title"] == "First"
    assert server.search(query="renamed") == []


def test_updating_an_unknown_thread_is_a_404(desk):
    assert desk.http.patch(f"{THREADS}/nobody", json={"title": "New"}).status_code == 404
