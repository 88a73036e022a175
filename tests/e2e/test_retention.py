"""`[retention]` prunes and deletes on a schedule."""

from agent_file import audit, backdate, checkpoint_counts, config_of, fill, langgraph, listed, rows
from waiting import wait_until


def test_only_old_finished_threads_are_deleted(checkpoints, serve):
    fill(checkpoints, "chat-old", "ask-old", "fail-old", "chat-new")
    with langgraph(checkpoints) as graphs:
        graphs.of("chat").invoke({"messages": ["Hi"]}, config_of("stopped-old"), interrupt_before=["reply"])
    backdate(checkpoints, "chat-old", "ask-old", "fail-old", "stopped-old")
    expected = rows(checkpoints)
    del expected["chat-old"]

    server = serve({"retention": {"delete_after": "30d"}})

    wait_until(lambda: "retention deleted" in server.log, "the first round")
    assert rows(checkpoints) == expected
    assert listed(server) == set(expected)
    assert audit(checkpoints, "deleted") == [("retention", "chat-old")]


def test_old_threads_are_pruned_and_keep_their_questions(checkpoints, serve):
    fill(checkpoints, "chat-old", "ask-old", "chat-new")
    backdate(checkpoints, "chat-old", "ask-old")
    server = serve({"retention": {"prune_after": "30d"}})
    wait_until(lambda: "retention pruned" in server.log, "the first round")
    assert checkpoint_counts(checkpoints) == {"chat-old": 1, "ask-old": 1, "chat-new": 3}
    assert server.snapshot("ask-old")["pendingInterrupt"] == {"question": "Ship it?"}


def test_a_later_round_takes_a_thread_once_it_has_finished(checkpoints, agent, serve):
    server = serve({"retention": {"delete_after": "1s", "every": "200ms"}})
    agent.run("ask-1")
    agent.run("chat-1")
    wait_until(lambda: "chat-1" not in rows(checkpoints), "the younger, finished thread to go")
    assert server.thread("ask-1")["phase"] == "waiting"
    agent.resume("ask-1", "yes")
    wait_until(lambda: rows(checkpoints) == {}, "the answered thread to go")
