"""Files that each version of LangGraph wrote read as LangGraph itself read them."""

import json
import subprocess
import sys

import pytest
from server import BINARY, ROOT, environment

CORPUS = ROOT / "tests/corpus"


@pytest.mark.parametrize("expected", sorted(path.name for path in CORPUS.glob("*.expected.json")))
def test_every_thread_state_and_history_is_right(expected):
    command = [sys.executable, CORPUS / "check.py", BINARY, "--state", CORPUS / expected]
    checked = subprocess.run(command, env=environment({}), capture_output=True, text=True)
    total = len(json.loads((CORPUS / expected).read_text())["threads"])
    assert checked.stdout == f"{total} of {total} threads right\n", checked.stderr
