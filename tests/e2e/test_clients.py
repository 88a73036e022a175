"""The official clients work against the server with nothing changed but the URL."""

import json
import subprocess

import pytest
from driver import HERE
from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import NotFoundError
from langsmith import Langsmith
from recording import ODD_ID, PHASES, QUESTION, in_phase
from server import KEYS
from waiting import TIMEOUT_SECONDS


def node(script, *arguments):
    command = ["node", HERE / "js" / script, *arguments]
    return json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=TIMEOUT_SECONDS).stdout
    )


def test_the_python_langgraph_sdk(recorded, serve):
    with get_sync_client(url=serve().url, api_key=KEYS["approver"]) as client:
        threads = client.threads
        assert threads.get(ODD_ID)["thread_id"] == ODD_ID
        with pytest.raises(NotFoundError):
            threads.get("nobody")
        found = threads.search(
            metadata={"customer_id": "c-42"}, select=["thread_id"], extract={"m": "values.mode"}
        )
        assert found == [{"thread_id": "ask-resumed", "extracted": {"m": "review"}}]
        assert threads.count(status="idle") == len(in_phase("finished"))

        [task] = threads.get_state("subgraph-1", subgraphs=True)["tasks"]
        assert task["state"]["interrupts"][0]["value"] == QUESTION
        history = threads.get_history("chat-1")
        middle = history[2]
        assert threads.get_state("chat-1", checkpoint=middle["checkpoint"]) == middle
        assert threads.get_state("chat-1", checkpoint_id=middle["checkpoint_id"]) == middle
        for before in (middle["checkpoint"], middle["checkpoint_id"]):
            assert threads.get_history("chat-1", before=before) == history[3:] != []

        thread_id = threads.create(graph_id="billing", metadata={"team": "red"})["thread_id"]
        assert threads.update(thread_id, metadata={"team": "blue"})["metadata"]["team"] == "blue"
        assert [thread["thread_id"] for thread in threads.search(metadata={"graph_id": "billing"})] == [
            thread_id
        ]


def test_the_langsmith_sdk(recorded, serve):
    with Langsmith(base_url=serve().url, api_key=KEYS["approver"]) as client:
        threads = client.fleet.threads
        waiting = threads.retrieve("ask-1", select=["values.mode"], include=["agent"])
        assert (waiting.status, waiting.values, waiting.agent.name) == (
            "interrupted",
            {"mode": "review"},
            "agent",
        )
        assert [items[0]["value"] for items in waiting.to_dict()["interrupts"].values()] == [QUESTION]
        assert threads.retrieve(ODD_ID).id == ODD_ID
        assert [thread.id for thread in threads.list(page_size=5)] == list(reversed(PHASES))

        created = threads.create(agent_id=waiting.agent_id)
        assert threads.update(created.id, title="Renamed", metadata={"is_pinned": True}).title == "Renamed"
        assert [(thread.id, thread.state_updated_at) for thread in threads.list(is_pinned=True)] == [
            (created.id, None)
        ]


def test_the_javascript_langgraph_sdk(recorded, serve):
    assert node("sdk_client.mjs", serve().url, KEYS["approver"], ODD_ID) == {
        "got": ODD_ID,
        "missing": 404,
        "found": ["ask-resumed"],
        "failed": 1,
        "nestedQuestion": QUESTION,
        "steps": [4, 3, 2, 1, 0, -1],
        "stepsBefore": [1, 0, -1],
        "stepsFetched": [2, 2],
        "team": "blue",
    }


@pytest.mark.parametrize("source", ["state", "history"])
def test_use_stream_restores_a_paused_thread_with_its_token(desk, source):
    restored = node("use_stream.mjs", desk.url, desk.token("ask-1"), "ask-1", source)
    assert restored == {"messages": ["Hello"], "question": QUESTION}
