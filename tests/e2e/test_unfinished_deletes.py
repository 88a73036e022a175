"""A delete that was planned and then cut off, and one made behind a server's back."""

import subprocess

from agent_file import connect, own_file, query
from server import BINARY, environment, run_cli
from waiting import wait_until


def test_a_thread_that_was_still_whole_is_spared_once_it_is_written_again(serve, agent, checkpoints):
    for thread_id in ("chat-back", "chat-gone"):
        agent.run(thread_id, "First")
    server = serve()
    server.stop()
    with connect(checkpoints) as writer:
        writer.execute("BEGIN IMMEDIATE")  # holds the command between its intent and its first batch
        arguments = [BINARY, "delete", checkpoints, "chat-back", "chat-gone", "--yes"]
        with subprocess.Popen(arguments, cwd=checkpoints.parent, env=environment({})) as command:
            wait_until(lambda: query(own_file(checkpoints), "SELECT 1 FROM erasures"), "the intent")
            command.kill()
    agent.run("chat-back", "Second")

    server.restart()
    server.wait_for_listed(["chat-back"])
    assert query(checkpoints, "SELECT DISTINCT thread_id FROM checkpoints") == [("chat-back",)]
    history = server.http.post("/threads/chat-back/history", json={"limit": 100}).json()
    assert history[-1]["metadata"]["step"] == -1


def test_a_server_notices_a_command_deleting_a_thread_that_never_ran(serve, recorded):
    server = serve()
    server.http.post("/threads", json={"thread_id": "new"})
    assert server.thread("new")
    assert run_cli("delete", recorded, "new", "--yes", cwd=recorded.parent).returncode == 0
    wait_until(lambda: server.thread("new") is None, "the thread to go")
