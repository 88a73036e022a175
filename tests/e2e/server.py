"""The Threaddesk binary under test, as a server and as a command."""

import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx
from waiting import TIMEOUT_SECONDS, wait_until

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("THREADDESK_BIN", ROOT / "target/debug/threaddesk")).resolve()
KEYS = {role: f"{role}-test-key-0123456789abcdef" for role in ("admin", "approver", "viewer")}


def environment(extra):
    """Ours, without any secrets that the developer has exported for their own server."""
    secrets = ("THREADDESK_API_KEY", "LANGGRAPH_AES_KEY")
    return {name: value for name, value in os.environ.items() if name not in secrets} | (extra or {})


def run_cli(*arguments, cwd, env=None, stdin=""):
    """Run a command to its end. `cwd` is required because the binary reads ./threaddesk.toml."""
    return subprocess.run(
        [BINARY, *map(str, arguments)],
        cwd=cwd,
        env=environment(env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def toml_pair(key, value):
    return f"{json.dumps(key)} = {toml_value(value)}"


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(toml_pair(*pair) for pair in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(os.fspath(value) if isinstance(value, Path) else value, ensure_ascii=False)


class Server:
    """`threaddesk serve` on a free port, with one key for each role.

    `settings` mirrors the TOML file. A table is merged into the default one; a list replaces it.
    `popen` goes to `subprocess.Popen`: `user="nobody"`.
    """

    def __init__(self, folder, settings=None, *, env=None, command="serve", **popen):
        self.folder, self.env, self.command, self.popen = folder, env, command, popen
        self.data_dir = folder / "checkpoints.sqlite.threaddesk"  # unless the settings move it
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config_path = folder / f"threaddesk-{self.port}.toml"
        self.log_path = self.config_path.with_suffix(".log")
        self.settings = {
            "checkpoints": {"path": "checkpoints.sqlite"},
            "server": {"listen": f"127.0.0.1:{self.port}"},
            "keys": [{"name": role, "role": role, "secret": secret} for role, secret in KEYS.items()],
        }
        self.configure(settings or {})
        self.process = None
        self.clients = {}

    def configure(self, settings):
        """Change the TOML file, for the next start."""
        for name, value in settings.items():
            self.settings[name] = self.settings.get(name, {}) | value if isinstance(value, dict) else value
        self.config_path.write_text("".join(f"{toml_pair(*pair)}\n" for pair in self.settings.items()))

    def client(self, key):
        """An httpx client that sends a role's key, any other key or token, or (None) nothing."""
        if key not in self.clients:
            headers = {} if key is None else {"X-Api-Key": KEYS.get(key, key)}
            self.clients[key] = httpx.Client(
                base_url=self.url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
            )
        return self.clients[key]

    @property
    def http(self):
        return self.client("admin")

    @property
    def log(self):
        """Both output streams of every start so far."""
        return self.log_path.read_text(errors="replace")

    def launch(self):
        """Start the process and return it, waiting for nothing."""
        if self.command == "demo":  # it takes no TOML file
            arguments = ["--listen", f"127.0.0.1:{self.port}"]
            env = {"THREADDESK_API_KEY": KEYS["admin"]} | (self.env or {})
        else:
            arguments, env = ["--config", self.config_path], self.env
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [BINARY, self.command, *arguments],
                cwd=self.folder,
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.popen,
            )
        return self.process

    def start(self, *, ready=True):
        """Wait until it listens and, with `ready`, until the index is complete."""
        self.launch()
        wait_until(lambda: self._answers("/ok"), "GET /ok")
        if ready:
            self.wait_ready()
        return self

    def wait_ready(self):
        wait_until(lambda: self._answers("/ready"), "GET /ready")

    def _answers(self, path):
        assert self.process.poll() is None, f"the server exited with {self.process.returncode}:\n{self.log}"
        try:
            return self.http.get(path).status_code == 200
        except httpx.TransportError:
            return False

    def stop(self):
        """Ask for a graceful shutdown, and return the exit code."""
        self.process.terminate()
        return self.process.wait(TIMEOUT_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, settings=None, *, ready=True):
        """Start again on the same port, stopping first if it still runs."""
        self.stop()
        self.configure(settings or {})
        return self.start(ready=ready)

    def close(self):
        for client in self.clients.values():
            client.close()
        if self.process:
            self.kill()

    def thread(self, thread_id):
        """The Fleet thread, or None if there is none."""
        reply = self.http.get(f"/v1/fleet/threads/{quote(thread_id, safe='')}")
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.status_code == 200 else None

    def snapshot(self, thread_id):
        """The `data` of the chat snapshot."""
        reply = self.http.get("/v1/ai/workflow/chat/snapshot", params={"conversationId": thread_id})
        assert reply.status_code == 200, reply.text
        return reply.json()["data"]

    def search(self, **fields):
        """The ids that a search finds, in its order. Waits out an index that is being built."""

        def answered():
            reply = self.http.post("/threads/search", json={"limit": 1000, "select": ["thread_id"]} | fields)
            return reply.status_code != 503 and reply

        reply = wait_until(answered, "the index")
        assert reply.status_code == 200, reply.text
        return [thread["thread_id"] for thread in reply.json()]

    def wait_for_listed(self, ids, /, **fields):
        """Wait until a search finds exactly these threads."""

        def is_listed():
            # A search skips a thread that has left the file; only the count shows that the index knows.
            count = self.http.post("/threads/count", json=fields).json()
            return count == len(ids) and sorted(self.search(**fields)) == sorted(ids)

        wait_until(is_listed, f"{fields} to find {ids}")

    def token(self, thread_id, **fields):
        reply = self.http.post(f"/threads/{quote(thread_id, safe='')}/tokens", json=fields)
        assert reply.status_code == 200, reply.text
        return reply.json()["token"]

    def kept_bytes(self):
        """Every byte of every file in the data folder."""
        return b"".join(path.read_bytes() for path in self.data_dir.rglob("*") if path.is_file())

    def wait_for_phase(self, thread_id, phase):
        def in_phase():
            thread = self.thread(thread_id)
            return thread if thread and thread["phase"] == phase else None

        return wait_until(in_phase, f"{thread_id} to be {phase}")
