"""What each released format of our file holds opens, whole, in this build.

`tests/released/N` has an encrypted agent's file, and ours as format N left it. Never regenerate one.
"""

import shutil

import pytest
from server import ROOT

AES_KEY = "corpus-key-not-a-secret-32-bytes"


@pytest.mark.parametrize("release", sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)
def test_all_that_was_kept_is_still_there(release, checkpoints, serve):
    data_dir = checkpoints.with_suffix(".sqlite.threaddesk")
    data_dir.mkdir()
    shutil.copy(release / "checkpoints.sqlite", checkpoints)
    shutil.copy(release / "threaddesk.sqlite", data_dir)
    server = serve({"checkpoints": {"aes_key": AES_KEY}})

    titled = server.thread("error_in_node")
    assert (titled["title"], titled["metadata"]["team"]) == ("Declined card", "billing")
    assert server.thread("not-run-yet")["state_updated_at"] is None
    (answer,) = server.http.get("/threads/interrupt_single/runs").json()
    assert (answer["stage"], list(answer["kwargs"]["command"]["resume"].values())) == ("failed", ["pay it"])
    (only_checkpoint,) = server.http.post("/threads/chat_with_tools/history", json={"limit": 10}).json()
    assert server.http.get("/threads/chat_with_tools").json()["created_at"] < only_checkpoint["created_at"]
    assert "pruned" in server.http.get("/admin/overview").text
    assert server.search(query="Declined") == ["error_in_node"]
