"""Each shape of question, answered through the official SDK: in both languages, and by both hand-overs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier
from types import SimpleNamespace

import pytest
from answering import APPROVE, APPROVE_BOTH, acted_on, answer, pending
from driver import Agent
from langgraph_sdk import get_sync_client
from receiver import Receiver, resuming_later
from server import KEYS, Server

AT_ONCE = ["parallel", "subparallel", "fanout", "tools"]
RIGS = ["python-url", "js-url", "python-command", "js-command"]
every_way = pytest.mark.parametrize("rig", RIGS, indirect=True)
by_url = pytest.mark.parametrize("rig", RIGS[:2], indirect=True)  # a command costs a process for each answer


@pytest.fixture(scope="module")
def rig(request, tmp_path_factory):
    """Shared, since starting an agent takes longer than most of these tests."""
    language, way = request.param.split("-")
    folder = tmp_path_factory.mktemp("answers")
    with ExitStack() as cleanup:
        agent = Agent(language, folder / "checkpoints.sqlite").open()
        cleanup.callback(agent.kill)
        receiver = cleanup.enter_context(Receiver(resuming_later(agent))).listen()
        settings = receiver.as_agent() if way == "url" else {"resume_command": agent.resume_command}
        server = Server(folder, {"agent": settings})
        cleanup.callback(server.close)
        server.start()
        sdk = cleanup.enter_context(get_sync_client(url=server.url, api_key=KEYS["approver"]))

        def wait(thread_id, resume):
            return sdk.runs.wait(thread_id, "agent", command={"resume": resume})

        yield SimpleNamespace(agent=agent, server=server, sdk=sdk, wait=wait)


def ask(rig, thread_id):
    """Run to the first questions, and return their ids by value."""
    assert rig.agent.run(thread_id)["error"] is None
    rig.server.wait_for_phase(thread_id, "waiting")
    return {str(value): id for id, value in pending(rig.server, thread_id).items()}


def asked(values):
    return [interrupt["value"] for interrupt in values.get("__interrupt__", [])]


@every_way
@pytest.mark.parametrize("graph", ["ask", "subgraph"])
def test_a_single_question_is_answered_and_the_final_values_come_back(rig, graph):
    ask(rig, graph)
    values = rig.wait(graph, "yes")
    assert values["messages"][-1]["content"] == 'Answer: "yes"'
    assert asked(values) == []
    assert acted_on(rig.agent, graph) == ["yes"]
    assert rig.server.thread(graph)["phase"] == "finished"


@every_way
@pytest.mark.parametrize("graph", ["twice", "subtwice"])
def test_successive_questions_each_get_their_own_answer(rig, graph):
    ask(rig, graph)
    assert asked(rig.wait(graph, "one")) == ["Second?"]
    assert asked(rig.wait(graph, "two")) == []
    assert acted_on(rig.agent, graph) == [["one", "two"]]


@by_url
def test_a_question_repeated_word_for_word_is_a_new_question(rig):
    ask(rig, "insist")
    for _ in range(3):
        assert asked(rig.wait("insist", "no")) == [{"question": "Ship it?"}]
    assert asked(rig.wait("insist", "yes")) == []
    assert acted_on(rig.agent, "insist") == ["yes"]


@by_url
def test_successive_tasks_each_get_their_own_answer(rig):
    ask(rig, "tasksinturn")
    assert asked(rig.wait("tasksinturn", "one")) == ["Finance ok?"]
    assert rig.wait("tasksinturn", "two") == {"replies": ['Answer: "one"', 'Answer: "two"']}
    assert acted_on(rig.agent, "tasksinturn") == ["one", "two"]


@every_way
def test_parallel_tasks_each_get_their_own_answer(rig):
    """LangGraph itself reports only the first task's question, and the other's once that is answered."""
    first = ask(rig, "tasks")["Legal ok?"]
    assert asked(rig.wait("tasks", {first: "one"})) == ["Finance ok?"]
    assert answer(rig.server, "tasks", {first: "again"}).status_code == 409
    assert rig.wait("tasks", "two") == {"replies": ['Answer: "one"', 'Answer: "two"']}
    assert acted_on(rig.agent, "tasks") == ["one", "two"]


@by_url
@pytest.mark.parametrize("graph", AT_ONCE)
def test_parallel_questions_are_answered_together(rig, graph):
    thread_id = f"{graph}-together"
    ids = ask(rig, thread_id)
    assert sorted(ids) == ["Finance ok?", "Legal ok?"]
    assert answer(rig.server, thread_id, "which one?").status_code == 422
    assert asked(rig.wait(thread_id, {id: question for question, id in ids.items()})) == []
    assert sorted(acted_on(rig.agent, thread_id)) == sorted(ids)
    assert rig.server.thread(thread_id)["phase"] == "finished"


@by_url
@pytest.mark.parametrize("order", [("Legal ok?", "Finance ok?"), ("Finance ok?", "Legal ok?")], ids="".join)
@pytest.mark.parametrize("graph", AT_ONCE)
def test_parallel_questions_are_answered_one_by_one(rig, graph, order):
    first, second = order
    thread_id = f"{graph}-{first[0]}"
    ids = ask(rig, thread_id)
    assert asked(rig.wait(thread_id, {ids[first]: "one"})) == [second]
    assert answer(rig.server, thread_id, {ids[first]: "again"}).status_code == 409
    assert asked(rig.wait(thread_id, "two")) == []
    assert acted_on(rig.agent, thread_id) == ["one", "two"]
    assert rig.server.thread(thread_id)["phase"] == "finished"


@every_way
@pytest.mark.parametrize("graph", ["parallel", "subparallel"])
def test_two_people_answer_parallel_questions_without_waiting_for_each_other(rig, graph):
    thread_id = f"{graph}-people"
    ids = ask(rig, thread_id)
    runs = [rig.sdk.runs.create(thread_id, "agent", command={"resume": {id: q}}) for q, id in ids.items()]
    for run in runs:
        assert asked(rig.sdk.runs.join(thread_id, run["run_id"])) == []
    assert sorted(acted_on(rig.agent, thread_id)) == ["Finance ok?", "Legal ok?"]
    assert [run["status"] for run in rig.sdk.runs.list(thread_id)] == ["success", "success"]


@every_way
def test_twenty_simultaneous_approvals_run_the_tools_once(rig):
    ask(rig, "batch-race")
    start = Barrier(20)

    def approve(_):
        start.wait()
        return answer(rig.server, "batch-race", APPROVE_BOTH).status_code

    with ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(approve, range(20))) == [200] + [409] * 19
    rig.server.wait_for_phase("batch-race", "finished")
    assert sorted(run["name"] for run in rig.agent.tool_runs("batch-race")) == ["refund", "send_email"]
    assert len(rig.sdk.runs.list("batch-race")) == 1


@by_url
def test_a_batch_is_edited_and_rejected_in_the_agents_own_spelling(rig):
    ask(rig, "batch-edit")
    right, wrong = ("edited_action", "editedAction")[:: 1 if rig.agent.language == "python" else -1]
    smaller = {"name": "refund", "args": {"order": "A-1001", "amount": 5}}
    misspelt = {"decisions": [{"type": "edit", wrong: smaller}, APPROVE]}
    assert answer(rig.server, "batch-edit", misspelt).status_code == 422
    rig.wait("batch-edit", {"decisions": [{"type": "edit", right: smaller}, APPROVE]})
    assert smaller in rig.agent.tool_runs("batch-edit")

    ask(rig, "batch-reject")
    rig.wait("batch-reject", {"decisions": [{"type": "reject", "message": "No."}] * 2})
    assert rig.agent.tool_runs("batch-reject") == []
    assert rig.server.thread("batch-reject")["phase"] == "finished"


@every_way
def test_calls_that_are_approved_one_by_one_each_run_once(rig):
    ask(rig, "percall")
    ids = {value["name"]: id for id, value in pending(rig.server, "percall").items()}
    edit = {"type": "edit", "edited_action": {"name": "send_email", "args": {"to": "x@example.com"}}}
    assert answer(rig.server, "percall", {ids["send_email"]: edit}).status_code == 422
    assert answer(rig.server, "percall", {ids["refund"]: {"decisions": [APPROVE]}}).status_code == 422
    assert [value["name"] for value in asked(rig.wait("percall", {ids["refund"]: APPROVE}))] == ["send_email"]
    assert rig.wait("percall", {"type": "reject"})["messages"][-1]["content"] == "Done."
    assert [run["name"] for run in rig.agent.tool_runs("percall")] == ["refund"]


@pytest.mark.parametrize("rig", RIGS[:1], indirect=True)
def test_a_deep_agent_is_approved(rig):
    ask(rig, "deep")
    assert rig.wait("deep", {"decisions": [APPROVE]})["messages"][-1]["content"] == "Done."
    assert [run["name"] for run in rig.agent.tool_runs("deep")] == ["refund"]


@by_url
def test_an_answer_that_misses_the_schema_does_not_spoil_the_right_one(rig):
    ask(rig, "schema")
    for misfit in ["ten", {"amount": 10}, {"amount": "ten", "reason": "late"}, {"amount": 1.5, "reason": ""}]:
        assert answer(rig.server, "schema", misfit).status_code == 422, misfit
    rig.wait("schema", {"amount": 10, "reason": "late"})
    assert acted_on(rig.agent, "schema") == [{"amount": 10, "reason": "late"}]


@by_url
def test_empty_and_unusual_answers_arrive_unchanged(rig):
    for number, value in enumerate([False, 0, "", [], {}, 0.1, "ünï 🧵\n", {"a": [None]}, "x" * 200_000]):
        ask(rig, f"ask-{number}")
        assert asked(rig.wait(f"ask-{number}", value)) == []
        assert acted_on(rig.agent, f"ask-{number}") == [value]


@by_url
def test_a_stream_follows_the_run_to_the_next_question_and_then_to_the_end(rig):
    def stream(resume):
        modes = ["values", "updates"]
        return list(
            rig.sdk.runs.stream("twice-stream", "agent", command={"resume": resume}, stream_mode=modes)
        )

    ask(rig, "twice-stream")
    first = stream("one")
    assert first[0].event == "metadata"
    assert first[0].data["run_id"] == rig.sdk.runs.list("twice-stream")[0]["run_id"]
    assert asked(first[-1].data) == ["Second?"]
    last = {part.event: part.data for part in stream("two")}
    assert last["values"]["messages"][-1]["content"] == 'Answer: ["one","two"]'
    assert last["updates"]["ask"]["messages"][-1]["content"] == 'Answer: ["one","two"]'
