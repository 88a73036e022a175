"""SIGKILL at random moments while titles, tokens and answers are being given.

THREADDESK_KILLS sets the number of kills, and THREADDESK_SEED the moments.
"""

import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from answering import accepted, acted_on, wait_for_stage
from receiver import Receiver
from waiting import wait_until

KILLS = int(os.environ.get("THREADDESK_KILLS", 10))
SEED = int(os.environ.get("THREADDESK_SEED", 1))
LONGEST_LIFE_SECONDS = 0.4


class Clients:
    """Each `give_` method goes on until the server dies, and notes what was acknowledged."""

    def __init__(self, server, agent):
        self.server, self.agent = server, agent
        self.numbers = itertools.count()
        self.threads, self.titles, self.tokens, self.answers = ["chat"], [], [], {}
        agent.run("chat")

    def give_titles(self):
        while True:
            title = next(self.numbers)
            self.server.http.patch("/v1/fleet/threads/chat", json={"title": str(title)}).raise_for_status()
            self.titles.append(title)

    def give_tokens(self):
        while True:
            thread_id = self.threads[-1]
            self.tokens.append((self.server.token(thread_id), thread_id))

    def give_answers(self):
        while True:
            thread_id = f"ask-{next(self.numbers)}"
            self.agent.run(thread_id)
            self.threads.append(thread_id)
            self.answers[thread_id] = accepted(self.server, thread_id, thread_id)

    def work_until_killed(self, seconds):
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(job) for job in (self.give_titles, self.give_tokens, self.give_answers)]
            time.sleep(seconds)  # the moment of the kill; nothing is waited for
            self.server.kill()
        for job in jobs:
            with suppress(httpx.TransportError):
                job.result()


def listed(server):
    threads = {}
    while page := server.http.post("/threads/search", json={"limit": 1000, "offset": len(threads)}).json():
        threads |= {thread["thread_id"]: thread["status"] for thread in page}
    return threads


def test_nothing_acknowledged_is_lost_and_no_tool_runs_twice(serve, agent):
    moments, runs = random.Random(SEED), []

    def resume(body):
        runs.append(agent.take(body))
        return 200 if runs[-1].result()["error"] is None else 500

    with Receiver(resume) as receiver:
        server = serve({"agent": receiver.listen().as_agent()})
        clients = Clients(server, agent)
        for _ in range(KILLS):
            clients.work_until_killed(moments.uniform(0, LONGEST_LIFE_SECONDS))
            server.start()
            if clients.titles:  # a later one may have been stored, though its reply was lost
                assert int(server.thread("chat")["title"]) >= clients.titles[-1]
        assert clients.titles and clients.tokens and clients.answers

        for token, thread_id in clients.tokens:
            assert server.http.get(f"/threads/{thread_id}", headers={"X-Api-Key": token}).status_code == 200
        for thread_id, run_path in clients.answers.items():
            assert list(server.http.get(run_path).json()["kwargs"]["command"]["resume"].values()) == [
                thread_id
            ]

        def is_quiet():
            return "busy" not in listed(server).values() and all(run.done() for run in runs)

        wait_until(is_quiet, "the hand-overs to end")
        assert max(Counter(request.id for request in receiver.received).values()) == 1
        stored = {id: run for id in clients.threads for run in server.http.get(f"/threads/{id}/runs").json()}
        unsent = [id for id in stored if server.thread(id)["phase"] == "stopped"]
        for thread_id in unsent:
            run_path = f"/threads/{thread_id}/runs/{stored[thread_id]['run_id']}"
            assert server.http.post(f"{run_path}/resend").status_code == 200
            wait_for_stage(server, run_path, "done")

        truth = {id: "idle" if id in stored or id == "chat" else "interrupted" for id in clients.threads}
        wait_until(lambda: listed(server) == truth, "the index to converge")
        assert {id: acted_on(agent, id) for id in truth} == {id: [id] * (id in stored) for id in truth}
    acknowledged = (
        f"{len(clients.titles)} titles, {len(clients.tokens)} tokens, {len(clients.answers)} answers"
    )
    print(f"{KILLS} kills: {acknowledged}; {len(unsent)} resent by an admin")
