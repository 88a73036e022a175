"""What is checked before an answer is accepted, and what is recorded when it is."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from answering import APPROVE, APPROVE_BOTH, accepted, acted_on, answer, etag_of, pending
from receiver import Receiver, resuming
from server import ROOT

CORPUS = ROOT / "tests/corpus"


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver.listen()


@pytest.fixture
def serve_corpus(serve, checkpoints, receiver):
    def start(name):
        shutil.copyfile(CORPUS / f"{name}.sqlite", checkpoints)
        return serve({"agent": receiver.as_agent()})

    return start


def test_only_an_approver_of_that_thread_may_answer(serve_corpus):
    server = serve_corpus("python-1.3.6")
    keys = {
        None: 401,
        "viewer": 403,
        server.token("interrupt_single", role="viewer"): 403,
        server.token("42", role="approver"): 403,
        server.token("interrupt_single", role="approver"): 200,
    }
    assert {key: answer(server, "interrupt_single", "yes", key=key).status_code for key in keys} == keys


def test_the_record_says_who_answered_what_and_when(serve_corpus):
    server = serve_corpus("python-1.3.6")
    [interrupt_id] = pending(server, "interrupt_single")
    before = datetime.now(UTC)
    run_path = accepted(server, "interrupt_single", {"ok": True})
    after = datetime.now(UTC)
    server.kill()
    run = server.start().client("viewer").get(run_path).json()
    assert run["answered_by"] == "approver"
    assert run["kwargs"]["command"]["resume"] == {interrupt_id: {"ok": True}}
    assert before <= datetime.fromisoformat(run["created_at"]) <= after


@pytest.mark.parametrize("route", ["runs", "runs/wait", "runs/stream"])
def test_any_other_kind_of_run_is_refused(serve_corpus, route):
    server = serve_corpus("python-1.3.6")
    for body in [
        {},
        {"input": {"messages": ["Hi"]}},
        {"command": {}},
        {"command": {"resume": None}},
        {"command": {"goto": "__end__"}},
        {"command": {"resume": "yes", "goto": "a"}},
        {"command": {"resume": "yes", "update": {"mode": "x"}}},
        {"command": {"resume": "yes"}, "input": {"mode": "x"}},
        {"command": "resume"},
    ]:
        reply = server.http.post(f"/threads/interrupt_single/{route}", json={"assistant_id": "agent", **body})
        assert reply.status_code == 422, body
    assert server.http.get("/threads/interrupt_single/runs").json() == []
    assert answer(server, "no-such-thread", "yes", route=route).status_code == 404


def test_a_thread_that_asks_nothing_takes_no_answer(serve_corpus):
    server = serve_corpus("python-1.3.6")
    server.http.post("/threads", json={"thread_id": "never-run"})
    finished = server.search(status="idle")[-1]
    for thread_id in ["never-run", finished, "static_before", "killed_mid_node", "error_in_router"]:
        assert answer(server, thread_id, "yes").status_code == 409, thread_id
    assert answer(server, "interrupt_single", {"0" * 32: "yes"}).status_code == 409


def test_without_a_way_to_hand_over_the_refusal_names_both_settings(serve, checkpoints):
    shutil.copyfile(CORPUS / "python-1.3.6.sqlite", checkpoints)
    reply = answer(serve(), "interrupt_single", "yes")
    assert reply.status_code == 422
    assert "resume_command" in reply.text and "resume_url" in reply.text


@pytest.mark.parametrize("name", ["python-0.2.76", "python-0.4.10", "js-0.2.57"])
def test_a_question_without_a_stored_id_is_shown_but_not_answered(serve_corpus, name):
    server = serve_corpus(name)
    [interrupt_id] = pending(server, "interrupt_single")
    for resume in ["yes", {interrupt_id: "yes"}]:
        reply = answer(server, "interrupt_single", resume)
        assert reply.status_code == 422
        assert "without an id" in reply.json()["detail"]
    assert server.thread("interrupt_single")["phase"] == "waiting"


@pytest.mark.parametrize("name", ["python-0.6.11", "python-1.0.10", "python-1.2.6", "js-1.7.5"])
def test_a_question_with_a_stored_id_is_handed_over_under_it(serve_corpus, receiver, name):
    server = serve_corpus(name)
    [interrupt_id] = pending(server, "interrupt_single")
    accepted(server, "interrupt_single", "yes")
    assert receiver.wait_for(1)[0]["resume"] == {interrupt_id: "yes"}


@pytest.mark.parametrize("name", ["python-0.6.11", "python-1.2.6"])
def test_if_match_tells_apart_two_questions_with_one_id(serve_corpus, checkpoints, name):
    server, thread_id = serve_corpus(name), "interrupt_second_in_node"
    with closing(sqlite3.connect(checkpoints, isolation_level=None)) as db:
        # Without the first answer, the file is as it was at the first question: same id, even the same words.
        rows = db.execute("SELECT * FROM writes WHERE thread_id = ? ORDER BY rowid", [thread_id]).fetchall()
        server.stop()
        db.execute("DELETE FROM writes WHERE thread_id = ? AND channel = '__resume__'", [thread_id])
        server.start()
        first, seen = pending(server, thread_id), etag_of(server, thread_id)
        db.executemany(f"REPLACE INTO writes VALUES ({', '.join('?' * len(rows[0]))})", rows)
    assert pending(server, thread_id) == first
    assert answer(server, thread_id, "late", etag=seen).status_code == 412
    accepted(server, thread_id, "in time", etag=etag_of(server, thread_id))


def test_if_match_tells_apart_two_questions_with_one_id_in_a_subgraph(serve, agent, checkpoints, receiver):
    server = serve({"agent": receiver.as_agent()})
    [first] = agent.run("subtwice")["interrupts"]
    seen = etag_of(server, "subtwice")
    server.stop()
    [second] = agent.resume("subtwice", {first["id"]: "one"})["interrupts"]
    with closing(sqlite3.connect(checkpoints, isolation_level=None)) as db:
        # Give the second question the first one's id, as versions up to 1.2.6 do.
        rename = "UPDATE writes SET value = CAST(replace(value, ?, ?) AS BLOB) WHERE idx = -3"
        db.execute(rename, [second["id"], first["id"]])
    assert pending(server.start(), "subtwice") == {first["id"]: "Second?"}
    assert answer(server, "subtwice", "late", etag=seen).status_code == 412
    accepted(server, "subtwice", "in time", etag=etag_of(server, "subtwice"))


def test_a_late_approval_does_not_answer_the_next_question(serve, each_agent, receiver):
    receiver.reply = resuming(each_agent)
    server = serve({"agent": receiver.as_agent()})
    each_agent.run("insist")
    snapshot = server.http.get("/v1/ai/workflow/chat/snapshot", params={"conversationId": "insist"})
    seen = snapshot.headers["ETag"]
    server.http.patch("/v1/fleet/threads/insist", json={"title": "A new title is no new question"})
    accepted(server, "insist", "no", etag=seen, route="runs/wait")
    assert answer(server, "insist", "yes", etag=seen).status_code == 412

    seen = etag_of(server, "insist")
    each_agent.run("insist", "Another request")
    assert answer(server, "insist", "yes", etag=seen).status_code == 412
    assert acted_on(each_agent, "insist") == []
    accepted(server, "insist", "yes", etag=etag_of(server, "insist"), route="runs/wait")
    assert acted_on(each_agent, "insist") == ["yes"]


def test_a_misfit_batch_of_decisions_leaves_the_question_open(serve, each_agent, receiver):
    receiver.reply = resuming(each_agent)
    server = serve({"agent": receiver.as_agent()})
    each_agent.run("batch")
    action = {"name": "send_email", "args": {"to": "x@example.com"}}
    for misfit in [
        "yes",
        APPROVE,
        [APPROVE, APPROVE],
        {"decisions": []},
        {"decisions": [APPROVE]},
        {"decisions": [APPROVE] * 3},
        {"decisions": [APPROVE, "approve"]},
        {"decisions": [APPROVE, {"type": "accept"}]},
        {"decisions": [APPROVE, {"type": "respond", "message": "Hi"}]},
        {"decisions": [APPROVE, {"type": "edit", "edited_action": action, "editedAction": action}]},
        {"decisions": [{"type": "edit"}, APPROVE]},
        {"decisions": [{"type": "reject", "message": 5}, APPROVE]},
    ]:
        assert answer(server, "batch", misfit).status_code == 422, misfit
    assert server.thread("batch")["phase"] == "waiting"
    accepted(server, "batch", APPROVE_BOTH, route="runs/wait")
    assert len(receiver.received) == 1
    assert len(each_agent.tool_runs("batch")) == 2


def test_a_human_interrupt_takes_only_what_its_config_allows(serve, agent, receiver):
    receiver.reply = resuming(agent)
    server = serve({"agent": receiver.as_agent()})
    agent.run("inbox")
    accept = {"type": "accept", "args": {"action": "refund", "args": {"amount": "980"}}}
    for misfit in [accept, [], [accept] * 2, [APPROVE], [{"type": "ignore"}], [{"type": "response"}]]:
        assert answer(server, "inbox", misfit).status_code == 422, misfit
    accepted(server, "inbox", [accept], route="runs/wait")
    assert acted_on(agent, "inbox") == [[accept]]


def test_one_misfit_among_parallel_answers_refuses_them_all(serve, agent, receiver):
    server = serve({"agent": receiver.as_agent()})
    first, second = (asked["id"] for asked in agent.run("percall")["interrupts"])
    assert answer(server, "percall", {first: APPROVE, second: {"type": "maybe"}}).status_code == 422
    assert set(pending(server, "percall")) == {first, second}
