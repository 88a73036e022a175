"""Files that are not there yet, or are not what they should be."""

import shutil

import pytest
from recording import PHASES, sql
from server import run_cli
from waiting import wait_until

OLD_SCHEMA = "CREATE TABLE checkpoints (thread_id, thread_ts, parent_ts, checkpoint, metadata)"
NOT_YET = {
    "missing": lambda path: None,
    "empty": lambda path: path.touch(),
    "without tables": lambda path: sql(path, "VACUUM"),
}
REFUSED = {
    "text": (lambda path: path.write_text("Not a database.\n" * 100), "not a SQLite file"),
    "short text": (lambda path: path.write_text("{}\n"), "not a SQLite file"),
    "folder": (lambda path: path.mkdir(), "directory"),
    "other database": (lambda path: sql(path, "CREATE TABLE users (name)"), "not a LangGraph one"),
    "other checkpoints": (
        lambda path: sql(path, "CREATE TABLE checkpoints (epoch, loss)"),
        "not a LangGraph one",
    ),
    "2024 schema": (lambda path: sql(path, OLD_SCHEMA), "thread_ts"),
}


def traces(checkpoints):
    return {
        path.name: path.is_file() and path.read_bytes() for path in checkpoints.parent.glob("checkpoints.*")
    }


@pytest.mark.parametrize("kind", REFUSED)
def test_a_wrong_file_is_refused_with_its_path_and_the_cause(checkpoints, kind):
    make, cause = REFUSED[kind]
    make(checkpoints)
    before = traces(checkpoints)
    refused = run_cli("serve", checkpoints.name, "--listen", "127.0.0.1:0", cwd=checkpoints.parent)
    assert refused.returncode == 1
    assert str(checkpoints) in refused.stderr
    assert cause in refused.stderr
    assert traces(checkpoints) == before


@pytest.mark.parametrize("kind", NOT_YET)
def test_the_server_waits_for_the_file_and_creates_nothing(serve, open_agent, checkpoints, kind):
    NOT_YET[kind](checkpoints)
    before, server = traces(checkpoints), serve()
    assert f"Waiting for {checkpoints}" in server.log
    assert (server.thread("ask-1"), server.snapshot("ask-1")["isActive"], server.search()) == (
        None,
        False,
        [],
    )
    assert traces(checkpoints) == before

    open_agent().run("ask-1")
    assert server.thread("ask-1")["phase"] == "waiting"
    server.wait_for_listed(["ask-1"])


def test_even_the_files_folder_may_come_later(serve, recording, tmp_path):
    server = serve({"checkpoints": {"path": "later/agent.db"}})
    assert not (tmp_path / "later").exists()
    (tmp_path / "later").mkdir()
    shutil.copyfile(recording, tmp_path / "later/agent.db")
    server.wait_for_listed(PHASES)


def test_a_wrong_file_that_appears_later_is_named_and_outlived(recorded, serve, recording):
    server = serve()
    recorded.write_text("Not a database.\n" * 100)
    wait_until(lambda: "not a SQLite file" in server.http.get("/ready").text, "the cause")
    assert server.http.get("/v1/fleet/threads/ask-1").status_code == 503
    assert server.http.post("/threads/count").status_code == 503
    shutil.copyfile(recording, recorded)
    server.wait_for_listed(PHASES)
    assert server.thread("ask-1")["phase"] == "waiting"
