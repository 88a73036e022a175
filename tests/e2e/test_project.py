"""The README's examples, the manual's links and the layout of the source."""

import json
import os
import re
import subprocess

import pytest
from server import KEYS, ROOT

ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()
LAYERS = [
    name
    for row in re.findall(r"^\| (`.*?) \|", ARCHITECTURE.split("##")[0], re.M)[1:]
    for name in re.findall(r"\w+", row)
]
FRONTS = ["fleet", "chat", "agent_server", "admin"]
SOURCES = {path.relative_to(ROOT / "src"): path.read_text() for path in (ROOT / "src").rglob("*.rs")}


def test_the_readmes_curl_examples_work_on_the_demo(serve):
    server = serve(command="demo")
    commands = re.findall(r"^curl .*", (ROOT / "README.md").read_text(), re.M)
    environment = os.environ | {"KEY": KEYS["admin"], "no_proxy": "*"}
    thread, snapshot, found = (
        json.loads(
            subprocess.check_output(
                command.replace("http://127.0.0.1:2025", server.url), shell=True, env=environment
            )
        )
        for command in commands
    )
    assert (thread["id"], thread["status"]) == ("order-A-1001", "interrupted")
    assert snapshot["data"]["pendingInterrupt"]["action_requests"][0]["name"] == "refund"
    assert [match["thread_id"] for match in found] == ["order-A-1001"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_the_manuals_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)(.*?)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        assert (page.parent / path).exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], link


def test_a_module_imports_only_those_above_it():
    assert sorted(LAYERS) == sorted(re.findall(r"pub mod (\w+);", (ROOT / "src/lib.rs").read_text()))
    for path, text in SOURCES.items():
        if (layer := path.parts[0].removesuffix(".rs")) in LAYERS:
            imported = set(re.findall(r"\w+", " ".join(re.findall(r"\bcrate::(\{.*?\}|\w+)", text, re.S))))
            assert not imported & set(LAYERS[LAYERS.index(layer) + 1 :]), path


def test_the_fronts_never_import_each_other():
    for path, text in SOURCES.items():
        if len(path.parts) > 2 and path.parts[1] in FRONTS:
            assert set(re.findall(rf"\b({'|'.join(FRONTS)})::", text)) <= {path.parts[1]}, path


@pytest.mark.parametrize(
    ("library", "owners"),
    [
        ("rusqlite", {"source", "store"}),
        ("askama", {"http"}),
        ("reqwest", {"delivery"}),
        ("cfg(any(target_os", {"platform.rs"}),
    ],
)
def test_a_library_stays_in_its_module(library, owners):
    assert {path.parts[0] for path, text in SOURCES.items() if library in text} == owners


def test_cargo_install_finds_one_package_in_the_repository():
    folders = [path for path in ROOT.iterdir() if not path.name.startswith(".") and path.name != "target"]
    assert [manifest for folder in folders for manifest in folder.rglob("Cargo.toml")] == []
