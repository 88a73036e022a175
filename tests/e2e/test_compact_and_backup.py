"""`compact` and `backup`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_file import clone, command, fill, is_sound, listed, own_file, report, rows


@pytest.mark.parametrize("is_served", [False, True], ids=["alone", "beside_a_server"])
def test_compact_returns_the_space_and_changes_no_row(checkpoints, serve, is_served):
    fill(checkpoints, "twice-1", "subgraph-1", "fail-1")
    fill(checkpoints, "chat-large", texts=["word " * 50_000])
    server = serve() if is_served else None
    report("delete", checkpoints, "chat-large", "--yes")
    size, before = checkpoints.stat().st_size, rows(checkpoints)

    done = report("compact", checkpoints)

    assert done == {"bytes_before": size, "bytes_after": checkpoints.stat().st_size}
    assert done["bytes_after"] < size / 4
    assert rows(checkpoints) == before  # in rowid order, which tells a stale question from a pending one
    fill(checkpoints, "chat-later")
    assert (server or serve()).wait_for_phase("chat-later", "finished")


def test_compact_refuses_while_an_agent_holds_the_file(checkpoints, agent):
    agent.run("chat-1")
    refused = command("compact", checkpoints)
    assert refused.returncode == 1 and "agent" in refused.stderr
    assert agent.run("chat-1")["error"] is None
    agent.close()
    assert command("compact", checkpoints).returncode == 0


def test_a_backup_beside_a_writing_agent_is_whole_and_keeps_titles(checkpoints, open_agent, serve):
    fill(checkpoints, "chat-old")
    old = {"chat-old", *clone(checkpoints, "chat-old", 200)}
    agent, server, stop = open_agent(), serve(), threading.Event()
    agent.run("ask-1")  # so far only in the WAL
    assert server.http.patch("/v1/fleet/threads/ask-1", json={"title": "Renamed"}).status_code == 200
    copy = checkpoints.with_name("copy.sqlite")

    def keep_writing():
        while not stop.is_set():
            assert agent.run("chat-busy")["error"] is None

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(keep_writing)
        try:
            done = report("backup", checkpoints, copy)
        finally:
            stop.set()
        writing.result()

    assert done == {"file": str(copy), "data_dir": str(own_file(copy).parent)}
    assert is_sound(copy) and is_sound(own_file(copy))
    assert own_file(copy).parent.stat().st_mode & 0o777 == 0o700
    restored = serve({"checkpoints": {"path": copy}})
    assert listed(restored) - {"chat-busy"} == old | {"ask-1"}
    assert restored.wait_for_phase("ask-1", "waiting")["title"] == "Renamed"


def test_a_backup_into_a_folder_takes_the_files_name(checkpoints, tmp_path):
    fill(checkpoints, "chat-1")
    (folder := tmp_path / "backups").mkdir()
    assert report("backup", checkpoints, folder)["data_dir"] is None
    assert [path.name for path in folder.iterdir()] == [checkpoints.name]
    assert rows(folder / checkpoints.name) == rows(checkpoints)


@pytest.mark.parametrize("destination", ["taken.sqlite", "checkpoints.sqlite", "missing/copy.sqlite"])
def test_a_backup_overwrites_nothing_and_makes_no_folder(checkpoints, tmp_path, destination):
    fill(checkpoints, "chat-1")
    (tmp_path / "taken.sqlite").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refused = command("backup", checkpoints, destination)
    assert refused.returncode == 1 and destination.split("/")[0] in refused.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
