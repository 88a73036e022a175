"""Serving as a user who may not write the file or its folder. Root may write anything, so it is `nobody`."""

import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from recording import PHASES
from server import BINARY, Server, run_cli
from waiting import TIMEOUT_SECONDS

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a server as another user")


@pytest.fixture
def home():
    """Stands in for `tmp_path`, which other users cannot enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture
def checkpoints(home, recording):
    (home / "agent").mkdir()
    (home / "agent").chmod(0o755)
    path = shutil.copyfile(recording, home / "agent/checkpoints.sqlite")
    path.chmod(0o644)
    return path


@pytest.fixture
def as_nobody(home, checkpoints):
    """Makes a server that is yet to be started."""
    with ExitStack() as cleanup:

        def make(**server_settings):
            settings = {"checkpoints": {"path": checkpoints}, "server": server_settings}
            reachable = shutil.copy(BINARY, home)  # the checkout may be closed to other users
            server = Server(home, settings, executable=reachable, user="nobody", group=65534, extra_groups=[])
            server.config_path.chmod(0o644)
            return cleanup.enter_context(closing(server))

        yield make


def refusal(server):
    assert server.launch().wait(TIMEOUT_SECONDS) == 1
    return server.log


def left_by_nobody(checkpoints):
    return [path.name for path in checkpoints.parent.glob("*.sqlite-*") if path.owner() == "nobody"]


def test_a_read_only_folder_says_to_move_the_data_folder(as_nobody):
    assert "data_dir" in refusal(as_nobody())


def test_a_read_only_folder_is_served_and_followed(as_nobody, open_agent):
    server = as_nobody(data_dir="desk").start()
    assert set(server.search()) == PHASES.keys()
    agent = open_agent()
    agent.run("ask-new")
    assert server.thread("ask-new")["phase"] == "waiting"
    agent.resume("ask-new", "yes")
    agent.close()
    assert server.thread("ask-new")["phase"] == "finished"
    server.wait_for_listed(["ask-new"], ids=["ask-new"], phase="finished")


def test_a_read_only_file_of_ones_own_is_served_but_never_changed(as_nobody, checkpoints):
    for path in (checkpoints.parent, checkpoints):
        shutil.chown(path, "nobody")
    checkpoints.chmod(0o444)
    before, server = checkpoints.read_bytes(), as_nobody().start()
    assert set(server.search()) == PHASES.keys()
    refused = server.http.delete("/threads/chat-1")
    assert refused.status_code == 403
    assert "write access" in refused.json()["detail"]
    assert server.stop() == 0
    assert (checkpoints.read_bytes(), left_by_nobody(checkpoints)) == (before, [])


def test_a_command_run_as_root_leaves_the_owners_server_able_to_delete(as_nobody, checkpoints):
    for path in (checkpoints.parent, checkpoints):
        shutil.chown(path, "nobody")
    server = as_nobody().start()
    assert run_cli("delete", checkpoints, "chat-1", "--yes", cwd=checkpoints.parent).returncode == 0
    assert server.http.delete("/threads/ask-1").status_code == 204


def test_a_file_that_may_not_be_read_is_named(as_nobody, checkpoints):
    checkpoints.chmod(0o600)
    assert f"{checkpoints}: Permission denied" in refusal(as_nobody(data_dir="desk"))


@pytest.mark.parametrize("mode", [0o644, 0o666], ids=oct)
def test_another_user_leaves_no_files_that_would_lock_the_agent_out(as_nobody, open_agent, checkpoints, mode):
    checkpoints.parent.chmod(0o777)
    checkpoints.chmod(mode)
    server = as_nobody().start()
    for _ in range(20):
        server.http.get("/threads/chat-1/history").raise_for_status()
        assert left_by_nobody(checkpoints) == []

    agent = open_agent()
    agent.run("ask-new")
    server.wait_for_listed([*PHASES, "ask-new"])
    assert server.http.delete("/threads/chat-1").status_code == 403
    agent.close()
    assert server.thread("ask-new")["phase"] == "waiting"
    server.kill()
    assert left_by_nobody(checkpoints) == []
