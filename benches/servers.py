"""Start a server on its own core, call it, and read what it costs from /proc."""

import http.client
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workspace import HERE, Workspace

SERVER_CORE, CLIENT_CORE = 0, 1
HOST = "127.0.0.1"
KEY = secrets.token_urlsafe(24)
PATIENCE_S = 600
FLEET = "/v1/fleet/threads"
SNAPSHOT = "/v1/ai/workflow/chat/snapshot?conversationId="


@dataclass(frozen=True)
class Reply:
    request: str
    status: int
    body: bytes
    seconds: float

    def checked(self) -> "Reply":
        if self.status >= 300:
            raise SystemExit(f"{self.request} gave {self.status}: {self.body[:300]!r}")
        return self

    def json(self) -> Any:
        return json.loads(self.checked().body)


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int, started: float) -> None:
        self.process, self.port, self.started = process, port, started
        # The standard library's client: it adds the least time to what is measured.
        self._connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE_S)
        self._last_used = 0.0

    def call(self, path: str, body: Any = None, method: str | None = None) -> Reply:
        """Send a GET, or with a body a POST, and time it to the last byte of the reply."""
        method = method or ("GET" if body is None else "POST")
        payload = None if body is None else json.dumps(body).encode()
        if time.monotonic() - self._last_used > 1:  # servers drop idle connections
            self._connection.close()
            self._connection.connect()
        began = time.monotonic()
        self._connection.request(
            method, path, payload, {"X-Api-Key": KEY, "Content-Type": "application/json"}
        )
        response = self._connection.getresponse()
        content = response.read()
        self._last_used = time.monotonic()
        return Reply(f"{method} {path}", response.status, content, self._last_used - began)

    def another_client(self) -> "Server":
        """The same server over a second connection, for use from another thread."""
        return Server(self.process, self.port, self.started)

    def wait_for(self, path: str, poll_s: float = 0.002) -> float:
        """Return the time from the server's start to its first 200 for `path`."""
        while time.monotonic() - self.started < PATIENCE_S:
            if self.process.poll() is not None:
                raise SystemExit(f"{self.process.args!r} ended with {self.process.returncode}")
            try:
                if (reply := self.call(path)).status != 503:
                    reply.checked()
                    return time.monotonic() - self.started
            except ConnectionRefusedError:
                pass
            time.sleep(poll_s)
        raise SystemExit(f"{path} gave no 200 in {PATIENCE_S} s")

    def wait_for_index(self) -> float:
        return self.wait_for("/ready", poll_s=0.02)

    def rss(self) -> int:
        return self._proc_field("status", "VmRSS:") * 1024

    def peak_rss(self) -> int:
        return self._proc_field("status", "VmHWM:") * 1024

    def bytes_read(self) -> int:
        return self._proc_field("io", "rchar:")

    def cpu_seconds(self) -> float:
        """Read the process's CPU clock (`clock_getcpuclockid`): /proc counts only in 10 ms ticks."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def _proc_field(self, file: str, label: str) -> int:
        words = Path(f"/proc/{self.process.pid}/{file}").read_text().split()
        return int(words[words.index(label) + 1])

    def stop(self) -> None:
        self._connection.close()
        self.process.terminate()
        self.process.wait()


def _spawn(command: list[str | Path], folder: Path, **streams: Any) -> subprocess.Popen[bytes]:
    """Run in the work folder, where no `threaddesk.toml` can change the default settings."""
    environment = {**os.environ, "THREADDESK_API_KEY": KEY}
    return subprocess.Popen(
        ["taskset", "-c", str(SERVER_CORE), *command], cwd=folder, env=environment, **streams
    )


@contextmanager
def _serve(work: Workspace, command: Callable[[int], list[str | Path]]) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with (work.folder / "servers.log").open("ab") as log:
        started = time.monotonic()
        server = Server(_spawn(command(port), work.folder, stdout=log, stderr=log), port, started)
    try:
        server.wait_for("/ok")
        yield server
    finally:
        server.stop()


def starting_threaddesk(work: Workspace, database: Path) -> AbstractContextManager[Server]:
    """Listening, but perhaps still indexing."""
    return _serve(work, lambda port: [work.threaddesk, "serve", database, "--listen", f"{HOST}:{port}"])


@contextmanager
def threaddesk(work: Workspace, database: Path) -> Iterator[Server]:
    with starting_threaddesk(work, database) as server:
        server.wait_for_index()
        yield server


def build_index(work: Workspace, database: Path) -> None:
    with threaddesk(work, database):
        pass


def peer(work: Workspace, database: Path) -> AbstractContextManager[Server]:
    return _serve(work, lambda port: [sys.executable, HERE / "peer.py", database, f"--port={port}"])


def bare(work: Workspace, thread_reply: Path, snapshot_reply: Path) -> AbstractContextManager[Server]:
    return _serve(work, lambda port: [work.bare, thread_reply, snapshot_reply, f"{HOST}:{port}"])


def run_command(work: Workspace, *arguments: str | Path) -> tuple[float, int]:
    """Run a Threaddesk command to its end; return its time and the size of its output."""
    began = time.monotonic()
    process = _spawn(
        [work.threaddesk, *arguments], work.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    output, errors = process.communicate()
    if process.returncode:
        raise SystemExit(f"{process.args!r} ended with {process.returncode}: {(output + errors).decode()}")
    return time.monotonic() - began, len(output)
