"""`list`, `show`, `export`, `doctor` and `completions`, and what all commands have in common."""

import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress

import pytest
from agent_file import clone, command, fill, own_file, query, report
from server import BINARY, ROOT, environment, run_cli
from waiting import TIMEOUT_SECONDS, wait_until

PHASES = {"fail-1": "failed", "ask-1": "waiting", "chat-1": "finished"}  # the last written first
COMMANDS = {
    "list": [],
    "show": ["chat-1"],
    "export": [],
    "delete": ["chat-1", "--yes"],
    "prune": ["--yes"],
    "compact": [],
    "backup": ["copy.sqlite"],
    "doctor": [],
}


@pytest.fixture
def file(checkpoints):
    fill(checkpoints, "chat-1", texts=["Where is my parcel?"], user="ana", api_key="sk-hidden")
    fill(checkpoints, "ask-1", texts=["Refund the café order"], user="ana")
    fill(checkpoints, "fail-1", texts=["Charge me"], user="bo")
    return checkpoints


@pytest.fixture(params=["alone", "beside_a_server"])
def any_file(request, file, serve):
    if request.param == "beside_a_server":
        serve()
    return file


def ids(file, *arguments):
    return [thread["thread_id"] for thread in report("list", file, *arguments)]


def damage(file, thread_id):
    query(file, "UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = ?", thread_id)


def test_list_filters_by_phase_metadata_and_text(any_file):
    assert [(each["thread_id"], each["phase"]) for each in report("list", any_file)] == list(PHASES.items())
    assert ids(any_file, "--phase", "waiting,failed") == ["fail-1", "ask-1"]
    assert ids(any_file, "--where", "user=ana") == ["ask-1", "chat-1"]
    assert ids(any_file, "--where", "user=ana", "--phase", "finished") == ["chat-1"]
    assert ids(any_file, "--query", "parcel") == ["chat-1"]
    assert ids(any_file, "--query", "cafe") == ["ask-1"]
    assert ids(any_file, "--query", '"unbalanced AND (') == []
    assert ids(any_file, "--limit", 1) == ["fail-1"]


def test_list_follows_the_file_between_calls(any_file):
    assert len(ids(any_file)) == 3
    fill(any_file, "chat-2")
    query(any_file, "DELETE FROM checkpoints WHERE thread_id = 'ask-1'")
    wait_until(lambda: ids(any_file) == ["chat-2", "fail-1", "chat-1"], "the list to follow")


def test_list_prints_a_table_for_people(file):
    heading, *lines = command("list", file).stdout.splitlines()
    assert heading.split()[:2] == ["THREAD", "PHASE"]
    assert [tuple(line.split()[:2]) for line in lines] == list(PHASES.items())
    assert "boom" in lines[0] and "Ship it?" in lines[1] and "Where is my parcel?" in lines[2]
    nothing = command("list", file, "--phase", "running")
    assert (nothing.returncode, nothing.stdout) == (0, "")


def test_show_agrees_with_the_server(file, serve):
    alone = {thread_id: report("show", file, thread_id) for thread_id in PHASES}
    server = serve()
    for thread_id, shown in alone.items():
        served = server.thread(thread_id)
        for field in ("title", "phase", "status", "created_at", "metadata", "next", "error", "values"):
            assert shown[field] == served[field], field
        assert report("show", file, thread_id) == shown
    server.http.patch("/v1/fleet/threads/chat-1", json={"title": "Renamed"})
    assert report("show", file, "chat-1")["title"] == "Renamed"


def test_show_prints_the_question_the_error_and_the_transcript(file):
    waiting, failed = command("show", file, "ask-1").stdout, command("show", file, "fail-1").stdout
    assert all(text in waiting for text in ("waiting", "Ship it?", "Refund the café order"))
    assert all(text in failed for text in ("failed", "ValueError", "boom", "charge"))


def test_show_fails_for_a_missing_or_unreadable_thread(file):
    damage(file, "chat-1")
    for thread_id, cause in (("nobody", "not found"), ("chat-1", "unreadable")):
        done = command("show", file, thread_id, "--json")
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


def test_export_writes_json_lines_and_markdown(any_file):
    lines = command("export", any_file, "--format", "jsonl").stdout.splitlines()
    records = {record["thread_id"]: record for record in map(json.loads, lines)}
    assert {thread_id: record["phase"] for thread_id, record in records.items()} == PHASES
    said = [entry["message"]["content"] for entry in records["chat-1"]["transcript"]]
    assert said == ["Where is my parcel?", "You said: Where is my parcel?"]
    assert report("export", any_file, "ask-1") == records["ask-1"]

    markdown = command("export", any_file, "chat-1", "ask-1").stdout
    assert sum(line.startswith("# ") for line in markdown.splitlines()) == 2
    assert "You said: Where is my parcel?" in markdown and "Charge me" not in markdown


def test_export_goes_on_past_an_unreadable_thread_and_fails(file):
    damage(file, "chat-1")
    done = command("export", file, "--json")
    assert done.returncode == 1 and "chat-1" in done.stderr
    assert {json.loads(line)["thread_id"] for line in done.stdout.splitlines()} == {"ask-1", "fail-1"}


def test_export_decrypts_with_the_key(checkpoints):
    original = ROOT / "tests/corpus/python-1.3.6-encrypted.sqlite"
    key = json.loads(original.with_suffix(".expected.json").read_text())["aes_key"]
    shutil.copy(original, checkpoints)
    refused = command("export", checkpoints, "chat_with_tools")
    assert refused.returncode == 1 and "LANGGRAPH_AES_KEY" in refused.stderr
    assert "Refund order 7" in command("export", checkpoints, env={"LANGGRAPH_AES_KEY": key}).stdout


def test_no_command_prints_a_credential_or_an_escape_sequence(file):
    fill(file, "chat-1", texts=["\x1b[2J"], title="\x1b]0;owned\x07")
    for name in ("list", "show", "export"):
        for form in ([], ["--json"]):
            printed = command(name, file, *COMMANDS[name], *form).stdout
            assert "chat-1" in printed and "sk-hidden" not in printed and "\x1b" not in printed


def test_doctor_passes_a_healthy_file(any_file):
    found = report("doctor", any_file)
    assert (found["threads"], found["problems"], found["orphaned_writes"]) == (3, [], 0)
    assert found["formats"] == {"Python, format 4": 3}
    assert found["is_writable"] and list(found["serializers"]) == ["msgpack"]
    assert "No problems found" in command("doctor", any_file).stdout


def test_doctor_names_unreadable_threads_and_counts_orphans(file):
    damage(file, "chat-1")
    query(file, "DELETE FROM checkpoints WHERE thread_id = 'ask-1'")
    [(orphans,)] = query(file, "SELECT count(*) FROM writes WHERE thread_id = 'ask-1'")
    found = report("doctor", file, code=1)
    assert (list(found["unreadable"]), found["orphaned_writes"]) == (["chat-1"], orphans)
    words = command("doctor", file)
    assert words.returncode == 1 and "chat-1 is unreadable" in words.stdout


def test_doctor_reports_the_agent_and_the_settings_but_no_secret(checkpoints, agent):
    checkpoints.with_name("threaddesk.toml").write_text('retention.prune_after = "7d"')
    found = report("doctor", checkpoints, env={"LANGGRAPH_AES_KEY": "sixteen-byte-key"})
    assert found["is_held"] is True
    assert "prune after 7days" in found["settings"]["retention"]
    assert found["settings"]["decryption"] == "key set" and "sixteen" not in json.dumps(found)


def test_looking_changes_nothing(file):
    before = file.read_bytes()
    for name in ("show", "export", "doctor"):
        assert command(name, file, *COMMANDS[name]).returncode == 0
    assert list(file.parent.iterdir()) == [file]
    assert command("list", file).returncode == 0
    assert set(file.parent.iterdir()) == {file, own_file(file).parent}
    assert file.read_bytes() == before


@pytest.mark.parametrize("name", COMMANDS)
def test_a_mistyped_path_is_an_error_and_creates_nothing(tmp_path, name):
    done = command(name, tmp_path / "chekpoints.sqlite", *COMMANDS[name])
    assert (done.returncode, done.stdout) == (1, "") and "chekpoints.sqlite" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", ["text", "another_database"])
def test_another_kind_of_file_is_an_error_and_stays_as_it_was(tmp_path, kind):
    other = tmp_path / "other.sqlite"
    if kind == "text":
        other.write_text("Not a database. " * 100)
    else:
        query(other, "CREATE TABLE orders (id)")
    before = other.read_bytes()
    for name, arguments in COMMANDS.items():
        done = command(name, other, *arguments)
        assert done.returncode == 1 and "other.sqlite" in done.stderr, name
    assert (list(tmp_path.iterdir()), other.read_bytes()) == ([other], before)


@pytest.mark.parametrize(
    "arguments", [["list", "--phase", "asleep"], ["list", "--where", "user"], ["prune", "--older-than", "30"]]
)
def test_a_wrong_argument_exits_with_2_and_is_named(checkpoints, arguments):
    done = command(arguments[0], checkpoints, *arguments[1:])
    assert done.returncode == 2 and arguments[1] in done.stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completions_cover_every_command(tmp_path, shell):
    done = run_cli("completions", shell, cwd=tmp_path)
    assert done.returncode == 0
    assert all(word in done.stdout for word in [*COMMANDS, "older-than"])


def test_a_reader_that_leaves_early_is_no_error(file):
    clone(file, "chat-1", 300)  # more than a pipe holds
    pipe = subprocess.PIPE
    with subprocess.Popen([BINARY, "export", file], cwd=file.parent, stdout=pipe, stderr=pipe) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(TIMEOUT_SECONDS)) == (b"", 0)


def test_progress_is_drawn_on_a_terminal_and_nowhere_else(file):
    clone(file, "chat-1", 300)
    assert command("prune", file).stderr == ""
    screen, terminal = pty.openpty()
    options = {"cwd": file.parent, "env": environment({"TERM": "xterm"}), "stdout": subprocess.PIPE}
    with subprocess.Popen([BINARY, "prune", file, "--json"], stderr=terminal, **options) as process:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", buffering=0) as output, suppress(OSError):  # how Linux ends a terminal
            while chunk := output.read(4096):
                drawn += chunk
        assert json.load(process.stdout)["threads"] == 303
    assert b"/303" in drawn
