"""Schemathesis finds no 500 and no reply outside /openapi.json."""

import subprocess
import sys

from server import KEYS

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def schemathesis(server, *options, config=""):
    (server.folder / "schemathesis.toml").write_text(config)
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--url",
        server.url,
    ]
    command += [
        "--header",
        f"X-Api-Key: {KEYS['admin']}",
        "--checks",
        ",".join(CHECKS),
        "--seed",
        "1",
        "--no-color",
    ]
    command += ["--exclude-path", "/events", *options]  # that stream never ends
    run = subprocess.run(command, cwd=server.folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_generated_requests_get_documented_replies(recorded, serve):
    schemathesis(serve(), "--phases", "coverage,fuzzing", "--max-examples", "10")


def test_real_threads_are_served_in_their_documented_shape(recorded, serve):
    server = serve({"log": {"level": "debug"}})
    config = '[parameters]\n"path.thread_id" = "subgraph-1"\n"query.conversationId" = "batch-1"\n'
    schemathesis(
        server, "--phases", "fuzzing", "--max-examples", "10", "--include-method", "GET", config=config
    )
    assert 'path="/threads/subgraph-1/state" status=200' in server.log
