"""examples/ as its README runs it, in Chromium. Only the ports differ, in a copy."""

import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect
from server import ROOT, Server, free_port
from waiting import wait_until

pytest_plugins = ["chromium"]

REFUNDED = "Refunded $980.00 for order A-1001."


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False)


@pytest.fixture
def example(request, tmp_path):
    """The app's address and the server. The parameter is the setting that hands answers over."""
    folder = shutil.copytree(ROOT / "examples", tmp_path / "copy", ignore=shutil.ignore_patterns("*.sqlite*"))
    server, app_port = Server(folder), free_port()
    for path in [folder / "threaddesk.toml", folder / "app.py"]:
        path.write_text(path.read_text().replace("8000", str(app_port)).replace(":2025", f":{server.port}"))
    text = (folder / "threaddesk.toml").read_text()
    if request.param == "resume_command":
        text = text.replace("resume_url", "# resume_url").replace("# resume_command", "resume_command")
    settings = tomllib.loads(text.replace('"python"', repr(sys.executable)))
    server.configure(settings | {"keys": settings["keys"] + server.settings["keys"]})
    with subprocess.Popen([sys.executable, "app.py"], cwd=folder) as app:
        try:
            url = f"http://127.0.0.1:{app_port}/"
            server.start(ready=False)
            wait_until(lambda: is_up(url), "the app")
            yield url, server
        finally:
            app.kill()
            server.close()
            print(server.log)


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


@pytest.mark.parametrize("example", ["resume_url", "resume_command"], indirect=True)
def test_the_chat_page_survives_refreshes_and_approves_a_refund(example, page):
    url, server = example
    page.goto(url)
    send(page, "Please refund order A-1001")
    expect(page.get_by_role("status")).to_have_text("The agent is working…")
    page.reload()
    expect(page.locator("#actions")).to_have_text('refund(order="A-1001", amount=980)')
    page.reload()
    expect(page.locator(".user")).to_have_text("Please refund order A-1001")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".assistant")).to_contain_text([REFUNDED])
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.locator("#question")).to_be_hidden()
    expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
    [thread] = server.http.post("/threads/search", json={}).json()
    assert [message["content"] for message in thread["values"]["messages"]].count(REFUNDED) == 1


@pytest.mark.parametrize("example", ["resume_url"], indirect=True)
def test_the_chat_page_outlasts_a_restart_and_rejects_a_refund(example, page):
    url, server = example
    page.goto(url)
    send(page, "Please refund order A-1002")
    expect(page.get_by_role("status")).to_have_text("The agent is working…")
    server.restart()
    page.get_by_role("button", name="Reject").click()
    expect(page.locator(".assistant")).to_have_text("The refund was not approved, so nothing was paid.")
    page.get_by_role("button", name="New conversation").click()
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.get_by_role("log")).to_be_empty()
    assert httpx.post(f"{url}resume", json={"resume": {}}, trust_env=False).status_code == 401
