"""Encrypted threads, credentials in metadata, and our own keys."""

import re
import shutil

import pytest
from driver import Agent
from recording import CREDENTIALS, PHASES
from server import KEYS
from waiting import wait_until

AES_KEY = "0123456789abcdef"
CHAT = "/v1/ai/workflow/chat"


@pytest.fixture(scope="module")
def mixed_recording(recording, tmp_path_factory):
    """The recorded threads, continued by an agent that has turned encryption on."""
    path = shutil.copyfile(recording, tmp_path_factory.mktemp("mixed") / "checkpoints.sqlite")
    agent = Agent("python", path, aes_key=AES_KEY).open()
    agent.run("ask-sealed", "Xylophone")
    agent.run("chat-1", "Third")
    agent.close()
    return path


@pytest.fixture
def mixed(mixed_recording, checkpoints):
    return shutil.copyfile(mixed_recording, checkpoints)


def everything_about(server, thread_id):
    paths = [
        "/v1/fleet/threads?page_size=100",
        f"/v1/fleet/threads/{thread_id}",
        f"/threads/{thread_id}",
        f"/threads/{thread_id}/history?limit=100",
        f"{CHAT}/history?conversationId={thread_id}",
        f"{CHAT}/sessions",
    ]
    replies = [*map(server.http.get, paths), server.http.post("/threads/search", json={"ids": [thread_id]})]
    return [reply.raise_for_status().text for reply in replies]


def test_nothing_decrypted_reaches_the_disk(serve, open_agent):
    server = serve({"checkpoints": {"aes_key": AES_KEY}, "log": {"level": "trace"}})
    agent = open_agent(aes_key=AES_KEY)
    for thread_id in ("ask-1", "fail-1", "batch-1", "chat-1"):
        agent.run(thread_id, "Xylophone", metadata={"team": "marimba"})
        server.wait_for_listed([thread_id], ids=[thread_id], phase=server.thread(thread_id)["phase"])
        assert all("Xylophone" in text for text in everything_about(server, thread_id))
    server.http.patch("/threads/ask-1", json={"metadata": {"seen": True}}).raise_for_status()
    assert server.search(query="Xylophone") == []
    assert len(server.search(metadata={"team": "marimba"})) == 4
    assert sorted(server.search(values={"mode": "review"})) == ["ask-1", "fail-1"]

    server.kill()  # so that our own WAL is still there to be searched
    written = server.kept_bytes().lower() + server.log.lower().encode()
    assert b"marimba" in written
    secrets = ["xylophone", "ship it", "boom", "billing@", "you said", AES_KEY]
    assert [secret for secret in secrets if secret.encode() in written] == []


def test_one_thread_may_mix_clear_and_encrypted_rows(mixed, serve):
    server = serve(env={"LANGGRAPH_AES_KEY": AES_KEY})
    messages = server.http.get(f"{CHAT}/history?conversationId=chat-1").json()["data"]
    assert [message["content"] for message in messages[::2]] == ["First", "Second", "Third"]


@pytest.mark.parametrize(("settings", "cause"), [({}, "no .*key"), ({"aes_key": "f" * 16}, "wrong|not the")])
def test_a_missing_or_wrong_key_says_so_until_it_is_mended(mixed, serve, settings, cause):
    server = serve({"checkpoints": settings})
    for path in ("/v1/fleet/threads/ask-sealed", f"{CHAT}/snapshot?conversationId=ask-sealed"):
        reply = server.http.get(path)
        assert reply.status_code == 422
        assert "encrypted" in reply.text and re.search(cause, reply.text)
    wait_until(lambda: "encrypted" in server.log, "the warning")
    assert sorted(server.search(phase="unreadable")) == ["ask-sealed", "chat-1"]
    assert len(server.search()) == len(PHASES) + 1

    server.restart({"checkpoints": {"aes_key": AES_KEY}})
    assert server.search(phase="unreadable") == []
    assert server.thread("ask-sealed")["title"] == "Xylophone"


def test_credentials_in_metadata_are_neither_served_nor_kept(recorded, serve):
    assert b"leak-one" in recorded.read_bytes()
    server = serve()
    given = {"metadata": {"database": {"password": "leak-five"}}}
    server.http.patch("/threads/chat-credentials", json=given).raise_for_status()
    thread = server.thread("chat-credentials")
    for fields in (thread["metadata"], thread["config"]["configurable"]):
        assert (fields["api_key"], fields["max_tokens"]) == ("********", 512)
    assert not [text for text in everything_about(server, "chat-credentials") if "leak-" in text]
    assert server.search(metadata={"api_key": CREDENTIALS["api_key"]}) == server.search(query="leak") == []
    server.kill()
    assert b"leak-" not in server.kept_bytes()


def test_with_no_key_configured_one_is_generated_and_kept(recorded, serve):
    server = serve({"keys": []}, ready=False)
    key_file = server.data_dir / "admin.key"
    key = key_file.read_text().strip()
    assert key_file.stat().st_mode & 0o777 == 0o600
    assert str(key_file) in server.log and f"{server.url}/admin/sign-in?code=" in server.log
    assert server.client(None).get("/threads/ask-1").status_code == 401
    server.restart(ready=False)
    assert server.client(key).delete("/threads/ask-1").status_code == 204
    assert len(key) >= 32 and key not in server.log


def test_the_generated_key_is_kept_once_the_file_appears(serve, recording, checkpoints):
    server = serve({"keys": []}, ready=False)
    key_file = server.data_dir / "admin.key"
    assert not server.data_dir.exists()
    shutil.copyfile(recording, checkpoints)
    wait_until(key_file.exists, "the key")
    assert server.client(key_file.read_text().strip()).get("/threads/ask-1").status_code == 200


def test_a_key_from_the_environment_is_an_admin_and_none_is_generated(recorded, serve):
    server = serve({"keys": []}, env={"THREADDESK_API_KEY": KEYS["admin"]})
    assert server.http.delete("/threads/ask-1").status_code == 204
    assert not (server.data_dir / "admin.key").exists()


def test_keys_are_not_taken_from_urls_and_never_logged(recorded, serve):
    server, key = serve({"log": {"level": "trace"}}), KEYS["viewer"]
    token = server.token("ask-1")
    assert server.client(None).get(f"/threads/ask-1?api_key={key}&token={token}").status_code == 401
    for presented, status in {key: 200, token: 200, key[:-1]: 401, f"{key}0": 401}.items():
        assert server.client(presented).get("/threads/ask-1").status_code == status
    server.stop()
    assert "/threads/ask-1" in server.log
    assert [secret for secret in (token, key[:-1], KEYS["admin"]) if secret in server.log] == []
