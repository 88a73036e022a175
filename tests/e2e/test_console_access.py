"""Who may open each page of the console and send each form, and which controls they are shown."""

import re
from typing import NamedTuple

import pytest
from console import Controls, path_of, session
from server import ROOT
from waiting import wait_until

pytest_plugins = ["console_servers"]

ROLES = ["viewer", "approver", "admin"]
OPEN = None
ERASURE, OVERRULE = "{erasure:delete|prune}", "{action:resend|reopen}"


class Rule(NamedTuple):
    role: str | None  # the least that may call it
    status: int  # what a caller who may gets


# The forms name nothing that exists, so those who are let in get a 404 or a 409, and nothing changes.
RULES = {
    "GET /admin/assets/{name}": Rule(OPEN, 200),
    "GET /admin/sign-in": Rule(OPEN, 200),
    "POST /admin/sign-in": Rule(OPEN, 303),
    "POST /admin/sign-out": Rule("viewer", 303),
    "GET /admin": Rule("viewer", 200),
    "GET /admin/waiting": Rule("viewer", 200),
    "GET /admin/overview": Rule("viewer", 200),
    "POST /admin/webhooks/retry": Rule("admin", 303),
    "GET /admin/threads/{id}": Rule("viewer", 200),
    "POST /admin/threads/{id}/answer": Rule("approver", 409),
    f"POST /admin/threads/{{id}}/answers/{{answer_id}}/{OVERRULE}": Rule("admin", 404),
    "GET /admin/storage": Rule("viewer", 200),
    "POST /admin/storage/measure": Rule("viewer", 303),
    f"GET /admin/storage/{ERASURE}": Rule("admin", 404),
    f"POST /admin/storage/{ERASURE}": Rule("admin", 404),
}
PAGES = ["/admin", "/admin/overview", "/admin/storage", path_of("ask-1"), path_of("subgraph-1")]


def urls(path):
    path = path.replace("{id}", "ask-1").replace("{answer_id}", "none").replace("{name}", "console.css")
    choice = re.search(r"\{\w+:(.*)\}", path)
    return [path.replace(choice[0], word) for word in choice[1].split("|")] if choice else [path]


def outcome(reply):
    return "sign in" if "/admin/sign-in?next=" in reply.headers.get("location", "") else reply.status_code


def csrf_of(client):
    return Controls(client.get("/admin")).forms[0][1]["csrf"]


@pytest.fixture(scope="module")
def expired(desk):
    token = desk.token("ask-1", role="approver", ttl_seconds=1)
    wait_until(lambda: desk.client(token).get("/threads/ask-1").status_code == 401, "the expiry")
    return token


def test_the_table_has_every_route():
    source = "".join(path.read_text() for path in (ROOT / "src/http/admin").rglob("*.rs"))
    routes = re.findall(r'#\[(?:\w+::)?(get|post|put|patch|delete|route)\(\s*"([^"]+)"', source)
    assert {f"{method.upper()} {path}" for method, path in routes} == RULES.keys()


@pytest.mark.parametrize("route", RULES)
def test_a_route_lets_in_only_those_who_may(desk, expired, route):
    rule, (method, path) = RULES[route], route.split()
    strangers = {None: "sign in", "not-a-key": 401, expired: 401, desk.token("ask-1", role="approver"): 403}

    def send(client, url, csrf=""):
        form = {"csrf": csrf, "thread": "none", "key": desk.settings["keys"][0]["secret"]}
        return outcome(client.request(method, url, params={"thread": "none"}, data=form))

    def with_key(key, url):
        with session(desk) as client:
            client.headers = desk.client(key).headers
            return send(client, url)

    for url in urls(path):
        for key, refusal in strangers.items():
            assert with_key(key, url) == (rule.status if rule.role is OPEN else refusal), (url, key)
        for role in ROLES:
            may = rule.role is OPEN or ROLES.index(role) >= ROLES.index(rule.role)
            with session(desk, role) as browser:
                got = [with_key(role, url), send(browser, url, csrf_of(browser))]
            assert got == [rule.status if may else 403] * 2, (url, role)


@pytest.mark.parametrize("route", [r for r in RULES if r.startswith("POST") and RULES[r].role])
def test_a_form_is_refused_without_the_token_of_its_own_sign_in(desk, route):
    with session(desk, "admin") as browser, session(desk, "admin") as other:
        for url in urls(route.split()[1]):
            for proof in [{}, {"csrf": ""}, {"csrf": csrf_of(other)}]:
                assert browser.post(url, data={"thread": "none"} | proof).status_code == 403, (url, proof)


def test_every_form_carries_the_token(showcase):
    with session(showcase, "admin") as browser:
        pages = [*PAGES, "/admin/storage/prune", "/admin/storage/delete?thread=chat-1"]
        forms = [form for path in pages for form in Controls(browser.get(path)).forms]
        assert {fields.get("csrf") for _, fields in forms} == {csrf_of(browser)}
    actions = {action.rsplit("/", 1)[1] for action, _ in forms}
    assert actions == {"sign-out", "retry", "measure", "answer", "resend", "prune", "delete"}


@pytest.mark.parametrize(
    ("role", "shown"),
    [
        ("viewer", set()),
        ("approver", {"answer"}),
        ("admin", {"answer", "resend", "retry", "prune", "delete"}),
    ],
)
def test_controls_that_a_role_cannot_use_are_absent(showcase, role, shown):
    with session(showcase, role) as browser:
        pages = [Controls(browser.get(path)) for path in PAGES]
    actions = [action for page in pages for action, _ in page.forms]
    erasures = [link for page in pages for link in page.links if link.startswith("/admin/storage/")]
    assert {url.split("?")[0].rsplit("/", 1)[1] for url in actions + erasures} - {"measure"} == shown | {
        "sign-out"
    }


def test_the_cookie_opens_no_api_route(desk):
    with session(desk, "admin") as browser:
        assert browser.get("/v1/fleet/threads/ask-1").status_code == 401
        assert browser.post("/threads/search", json={}).status_code == 401
