"""The inbox: its order, search, pages and live banner."""

import pytest
from console import press, visit
from driver import PROGRAMS
from playwright.sync_api import expect
from recording import ODD_ID, PHASES

pytest_plugins = ["chromium"]


def ids(page):
    return page.locator(".rows .id")


def search(page, text):
    page.get_by_label("Search threads").fill(text)
    with page.expect_navigation():
        press(page, "Search")


def test_it_opens_on_the_longest_wait_and_a_row_can_be_judged_unopened(desk, page):
    visit(page, desk)
    expect(page).to_have_title("(4) Inbox · Threaddesk")
    expect(ids(page)).to_have_text(["ask-1", "subgraph-1", "parallel-1", "batch-1"])
    expect(page.locator("[data-id=batch-1] .gist")).to_have_text("refund(order=A-1001, amount=980) +1 more")
    expect(page.get_by_role("link", name=f"all {len(PHASES)}")).to_be_visible()
    page.get_by_role("link", name="failed 1").click()
    expect(page).to_have_url(f"{desk.url}/admin?phase=failed")
    expect(page.locator(".gist")).to_contain_text(["ValueError: boom"])


def test_words_are_found_and_highlighted(desk, page):
    search(visit(page, desk), "oak jane")
    expect(ids(page)).to_have_text(["chat-order"])
    assert set(page.locator(".snippet mark").all_inner_texts()) == {"oak", "jane"}
    page.reload()
    expect(page.get_by_label("Search threads")).to_have_value("oak jane")
    search(page, "oak lamp")
    expect(page.get_by_role("heading", name="No thread matches")).to_be_visible()


@pytest.mark.parametrize("thread_id", ["parallel-1", ODD_ID])
def test_an_id_leads_to_its_thread(desk, page, thread_id):
    search(visit(page, desk), thread_id)
    page.locator("main a[href*='/threads/']").first.click()
    expect(page.locator("main")).to_have_attribute("data-thread", thread_id)


def test_metadata_is_searched_as_key_and_value(desk, page):
    visit(page, desk)
    for typed, found in [
        ("customer_id:c-42", ["ask-resumed"]),
        ("customer_id:c-4", []),
        ("seats:3 Second", ["chat-1"]),
        ("seats:3 lamp", []),
    ]:
        search(page, typed)
        assert ids(page).all_inner_texts() == found, typed


def test_the_keyboard_searches_and_opens_a_thread(desk, page):
    visit(page, desk)
    for key in ["j", "j", "j", "k", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("main")).to_have_attribute("data-thread", "subgraph-1")
    for key, path in [("2", "**/subgraph-1?view=steps"), ("u", "**/admin")]:
        page.wait_for_load_state()
        page.keyboard.press(key)
        page.wait_for_url(path)
    page.keyboard.press("/")
    expect(page.get_by_label("Search threads")).to_be_focused()


def test_pages_hold_every_thread_once(recorded, serve, page):
    server = serve()
    made = [server.http.post("/threads").json()["thread_id"] for _ in range(50)]
    server.wait_for_listed([*PHASES, *made])
    first = ids(visit(page, server, "/admin?phase=all")).all_inner_texts()
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**/admin?phase=all&page=2")
    assert sorted(first + ids(page).all_inner_texts()) == sorted([*PHASES, *made])
    expect(page.get_by_role("link", name="Next")).to_have_count(0)


def test_an_operator_waits_for_the_file_sees_a_question_arrive_and_approves_it(
    serve, open_agent, checkpoints, page
):
    server = serve({"agent": {"resume_command": [*PROGRAMS["python"], checkpoints, "resume"]}}, ready=False)
    visit(page, server, role="approver")
    expect(page.locator(".notice")).to_contain_text("Waiting for the agent's file.")
    expect(page.locator(".notice")).to_contain_text(checkpoints.name)
    assert not checkpoints.exists()
    agent = open_agent()
    expect(page.locator(".notice")).to_have_count(0)
    expect(page.get_by_role("heading", name="No threads yet")).to_be_visible()

    agent.run("batch-1", "Refund my desk", metadata={"customer_id": "acme"})
    expect(page.get_by_role("status")).to_have_text("1 new")
    expect(page).to_have_title("(1) Inbox · Threaddesk")
    expect(ids(page)).to_have_count(0)  # rows never move by themselves
    page.get_by_role("link", name="1 new").click()
    expect(ids(page)).to_have_text(["batch-1"])
    search(page, "customer_id:acme")
    page.get_by_role("link", name="Refund my desk").click()

    for name in ["refund", "send_email"]:
        page.get_by_role("group", name=name).get_by_label("Approve").check()
    press(page, "Send answer")
    expect(page.locator(".status .badge")).to_have_text("finished")
    expect(page.locator(".transcript")).to_contain_text("Refunded 980 for A-1001")
    expect(page).to_have_title("Refund my desk · Threaddesk")
    assert sorted(run["name"] for run in agent.tool_runs("batch-1")) == ["refund", "send_email"]
    page.get_by_role("link", name="steps").click()
    expect(page.locator(".timeline")).to_contain_text("approver answered")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("row").filter(has_text="batch-1")).to_contain_text("approver")
