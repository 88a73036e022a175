"""Every route, tried by every kind of caller."""

import shutil
from contextlib import closing
from typing import NamedTuple

import pytest
from server import KEYS, Server
from waiting import wait_until

ROLES = ["viewer", "approver", "admin"]
OPEN = None


class Rule(NamedTuple):
    role: str | None  # the least that may call it
    status: int  # what a caller who may gets
    for_tokens: bool = False  # whether the thread's own token counts as its role
    body: dict | None = None
    query: str = ""


FLEET, CHAT, THREAD = "/v1/fleet/threads", "/v1/ai/workflow/chat", "/threads/{thread_id}"
RUN, ANSWER, CONVERSATION = (
    f"{THREAD}/runs/{{run_id}}",
    {"command": {"resume": 1}},
    "conversationId={thread_id}",
)
RULES = {
    "GET /ok": Rule(OPEN, 200),
    "GET /info": Rule(OPEN, 200),
    "GET /openapi.json": Rule(OPEN, 200),
    "GET /ready": Rule("viewer", 200),
    "GET /metrics": Rule("viewer", 200),
    "GET /events": Rule("viewer", 200, True, query="thread_id={thread_id}"),
    f"GET {FLEET}": Rule("viewer", 200),
    f"POST {FLEET}": Rule("approver", 201),
    f"POST {FLEET}/search": Rule("viewer", 200),
    f"POST {FLEET}/count": Rule("viewer", 200),
    f"GET {FLEET}/{{thread_id}}": Rule("viewer", 200, True),
    f"PATCH {FLEET}/{{thread_id}}": Rule("approver", 200),
    f"DELETE {FLEET}/{{thread_id}}": Rule("admin", 204),
    f"GET {CHAT}/snapshot": Rule("viewer", 200, True, query=CONVERSATION),
    f"GET {CHAT}/history": Rule("viewer", 200, True, query=CONVERSATION),
    f"GET {CHAT}/sessions": Rule("viewer", 200),
    "POST /threads": Rule("approver", 200),
    "POST /threads/search": Rule("viewer", 200),
    "POST /threads/count": Rule("viewer", 200),
    "POST /threads/prune": Rule("admin", 200, body={"thread_ids": ["chat-1"], "strategy": "keep_latest"}),
    f"GET {THREAD}": Rule("viewer", 200, True),
    f"PATCH {THREAD}": Rule("approver", 200),
    f"DELETE {THREAD}": Rule("admin", 204),
    f"POST {THREAD}/tokens": Rule("viewer", 200),
    f"GET {THREAD}/state": Rule("viewer", 200, True),
    f"GET {THREAD}/state/{{checkpoint_id}}": Rule("viewer", 200, True),
    f"POST {THREAD}/state/checkpoint": Rule("viewer", 200, True, body={"checkpoint": {}}),
    f"GET {THREAD}/history": Rule("viewer", 200, True),
    f"POST {THREAD}/history": Rule("viewer", 200, True),
    # The threads here ask nothing and have no answers, so those who are let in get a 409 or a 404.
    f"GET {THREAD}/runs": Rule("viewer", 200, True),
    f"POST {THREAD}/runs": Rule("approver", 409, True, body=ANSWER),
    f"POST {THREAD}/runs/wait": Rule("approver", 409, True, body=ANSWER),
    f"POST {THREAD}/runs/stream": Rule("approver", 409, True, body=ANSWER),
    f"GET {RUN}": Rule("viewer", 404, True),
    f"GET {RUN}/join": Rule("viewer", 404, True),
    f"POST {RUN}/resend": Rule("admin", 404),
    f"POST {RUN}/reopen": Rule("admin", 404),
}


@pytest.fixture(scope="module")
def server(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    shutil.copyfile(recording, folder / "checkpoints.sqlite")
    with closing(Server(folder, {"agent": {"resume_command": ["true"]}})) as server:
        yield server.start()


@pytest.fixture(scope="module")
def threads(server):
    """For each route a thread of its own, since some delete it, and an expired token for that thread."""
    ids = {route: server.http.post("/threads").json()["thread_id"] for route in RULES}
    made = {route: (id_, server.token(id_, role="approver", ttl_seconds=1)) for route, id_ in ids.items()}
    last_id, last_token = list(made.values())[-1]
    wait_until(lambda: server.client(last_token).get(f"/threads/{last_id}").status_code == 401, "the expiry")
    return made


def expected(rule, caller):
    role, _, token = caller.partition(" ")
    if rule.role is OPEN:
        return rule.status
    if role not in ROLES or token == "expired token":
        return 401
    is_in_reach = not token or (token == "token" and rule.for_tokens)
    return rule.status if is_in_reach and ROLES.index(role) >= ROLES.index(rule.role) else 403


def test_the_table_has_every_route(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    documented = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert documented == RULES.keys()


@pytest.mark.parametrize("route", RULES)
def test_a_route_lets_in_only_those_who_may(server, threads, route):
    rule, (method, path), (thread_id, expired) = RULES[route], route.split(), threads[route]
    url = f"{path}?{rule.query}".format(thread_id=thread_id, run_id="none", checkpoint_id="none")
    keys = {
        "nobody": None,
        "stranger": "not-a-key",
        "approver expired token": expired,
        "approver foreign token": server.token("ask-1", role="approver"),
        "viewer token": server.token(thread_id),
        "approver token": server.token(thread_id, role="approver"),
    } | {role: role for role in ROLES}

    def status(key):
        headers = {"X-Api-Key": KEYS.get(key, key)} if key else {}
        with server.client(None).stream(method, url, json=rule.body, headers=headers) as reply:
            return reply.status_code

    assert {caller: status(key) for caller, key in keys.items()} == {
        caller: expected(rule, caller) for caller in keys
    }
