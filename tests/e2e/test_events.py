"""`GET /events`: which changes are told, to whom, and that none is missed."""

import socket

import pytest
from answering import accepted
from event_stream import gist, listen, milestones
from receiver import Receiver, resuming
from server import KEYS
from waiting import wait_until


def run_and_see(server, agent, thread_id, **options):
    """Run a turn, and return once its event is recorded, so that the order of events is known."""
    with listen(server, thread_id=thread_id) as stream:
        agent.run(thread_id, **options)
        while stream.next()["type"] == "thread.running":
            pass


def test_a_run_is_told_from_its_start_to_its_deletion(serve, each_agent):
    agent = each_agent
    with Receiver(resuming(agent)) as receiver:
        server = serve({"agent": receiver.listen().as_agent()})
        with listen(server) as stream:
            turn = agent.start("gated", "Ship order 7")
            events = stream.until("running", "gated")
            agent.open_gate("gated", "before")
            events += stream.until("waiting", "gated")
            [asked] = turn.result()["interrupts"]
            assert events[-1]["data"]["interrupts"] == [asked]
            accepted(server, "gated", "yes")
            agent.wait_at_gate("gated", "after")
            agent.open_gate("gated", "after")
            events += stream.until("finished", "gated")
            assert server.http.delete("/threads/gated").status_code == 204
            events += stream.until("deleted", "gated")
    kinds = ["running", "waiting", "answered", "running", "finished", "deleted"]
    assert [gist(event)[0] for event in events] == kinds
    assert [event["id"] for event in events] == sorted({event["id"] for event in events})
    assert events[2]["data"]["answer"]["answered_by"] == "approver"
    assert events[2]["data"]["answer"]["resume"] == {asked["id"]: "yes"}


def test_a_second_question_a_failure_a_breakpoint_and_a_deletion_are_told(serve, each_agent):
    server = serve({"checkpoints": {"breakpoints": ["reply"]}})
    with listen(server) as stream:
        [first] = each_agent.run("twice")["interrupts"]
        stream.until("waiting", "twice")
        each_agent.resume("twice", {first["id"]: "one"})
        assert stream.until("waiting", "twice")[-1]["data"]["interrupts"][0]["value"] == "Second?"
        each_agent.run("fail")
        assert stream.until("failed", "fail")[-1]["data"]["error"]["message"] == "boom"
        each_agent.run("chat", interrupt_before=["reply"])
        assert milestones(stream.until("stopped", "chat")) == [("stopped", "chat")]
        each_agent.delete_thread("twice")
        assert milestones(stream.until("deleted", "twice")) == [("deleted", "twice")]


def test_a_crash_is_told_although_nothing_is_written(serve, agent):
    with listen(serve()) as stream:
        agent.start("slow")
        stream.until("running", "slow")
        agent.kill()
        assert milestones(stream.until("stopped", "slow")) == [("stopped", "slow")]


def test_every_quick_turn_is_told_as_finished(serve, agent):
    server = serve()
    with listen(server, type="thread.finished") as stream:
        for _ in range(5):
            agent.run("chat")
            assert gist(stream.next()) == ("finished", "chat")


def test_the_first_indexing_tells_nothing_and_downtime_is_told_once(serve, agent):
    for thread_id in ["ask-old", "ask-moves", "chat-goes"]:
        agent.run(thread_id)
    server = serve()
    server.stop()
    agent.resume("ask-moves", "yes")
    agent.delete_thread("chat-goes")
    agent.run("ask-new")
    server.start()
    server.kill()
    server.start()
    agent.run("chat-last")
    with listen(server, after=0) as stream:
        assert sorted(milestones(stream.until("finished", "chat-last"))) == [
            ("deleted", "chat-goes"),
            ("finished", "ask-moves"),
            ("finished", "chat-last"),
            ("waiting", "ask-new"),
        ]


def test_a_stream_is_filtered_and_resumed_across_a_restart(serve, agent):
    server = serve()
    for thread_id in ["ask-1", "fail", "chat", "ask-2"]:
        run_and_see(server, agent, thread_id)
    server.restart()
    with listen(server, after=0, type="thread.waiting,thread.failed") as stream:
        events = stream.until("waiting", "ask-2")
    assert list(map(gist, events)) == [("waiting", "ask-1"), ("failed", "fail"), ("waiting", "ask-2")]
    with listen(server, after=0, thread_id="chat") as stream:
        assert milestones(stream.until("finished", "chat")) == [("finished", "chat")]
    with listen(server, after=events[1]["id"]) as stream:
        agent.run("ask-3")
        rest = milestones(stream.until("waiting", "ask-3"))
    assert rest == [("finished", "chat"), ("waiting", "ask-2"), ("waiting", "ask-3")]
    assert server.http.get("/events", params={"type": "thread.sleeping"}).is_client_error
    assert server.http.get("/events", headers={"Last-Event-ID": "soon"}).is_client_error


def test_old_events_are_dropped(serve, agent):
    server = serve({"retention": {"events": "1s", "every": "1s"}})
    run_and_see(server, agent, "ask")

    def is_dropped():
        with listen(server, after=0) as stream:
            agent.run("chat")
            return stream.next()["data"]["thread_id"] != "ask"

    assert wait_until(is_dropped, "the event to be dropped")


def test_a_thread_token_sees_only_its_thread_and_only_until_it_expires(serve, agent):
    server = serve()
    token = server.token("ask-mine")
    run_and_see(server, agent, "ask-before")
    with listen(server, token, after=0) as stream:
        run_and_see(server, agent, "ask-other")
        agent.run("ask-mine")
        assert {gist(event)[1] for event in stream.until("waiting", "ask-mine")} == {"ask-mine"}
    assert server.client(token).get("/events", params={"thread_id": "ask-other"}).status_code == 403
    assert server.client(None).get("/events").status_code == 401
    with listen(server, server.token("ask-mine", ttl_seconds=3)) as stream:
        assert stream.next() is None


def test_a_thread_token_replays_no_event_of_an_earlier_life_of_its_id(serve, agent):
    server = serve()
    agent.run("ask-1", "The first customer")
    server.wait_for_listed(["ask-1"], phase="waiting")
    agent.delete_thread("ask-1")
    agent.run("ask-1", "The second customer")
    with listen(server, server.token("ask-1"), after=0) as stream:
        told = stream.until("waiting", "ask-1")
    assert told[-1]["data"]["title"] == "The second customer"
    assert "first customer" not in str(told)


@pytest.mark.parametrize("connects", ["before", "after"])
def test_no_change_falls_between_a_snapshot_and_its_stream(serve, agent, connects):
    server = serve()
    token = server.token("gated")
    turn = agent.start("gated")
    server.wait_for_phase("gated", "running")
    snapshot = server.client(token).get("/v1/ai/workflow/chat/snapshot", params={"conversationId": "gated"})
    assert snapshot.json()["data"]["isActive"]
    if connects == "after":
        agent.open_gate("gated", "before")
        turn.result()
        wait_until(lambda: server.http.post("/threads/count", json={"status": "interrupted"}).json())
    with listen(server, token, after=snapshot.headers["X-Event-Id"]) as stream:
        agent.open_gate("gated", "before")
        assert stream.until("waiting", "gated")[-1]["data"]["interrupts"] == turn.result()["interrupts"]


def test_a_snapshot_taken_at_any_moment_of_a_run_leads_to_its_question(serve, agent):
    server = serve()
    for number in range(30):
        thread_id = f"ask-{number}"
        agent.start(thread_id)
        for _ in range(number + 1):
            snapshot = server.http.get("/v1/ai/workflow/chat/snapshot", params={"conversationId": thread_id})
        with listen(server, after=snapshot.headers["X-Event-Id"], thread_id=thread_id) as stream:
            assert snapshot.json()["data"]["pendingInterrupt"] or stream.until("waiting", thread_id)


def test_a_client_that_does_not_read_holds_nobody_up_and_misses_nothing(serve, agent):
    """The answers fill every buffer on the way, and the events after them outnumber those kept in memory."""
    with Receiver() as receiver:
        server = serve({"agent": receiver.as_agent()})
        with socket.socket() as stalled, listen(server, type="thread.finished") as prompt:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
            stalled.connect(("127.0.0.1", server.port))
            request = f"GET /events HTTP/1.0\r\nX-Api-Key: {KEYS['viewer']}\r\nLast-Event-ID: 0\r\n\r\n"
            stalled.sendall(request.encode())
            for number in range(6):
                agent.run(f"ask-{number}")
                accepted(server, f"ask-{number}", "x" * 1_000_000)
            turns = [agent.start(f"chat-{number}") for number in range(300)]
            told = [prompt.next()["id"] for _ in turns]
            stalled.settimeout(60)
            with stalled.makefile("rb") as lines:
                ids = (int(line[3:]) for line in lines if line.startswith(b"id: "))
                assert [next(ids) for _ in range(told[-1] + 1)] == list(range(told[-1] + 1))
