"""An accepted answer on its way to the agent's code, and how the thread looks meanwhile."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest
from answering import accepted, acted_on, answer, pending, wait_for_stage
from receiver import Receiver, resuming, resuming_later
from waiting import wait_until


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def script(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def has_saved_an_answer(agent):
    with closing(sqlite3.connect(agent.checkpoints)) as db:
        return db.execute("SELECT 1 FROM writes WHERE channel = '__resume__'").fetchone()


def test_the_body_keeps_the_runs_own_keys_and_no_others(serve, agent):
    server = serve({"agent": {"resume_command": agent.resume_command}})
    keys = {"user_id": "ada", "api_key": "sk-private", "run_id": "1"}
    [asked] = agent.run("user", configurable=keys)["interrupts"]
    run_path = accepted(server, "user", "yes", route="runs/wait")
    assert agent.handovers("user") == [
        {
            "answer_id": run_path.rpartition("/")[2],
            "thread_id": "user",
            "config": {"configurable": {"thread_id": "user", "user_id": "ada"}},
            "resume": {asked["id"]: "yes"},
        }
    ]
    assert acted_on(agent, "user") == [["yes", "ada"]]


def test_the_command_gets_its_words_without_a_shell(serve, agent, tmp_path):
    words = ["two words", "$HOME", "*", "a;b"]
    record = script("import json, sys; json.dump(sys.argv[1:], open('words.json', 'w'))", *words)
    server = serve({"agent": {"resume_command": record}})
    agent.run("ask")
    wait_for_stage(server, accepted(server, "ask", "yes"), "delivered")
    assert json.loads((tmp_path / "words.json").read_text()) == words


def test_during_a_hand_over_the_thread_runs_and_asks_nothing(serve, each_agent):
    server = serve({"agent": {"resume_command": each_agent.resume_command}})
    each_agent.run("held")
    accepted(server, "held", "yes")
    for wait in [lambda: None, lambda: each_agent.wait_at_gate("held", "after")]:
        wait()
        assert server.snapshot("held") == {"isActive": True, "mode": "review", "pendingInterrupt": None}
        assert (server.thread("held")["phase"], pending(server, "held")) == ("running", {})
        assert server.http.get("/threads/held/state").json()["interrupts"] == []
        assert server.http.post("/threads/count", json={"status": "interrupted"}).json() == 0
        assert answer(server, "held", "no").status_code == 409
    each_agent.open_gate("held", "after")
    server.wait_for_phase("held", "finished")
    assert acted_on(each_agent, "held") == ["yes"]


@pytest.mark.parametrize("reply", [resuming, resuming_later])
@pytest.mark.parametrize("graph", ["held", "subheld", "taskheld"])
def test_a_question_does_not_come_back_while_the_resumed_run_goes_on(serve, agent, receiver, graph, reply):
    receiver.reply = reply(agent)
    server = serve({"agent": receiver.listen().as_agent()})
    agent.run(graph)
    accepted(server, graph, "yes")
    agent.wait_at_gate(graph, "after")
    if graph != "held":
        wait_until(lambda: has_saved_an_answer(agent), "the answered task's rows")
    assert (server.thread(graph)["phase"], pending(server, graph)) == ("running", {})
    assert answer(server, graph, "again").status_code == 409
    agent.open_gate(graph, "after")
    server.wait_for_phase(graph, "finished")
    assert acted_on(agent, graph) == ["yes"]


def test_an_answer_waits_for_the_branch_that_is_still_running(serve, agent, receiver):
    receiver.reply = resuming(agent)
    server = serve({"agent": receiver.listen().as_agent()})
    agent.start("beside")
    agent.wait_at_gate("beside", "before")
    wait_until(lambda: server.snapshot("beside")["pendingInterrupt"], "the question")
    run_path = accepted(server, "beside", "yes")
    agent.run("ask-later")
    accepted(server, "ask-later", "yes", route="runs/wait")
    assert server.http.get(run_path).json()["stage"] == "queued"
    agent.open_gate("beside", "before")
    server.wait_for_phase("beside", "finished")
    assert acted_on(agent, "beside") == ["yes"]


@pytest.mark.parametrize("reply", [resuming, resuming_later])
def test_a_run_that_fails_after_the_answer_reports_its_error(serve, agent, receiver, reply):
    receiver.reply = reply(agent)
    server = serve({"agent": receiver.listen().as_agent()})
    agent.run("askfail")
    outcome = answer(server, "askfail", "yes", route="runs/wait")
    assert outcome.json() == {"__error__": {"error": "ValueError", "message": "boom"}}
    assert answer(server, "askfail", "again").status_code == 409
    assert wait_for_stage(server, outcome.headers["Content-Location"], "done")["status"] == "error"


def test_only_so_many_commands_run_at_once(serve, open_agent):
    agent = open_agent("js")
    server = serve({"agent": {"resume_command": agent.resume_command, "max_resumes": 1}})
    agent.run("held-1")
    agent.run("held-2")
    accepted(server, "held-1", "yes")
    second = accepted(server, "held-2", "yes")
    agent.wait_at_gate("held-1", "after")
    assert server.http.get(second).json()["stage"] == "queued"
    agent.open_all_gates()
    server.wait_for_phase("held-2", "finished")
    assert acted_on(agent, "held-1") == acted_on(agent, "held-2") == ["yes"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [(script("raise SystemExit('no ' + 'database')"), "no database"), (["./absent"], "could not be started")],
)
def test_a_failed_command_is_shown_and_reopens_the_question(serve, agent, command, cause):
    server = serve({"agent": {"resume_command": command}})
    agent.run("ask")
    assert cause in answer(server, "ask", "yes", route="runs/wait").json()["__error__"]["message"]
    [run] = server.http.get("/threads/ask/runs").json()
    assert run["status"] == "error" and cause in run["problem"]
    assert server.snapshot("ask")["pendingInterrupt"] == {"question": "Ship it?"}
    server.restart({"agent": {"resume_command": agent.resume_command}})
    accepted(server, "ask", "again", route="runs/wait")
    assert acted_on(agent, "ask") == ["again"]


@pytest.mark.parametrize("status", [302, 401, 500])
def test_a_refusal_reopens_the_question_and_is_not_retried(serve, agent, receiver, status):
    receiver.reply = lambda _body: status
    server = serve({"agent": receiver.listen().as_agent()})
    agent.run("ask")
    run_path = accepted(server, "ask", "yes")
    assert str(status) in wait_for_stage(server, run_path, "failed")["problem"]
    assert server.thread("ask")["phase"] == "waiting"
    assert len(receiver.received) == 1
    receiver.reply = resuming(agent)
    assert server.http.post(f"{run_path}/resend").status_code == 200
    server.wait_for_phase("ask", "finished")
    assert acted_on(agent, "ask") == ["yes"]


def test_an_answer_waits_for_an_agent_that_is_down_even_across_a_restart(serve, agent, receiver):
    receiver.reply = resuming(agent)
    server = serve({"agent": receiver.as_agent()})
    agent.run("twice")
    run_path = accepted(server, "twice", "one")
    wait_until(lambda: server.http.get(run_path).json()["problem"], "a refused connection")
    server.restart()
    assert server.thread("twice")["phase"] == "running"
    receiver.listen()
    server.wait_for_phase("twice", "waiting")
    assert list(pending(server, "twice").values()) == ["Second?"]
    assert [request.id for request in receiver.received] == [run_path.rpartition("/")[2]]


def test_an_answer_is_dropped_if_its_question_goes_before_its_turn(serve, agent, receiver):
    server = serve({"agent": receiver.as_agent()})
    agent.run("ask")
    run_path = accepted(server, "ask", "yes")
    agent.run("ask", "Never mind; another request")
    wait_for_stage(server, run_path, "dropped")
    assert server.thread("ask")["phase"] == "waiting"


def test_a_2xx_keeps_the_thread_running_until_the_file_moves(serve, agent, receiver):
    server = serve({"agent": receiver.listen().as_agent()})
    first, second = (asked["id"] for asked in agent.run("parallel")["interrupts"])
    wait_for_stage(server, accepted(server, "parallel", {first: "one"}), "delivered")
    next_in_line = accepted(server, "parallel", {second: "two"})
    server.kill()
    server.start()
    assert (server.thread("parallel")["phase"], pending(server, "parallel")) == ("running", {})
    assert server.http.get(next_in_line).json()["stage"] == "queued"
    [body] = receiver.bodies
    agent.take(body).result()
    agent.take(receiver.wait_for(2)[1]).result()
    server.wait_for_phase("parallel", "finished")
    assert acted_on(agent, "parallel") == ["one", "two"]


def test_a_2xx_that_leads_to_nothing_ends_as_stopped(serve, agent, receiver):
    server = serve({"agent": receiver.listen().as_agent(), "checkpoints": {"stalled_after": "1s"}})
    agent.run("ask")
    wait_for_stage(server, accepted(server, "ask", "yes"), "unknown")
    assert server.thread("ask")["phase"] == "stopped"
    assert len(receiver.received) == 1
