"""What browsers rely on: CORS and ETags."""

import pytest

PAGE = "https://chat.example.com"
MAIN_ROUTES = ["/v1/fleet/threads/ask-1", "/v1/ai/workflow/chat/snapshot?conversationId=ask-1"]
ALLOWED = "Access-Control-Allow-Origin"


def preflight(server, origin):
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    return server.client(None).options("/threads/search", headers={"Origin": origin} | asks)


def test_no_origin_is_allowed_by_default(desk):
    assert ALLOWED not in preflight(desk, PAGE).headers
    assert ALLOWED not in desk.http.get("/ok", headers={"Origin": PAGE}).headers


def test_a_listed_origin_may_call_and_read_refusals_and_headers(serve):
    server = serve({"server": {"cors_origins": [f"{PAGE}/"]}})
    allowed = preflight(server, PAGE)
    assert (allowed.status_code, allowed.headers[ALLOWED]) == (200, PAGE)
    assert "x-api-key" in allowed.headers["Access-Control-Allow-Headers"]
    for key in ("viewer", None):
        headers = server.client(key).post("/threads/search", headers={"Origin": PAGE}).headers
        assert headers[ALLOWED] == PAGE
        assert {"etag", "x-pagination-total"} <= set(headers["Access-Control-Expose-Headers"].split(", "))
        assert "Access-Control-Allow-Credentials" not in headers


def test_other_origins_are_not_allowed(serve):
    server = serve({"server": {"cors_origins": [PAGE]}})
    for origin in ("http://chat.example.com", f"{PAGE}.example.org", f"{PAGE}:8443", "null"):
        assert ALLOWED not in preflight(server, origin).headers
        assert ALLOWED not in server.http.get("/ok", headers={"Origin": origin}).headers


@pytest.mark.parametrize("path", MAIN_ROUTES)
def test_a_known_etag_gives_304_but_only_with_a_key(desk, path):
    etag = desk.http.get(path).headers["ETag"]
    for known in (etag, f"W/{etag}", f'"other", {etag}'):
        reply = desk.http.get(path, headers={"If-None-Match": known})
        assert (reply.status_code, reply.content, reply.headers["ETag"]) == (304, b"", etag)
    assert desk.http.get(path, headers={"If-None-Match": '"other"'}).status_code == 200
    assert desk.client(None).get(path, headers={"If-None-Match": etag}).status_code == 401


def test_an_etag_outlives_a_restart_but_not_a_change(serve, agent):
    agent.run("ask-1")
    server = serve()
    etags = {path: server.http.get(path).headers["ETag"] for path in MAIN_ROUTES}

    def statuses():
        return [server.http.get(path, headers={"If-None-Match": etags[path]}).status_code for path in etags]

    agent.run("chat-other")
    server.restart()
    assert statuses() == [304, 304]
    server.http.patch(MAIN_ROUTES[0], json={"title": "Renamed"})
    assert statuses() == [200, 304]
    agent.resume("ask-1", "yes")
    assert statuses() == [200, 200]


def test_a_selection_has_its_own_etag(desk):
    whole = desk.http.get(MAIN_ROUTES[0]).headers["ETag"]
    assert (
        desk.http.get(f"{MAIN_ROUTES[0]}?select=values.mode", headers={"If-None-Match": whole}).status_code
        == 200
    )
