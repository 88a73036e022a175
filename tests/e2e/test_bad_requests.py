"""A bad request gets its dialect's own error body, which names the field."""

import json

import pytest

FLEET, CHAT = "/v1/fleet/threads", "/v1/ai/workflow/chat"


def complaint(reply):
    """The text of a refusal, once its body has the shape that its route's clients expect."""
    body, path = reply.json(), reply.request.url.path
    if path.startswith(FLEET):
        assert body.keys() == {"type", "code", "detail", "status"}
        assert body["status"] == reply.status_code
        return body["detail"]
    if path.startswith(CHAT):
        assert body.keys() == {"code", "message", "requestId", "details"}
        assert (body["code"], body["requestId"]) == (reply.status_code, reply.headers["X-Request-Id"])
        return body["message"]
    assert body.keys() == {"detail"}
    return body["detail"]


@pytest.mark.parametrize(
    ("path", "status", "field"),
    [
        (f"{FLEET}?page_size=0", 400, "page_size"),
        (f"{FLEET}?page_size=101", 400, "page_size"),
        (f"{FLEET}?page_size=many", 400, "page_size"),
        (f"{FLEET}?cursor=nonsense", 400, "cursor"),
        (f"{FLEET}?cursor=e30", 400, "cursor"),
        (f"{FLEET}?status=asleep", 400, "status"),
        (f"{FLEET}/ask-1?select=title", 400, "select"),
        (f"{CHAT}/snapshot", 400, "conversationId"),
        (f"{CHAT}/snapshot?conversationId=", 400, "conversationId"),
        (f"{CHAT}/history?conversationId=chat-1&limit=101", 400, "limit"),
        (f"{CHAT}/history?conversationId=chat-1&before=yesterday", 400, "before"),
        (f"{CHAT}/history?conversationId=chat-1&beforeId=nothing", 400, "beforeId"),
        (f"{CHAT}/sessions?limit=51", 400, "limit"),
        (f"{CHAT}/sessions?offset=-1", 400, "offset"),
        ("/threads/chat-1/state?subgraphs=perhaps", 422, "subgraphs"),
        ("/threads/chat-1/history?limit=0", 422, "limit"),
    ],
)
def test_a_bad_parameter_is_named(desk, path, status, field):
    reply = desk.http.get(path)
    assert reply.status_code == status
    assert field in complaint(reply)


@pytest.mark.parametrize(
    ("route", "field", "value"),
    [
        ("POST /threads/search", "limit", 1001),
        ("POST /threads/search", "limit", 10**30),
        ("POST /threads/search", "offset", -1),
        ("POST /threads/search", "ids", [1]),
        ("POST /threads/search", "sort_by", "colour"),
        ("POST /threads/search", "select", ["context"]),
        ("POST /threads/search", "extract", {"a": "elsewhere.b"}),
        ("POST /threads/search", "query", "long " * 300),
        ("POST /threads/count", "phase", "asleep"),
        ("POST /threads/count", "phase_before", "yesterday"),
        ("POST /threads", "if_exists", "replace"),
        ("POST /threads", "thread_id", ""),
        ("PATCH /threads/chat-1", "metadata", []),
        ("POST /threads/chat-1/history", "before", 7),
        ("POST /threads/chat-1/state/checkpoint", "checkpoint", "newest"),
        ("POST /threads/chat-1/tokens", "ttl_seconds", 0),
        ("POST /threads/chat-1/tokens", "ttl_seconds", 86_401),
        ("POST /threads/chat-1/tokens", "role", "admin"),
        (f"POST {FLEET}", "agent_id", "me"),
        (f"POST {FLEET}/search", "limit", 0),
        (f"POST {FLEET}/count", "metadata", "all"),
        (f"PATCH {FLEET}/chat-1", "title", 7),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(desk, route, field, value):
    reply = desk.http.request(*route.split(), json={field: value})
    assert reply.status_code in ((400, 422) if FLEET in route else (422,))
    assert field in complaint(reply)


@pytest.mark.parametrize(("path", "status"), [("/threads/search", 422), (FLEET, 400)])
@pytest.mark.parametrize(
    "body",
    [b'{"limit": ', b"[]", b"\xff\xfe", b'{"metadata":' * 5000],
    ids=["cut", "array", "binary", "deep"],
)
def test_malformed_json_is_refused(desk, path, status, body):
    reply = desk.http.post(path, content=body)
    assert reply.status_code == status
    assert "JSON" in complaint(reply)


@pytest.mark.parametrize("path", ["/threads", FLEET])
def test_an_oversized_body_names_the_limit(serve, path):
    server = serve({"limits": {"request_size": "1 KiB"}})
    body = json.dumps({"metadata": {"notes": "x" * 2000}}).encode()
    for content in (body, iter([body])):  # with a length, and in chunks
        reply = server.http.post(path, content=content, headers={"Connection": "close"})
        assert reply.status_code == 413
        assert "limits.request_size" in complaint(reply)


@pytest.mark.parametrize(
    "path", [f"{FLEET}/ask-1", f"{CHAT}/snapshot?conversationId=ask-1", "/threads/ask-1"]
)
def test_a_wrong_key_is_refused_in_each_dialect(desk, path):
    reply = desk.client("not-a-key").get(path)
    assert reply.status_code == 401
    assert "X-Api-Key" in complaint(reply)


def test_a_whole_number_may_be_written_with_a_point(desk):
    assert len(desk.http.post("/threads/search", content='{"limit": 2.0}').json()) == 2
    assert "limit" in desk.http.post("/threads/search", content='{"limit": 2.5}').json()["detail"]
