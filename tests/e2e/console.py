"""Short forms that the console's tests share."""

from contextlib import contextmanager
from html.parser import HTMLParser
from urllib.parse import quote

import httpx
from server import KEYS
from waiting import TIMEOUT_SECONDS

VIEWS = ["transcript", "steps", "state"]


def path_of(thread_id):
    return f"/admin/threads/{quote(thread_id, safe='')}"


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def enter_key(page, key):
    page.get_by_label("Key", exact=True).fill(KEYS.get(key, key))
    press(page, "Sign in")


def visit(page, server, path="/admin", role="admin"):
    """Open a page, signed in without the detour through the form."""
    form = {"key": KEYS[role]}
    assert page.request.post(f"{server.url}/admin/sign-in", form=form, max_redirects=0).status == 303
    page.goto(server.url + path)
    return page


@contextmanager
def session(server, role=None):
    """An httpx client with cookies of its own, signed in if it has a role."""
    with httpx.Client(base_url=server.url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
        if role:
            assert client.post("/admin/sign-in", data={"key": KEYS[role]}).status_code == 303
        yield client


class Controls(HTMLParser):
    """A page's `links`, and its POST `forms` as (action, hidden fields)."""

    def __init__(self, reply):
        super().__init__()
        assert reply.status_code == 200, f"{reply.url}: {reply.text}"
        self.links, self.forms = [], []
        self.feed(reply.text)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        if tag == "a":
            self.links.append(attributes["href"])
        elif tag == "form" and attributes.get("method") == "post":
            self.forms.append((attributes["action"], {}))
        elif tag == "input" and attributes.get("type") == "hidden":
            self.forms[-1][1][attributes["name"]] = attributes["value"]
