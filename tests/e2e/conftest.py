"""Fixtures for black-box tests: the real binary beside a real agent, in a folder of the test's own."""

from contextlib import ExitStack

import pytest
from driver import PROGRAMS, Agent
from server import Server


@pytest.fixture
def checkpoints(tmp_path):
    """Where the agents write and the servers read. The file does not exist until an agent opens it."""
    return tmp_path / "checkpoints.sqlite"


@pytest.fixture
def serve(tmp_path):
    """Start a server: `serve({"agent": {"resume_command": agent.resume_command}}, ready=False)`."""
    servers = []

    def start(settings=None, *, ready=True, **options):
        servers.append(Server(tmp_path, settings, **options))
        return servers[-1].start(ready=ready)

    yield start
    for server in servers:
        server.close()
        print(server.log)  # pytest shows it when the test has failed


@pytest.fixture
def open_agent(checkpoints):
    """Start an agent: `open_agent("js")`, `open_agent(aes_key=...)`."""
    with ExitStack() as cleanup:

        def start(language="python", **options):
            agent = Agent(language, checkpoints, **options)
            cleanup.callback(agent.open_all_gates)  # frees resume commands, which outlive their server
            cleanup.callback(lambda: agent.process and agent.kill())
            return agent.open()

        yield start


@pytest.fixture
def agent(open_agent):
    return open_agent()


@pytest.fixture(params=PROGRAMS)
def each_agent(request, open_agent):
    """Runs the test once with the Python agent and once with the JavaScript one."""
    return open_agent(request.param)
