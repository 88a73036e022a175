"""Answering a real agent from a thread's page."""

import itertools
import json

import pytest
from agent_file import query
from answering import accepted, acted_on
from console import path_of, press, visit
from playwright.sync_api import expect
from receiver import Receiver, resuming
from waiting import wait_until

pytest_plugins = ["chromium", "console_servers"]

NUMBERS = itertools.count()


@pytest.fixture
def server(live):
    return live[0]


@pytest.fixture
def agent(live):
    return live[1]


@pytest.fixture(params=[True, False], ids=["script", "no script"])
def either_page(request, open_page):
    return open_page(java_script_enabled=request.param)


@pytest.fixture
def ask(server, agent):
    """Run a graph up to its question, open the thread's page, and return its id."""

    def run(page, graph):
        thread_id = f"{graph}-{next(NUMBERS)}"
        agent.run(thread_id)
        server.wait_for_phase(thread_id, "waiting")
        visit(page, server, path_of(thread_id), "approver")
        return thread_id

    return run


def decide(page, action, decision):
    group = page.get_by_role("group", name=action)
    group.get_by_role("radio", name=decision).check()
    return group


def test_one_action_is_edited_and_another_rejected(server, agent, ask, either_page):
    thread_id = ask(page := either_page, "batch")
    expect(page.get_by_role("group", name="send_email").locator(".choices label")).to_have_text(
        ["Approve", "Reject"]
    )
    arguments = decide(page, "refund", "Edit").get_by_label("Arguments")
    arguments.fill(arguments.input_value().replace("980", "50"))
    decide(page, "send_email", "Reject").get_by_label("Message").fill("Not by mail.\nCall her.")
    press(page, "Send answer")
    messages = server.wait_for_phase(thread_id, "finished")["values"]["messages"]
    assert agent.tool_runs(thread_id) == [{"name": "refund", "args": {"order": "A-1001", "amount": 50}}]
    assert any("Not by mail.\nCall her." in message["content"] for message in messages)


def test_a_response_reaches_the_agent(server, agent, ask, page):
    thread_id = ask(page, "inbox")
    expect(page.locator(".choices label")).to_have_text(["Approve", "Respond"])
    decide(page, "refund", "Respond").get_by_label("Message").fill("Ask for a receipt")
    press(page, "Send answer")
    server.wait_for_phase(thread_id, "finished")
    assert acted_on(agent, thread_id) == [[{"type": "response", "args": "Ask for a receipt"}]]


@pytest.mark.parametrize(("button", "value"), [("text", '{"go": 1}'), ("JSON", {"go": 1})])
def test_the_box_sends_text_or_json(server, agent, ask, either_page, button, value):
    thread_id = ask(either_page, "ask")
    either_page.get_by_label("Your answer").fill('{"go": 1}')
    press(either_page, f"Send as {button}")
    server.wait_for_phase(thread_id, "finished")
    assert acted_on(agent, thread_id) == [value]


def test_a_schema_becomes_a_form_that_keeps_a_refused_answer(server, agent, ask, either_page):
    thread_id = ask(page := either_page, "schema")
    page.get_by_label("Amount").fill("1.5")
    page.get_by_label("Reason").fill("Late")
    press(page, "Send answer")
    expect(page.get_by_role("alert")).to_contain_text("integer")
    expect(page.get_by_label("Amount")).to_have_value("1.5")
    page.get_by_label("Amount").fill("15")
    press(page, "Send answer")
    server.wait_for_phase(thread_id, "finished")
    assert acted_on(agent, thread_id) == [{"amount": 15, "reason": "Late"}]


def test_each_kind_of_field_keeps_its_type(showcase, page):
    visit(page, showcase, path_of("refund-form"))
    page.get_by_label("Amount").fill("9.5")
    page.get_by_label("Method").select_option(label="voucher")
    page.get_by_label("Notify").select_option(label="No")
    page.get_by_label("Lines").fill("[1, 2]")
    press(page, "Send answer")
    expect(page.locator(".notice.bad")).to_contain_text("the question is open again")
    [body] = [body for body in showcase.broken.bodies if body.get("thread_id") == "refund-form"]
    expected = {"amount": 9.5, "method": "voucher", "notify": False, "lines": [1, 2]}
    assert list(body["resume"].values()) == [expected]


def test_a_refused_edit_keeps_every_choice_and_word(server, agent, ask, either_page):
    thread_id = ask(page := either_page, "batch")
    refund, email = decide(page, "refund", "Edit"), decide(page, "send_email", "Reject")
    refund.get_by_label("Arguments").fill('\n{"amount": </textarea>')
    email.get_by_label("Message").fill("No mail")
    press(page, "Send answer")
    expect(page.get_by_role("alert")).to_contain_text("The edit of refund is not valid JSON")
    expect(refund.get_by_label("Arguments")).to_have_value('\n{"amount": </textarea>')
    expect(email.get_by_label("Message")).to_have_value("No mail")
    assert server.thread(thread_id)["phase"] == "waiting"
    refund.get_by_label("Arguments").fill(json.dumps(arguments := {"order": "A-7", "amount": 7}))
    press(page, "Send answer")
    server.wait_for_phase(thread_id, "finished")
    assert agent.tool_runs(thread_id) == [{"name": "refund", "args": arguments}]


def test_a_stale_form_never_answers_the_next_question(server, agent, ask, either_page):
    thread_id = ask(page := either_page, "twice")
    page.get_by_label("Your answer").fill("Meant for the first")
    accepted(server, thread_id, "Someone was quicker", route="runs/wait")
    press(page, "Send as text")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was sent")
    expect(page.get_by_role("alert")).to_contain_text("Meant for the first")
    expect(page.locator(".question")).to_contain_text("Second?")
    expect(page.get_by_label("Your answer")).to_be_empty()
    assert (server.thread(thread_id)["phase"], acted_on(agent, thread_id)) == ("waiting", [])


def test_a_half_typed_answer_survives_a_live_change(server, agent, ask, page):
    thread_id = ask(page, "parallel")
    legal, finance = (page.locator(".question", has_text=word) for word in ["Legal", "Finance"])
    legal.get_by_label("Your answer").fill("Yes, provided that")
    page.get_by_role("heading", level=1).click()
    asked = server.thread(thread_id)["interrupts"]
    [other] = [id_ for id_, [question] in asked.items() if question["value"] == "Finance ok?"]
    accepted(server, thread_id, {other: "fine"}, route="runs/wait")
    expect(page.get_by_role("status")).to_contain_text("This thread has changed")
    expect(legal.get_by_label("Your answer")).to_have_value("Yes, provided that")
    page.get_by_role("status").get_by_role("link").click()
    expect(finance).to_have_count(0)
    expect(legal.get_by_label("Your answer")).to_have_value("Yes, provided that")
    press(legal, "Send as text")
    expect(page.locator(".status .badge")).to_have_text("finished")
    assert acted_on(agent, thread_id) == ["fine", "Yes, provided that"]


def test_half_made_decisions_survive_a_reload(ask, page):
    ask(page, "batch")
    message = decide(page, "refund", "Reject").get_by_label("Message")
    message.fill("Too mu")
    page.reload()
    expect(message).to_be_visible()
    expect(message).to_have_value("Too mu")


def test_an_answer_sent_after_the_sign_in_has_ended_is_not_lost(server, ask, page):
    thread_id = ask(page, "ask")
    page.get_by_label("Your answer").fill("A long and careful answer")
    page.context.clear_cookies()
    press(page, "Send as text")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    visit(page, server, path_of(thread_id))
    expect(page.get_by_label("Your answer")).to_have_value("A long and careful answer")


def test_an_open_page_follows_a_run_from_start_to_end(server, agent, page):
    agent.start("gated-1")
    agent.wait_at_gate("gated-1", "before")
    server.wait_for_phase("gated-1", "running")
    badge = visit(page, server, path_of("gated-1")).locator(".status .badge")
    expect(badge).to_have_text("running")
    agent.open_gate("gated-1", "before")
    page.get_by_label("Your answer").fill("yes")
    press(page, "Send as text")
    expect(badge).to_have_text("running")
    agent.open_gate("gated-1", "after")
    expect(badge).to_have_text("finished")


def test_an_admin_sends_a_failed_answer_again(recorded, serve, open_agent, page):
    agent = open_agent()
    with Receiver(lambda _body: 500) as code:
        visit(page, serve({"agent": code.listen().as_agent()}), path_of("ask-1"))
        page.get_by_label("Your answer").fill("yes")
        press(page, "Send as text")
        expect(page.locator(".notice.bad")).to_contain_text("the question is open again")
        code.reply = resuming(agent)
        press(page, "Send it again")
        expect(page.locator(".status .badge")).to_have_text("finished")
    assert acted_on(agent, "ask-1") == ["yes"]


def test_an_admin_reopens_a_question_whose_answer_may_be_lost(recorded, serve, page):
    with Receiver(lambda _body: 504) as code:
        visit(page, serve({"agent": code.listen().as_agent()}), path_of("ask-1"))
        page.get_by_label("Your answer").fill("yes")
        press(page, "Send as text")
        expect(page.locator(".status .badge")).to_have_text("stopped")
        press(page, "Reopen the question")
        expect(page.locator(".status .badge")).to_have_text("waiting")
        expect(page.get_by_label("Your answer")).to_be_visible()
        assert len(code.received) == 1


def test_retry_now_sends_a_webhook_that_was_put_off(open_agent, serve, page):
    with Receiver(lambda _body: 500) as hook:
        server = serve({"webhooks": [hook.listen().as_webhook(events=["thread.waiting"])]})
        open_agent().run("ask-1")
        hook.wait_for(1)
        outbox = server.data_dir / "threaddesk.sqlite"
        put_off = "UPDATE outbox SET due_at = due_at * 2 WHERE attempts > 0 RETURNING 1"
        wait_until(lambda: query(outbox, put_off), "a failed delivery")
        hook.reply = lambda _body: 204
        press(visit(page, server, "/admin/overview"), "Retry now")
        wait_until(lambda: not query(outbox, "SELECT 1 FROM outbox"), "the delivery")


def test_without_a_resume_setting_the_page_shows_the_call_to_copy(desk, open_page):
    page = visit(open_page(permissions=["clipboard-read", "clipboard-write"]), desk, path_of("ask-1"))
    expect(page.locator(".question")).to_contain_text("resume_command")
    expect(page.locator(".question form")).to_have_count(0)
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    [interrupt_id] = desk.thread("ask-1")["interrupts"]
    assert f'Command(resume={{"{interrupt_id}": ' in page.evaluate("navigator.clipboard.readText()")
