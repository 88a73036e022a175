"""Drives a real LangGraph agent, Python or JavaScript, in a process of its own.

Both agents take the same arguments: FILE, then `orders` (JSON lines in and out, holding the file open)
or `resume` (one hand-over on standard input). A thread's graph is named by its id up to the first "-":

    chat      replies "You said: TEXT"
    ask       asks {"question": "Ship it?"}, with `mode` set to "review"
    twice     asks "First?" and then "Second?" in one node
    parallel  asks "Legal ok?" and "Finance ok?" in one step
    subgraph  asks as `ask` does, inside a subgraph
    schema    asks "How much?" for {"amount": integer, "reason": string}
    batch     approval middleware: refund (approve, edit, reject) and send_email (approve, reject)
    percall   the same two calls, with an interrupt for each
    fail      the node `charge` raises "boom"
    slow      blocks at the gate "before", then finishes
    gated     blocks at "before", asks as `ask` does, then blocks at "after" in a later node
    held      asks as `ask` does, then blocks at "after" in the asking node
    deep      Python only: Deep Agents, with one refund to approve
    summary   Python only: a chat that summarises on its fourth turn, and every second turn after

These ask "Legal ok?" and "Finance ok?" too:

    subparallel  at once, inside one subgraph
    fanout       at once, from two Sends to one node
    tasks        at once, from two tasks of the functional API
    tasksinturn  one after the other, from such tasks
    tools        at once, from two tool calls

And these vary the others:

    subtwice  asks as `twice` does, inside a subgraph
    insist    repeats the question of `ask` in one node until the answer is "yes"
    subheld   Python only: asks as `ask` does inside a subgraph, whose next node blocks at "after"
    taskheld  Python only: asks as `ask` does in a task, after which the entrypoint blocks at "after"
    beside    Python only: asks as `ask` does, while a parallel node blocks at "before"
    askfail   Python only: asks as `ask` does, then fails as `fail` does
    inbox     Python only: a HumanInterrupt that allows accept and response
    user      Python only: acts on the answer and on the run's `user_id`

Outside the middleware graphs, a node that has its answers runs the tool `act` with {"answer": ...}.
"""

import hashlib
import itertools
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

from waiting import TIMEOUT_SECONDS, wait_until

HERE = Path(__file__).parent
PROGRAMS = {"python": [sys.executable, str(HERE / "agent.py")], "js": ["node", str(HERE / "js/agent.mjs")]}


class Agent:
    """A run gives {"interrupts": [{"id", "value"}], "error": message or None}."""

    def __init__(self, language, checkpoints, *, aes_key=None):
        assert language == "python" or not aes_key, "only the Python agent encrypts"
        self.language, self.checkpoints = language, checkpoints
        self._options = ["--aes-key", aes_key] if aes_key else []
        self._ledger = checkpoints.with_name("ledger.jsonl")
        self._gates = checkpoints.with_name("gates")
        self._ledger.touch()
        self._gates.mkdir(exist_ok=True)
        self._numbers = itertools.count()
        self.process = None

    def _command(self, mode):
        return [*PROGRAMS[self.language], str(self.checkpoints), mode, *self._options]

    @property
    def resume_command(self):
        """For `agent.resume_command`. It works whether or not this agent is open."""
        return self._command("resume")

    def open(self):
        """Start the process, and return once it has made the tables and holds the file."""
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self._command("orders"), stdin=pipe, stdout=pipe, text=True)
        self._pending = {}
        self._reader = threading.Thread(target=self._read_replies, daemon=True)
        self._reader.start()
        self._order("open").result(TIMEOUT_SECONDS)
        return self

    def _read_replies(self):
        with self.process.stdout as replies:
            for line in replies:
                reply = json.loads(line)
                self._pending.pop(reply.pop("number")).set_result(reply)
        for future in self._pending.values():
            future.set_exception(ChildProcessError("the agent ended before it replied"))

    def _order(self, op, **fields):
        number = next(self._numbers)
        future = self._pending[number] = Future()
        self.process.stdin.write(json.dumps({"number": number, "op": op, **fields}) + "\n")
        self.process.stdin.flush()
        return future

    def start(self, thread_id, text="Hello", *, metadata=None, configurable=None, interrupt_before=None):
        """Begin a turn and return its Future. With `text=None`, carry on from the last checkpoint."""
        config = {
            "configurable": {"thread_id": thread_id, **(configurable or {})},
            "metadata": metadata or {},
        }
        return self._order("run", config=config, text=text, interrupt_before=interrupt_before)

    def start_resume(self, thread_id, value):
        return self._order("resume", config={"configurable": {"thread_id": thread_id}}, resume=value)

    def take(self, body):
        """Resume as the code behind `resume_url` does, and return the run's Future."""
        return self._order("resume", config=body["config"], resume=body["resume"])

    def run(self, thread_id, text="Hello", **options):
        return self.start(thread_id, text, **options).result(TIMEOUT_SECONDS)

    def resume(self, thread_id, value):
        """`value` goes into `Command(resume=...)` as it is: bare, or keyed by interrupt id."""
        return self.start_resume(thread_id, value).result(TIMEOUT_SECONDS)

    def delete_thread(self, thread_id):
        reply = self._order("delete_thread", thread_id=thread_id).result(TIMEOUT_SECONDS)
        assert reply["error"] is None, reply["error"]

    def close(self):
        """Let the runs finish, close the file cleanly and exit."""
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT_SECONDS) == 0
        self._reader.join()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self._reader.join()

    def _entries(self, kind, thread_id):
        whole_lines = self._ledger.read_bytes().split(b"\n")[:-1]
        entries = map(json.loads, whole_lines)
        return [
            entry["data"] for entry in entries if (entry["kind"], entry["thread_id"]) == (kind, thread_id)
        ]

    def tool_runs(self, thread_id):
        """[{"name", "args"}], from every agent process that has used this folder."""
        return self._entries("tool", thread_id)

    def handovers(self, thread_id):
        """The bodies that `resume_command` has been given."""
        return self._entries("handover", thread_id)

    def wait_at_gate(self, thread_id, gate):
        wait_until(lambda: gate in self._entries("gate", thread_id), f"{thread_id} to reach the gate {gate}")

    def open_gate(self, thread_id, gate):
        (self._gates / hashlib.sha256(f"{thread_id}/{gate}".encode()).hexdigest()).touch()

    def open_all_gates(self):
        (self._gates / "all").touch()
