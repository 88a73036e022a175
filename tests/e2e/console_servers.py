"""Servers that the console's tests share. A module takes them through `pytest_plugins`."""

import shutil
from contextlib import closing

import pytest
from answering import accepted, wait_for_stage
from driver import Agent
from receiver import Receiver, resuming
from server import Server
from waiting import wait_until


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """A server and the running agent that takes its answers. Each test uses threads of its own."""
    folder = tmp_path_factory.mktemp("live")
    agent = Agent("python", folder / "checkpoints.sqlite").open()
    try:
        with Receiver(resuming(agent)) as code, closing(Server(folder, {"agent": code.as_agent()})) as server:
            code.listen()
            yield server.start(), agent
    finally:
        agent.kill()


@pytest.fixture(scope="session")
def showcase(recording, tmp_path_factory):
    """A server with every control on show. Each hand-over and webhook fails, as has one to subgraph-1."""
    from console_threads import add_threads  # LangGraph is slow to import, and most modules need none

    folder = tmp_path_factory.mktemp("showcase")
    with Receiver(lambda _body: 500) as broken, Receiver() as elsewhere:
        add_threads(shutil.copyfile(recording, folder / "checkpoints.sqlite"), elsewhere.listen().url)
        settings = {"agent": broken.listen().as_agent(), "webhooks": [broken.as_webhook()]}
        with closing(Server(folder, settings)) as server:
            server.broken, server.elsewhere = broken, elsewhere  # the markup points at `elsewhere`
            server.start().wait_for_listed(["chat-stopped"], phase="stopped")
            wait_for_stage(server, accepted(server, "subgraph-1", "yes"), "failed")
            wait_until(lambda: "Retry now" in server.http.get("/admin/overview").text, "a failed webhook")
            wait_until(lambda: "Measure again" in server.http.get("/admin/storage").text, "the measurement")
            yield server
