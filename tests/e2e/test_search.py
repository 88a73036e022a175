"""Search and count: the upstream filters, and our phases and full text."""

import pytest
from agent_file import connect, fill, restart_with_reindex
from recording import PHASES, in_phase

FILTERS = [
    ({}, sorted(PHASES)),
    ({"status": "interrupted"}, in_phase("waiting", "stopped")),
    ({"status": "error"}, ["fail-1"]),
    ({"status": "busy"}, []),
    ({"phase": "waiting"}, in_phase("waiting")),
    ({"phase": "waiting", "status": "idle"}, []),
    ({"metadata": {"graph_id": "agent"}}, sorted(PHASES)),
    ({"metadata": {"plan": "pro", "seats": 3}}, ["chat-1"]),
    ({"metadata": {"plan": "free"}}, []),
    ({"metadata": {"seats": "3"}}, []),
    ({"values": {"mode": "review"}}, ["ask-1", "ask-resumed", "fail-1", "subgraph-1"]),
    ({"values": {"mode": "review"}, "phase": "failed"}, ["fail-1"]),
    ({"ids": ["fail-1", "nobody", "ask-1"]}, ["ask-1", "fail-1"]),
    ({"ids": []}, sorted(PHASES)),
    ({"query": "ship", "phase": "waiting"}, ["ask-1", "subgraph-1"]),
]


@pytest.mark.parametrize("base", ["/threads", "/v1/fleet/threads"])
@pytest.mark.parametrize(("fields", "found"), FILTERS, ids=[str(fields) for fields, _ in FILTERS])
def test_search_count_and_total_agree(desk, base, fields, found):
    reply = desk.http.post(f"{base}/search", json=fields | {"limit": 100})
    assert sorted(thread["thread_id"] for thread in reply.json()) == found
    count = desk.http.post(f"{base}/count", json=fields).json()
    assert count == int(reply.headers["X-Pagination-Total"]) == len(found)


def test_metadata_that_only_the_first_run_gave_still_finds_the_thread(desk):
    assert "customer_id" not in desk.http.get("/threads/ask-resumed/state").json()["metadata"]
    assert desk.search(metadata={"customer_id": "c-42"}) == ["ask-resumed"]


def test_a_page_gives_the_true_total_and_the_next_offset(desk):
    first, last = (desk.http.post("/threads/search", json=body) for body in ({}, {"offset": 10}))
    assert [thread["thread_id"] for thread in first.json() + last.json()] == list(reversed(PHASES))
    assert first.headers["X-Pagination-Total"] == last.headers["X-Pagination-Total"] == str(len(PHASES))
    assert (first.headers["X-Pagination-Next"], last.headers.get("X-Pagination-Next")) == ("10", None)
    assert first.json()[0] == desk.http.get(f"/threads/{list(PHASES)[-1]}").json()


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize(
    "field", ["thread_id", "status", "created_at", "updated_at", "state_updated_at", "phase_since"]
)
def test_sorting(desk, field, order):
    threads = desk.http.post(
        "/threads/search", json={"sort_by": field, "sort_order": order, "limit": 100}
    ).json()
    keys = [thread[field] for thread in threads]
    assert len(keys) == len(PHASES)
    assert keys == sorted(keys, reverse=order == "desc")


def test_phase_before_finds_those_that_have_waited_longer(desk):
    fields = {"phase": "waiting", "phase_before": desk.thread("parallel-1")["phase_since"]}
    assert desk.search(**fields, sort_by="phase_since", sort_order="asc") == ["ask-1", "subgraph-1"]
    assert desk.http.post("/v1/fleet/threads/count", json=fields).json() == 2


def test_select_and_extract_shape_the_reply(desk):
    extract = {"last": "values.messages[-1].content", "plan": "metadata.plan", "miss": "values.messages[9]"}
    reply = desk.http.post(
        "/threads/search", json={"ids": ["chat-1"], "select": ["status"], "extract": extract}
    )
    extracted = {"last": "You said: Second", "plan": "pro", "miss": None}
    assert reply.json() == [{"status": "idle", "extracted": extracted}]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("A-1002", ["chat-other"]),
        ("A-1001", ["batch-1", "chat-order"]),  # a tool call's argument, and a message
        ("jane@example.com", ["chat-order"]),
        ('"oak desk', ["chat-order"]),
        ("LAMP where", ["chat-other"]),
        ("lamp oak", []),
        ("café", ["chat-french"]),
        ("besancon", ["chat-french"]),
        ("cafe\u0301", ["chat-french"]),
        ("退款", ["chat-chinese"]),
        ("申请退款", ["chat-chinese"]),
        ("款退", []),
        ("東京", ["chat-japanese"]),
        ("テーブル", ["chat-japanese"]),
        ("parallel-1", ["parallel-1"]),  # an id
        ("finance", ["parallel-1"]),  # an interrupt
        ("boom", ["fail-1"]),  # an error
        ("Turn 2", ["summary-1"]),  # summarised away
        ("Abandoned", []),
    ],
)
def test_text_search(desk, query, found):
    assert sorted(desk.search(query=query)) == found


@pytest.mark.parametrize(
    "query", ['"', "'", "*", "-", "(", "a OR", "NOT", "NEAR(a b", "title:x", "^", "%", "\\", "\0", "🙂", " "]
)
def test_any_typed_text_is_a_valid_query(desk, query):
    reply = desk.http.post("/threads/count", json={"query": query})
    assert (reply.status_code, reply.json()) == (200, len(desk.search(query=query)))


def test_reindexing_takes_in_text_that_was_edited_in_place(checkpoints, serve):
    fill(checkpoints, "chat-1", texts=["Hello", "My parcel"])
    server = serve()
    with connect(checkpoints) as connection:
        connection.create_function("edited", 1, lambda blob: blob.replace(b"parcel", b"letter"))
        connection.execute("UPDATE checkpoints SET checkpoint = edited(checkpoint)")
    restart_with_reindex(server)
    assert (server.search(query="parcel"), server.search(query="letter")) == ([], ["chat-1"])
