"""The routes that a chat page calls after a refresh."""

from datetime import datetime

import pytest
from recording import ODD_ID, PHASES, QUESTION
from server import KEYS
from waiting import wait_until

CHAT = "/v1/ai/workflow/chat"


def history(server, thread_id, **params):
    reply = server.http.get(f"{CHAT}/history", params={"conversationId": thread_id, **params})
    return reply.raise_for_status().json()["data"]


def texts(messages):
    return [message["content"] for message in messages]


@pytest.mark.parametrize("body", [None, {}])
def test_the_snapshot_takes_a_bearer_key_with_or_without_a_body(desk, body):
    bearer = {"Authorization": f"Bearer {KEYS['viewer']}"}
    reply = desk.client(None).request(
        "GET", f"{CHAT}/snapshot?conversationId=ask-1", headers=bearer, json=body
    )
    assert reply.json() == {
        "code": 200,
        "message": "success",
        "requestId": reply.headers["X-Request-Id"],
        "data": {"isActive": False, "mode": "review", "pendingInterrupt": QUESTION},
    }


def test_an_unknown_conversation_has_not_begun(desk):
    assert desk.snapshot("nobody") == {"isActive": False, "mode": None, "pendingInterrupt": None}
    assert history(desk, "nobody") == []


def test_each_request_has_a_fresh_id_that_the_log_repeats(recorded, serve):
    server = serve({"log": {"level": "debug"}})
    queries = ["conversationId=ask-1", "conversationId=ask-1", "conversationId="]
    replies = [server.http.get(f"{CHAT}/snapshot?{query}") for query in queries]
    ids = [reply.json()["requestId"] for reply in replies]
    assert ids == [reply.headers["X-Request-Id"] for reply in replies]
    assert len(set(ids)) == 3
    wait_until(lambda: all(request_id in server.log for request_id in ids), "the log lines")


def test_a_success_is_not_logged_by_default(recorded, serve):
    server = serve()
    request_id = server.http.get(f"{CHAT}/snapshot?conversationId=ask-1").json()["requestId"]
    server.stop()
    assert request_id not in server.log


def test_a_message_has_the_time_of_the_first_checkpoint_that_holds_it(desk):
    first_seen = {}
    for state in desk.http.post("/threads/chat-1/history", json={"limit": 100}).json():  # newest first
        first_seen |= {message["id"]: state["created_at"] for message in state["values"].get("messages", [])}
    messages = history(desk, "chat-1")
    assert texts(messages) == ["First", "You said: First", "Second", "You said: Second"]
    assert [message["role"] for message in messages] == ["user", "assistant"] * 2
    for message in messages:
        assert datetime.fromisoformat(message["createdAt"]) == datetime.fromisoformat(
            first_seen[message["id"]]
        )
        assert not message.keys() & {"workflowId", "organizationId", "linkedRunId"}


def test_the_transcript_keeps_what_summarisation_removed(desk):
    assert "Turn 1" not in texts(desk.thread("summary-1")["values"]["messages"])
    turns = [text for turn in range(1, 7) for text in (f"Turn {turn}", f"You said: Turn {turn}")]
    assert [text for text in texts(history(desk, "summary-1")) if "A summary." not in text] == turns


def test_the_transcript_leaves_out_an_abandoned_fork(desk):
    assert texts(history(desk, "chat-forked")) == ["Trunk", "You said: Trunk", "Kept", "You said: Kept"]


def test_history_pages_back_by_id_or_by_time(desk):
    everything = history(desk, "chat-1")
    newest = history(desk, "chat-1", limit=2)
    assert newest == everything[2:]
    assert history(desk, "chat-1", beforeId=newest[0]["id"]) == everything[:2]
    assert history(desk, "chat-1", before=newest[0]["createdAt"], limit=1) == everything[1:2]


def test_a_conversation_id_is_any_text(desk):
    assert {message["conversationId"] for message in history(desk, ODD_ID)} == {ODD_ID}


def test_sessions_are_paged_from_the_newest(desk):
    first, rest = (
        desk.http.get(f"{CHAT}/sessions", params=params).json()["data"]
        for params in ({"limit": 5}, {"offset": 5})
    )
    assert (first["hasMore"], first["limit"], rest["hasMore"], rest["offset"]) == (True, 5, False, 5)
    sessions = {item["sessionId"]: item for item in first["items"] + rest["items"]}
    assert list(sessions) == list(reversed(PHASES))
    messages = history(desk, "chat-1")
    assert sessions["chat-1"] == {
        "sessionId": "chat-1",
        "contextType": "session",
        "preview": "First",
        "messageCount": 4,
        "firstMessageAt": messages[0]["createdAt"],
        "lastMessageAt": messages[-1]["createdAt"],
    }
