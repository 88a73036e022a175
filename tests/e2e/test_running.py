"""Running the server: the demo, shutdown, readiness, metrics and logs."""

import json
import signal
import socket
from datetime import UTC, datetime

import pytest
from recording import PHASES, in_phase
from server import KEYS
from waiting import TIMEOUT_SECONDS, wait_until


def metrics(server):
    samples = (
        line.rsplit(" ", 1) for line in server.http.get("/metrics").text.splitlines() if line[0] != "#"
    )
    return {name.removeprefix("threaddesk_"): float(value) for name, value in samples}


def test_the_demo_serves_every_resting_phase_from_a_copy_that_it_removes(serve, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "threaddesk.toml").write_text("the demo must not read this")
    server = serve(command="demo", env={"TMPDIR": str(scratch)})
    threads = server.http.get("/v1/fleet/threads").json()["items"]
    assert {thread["phase"] for thread in threads} == {"finished", "waiting", "failed", "stopped"}
    assert all(server.snapshot(thread_id)["pendingInterrupt"] for thread_id in server.search(phase="waiting"))
    assert server.http.delete(f"/threads/{threads[0]['id']}").status_code == 204
    assert list(scratch.iterdir())
    assert server.stop() == 0
    assert list(scratch.iterdir()) == []
    assert len(server.start().search()) == len(threads)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_shutdown_ends_streams_and_lets_a_request_finish(recorded, serve, stop):
    server = serve({"server": {"shutdown_timeout": "10m"}})
    head = f"POST /threads/count HTTP/1.1\r\nHost: desk\r\nX-Api-Key: {KEYS['viewer']}\r\n"
    with (
        server.http.stream("GET", "/events", headers={"Connection": "close"}) as events,
        socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS) as slow,
        slow.makefile("rb") as replies,
    ):
        slow.sendall(f"{head}Content-Length: 2\r\nExpect: 100-continue\r\nConnection: close\r\n\r\n".encode())
        assert replies.readline() == b"HTTP/1.1 100 Continue\r\n"
        server.process.send_signal(stop)
        assert events.read().startswith(b": connected")  # returns once the shutdown has begun
        slow.sendall(b"{}")
        assert replies.read().endswith(b"\r\n\r\n%d" % len(PHASES))
    assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_ok_and_ready_answer(desk):
    assert desk.client(None).get("/ok").json()["ok"] is True
    assert desk.http.get("/ready").json() == {"ready": True, "detail": "the index is complete"}


def test_metrics_count_threads_by_phase_and_time_the_oldest_wait(desk):
    def waited():
        return (
            datetime.now(UTC) - datetime.fromisoformat(desk.thread("ask-1")["phase_since"])
        ).total_seconds()

    before, measured, after = waited(), metrics(desk), waited()
    assert before <= measured["oldest_wait_seconds"] <= after
    for phase in ("running", "waiting", "stopped", "failed", "finished", "unreadable"):
        assert measured[f'threads{{phase="{phase}"}}'] == len(in_phase(phase))
    assert (measured["index_ready"], measured["failed_deliveries"]) == (1, 0)
    assert measured["index_lag_seconds"] >= 0


def test_metrics_time_each_request(desk):
    count = 'request_seconds_count{api="chat"}'
    before = metrics(desk)[count]
    desk.snapshot("ask-1")
    assert metrics(desk)[count] == before + 1


def test_json_logs_have_one_object_on_each_line(recorded, serve):
    server = serve({"log": {"format": "json"}})
    request_id = server.http.get("/threads/nobody").headers["X-Request-Id"]
    wait_until(lambda: request_id in server.log, "the log line")
    server.stop()
    greeting = ("Threaddesk is listening", "  ")  # on standard output
    lines = [json.loads(line) for line in server.log.splitlines() if not line.startswith(greeting)]
    assert all(line.keys() >= {"timestamp", "level", "message"} for line in lines)
    [refusal] = [line for line in lines if line.get("request_id") == request_id]
    assert (refusal["status"], refusal["path"]) == (404, "/threads/nobody")
