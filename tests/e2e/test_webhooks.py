"""Webhooks. The receiver records only what the Standard Webhooks library has verified."""

from contextlib import ExitStack

import pytest
from answering import accepted
from event_stream import gist, listen, milestones
from receiver import Receiver, resuming
from waiting import wait_until


@pytest.fixture
def new_receiver():
    with ExitStack() as cleanup:
        yield lambda *reply: cleanup.enter_context(Receiver(*reply))


def test_the_body_carries_the_title_the_question_or_error_and_a_link(serve, agent, new_receiver):
    hook = new_receiver().listen()
    hooks = [hook.as_webhook(events=["thread.waiting", "thread.failed"])]
    serve({"webhooks": hooks, "server": {"public_url": "https://example.com/desk"}})
    agent.run("chat")
    asked = agent.run("ask-a/b c", "Ship order 7")["interrupts"]
    hook.wait_for(1)
    agent.run("fail", "Charge order 8")
    waiting, failed = hook.wait_for(2)
    assert [gist(waiting), gist(failed)] == [("waiting", "ask-a/b c"), ("failed", "fail")]
    assert (waiting["data"]["title"], waiting["data"]["interrupts"]) == ("Ship order 7", asked)
    assert waiting["data"]["url"] == "https://example.com/desk/admin/threads/ask-a%2Fb%20c"
    assert failed["data"]["title"] == "Charge order 8"
    assert failed["data"]["error"] == {"error": "ValueError", "message": "boom", "node": "charge"}


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_receiver_that_was_down_across_a_restart_gets_every_event_in_order(serve, agent, new_receiver, end):
    hook, resumer = new_receiver(), new_receiver(resuming(agent)).listen()
    server = serve({"webhooks": [hook.as_webhook()], "agent": resumer.as_agent()})
    threads = ["twice-1", "twice-2"]
    for thread_id in threads:
        agent.run(thread_id)
        accepted(server, thread_id, "one", route="runs/wait")
    getattr(server, end)()
    server.start()
    for thread_id in threads:
        accepted(server, thread_id, "two", route="runs/wait")
    hook.listen()
    for thread_id in threads:
        with listen(server, after=0, thread_id=thread_id) as stream:
            told = stream.until("finished", thread_id)
        wait_until(lambda id=thread_id: ("finished", id) in map(gist, hook.bodies), "the last event")
        got = [body for body in hook.bodies if body["data"]["thread_id"] == thread_id]
        assert got == [{name: value for name, value in event.items() if name != "id"} for event in told]
        assert [kind for kind, _ in milestones(got)] == ["waiting", "answered"] * 2 + ["finished"]


@pytest.mark.parametrize("failure", [302, 307, 410, 500, "silence"])
def test_a_failed_delivery_is_repeated_under_its_id_and_never_redirected(serve, agent, new_receiver, failure):
    def reply(body):
        if len(hook.received) > 1:
            return 204
        return hook.hang(body) if failure == "silence" else failure

    hook, elsewhere = new_receiver(reply).listen(), new_receiver().listen()
    hook.redirect_to = elsewhere.url
    serve({"webhooks": [hook.as_webhook(events=["thread.waiting"])], "limits": {"webhook_timeout": "1s"}})
    agent.run("ask")
    hook.wait_for(2)
    assert hook.received[0] == hook.received[1]
    assert elsewhere.received == []


def test_a_silent_receiver_delays_no_other(serve, agent, new_receiver):
    silent, healthy = new_receiver().listen(), new_receiver().listen()
    silent.reply = silent.hang
    hooks = [receiver.as_webhook(events=["thread.waiting"]) for receiver in (silent, healthy)]
    serve({"webhooks": hooks, "limits": {"webhook_timeout": "1h"}})
    threads = {f"ask-{number}" for number in range(20)}
    for thread_id in threads:
        agent.run(thread_id)
    assert {body["data"]["thread_id"] for body in healthy.wait_for(20)} == threads


def test_a_refused_event_holds_back_its_own_thread_only(serve, agent, new_receiver):
    hook = new_receiver(lambda body: 500 if gist(body) == ("waiting", "ask") else 204).listen()
    server = serve({"webhooks": [hook.as_webhook(events=["thread.waiting", "thread.finished"])]})
    agent.run("ask")
    hook.wait_for(1)
    with listen(server) as stream:
        agent.resume("ask", "yes")
        stream.until("finished", "ask")
    agent.run("chat")
    wait_until(lambda: ("finished", "chat") in map(gist, hook.bodies), "the other thread's event")
    assert ("finished", "ask") not in map(gist, hook.bodies)
    hook.reply = lambda _body: 204
    wait_until(lambda: ("finished", "ask") in map(gist, hook.bodies), "the event that was held back")


def test_undelivered_events_outlast_their_retention(serve, agent, new_receiver):
    hook = new_receiver()
    retention = {"events": "1s", "every": "1s"}
    server = serve({"webhooks": [hook.as_webhook(events=["thread.waiting"])], "retention": retention})
    agent.run("ask")
    with listen(server, after=0) as stream:
        stream.until("waiting", "ask")
        agent.run("fail")
        stream.until("failed", "fail")

    def has_swept():
        with listen(server, after=0) as stream:
            agent.run("chat")
            return ("failed", "fail") not in map(gist, stream.until("finished", "chat"))

    wait_until(has_swept, "a later event to be dropped")
    assert gist(hook.listen().wait_for(1)[0]) == ("waiting", "ask")
