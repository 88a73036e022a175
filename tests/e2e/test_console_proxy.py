"""The console under a path of a reverse proxy, as `public_url` describes it."""

import shutil
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from answering import acted_on
from console import enter_key, press
from playwright.sync_api import expect

pytest_plugins = ["chromium"]

PREFIX = "/tools/desk"


class Forward(BaseHTTPRequestHandler):
    """Strips the prefix and replaces the host, as nginx does by default."""

    def do_GET(self):
        if not self.path.startswith(f"{PREFIX}/"):
            self.server.strays.append(self.path)
            return self.send_error(404)
        host, port = self.server.upstream
        headers = dict(self.headers) | {"Host": f"{host}:{port}", "Connection": "close"}
        lines = [f"{self.command} {self.path.removeprefix(PREFIX)} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError), socket.create_connection(self.server.upstream) as upstream:
            upstream.sendall("\r\n".join([*lines, "", ""]).encode() + body)
            shutil.copyfileobj(upstream.makefile("rb", buffering=0), self.wfile)

    do_POST = do_GET

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.strays = []
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_links_forms_and_live_updates_stay_under_the_prefix(proxy, serve, agent, page):
    url = f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
    server = serve({"server": {"public_url": url}, "agent": {"resume_command": agent.resume_command}})
    proxy.upstream = ("127.0.0.1", server.port)
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def follow(name):
        with page.expect_navigation():
            page.get_by_role("link", name=name).first.click()
        addresses = page.locator("a, form").evaluate_all("all => all.map(one => one.href ?? one.action)")
        assert [address for address in addresses if not address.startswith(f"{url}/")] == []

    page.goto(f"{url}/")
    enter_key(page, "admin")
    expect(page.get_by_role("heading", name="No threads yet")).to_be_visible()
    assert [cookie["path"] for cookie in page.context.cookies()] == [PREFIX]
    agent.run("subgraph-1", "Ship the desk")
    expect(page).to_have_title("(1) Inbox · Threaddesk")
    for name in ["1 new", "Ship the desk", "steps", "the subgraph", "state"]:
        follow(name)
    expect(page.locator(".copyable")).to_contain_text(f"{url}/v1/fleet/threads/subgraph-1")
    page.get_by_label("Your answer").fill("yes")
    press(page, "Send as text")
    expect(page.locator(".status .badge")).to_have_text("finished")
    assert acted_on(agent, "subgraph-1") == ["yes"]
    for name in ["Overview", "Storage", "Delete…", "Cancel"]:
        follow(name)
    press(page, "Sign out")
    expect(page).to_have_url(f"{url}/admin/sign-in")
    assert (proxy.strays, [other for other in requests if not other.startswith(f"{url}/")]) == ([], [])
