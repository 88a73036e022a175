"""Thread tokens. test_access.py has what they may and may not call."""

from datetime import UTC, datetime, timedelta

import pytest
from server import KEYS
from waiting import wait_until


def status(server, token, thread_id):
    return server.client(token).get(f"/threads/{thread_id}").status_code


@pytest.mark.parametrize(("body", "seconds"), [({}, 3600), ({"ttl_seconds": 86_400}, 86_400)])
def test_a_token_lasts_an_hour_unless_asked_otherwise(desk, body, seconds):
    before = datetime.now(UTC).replace(microsecond=0)
    made = desk.http.post("/threads/ask-1/tokens", json=body).json()
    assert made.keys() == {"token", "expires_at"}
    assert (
        before <= datetime.fromisoformat(made["expires_at"]) - timedelta(seconds=seconds) <= datetime.now(UTC)
    )


def test_a_token_is_never_above_its_maker(desk):
    assert desk.client("viewer").post("/threads/ask-1/tokens", json={"role": "approver"}).status_code == 403
    assert desk.client("approver").post("/threads/ask-1/tokens", json={"role": "approver"}).status_code == 200


def test_a_bearer_token_works_beside_a_key_that_an_sdk_added(desk):
    bearer = {"Authorization": f"Bearer {desk.token('ask-1')}"}
    assert desk.client("lsv2_for_another_service").get("/threads/ask-1", headers=bearer).status_code == 200


def test_a_token_does_not_tell_which_other_threads_exist(desk):
    token = desk.token("ask-1")
    assert status(desk, token, "chat-1") == status(desk, token, "nobody") == 403


def test_a_token_survives_a_restart_and_is_not_kept_in_clear(recorded, serve):
    server = serve()
    token = server.token("ask-1")
    assert status(server.restart(), token, "ask-1") == 200
    server.stop()
    assert not [secret for secret in (token, *KEYS.values()) if secret.encode() in server.kept_bytes()]


def test_a_token_made_before_the_first_run_opens_the_conversation(serve, agent):
    server = serve()
    token = server.token("ask-new")
    agent.run("ask-new")
    assert server.client(token).get("/threads/ask-new").json()["phase"] == "waiting"


@pytest.mark.parametrize("is_made_first", [False, True], ids=["made after the run", "made before it"])
def test_an_id_reused_in_a_new_file_gets_neither_the_token_nor_the_title(
    serve, agent, checkpoints, is_made_first
):
    server = serve()
    early = server.token("ask-1")
    agent.run("ask-1", "The first customer")
    server.wait_for_listed(["ask-1"], phase="waiting")
    token = early if is_made_first else server.token("ask-1")
    server.http.patch("/v1/fleet/threads/ask-1", json={"title": "Private"}).raise_for_status()
    assert status(server, token, "ask-1") == 200
    agent.close()
    server.stop()
    backup = checkpoints.rename(checkpoints.with_name("backup"))

    agent.open().run("ask-1", "The second customer")
    server.start(ready=False)
    assert status(server, token, "ask-1") == 401
    assert server.thread("ask-1")["title"] == "The second customer"
    server.wait_ready()
    assert (status(server, token, "ask-1"), server.search(query="Private")) == (401, [])

    agent.close()
    server.stop()
    backup.replace(checkpoints)
    server.start()
    wait_until(lambda: server.thread("ask-1")["title"] == "Private", "the title to come back with its thread")
    assert status(server, token, "ask-1") == 200


def test_a_token_ends_when_the_agent_deletes_its_thread_and_reuses_the_id(serve, agent):
    server = serve()
    agent.run("ask-1", "The first customer")
    token = server.token("ask-1")
    agent.delete_thread("ask-1")
    agent.run("ask-1", "The second customer")
    assert status(server, token, "ask-1") == 401
