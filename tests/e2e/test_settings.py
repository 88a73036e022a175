"""The settings file as people save it, and as they get it wrong."""

import shutil
from contextlib import closing

import pytest
from recording import PHASES
from server import KEYS, ROOT, Server, run_cli
from waiting import wait_until


@pytest.fixture
def server(tmp_path):
    """Not yet started, so that a test can write its settings file itself."""
    env = {"HOME": str(tmp_path / "home"), "THREADDESK_API_KEY": KEYS["admin"]}
    with closing(Server(tmp_path, {"keys": []}, env=env)) as server:
        yield server


def refusal(folder, content):
    (folder / "threaddesk.toml").write_bytes(content)
    refused = run_cli("serve", "--listen", "127.0.0.1:0", cwd=folder)
    assert refused.returncode == 1
    assert "threaddesk.toml" in refused.stderr
    return refused.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_shipped_file_works_with_any_line_end_and_a_byte_order_mark(recorded, server, encoding, newline):
    text = (ROOT / "config/threaddesk.toml").read_text().replace(":2025", f":{server.port}")
    server.config_path.write_text(text, encoding=encoding, newline=newline)
    assert len(server.start().search()) == len(PHASES)


@pytest.mark.parametrize("folder", ["~", "~/Mes données", "my agent/données", "100% sure?#"])
def test_a_path_may_have_a_tilde_spaces_and_accents(recording, server, tmp_path, folder):
    real = tmp_path / folder.replace("~", "home")
    real.mkdir(parents=True)
    shutil.copyfile(recording, real / "état 1.db")
    server.configure(
        {"checkpoints": {"path": f"{folder}/état 1.db"}, "server": {"data_dir": f"{folder}/à nous"}}
    )
    assert len(server.start().search()) == len(PHASES)
    assert (real / "à nous/threaddesk.sqlite").exists()


def test_a_relative_path_starts_at_the_settings_file(recorded, server, tmp_path):
    server.folder = tmp_path / "elsewhere"
    server.folder.mkdir()
    assert len(server.start().search()) == len(PHASES)


def test_the_default_address_is_loopback(server):
    server.config_path.write_text("")
    server.launch()
    wait_until(lambda: "127.0.0.1:2025" in server.log, "the address, whether or not it is free")


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("colour = 1", "colour"),
        ("[sever]\nlisten = 'x'", "sever"),
        ("checkpoints.stalled_afterr = '1m'", "stalled_afterr"),
        ("checkpoints.stalled_after = 'soon'", "checkpoints.stalled_after"),
        ("checkpoints.stalled_after = '0s'", "checkpoints.stalled_after"),
        ("checkpoints.read_only = 'perhaps'", "checkpoints.read_only"),
        ("checkpoints.breakpoints = 'ask'", "checkpoints.breakpoints"),
        ("checkpoints.aes_key = 'hunter2'", "checkpoints.aes_key"),
        ("agent.resume_command = 'python resume.py'", "agent.resume_command"),
        ("agent.resume_secret = 'hunter2!'", "agent.resume_secret"),
        ("server.cors_origins = ['*']", "server.cors_origins"),
        ("limits.request_size = 'large'", "limits.request_size"),
        ("limits.streams = -1", "limits.streams"),
        ("log.level = 'loud'", "log.level"),
        ("keys = [{name = 'a', role = 'boss', secret = 'hunter2'}]", "role"),
        ("keys = [{name = 'a', role = 'admin'}]", "secret"),
        ("keys = [{name = 'a', role = 'admin', secret = ''}]", "secret"),
        ("keys = ['hunter2']", "keys"),
        ("[[keys]]\nsecret = hunter2", "line 2"),
        ('[checkpoints]\npath = "C:\\Users\\me\\agent.db"', "line 2"),
    ],
)
def test_a_bad_setting_is_named_without_showing_a_secret(tmp_path, toml, named):
    message = refusal(tmp_path, toml.encode())
    assert named in message
    assert "hunter2" not in message


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_says_to_use_utf_8(tmp_path, encoding):
    assert "UTF-8" in refusal(tmp_path, "agent.name = 'café'".encode(encoding))


def test_a_missing_settings_file_is_named(tmp_path):
    refused = run_cli("serve", "--config", "absent.toml", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert (refused.returncode, "absent.toml" in refused.stderr) == (1, True)


def test_an_address_that_is_taken_is_named(desk, tmp_path):
    refused = run_cli("serve", "--listen", f"127.0.0.1:{desk.port}", cwd=tmp_path)
    assert refused.returncode == 1
    assert f"127.0.0.1:{desk.port}" in refused.stderr and "--listen" in refused.stderr
