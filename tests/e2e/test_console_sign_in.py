"""Signing in to the console, and out."""

import re

import pytest
from console import enter_key, path_of, press, session
from playwright.sync_api import expect
from server import KEYS
from waiting import wait_until

pytest_plugins = ["chromium"]


def test_a_key_signs_in_and_leads_to_the_page_that_was_asked_for(desk, page):
    wanted = f"{desk.url}{path_of('ask-1')}?view=steps"
    page.goto(wanted)
    enter_key(page, "not-a-key")
    expect(page.get_by_role("alert")).to_have_text("That is not one of this server's keys.")
    enter_key(page, "viewer")
    expect(page).to_have_url(wanted)
    expect(page.locator(".visitor")).to_contain_text("viewer")
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert KEYS["viewer"] not in cookie["value"] + page.content() + desk.log


def test_signing_out_ends_the_session_on_the_server(desk, page):
    page.goto(desk.url)
    enter_key(page, "admin")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    cookies = page.context.cookies()
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.context.cookies() == []
    page.context.add_cookies(cookies)
    page.goto(f"{desk.url}/admin")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_printed_link_signs_in_once_and_the_generated_key_after_it(recorded, serve, open_page):
    server = serve({"keys": []}, ready=False)
    link = wait_until(lambda: re.search(r"http://\S+/admin/sign-in\?code=\S+", server.log), "the link")[0]
    first, second = open_page(), open_page()
    first.goto(link)
    expect(first).to_have_url(f"{server.url}/admin")
    second.goto(link)
    expect(second.get_by_role("alert")).to_contain_text("That link has been used.")
    enter_key(second, (server.data_dir / "admin.key").read_text().strip())
    expect(second).to_have_url(f"{server.url}/admin")


@pytest.mark.parametrize("guess", ["key", "code"])
def test_failed_sign_ins_are_limited_and_never_lock_out_a_valid_key(recorded, serve, guess):
    server = serve()
    with session(server) as guesser, session(server, "viewer") as earlier:

        def attempt():
            if guess == "key":
                return guesser.post("/admin/sign-in", data={"key": "wrong"}).status_code
            return guesser.get("/admin/sign-in", params={"code": "wrong"}).status_code

        statuses = [attempt() for _ in range(40)]
        assert statuses[:10] == [401] * 10 and set(statuses) == {401, 429}
        assert not guesser.cookies
        assert guesser.post("/admin/sign-in", data={"key": KEYS["admin"]}).status_code == 303
        assert [client.get("/admin").status_code for client in (guesser, earlier, server.http)] == [200] * 3


@pytest.mark.parametrize(
    "target", ["https://example.com/", "//example.com", "/admin/../metrics", "/admin\r\nX-Planted: 1", ""]
)
def test_a_sign_in_leads_only_into_the_console(desk, target):
    with session(desk) as browser:
        reply = browser.post("/admin/sign-in", data={"key": KEYS["viewer"], "next": target})
    assert (reply.status_code, reply.headers["location"]) == (303, "/admin")


@pytest.mark.parametrize("origin", ["https://example.com", "null"])
def test_a_sign_in_form_from_another_site_is_refused(desk, origin):
    with session(desk) as browser:
        reply = browser.post("/admin/sign-in", data={"key": KEYS["viewer"]}, headers={"Origin": origin})
        assert (reply.status_code, len(browser.cookies)) == (403, 0)
