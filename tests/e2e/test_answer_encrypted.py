"""Answers and events of an encrypted thread are whole on the wire, and never in clear on the disk."""

import sys

from answering import accepted, acted_on, wait_for_stage
from event_stream import listen
from receiver import Receiver, resuming
from waiting import wait_until

AES_KEY = "0123456789abcdef"
ECHO_AND_FAIL = [sys.executable, "-c", "import sys; sys.exit(sys.stdin.read())"]
SECRETS = ["xanthoriarequest", "xanthoriafirst", "xanthoriasecond", "Ship it?", "boom"]


def leaks(server):
    files = [path for path in server.data_dir.rglob("*") if path.is_file()]
    assert any(b"ask-sealed" in path.read_bytes() for path in files), "the scan must see what is stored"
    files.append(server.log_path)
    return [(path.name, text) for path in files for text in SECRETS if text.encode() in path.read_bytes()]


def test_no_clear_text_of_an_encrypted_thread_reaches_the_disk(serve, open_agent):
    agent = open_agent(aes_key=AES_KEY)
    with Receiver() as hook:
        server = serve(
            {
                "checkpoints": {"aes_key": AES_KEY},
                "agent": {"resume_command": ECHO_AND_FAIL},
                "webhooks": [hook.as_webhook()],
                "log": {"level": "trace"},
            }
        )
        agent.run("fail-sealed")
        agent.run("ask-sealed", "xanthoriarequest")
        failed = wait_for_stage(server, accepted(server, "ask-sealed", "xanthoriafirst"), "failed")
        assert "xanthoriafirst" in failed["problem"]
        server.kill()
        assert leaks(server) == []

        hook.listen()
        server.restart({"agent": {"resume_command": agent.resume_command}})
        accepted(server, "ask-sealed", "xanthoriasecond", route="runs/wait")
        assert acted_on(agent, "ask-sealed") == ["xanthoriasecond"]
        with listen(server, after=0) as stream:
            events = stream.until("finished", "ask-sealed")
        assert [text for text in SECRETS if text not in str(events)] == []
        wait_until(lambda: all(text in str(hook.bodies) for text in SECRETS), "the webhooks in clear")
        assert leaks(server) == []
        server.stop()
        assert leaks(server) == []


def test_a_sealed_answer_waits_out_a_start_without_its_key(serve, open_agent):
    agent = open_agent(aes_key=AES_KEY)
    with Receiver(resuming(agent)) as receiver:
        server = serve({"agent": receiver.as_agent()}, env={"LANGGRAPH_AES_KEY": AES_KEY})
        agent.run("ask")
        run_path = accepted(server, "ask", "yes")
        server.env = None
        server.restart()
        receiver.listen()
        assert server.http.get("/threads/ask").status_code == 422
        wait_for_stage(server.restart({"checkpoints": {"aes_key": AES_KEY}}), run_path, "done")
        assert acted_on(agent, "ask") == ["yes"]
