"""The storage page, and deleting and pruning behind a confirmation."""

import pytest
from console import Controls, path_of, press, visit
from playwright.sync_api import expect
from recording import ODD_ID, PHASES, sql
from waiting import wait_until

pytest_plugins = ["chromium"]


def rows(file):
    return dict(sql(file, "SELECT thread_id, count(*) FROM checkpoints GROUP BY 1"))


def test_a_thread_is_deleted_only_once_that_is_confirmed(recorded, serve, page):
    server, before = serve(), rows(recorded)
    visit(page, server, path_of(ODD_ID))
    for link in ["Delete…", "Cancel", "Delete…"]:
        page.get_by_role("link", name=link).click()
    expect(page.locator("main")).to_contain_text(f"This erases {before[ODD_ID]} checkpoints of 1 thread")
    assert rows(recorded) == before
    press(page, "Delete for good")
    expect(page.get_by_role("heading", name="deleted")).to_be_visible()
    del before[ODD_ID]
    assert (rows(recorded), server.thread(ODD_ID)) == (before, None)
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("row").filter(has_text=ODD_ID)).to_contain_text("admin")


def test_a_prune_of_one_thread_leaves_the_others(recorded, serve, page):
    server, before = serve(), rows(recorded)
    visit(page, server, path_of("chat-forked")).get_by_role("link", name="Prune…").click()
    expect(page.locator("main")).to_contain_text("1 abandoned fork")
    press(page, "Prune for good")
    expect(page.get_by_role("heading", name="pruned")).to_be_visible()
    assert rows(recorded) == before | {"chat-forked": 1}


def test_the_storage_page_prunes_every_thread_and_keeps_its_state(recorded, serve, page):
    server, before = serve(), rows(recorded)
    values = {thread_id: server.thread(thread_id)["values"] for thread_id in PHASES}
    visit(page, server, "/admin/storage")
    largest_threads, largest_channels = (page.locator("section", has_text=f"Largest {w}") for w in "tc")
    expect(largest_threads.get_by_role("link").first).to_have_attribute("href", path_of("summary-1"))
    expect(largest_channels.locator("code").first).to_have_text("messages")
    page.get_by_role("link", name="Prune").click()
    expect(page.get_by_role("heading", name="prune every thread?")).to_be_visible()
    assert rows(recorded) == before
    press(page, "Prune for good")
    expect(page.get_by_role("heading", name="pruned")).to_be_visible()
    assert rows(recorded)["summary-1"] == 1
    assert {thread_id: server.thread(thread_id)["values"] for thread_id in PHASES} == values
    page.get_by_role("link", name="Back").click()
    expect(page.locator(".figures")).to_contain_text("In 0 threads.")


def test_a_delete_that_names_no_thread_deletes_none(recorded, serve):
    before = rows(recorded)
    assert serve().http.post("/admin/storage/delete").status_code == 422
    assert rows(recorded) == before


@pytest.mark.parametrize("erasure", ["delete", "prune"])
def test_a_read_only_server_neither_offers_nor_does_it(recorded, serve, erasure):
    server, before = serve({"checkpoints": {"read_only": True}}), rows(recorded)
    wait_until(lambda: "Measure again" in server.http.get("/admin/storage").text, "the measurement")
    for path in ["/admin/storage", path_of("chat-1")]:
        assert not [link for link in Controls(server.http.get(path)).links if f"/storage/{erasure}" in link]
    reply = server.http.post(f"/admin/storage/{erasure}", data={"thread": "chat-1"})
    assert (reply.status_code, "read_only" in reply.text, rows(recorded)) == (403, True, before)
