"""A damaged row costs only its own thread, and input past a limit is refused, all under a memory cap."""

import json
import resource
import socket
from contextlib import ExitStack, closing, contextmanager

import pytest
from agent_file import clone, command, config_of, fill, langgraph, listed, query, report, rows, say
from server import KEYS, Server
from waiting import TIMEOUT_SECONDS, wait_until

pytestmark = pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="capping another process needs Linux"
)

MEMORY_CAP = 512 << 20
DEEP = 200_000
HUGE = b"\xff\xff\xff\xf0"
BAD_VALUES = {
    "empty": ("msgpack", b""),
    "null": ("msgpack", None),
    "null_type": (None, b"\xc1"),
    "number": ("msgpack", 7),
    "cut_short": ("msgpack", b"\x82\xa1v\x04\xa2id\xd9\x241f20"),
    "huge_text": ("msgpack", b"\xdb" + HUGE + b"x"),
    "huge_bytes": ("msgpack", b"\xc6" + HUGE + b"x"),
    "huge_list": ("msgpack", b"\xdd" + HUGE + b"\x01"),
    "huge_map": ("msgpack", b"\xdf" + HUGE + b"\x01\x01"),
    "huge_extension": ("msgpack", b"\xc9" + HUGE + b"\x05\x01"),
    "deep_lists": ("msgpack", b"\x91" * DEEP + b"\x01"),
    "deep_maps": ("msgpack", b"\x81\xa1k" * DEEP + b"\x01"),
    "deep_json": ("json", b"[" * DEEP + b"]" * DEEP),
}
BAD_METADATA = {
    "empty": b"",
    "null": None,
    "cut_short": b'{"source": "lo',
    "nan": b'{"source": "loop", "step": 1, "parents": {}, "score": NaN}',
    "deep": b'{"k":' * DEEP + b"1" + b"}" * DEEP,
    "not_utf8": b'{"k": "\xff\xfe"}',
}
LAST_ID = "(SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = ?1)"
NEWEST = f"checkpoint_id = {LAST_ID}"
OLDEST = NEWEST.replace("max", "min")


def damages():
    """The graph, the row and its new values, by thread id. `deep` threads are read through their parents."""
    as_checkpoint = "checkpoints SET type = ?2, checkpoint = ?3"
    in_channel = b"\x82\xa1v\x04\xaechannel_values\x81\xa8messages"
    for kind, (serializer, blob) in BAD_VALUES.items():
        yield f"newest-{kind}", ("ask", as_checkpoint, NEWEST, (serializer, blob))
        yield f"oldest-{kind}", ("ask", as_checkpoint, OLDEST, (serializer, blob))
        yield f"writes-{kind}", ("ask", "writes SET type = ?2, value = ?3", "true", (serializer, blob))
        yield f"deltas-{kind}", ("deep", "writes SET type = ?2, value = ?3", "true", (serializer, blob))
        if kind.startswith(("huge", "deep_lists")):
            yield f"newest-channel_{kind}", ("ask", as_checkpoint, NEWEST, (serializer, in_channel + blob))
    for kind, blob in BAD_METADATA.items():
        yield f"metadata-{kind}", ("ask", "checkpoints SET metadata = ?2", NEWEST, (blob,))
    for graph in ("ask", "deep"):
        yield f"cycle-{graph}", (graph, f"checkpoints SET parent_checkpoint_id = {LAST_ID}", OLDEST, ())
        yield f"own_parent-{graph}", (graph, f"checkpoints SET parent_checkpoint_id = {LAST_ID}", NEWEST, ())


DAMAGES = dict(damages())


def write_damaged(file):
    fill(file, "ask", "deep")
    for thread_id, (graph, change, where, values) in DAMAGES.items():
        [copy] = clone(file, graph, 1)
        for table in ("checkpoints", "writes"):
            query(file, f"UPDATE {table} SET thread_id = ? WHERE thread_id = ?", thread_id, copy)
        query(file, f"UPDATE {change} WHERE thread_id = ?1 AND {where}", thread_id, *values)


@contextmanager
def capped_server(staged, settings=None):
    """The file gets its name only once the cap is on, so that the first indexing is under it too."""
    # The allocator otherwise reserves a gigabyte at the start, which a later cap would not reach.
    with closing(Server(staged.parent, settings, env={"MIMALLOC_ARENA_RESERVE": "32MiB"})) as server:
        server.start()
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        count = query(staged, "SELECT count(DISTINCT thread_id) FROM checkpoints")[0][0]
        staged.rename(staged.with_name("checkpoints.sqlite"))
        wait_until(lambda: server.http.post("/threads/count", json={}).json() == count, "the index")
        yield server
        assert server.process.poll() is None and "panicked" not in server.log, server.log


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    staged = tmp_path_factory.mktemp("damaged") / "staged.sqlite"
    write_damaged(staged)
    with capped_server(staged) as server:
        yield server


@pytest.fixture
def staged(tmp_path):
    fill(tmp_path / "staged.sqlite", "chat-1")
    return tmp_path / "staged.sqlite"


@pytest.mark.parametrize("thread_id", DAMAGES)
def test_a_damaged_thread_is_served_or_refused_with_its_cause(damaged, thread_id):
    thread = damaged.http.get(f"/v1/fleet/threads/{thread_id}")
    assert thread.status_code in {"newest": [422], "oldest": [200]}.get(thread_id.split("-")[0], [200, 422])
    if thread.status_code == 422:
        assert thread.json()["code"] == "thread_unreadable"
        assert any(cause in thread.text for cause in ("damaged", "nests deeper", "unknown format"))
    for path in (
        f"/threads/{thread_id}",
        f"/threads/{thread_id}/state",
        f"/threads/{thread_id}/history",
        f"/v1/ai/workflow/chat/snapshot?conversationId={thread_id}",
        f"/v1/ai/workflow/chat/history?conversationId={thread_id}",
    ):
        reply = damaged.http.get(path)
        assert reply.status_code in (200, 422), (path, reply.text)
        json.loads(reply.text, parse_constant=pytest.fail)
    assert damaged.thread("ask")["phase"] == damaged.thread("deep")["phase"] == "waiting"


def test_lists_hold_every_thread_and_give_the_cause_of_the_unreadable(damaged):
    everything = {"ask", "deep", *DAMAGES}
    whole = damaged.http.post("/threads/search", json={"limit": 1000}).json()
    assert {thread["thread_id"] for thread in whole} == everything
    items = damaged.http.get("/v1/fleet/threads", params={"page_size": 100}).json()["items"]
    assert {item["id"] for item in items} == everything
    for item in items:
        is_refused = damaged.http.get(f"/v1/fleet/threads/{item['id']}").status_code == 422
        assert (item["phase"] == "unreadable") == is_refused, item
        assert not is_refused or item["error"]["message"]
    assert damaged.http.get("/v1/ai/workflow/chat/sessions").status_code == 200


def test_the_commands_get_past_every_damaged_thread(checkpoints):
    write_damaged(checkpoints)
    before = rows(checkpoints)
    phases = {thread["thread_id"]: thread["phase"] for thread in report("list", checkpoints)}
    unreadable = {thread_id for thread_id, phase in phases.items() if phase == "unreadable"}
    assert set(phases) == set(before)
    assert set(report("doctor", checkpoints, code=1)["unreadable"]) == unreadable
    lines = command("export", checkpoints, "--json").stdout.splitlines()
    assert {json.loads(line)["thread_id"] for line in lines} == set(phases) - unreadable

    report("prune", checkpoints, "--yes")
    after = rows(checkpoints)
    assert all(after[thread_id] == before[thread_id] for thread_id in unreadable)
    assert len(after["ask"]) < len(before["ask"])
    assert {thread["thread_id"]: thread["phase"] for thread in report("list", checkpoints)} == phases

    assert report("delete", checkpoints, *DAMAGES, "--yes")["threads"] == len(DAMAGES)
    assert set(rows(checkpoints)) == {"ask", "deep"}


def test_a_row_past_the_blob_limit_is_refused_and_one_below_is_served(staged):
    with langgraph(staged) as graphs:
        say(graphs, "chat-below", "x" * 200_000)
        say(graphs, "chat-past", "x" * 1_100_000)
    with capped_server(staged, {"limits": {"blob_size": "1 MiB"}}) as server:
        refusal = server.http.get("/v1/fleet/threads/chat-past")
        assert refusal.status_code == 422 and "limits.blob_size" in refusal.text
        assert server.thread("chat-below")["phase"] == "finished"
        assert server.http.delete("/threads/chat-past").status_code == 204
        assert listed(server) == {"chat-1", "chat-below"}


def test_a_row_past_the_blob_limit_is_never_loaded(staged):
    clone(staged, "chat-1", 1)
    sql = f"UPDATE checkpoints SET checkpoint = zeroblob(?2) WHERE thread_id = ?1 AND {NEWEST}"
    query(staged, sql, "chat-1-0", size := 96 << 20)
    with capped_server(staged, {"limits": {"blob_size": "1 MiB"}}) as server:
        assert "limits.blob_size" in server.http.get("/threads/chat-1-0").text
        with open(f"/proc/{server.process.pid}/status") as status:
            peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert peak_kib << 10 < size


def test_a_value_nested_200_deep_is_served(staged):
    nested = json.loads("[" * 200 + "]" * 200)
    with langgraph(staged) as graphs:
        graphs.of("chat").invoke({"messages": ["Hi"], "mode": nested}, config_of("chat-nested"))
    with capped_server(staged) as server:
        assert server.thread("chat-nested")["values"]["mode"] == nested


@pytest.mark.parametrize("path", ["/threads/search", "/v1/fleet/threads/search"])
def test_a_request_past_the_size_or_nesting_limit_is_refused(staged, path):
    with capped_server(staged) as server:
        assert server.http.post(path, content=b"{}".ljust(2 << 20)).status_code == 200
        deep = server.http.post(path, content=b'{"metadata":' * 100_000 + b"1" + b"}" * 100_000)
        assert deep.status_code in (400, 422)
        head = f"POST {path} HTTP/1.1\r\nHost: test\r\nX-Api-Key: {KEYS['admin']}\r\n".encode()
        for rest in (
            b"Content-Length: 8000000000\r\n\r\n",
            b"Transfer-Encoding: chunked\r\n\r\nffffffff\r\n" + b" " * ((2 << 20) + 1),
        ):
            # The body never ends, so the refusal cannot have waited for it.
            with socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS) as connection:
                connection.sendall(head + rest)
                assert connection.recv(12) == b"HTTP/1.1 413"
        assert listed(server) == {"chat-1"}


def test_a_stream_past_the_limit_is_refused_until_one_closes(staged):
    def status_of_another():
        with server.http.stream("GET", "/events") as stream:
            return stream.status_code

    with capped_server(staged, {"limits": {"streams": 20}}) as server, ExitStack() as stack:
        streams = [stack.enter_context(server.http.stream("GET", "/events")) for _ in range(20)]
        assert {stream.status_code for stream in streams} == {200}
        assert status_of_another() == 429
        assert "limits.streams" in server.http.get("/events").text
        assert server.thread("chat-1")["phase"] == "finished"
        streams[0].close()
        wait_until(lambda: status_of_another() == 200, "the closed stream's place")
