"""Python and JavaScript agents, readers, event streams and prunes at once, against one server. Linux only.

    THREADDESK_BIN=target/release/threaddesk python tests/soak.py [--seconds 600]

Fails on an agent's error, a 5xx or a broken request, on memory that keeps growing, and on a WAL that does.
"""

import argparse
import itertools
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "e2e"))

from driver import PROGRAMS, Agent  # noqa: E402
from server import Server, run_cli  # noqa: E402

MIB = 1 << 20
GRAPHS = ["chat", "ask", "parallel", "subgraph"]
TURNS = 4
# Older threads are deleted, so that growth in memory means a leak and not a larger file.
THREADS_KEPT = 200
READERS, STREAMS, SAMPLES = 2, 8, 30
# From the middle third of the run to the last; the first third fills the caches.
GROWTH_FACTOR, GROWTH_SLACK_MIB = 1.1, 4
WAL_LIMIT_MIB = 64
# Every prune and delete empties both WALs, which would hide their growth. So each cycle ends without any.
CYCLE_SECONDS, LULL_SECONDS = 100, 40


class Load:
    """Each public method is one round of one kind of work."""

    def __init__(self, server, file):
        self.server, self.file = server, file
        self.stop, self.faults = threading.Event(), []
        self.counts, self._counting = Counter(), threading.Lock()
        self.threads, self._numbers = deque(), itertools.count()
        self._began = time.monotonic()

    def _count(self, what):
        with self._counting:
            self.counts[what] += 1

    def _request(self, method, path, **options):
        reply = self.server.http.request(method, path, **options)
        # 404: the thread was deleted after it was picked.
        assert reply.is_success or reply.status_code == 404, f"{path}: {reply.status_code} {reply.text}"
        return reply

    def _rest(self, seconds):
        self.stop.wait(seconds)
        left = CYCLE_SECONDS - (time.monotonic() - self._began) % CYCLE_SECONDS
        if left < LULL_SECONDS:
            self.stop.wait(left)

    def _recent(self):
        return list(self.threads)[-THREADS_KEPT:] or ["chat-none"]

    def write(self, agent):
        """One conversation, which is read and pruned while it goes on."""
        thread_id = f"{random.choice(GRAPHS)}-{agent.language}-{next(self._numbers)}"
        self.threads.append(thread_id)
        for turn in range(TURNS):
            text = f"Turn {turn} of order {random.randrange(10**6)}. " + "More words. " * random.randrange(
                100
            )
            outcome = agent.run(thread_id, text, metadata={"language": agent.language})
            if outcome["interrupts"]:
                outcome = agent.resume(thread_id, {asked["id"]: "yes" for asked in outcome["interrupts"]})
            assert outcome == {"interrupts": [], "error": None}, f"{thread_id}: {outcome}"
            self._count(f"{agent.language} turns")
        messages = self.server.thread(thread_id)["values"]["messages"]
        assert sum(message["type"] == "human" for message in messages) == TURNS, f"{thread_id} lost a turn"

    def read(self):
        thread_id = random.choice(self._recent())
        for path in (
            f"/v1/fleet/threads/{thread_id}",
            f"/threads/{thread_id}/state?subgraphs=true",
            f"/threads/{thread_id}/history",
            f"/v1/ai/workflow/chat/snapshot?conversationId={thread_id}",
            f"/v1/ai/workflow/chat/history?conversationId={thread_id}",
            "/v1/fleet/threads",
        ):
            self._request("GET", path)
            self._count("reads")
        self._request("POST", "/threads/search", json={"query": "order", "metadata": {"language": "js"}})
        self._count("searches")

    def stream(self):
        """Leaves after a while, so that closing streams is soaked too."""
        with self.server.http.stream("GET", "/events") as reply:
            assert reply.status_code == 200, f"/events: {reply.status_code}"
            for line in itertools.islice(reply.iter_lines(), random.randrange(100, 2000)):
                if line.startswith("event:"):
                    self._count("events")
                if self.stop.is_set():
                    return

    def prune(self):
        body = {"thread_ids": self._recent()[-20:], "strategy": "keep_latest"}
        if self._request("POST", "/threads/prune", json=body).json()["pruned_count"]:
            self._count("prunes by route")
        self._rest(1)

    def prune_by_command(self):
        done = run_cli("prune", self.file, "--yes", cwd=self.file.parent)
        assert done.returncode == 0, done.stderr
        self._count("prunes by command")
        self._rest(10)

    def delete(self):
        old = [self.threads.popleft() for _ in range(len(self.threads) - THREADS_KEPT)]
        if old:
            self._request("POST", "/threads/prune", json={"thread_ids": old, "strategy": "delete"})
            self._count("deletes")
        self._rest(1)


def repeat(load, work):
    try:
        while not load.stop.is_set():
            work()
    except Exception as error:
        load.faults.append(repr(error))
        load.stop.set()


def measure(server, file):
    """In MiB."""
    status = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return {
        "memory": next((int(line.split()[1]) / 1024 for line in status if line.startswith("VmRSS")), 0),
        "agent WAL": Path(f"{file}-wal").stat().st_size / MIB,
        "own WAL": Path(f"{file}.threaddesk/threaddesk.sqlite-wal").stat().st_size / MIB,
        "file": file.stat().st_size / MIB,
    }


def watch(load, seconds):
    """Print and return the peaks of each period: a WAL may be emptied between two lines."""
    began, samples = time.monotonic(), []
    print(f"{'seconds':>10}" + "".join(f"{name:>11}" for name in measure(load.server, load.file)) + "  (MiB)")
    while len(samples) < SAMPLES and not load.stop.is_set():
        peaks = Counter()
        while not load.stop.wait(0.05):
            peaks |= Counter(now := measure(load.server, load.file))
            if (elapsed := time.monotonic() - began) > seconds * (len(samples) + 1) / SAMPLES:
                samples.append(peaks)
                print(f"{elapsed:10.0f}" + "".join(f"{peaks[name]:11.1f}" for name in now), flush=True)
                break
    return samples


def verdicts(samples):
    """Pairs of whether it passed and what was found."""
    middle, last = (
        statistics.median(sample["memory"] for sample in part)
        for part in (samples[SAMPLES // 3 : -SAMPLES // 3], samples[-SAMPLES // 3 :])
    )
    allowed = middle * GROWTH_FACTOR + GROWTH_SLACK_MIB
    yield last <= allowed, f"memory went from {middle:.1f} to {last:.1f} MiB; flat is up to {allowed:.1f}"
    for name in ("agent WAL", "own WAL"):
        peak = max(sample[name] for sample in samples)
        yield peak <= WAL_LIMIT_MIB, f"{name} peaked at {peak:.1f} MiB; bounded is up to {WAL_LIMIT_MIB}"


def soak(folder, seconds):
    file = folder / "checkpoints.sqlite"
    with ExitStack() as cleanup:
        agents = []
        for language in PROGRAMS:
            agents.append(Agent(language, file).open())
            cleanup.callback(agents[-1].kill)
        server = cleanup.enter_context(closing(Server(folder))).start()
        load = Load(server, file)
        works = [partial(load.write, agent) for agent in agents]
        works += [load.read] * READERS + [load.stream] * STREAMS
        works += [load.prune, load.prune_by_command, load.delete]
        workers = [threading.Thread(target=repeat, args=(load, work)) for work in works]
        for worker in workers:
            worker.start()
            cleanup.callback(worker.join)
        cleanup.callback(load.stop.set)
        samples = watch(load, seconds)

    print("\n" + ", ".join(f"{count:,} {what}" for what, count in sorted(load.counts.items())))
    print(*(line for line in server.log.splitlines() if " WARN " in line or " ERROR " in line), sep="\n")
    found = [(False, fault) for fault in load.faults] or [
        (True, "no agent error, no 5xx"),
        *verdicts(samples),
    ]
    for passed, finding in found:
        print("pass" if passed else "FAIL", finding)
    return all(passed for passed, _ in found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600, help="how long to run (default: 600)")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory(prefix="threaddesk-soak-") as folder:
        sys.exit(0 if soak(Path(folder), seconds) else 1)
