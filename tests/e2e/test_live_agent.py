"""Following a real agent that writes from another process."""

from recording import QUESTION


def seen(server, thread_id):
    """What the two main endpoints say."""
    thread, snapshot = server.thread(thread_id), server.snapshot(thread_id)
    return thread["phase"], thread["status"], snapshot["isActive"], snapshot["pendingInterrupt"]


RUNNING = ("running", "busy", True, None)
STOPPED = ("stopped", "interrupted", False, None)
FINISHED = ("finished", "idle", False, None)


def test_a_thread_goes_through_every_phase(serve, each_agent):
    server, agent = serve(), each_agent
    run = agent.start("gated-1")
    agent.wait_at_gate("gated-1", "before")
    server.wait_for_listed(["gated-1"], phase="running")
    assert seen(server, "gated-1") == RUNNING

    agent.open_gate("gated-1", "before")
    run.result()
    assert seen(server, "gated-1") == ("waiting", "interrupted", False, QUESTION)
    server.wait_for_listed(["gated-1"], phase="waiting")

    run = agent.start_resume("gated-1", "yes")
    agent.wait_at_gate("gated-1", "after")
    server.wait_for_listed(["gated-1"], phase="running")
    assert seen(server, "gated-1") == RUNNING

    agent.open_gate("gated-1", "after")
    run.result()
    assert seen(server, "gated-1") == FINISHED

    agent.run("fail-1")
    assert seen(server, "fail-1") == ("failed", "error", False, None)
    assert server.thread("fail-1")["error"]["message"] == "boom"

    agent.start("slow-1")
    agent.wait_at_gate("slow-1", "before")
    server.wait_for_phase("slow-1", "running")
    agent.kill()
    server.wait_for_listed(["slow-1"], phase="stopped")
    assert seen(server, "slow-1") == STOPPED


def test_a_resumed_node_is_running_before_its_next_checkpoint(serve, agent):
    server = serve()
    agent.run("held-1")
    agent.start_resume("held-1", "yes")
    agent.wait_at_gate("held-1", "after")
    server.wait_for_phase("held-1", "running")
    assert seen(server, "held-1") == RUNNING


def test_a_crashed_run_stays_stopped_until_it_is_written_again(serve, agent):
    server = serve()
    agent.start("slow-1")
    agent.wait_at_gate("slow-1", "before")
    server.wait_for_phase("slow-1", "running")
    agent.kill()
    server.wait_for_listed(["slow-1"], phase="stopped")
    agent.open().run("chat-1")
    assert seen(server, "slow-1") == seen(server.restart(), "slow-1") == STOPPED
    agent.open_all_gates()
    agent.run("slow-1", None)
    assert seen(server, "slow-1") == FINISHED


def test_a_silent_run_is_stopped_after_stalled_after(serve, agent):
    server = serve({"checkpoints": {"stalled_after": "1s"}})
    agent.start("slow-1")
    server.wait_for_listed(["slow-1"], phase="stopped")
    assert seen(server, "slow-1") == STOPPED


def test_a_named_breakpoint_is_stopped_at_once(serve, agent):
    server = serve({"checkpoints": {"breakpoints": ["reply"]}})
    agent.run("chat-1", interrupt_before=["reply"])
    assert seen(server, "chat-1") == STOPPED


def test_a_read_by_id_reflects_every_commit_before_it(serve, each_agent):
    server = serve()
    for turn in range(30):
        each_agent.run("chat-1", f"Turn {turn}")
        assert server.thread("chat-1")["values"]["messages"][-1]["content"] == f"You said: Turn {turn}"
    each_agent.delete_thread("chat-1")
    assert server.thread("chat-1") is None


def test_lists_follow_the_agents_own_deletes(serve, agent):
    server, ids = serve(), [f"chat-{number}" for number in range(10)]
    for thread_id in ids:
        agent.run(thread_id)
    server.wait_for_listed(ids)
    for thread_id in ("chat-0", "chat-9"):  # the oldest rows, and the newest, whose rowids get reused
        agent.delete_thread(thread_id)
        ids.remove(thread_id)
        server.wait_for_listed(ids)


def test_a_deep_agents_conversation_is_rebuilt_from_its_deltas(serve, agent):
    server = serve()
    agent.run("deep-1", "Refund the desk")
    assert server.snapshot("deep-1")["pendingInterrupt"]["action_requests"][0]["name"] == "refund"
    agent.resume("deep-1", {"decisions": [{"type": "approve"}]})
    contents = [message["content"] for message in server.thread("deep-1")["values"]["messages"]]
    assert contents == ["Refund the desk", "", "Refunded 980 for A-1001", "Done."]
    server.wait_for_listed(["deep-1"], query="Refunded")
