"""Fixtures for black-box tests: the real binary beside a real agent, in a folder of the test's own."""

import shutil
from contextlib import ExitStack, closing

import pytest
from driver import PROGRAMS, Agent
from recording import record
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


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """The file that recording.py describes, written once. Only ever copy it."""
    return record(tmp_path_factory.mktemp("recording") / "checkpoints.sqlite")


@pytest.fixture
def recorded(recording, checkpoints):
    """Puts the recorded threads into this test's file, for a test that needs no live agent."""
    return shutil.copyfile(recording, checkpoints)


@pytest.fixture(scope="session")
def desk(recording, tmp_path_factory):
    """One server on the recorded threads, shared by the tests that change nothing."""
    folder = tmp_path_factory.mktemp("desk")
    shutil.copyfile(recording, folder / "checkpoints.sqlite")
    with closing(Server(folder)) as server:
        server.start().wait_for_listed(["chat-stopped"], phase="stopped")
        yield server
