"""A full disk, a damaged file of ours and a second server: a clear error, and no kept data lost."""

import errno
import resource
import shutil
import subprocess

import pytest
from agent_file import command, fill, is_sound, listed, own_file, query, report, rows
from server import run_cli
from waiting import wait_until


@pytest.fixture
def disk(tmp_path):
    """A file system of 8 MB."""
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill_up(disk, *, leave=0):
    """Returns the file that takes the space."""
    ballast = disk / "ballast"
    with pytest.raises(OSError) as refusal:
        ballast.write_bytes(bytes(shutil.disk_usage(disk).total + 1))
    assert refusal.value.errno == errno.ENOSPC
    with ballast.open("r+b") as file:
        file.truncate(ballast.stat().st_size - leave)
    return ballast


def rename(server, thread_id, title):
    return server.http.patch(f"/v1/fleet/threads/{thread_id}", json={"title": title})


def serve_again(server, *arguments):
    return run_cli(
        "serve", "--config", server.config_path, "--listen", "127.0.0.1:0", *arguments, cwd=server.folder
    )


def test_a_full_disk_refuses_writes_keeps_reads_and_recovers(disk, checkpoints, serve):
    fill(checkpoints, "chat-1", "ask-1")
    server = serve({"server": {"data_dir": disk / "data"}, "agent": {"resume_command": ["true"]}})
    assert rename(server, "chat-1", "Kept").status_code == 200
    before, ballast = rows(checkpoints), fill_up(disk)

    for refusal in (
        rename(server, "chat-1", "Lost"),
        server.http.post("/threads/ask-1/runs", json={"command": {"resume": "yes"}}),
        server.http.delete("/threads/chat-1"),
        server.http.post("/threads/prune", json={"thread_ids": ["chat-1"], "strategy": "keep_latest"}),
    ):
        assert refusal.status_code == 503 and "disk is full" in refusal.text, refusal.text
    assert rows(checkpoints) == before
    fill(checkpoints, "chat-2")
    wait_until(lambda: "disk is full" in server.http.get("/ready").text, "readiness to name the cause")
    assert server.thread("chat-1")["title"] == "Kept"
    assert server.thread("chat-2")["phase"] == "finished"

    ballast.unlink()
    server.wait_ready()
    assert listed(server) == {"chat-1", "chat-2", "ask-1"}
    server.restart()
    assert (server.thread("chat-1")["title"], server.thread("ask-1")["phase"]) == ("Kept", "waiting")
    assert is_sound(disk / "data/threaddesk.sqlite")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limiting another process needs Linux")
@pytest.mark.parametrize("room", [20_000, 1], ids=["for_the_log", "not_even_for_the_log"])
def test_a_server_whose_files_cannot_grow_refuses_writes_and_recovers(agent, serve, room):
    """A full disk that needs no root: with Python's SIGXFSZ still ignored, a write past the limit fails."""
    agent.run("chat-1")
    server = serve(restore_signals=False)
    assert rename(server, "chat-1", "Kept").status_code == 200
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, usual[1]))

    refusal = rename(server, "chat-1", "Lost")
    assert refusal.status_code == 503 and "disk" in refusal.text
    assert server.thread("chat-1")["title"] == "Kept"

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
    assert rename(server, "chat-1", "Kept later").status_code == 200
    assert server.restart().thread("chat-1")["title"] == "Kept later"


def test_a_start_on_a_full_disk_names_the_cause_and_loses_nothing(disk, checkpoints, serve):
    fill(checkpoints, "chat-1")
    server = serve({"server": {"data_dir": disk / "data"}})
    rename(server, "chat-1", "Kept")
    server.stop()
    ballast = fill_up(disk)
    refused = serve_again(server)
    ballast.unlink()
    assert server.start().thread("chat-1")["title"] == "Kept"
    assert refused.returncode == 1 and "full" in refused.stderr.replace(str(disk), ""), refused.stderr


@pytest.mark.parametrize("arguments", [["compact"], ["backup", "copy.sqlite"]], ids=lambda each: each[0])
def test_compact_and_backup_refuse_without_room_and_leave_nothing_behind(disk, arguments):
    file = disk / "checkpoints.sqlite"
    fill(file, "chat-1", texts=["word " * 40_000])
    before, ballast = file.read_bytes(), fill_up(disk, leave=300_000)
    refused = command(arguments[0], file, *arguments[1:])
    message = refused.stderr.replace(str(disk), "")
    assert refused.returncode == 1 and ("full" in message or "free" in message), message
    assert (set(disk.iterdir()), file.read_bytes()) == ({file, ballast}, before)


def test_a_delete_without_room_for_the_wal_is_finished_later(disk, tmp_path):
    file = disk / "checkpoints.sqlite"
    fill(file, "chat-kept")
    fill(file, "chat-1", texts=["word " * 40_000])
    (settings := tmp_path / "threaddesk.toml").write_text('server.data_dir = "data"')
    before, ballast = rows(file), fill_up(disk, leave=100_000)
    refused = command("delete", file, "chat-1", "--yes", "--config", settings)
    assert refused.returncode == 1 and "full" in refused.stderr.replace(str(disk), "")
    ballast.unlink()
    assert rows(file) == before and is_sound(file)
    report("compact", file, "--config", settings)
    assert rows(file) == {"chat-kept": before["chat-kept"]}


@pytest.fixture
def stopped(checkpoints, serve):
    """A server that has kept a title, and whose file is whole without a WAL."""
    fill(checkpoints, "chat-1")
    server = serve()
    rename(server, "chat-1", "Kept")
    assert server.stop() == 0
    query(own_file(checkpoints), "PRAGMA wal_checkpoint(TRUNCATE)")
    return server


@pytest.mark.parametrize(
    "spoil",
    [lambda whole: b"x" * 100 + whole[100:], lambda whole: whole[: len(whole) // 2]],
    ids=["header", "cut_short"],
)
def test_a_damaged_file_of_ours_is_named_and_left_alone(checkpoints, stopped, spoil):
    ours, before = own_file(checkpoints), rows(checkpoints)
    whole = ours.read_bytes()
    ours.write_bytes(spoil(whole))
    for refused in (
        serve_again(stopped),
        serve_again(stopped, "--reindex"),
        command("list", checkpoints),
        command("prune", checkpoints, "--yes"),
        command("doctor", checkpoints),
    ):
        message = refused.stdout + refused.stderr
        assert refused.returncode == 1 and "is damaged" in message and ours.parent.name in message, message
    assert (ours.read_bytes(), rows(checkpoints)) == (spoil(whole), before)
    ours.write_bytes(whole)
    assert stopped.start().thread("chat-1")["title"] == "Kept"


def test_a_damaged_page_of_kept_rows_is_an_error_and_not_a_missing_title(checkpoints, stopped):
    ours = own_file(checkpoints)
    [(page, size)] = query(
        ours, "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'lives'"
    )
    with ours.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    for name, *arguments in (["doctor"], ["show", "chat-1"]):
        done = command(name, checkpoints, *arguments)
        assert done.returncode == 1 and "is damaged" in done.stdout + done.stderr
    refusal = stopped.start(ready=False).http.get("/v1/fleet/threads/chat-1")
    assert refusal.status_code == 503 and "is damaged" in refusal.text


def test_a_file_from_a_newer_threaddesk_is_refused(checkpoints, stopped):
    query(own_file(checkpoints), "PRAGMA user_version = 999")
    refused = serve_again(stopped)
    assert refused.returncode == 1 and "newer Threaddesk" in refused.stderr
    assert query(own_file(checkpoints), "SELECT title FROM lives") == [("Kept",)]


def test_a_second_server_is_refused_until_the_first_is_gone(checkpoints, serve):
    fill(checkpoints, "chat-1")
    first = serve()
    for arguments in ([], ["--reindex"]):
        refused = serve_again(first, *arguments)
        assert refused.returncode == 1 and "another Threaddesk server" in refused.stderr
        assert own_file(checkpoints).parent.name in refused.stderr
    assert listed(first) == {"chat-1"}
    assert rename(first, "chat-1", "Kept").status_code == 200
    first.kill()
    assert serve().thread("chat-1")["title"] == "Kept"


def test_of_two_servers_that_wait_for_the_file_one_gives_way(checkpoints, serve):
    servers = [serve(), serve()]
    fill(checkpoints, "chat-1")
    [loser] = wait_until(lambda: [each for each in servers if each.process.poll() is not None], "one to exit")
    assert loser.process.returncode == 1 and "another Threaddesk server" in loser.log
    servers.remove(loser)
    assert servers[0].wait_for_phase("chat-1", "finished")


def test_a_second_server_with_its_own_data_folder_is_welcome(checkpoints, serve):
    fill(checkpoints, "chat-1")
    assert listed(serve()) == listed(serve({"server": {"data_dir": "elsewhere"}})) == {"chat-1"}
