"""An answer whose hand-over is cut short, or whose thread is replaced under it."""

import shutil

import pytest
from answering import accepted, acted_on, answer, pending, wait_for_stage
from receiver import Receiver, resuming


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(params=["timeout", "kill"])
def lost(request, serve, agent, receiver):
    """The server, and the path of an answer to `ask` that arrived but was never acknowledged."""
    receiver.reply = receiver.hang
    timeout = "1s" if request.param == "timeout" else "5m"
    server = serve({"agent": receiver.listen().as_agent(resume_timeout=timeout)})
    agent.run("ask")
    run_path = accepted(server, "ask", "yes")
    receiver.wait_for(1)
    if request.param == "kill":
        server.kill()
    else:
        wait_for_stage(server, run_path, "unknown")
    receiver.reply = resuming(agent)
    server.restart({"agent": {"resume_timeout": "5m"}})
    return server, run_path


def test_an_unknown_outcome_is_sent_again_only_when_an_admin_asks(lost, agent, receiver):
    server, run_path = lost
    agent.run("ask-later")
    accepted(server, "ask-later", "yes", route="runs/wait")
    assert [body["thread_id"] for body in receiver.bodies] == ["ask", "ask-later"]
    assert (server.thread("ask")["phase"], pending(server, "ask")) == ("stopped", {})
    assert answer(server, "ask", "no").status_code == 409
    assert server.client("approver").post(f"{run_path}/resend").status_code == 403
    assert [server.http.post(f"{run_path}/resend").status_code for _ in range(2)] == [200, 409]
    server.wait_for_phase("ask", "finished")
    assert receiver.received[2] == receiver.received[0]
    assert acted_on(agent, "ask") == ["yes"]


def test_an_admin_may_reopen_the_question_instead(lost, agent):
    server, run_path = lost
    assert server.client("approver").post(f"{run_path}/reopen").status_code == 403
    assert server.http.post(f"{run_path}/reopen").status_code == 200
    assert server.thread("ask")["phase"] == "waiting"
    accepted(server, "ask", "no", route="runs/wait")
    assert server.http.post(f"{run_path}/resend").status_code == 409
    assert acted_on(agent, "ask") == ["no"]


def test_an_unknown_outcome_is_settled_by_the_file(lost, agent, receiver):
    server, run_path = lost
    agent.take(receiver.bodies[0]).result()
    wait_for_stage(server, run_path, "done")
    assert server.thread("ask")["phase"] == "finished"
    assert [server.http.post(f"{run_path}/{how}").status_code for how in ["resend", "reopen"]] == [409, 409]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_command_outlives_the_server_and_is_not_run_again(serve, agent, end):
    server = serve({"agent": {"resume_command": agent.resume_command}, "server": {"shutdown_timeout": "1s"}})
    agent.run("held")
    run_path = accepted(server, "held", "yes")
    agent.wait_at_gate("held", "after")
    getattr(server, end)()
    server.start()
    assert answer(server, "held", "no").status_code == 409
    agent.open_gate("held", "after")
    server.wait_for_phase("held", "finished")
    wait_for_stage(server, run_path, "done")
    assert len(agent.handovers("held")) == 1
    assert acted_on(agent, "held") == ["yes"]


def test_an_answer_is_set_aside_while_another_file_is_in_place(serve, agent, receiver, checkpoints, tmp_path):
    server = serve({"agent": receiver.as_agent()})
    agent.run("ask")
    run_path = accepted(server, "ask", "for the old file")
    agent.close()
    shutil.move(checkpoints, tmp_path / "backup.sqlite")
    agent.open().run("ask")
    server.wait_for_phase("ask", "waiting")
    receiver.reply = resuming(agent)
    receiver.listen()
    assert server.http.get("/threads/ask/runs").json() == []
    accepted(server, "ask", "for the new file", route="runs/wait")
    assert acted_on(agent, "ask") == ["for the new file"]
    assert len(receiver.received) == 1

    agent.close()
    server.stop()
    shutil.move(tmp_path / "backup.sqlite", checkpoints)
    agent.open()
    wait_for_stage(server.start(), run_path, "done")
    assert acted_on(agent, "ask") == ["for the new file", "for the old file"]


def test_an_answer_does_not_reach_the_next_thread_with_its_id(serve, agent, receiver):
    server = serve({"agent": receiver.as_agent()})
    agent.run("ask")
    accepted(server, "ask", "for the deleted thread")
    assert server.http.delete("/threads/ask").status_code == 409
    agent.delete_thread("ask")
    agent.run("ask")
    receiver.reply = resuming(agent)
    receiver.listen()
    accepted(server, "ask", "for the new thread", route="runs/wait")
    assert acted_on(agent, "ask") == ["for the new thread"]
    assert len(receiver.received) == len(server.http.get("/threads/ask/runs").json()) == 1


def test_an_answer_outlasts_a_prune_of_its_thread(serve, agent, receiver):
    server = serve({"agent": receiver.listen().as_agent()})
    first, second = (asked["id"] for asked in agent.run("parallel")["interrupts"])
    receiver.reply = resuming(agent)
    run_path = accepted(server, "parallel", {first: "one"}, route="runs/wait")
    prune = {"thread_ids": ["parallel"], "strategy": "keep_latest"}
    assert server.http.post("/threads/prune", json=prune).json()["pruned_count"] == 1
    assert server.http.get(run_path).json()["status"] == "success"
    assert answer(server, "parallel", {first: "again"}).status_code == 409
    accepted(server, "parallel", {second: "two"}, route="runs/wait")
    assert acted_on(agent, "parallel") == ["one", "two"]


def test_a_command_that_is_killed_from_outside_does_not_reopen_the_question(serve, agent):
    server = serve({"agent": {"resume_command": ["sh", "-c", "kill -9 $$"]}})
    agent.run("ask")
    assert "signal" in wait_for_stage(server, accepted(server, "ask", "yes"), "unknown")["problem"]
    assert (server.thread("ask")["phase"], pending(server, "ask")) == ("stopped", {})
