"""A delta channel that only a subgraph has, and a manual update that does not name it."""

from typing import Annotated, TypedDict

from agent_file import config_of, langgraph, query, report
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

CONFIG = config_of("notes")
# Python 1.2.6 leaves the counters out of a manual update's metadata.
AS_ON_1_2_6 = """UPDATE checkpoints
    SET metadata = CAST(json_remove(CAST(metadata AS TEXT), '$.counters_since_delta_snapshot') AS BLOB)
    WHERE json_extract(CAST(metadata AS TEXT), '$.source') = 'update' RETURNING 1"""


class Outer(TypedDict):
    mode: str


class Inner(Outer):
    messages: Annotated[list, DeltaChannel(lambda held, writes: sum(writes, held))]


def build(saver):
    def says(text):
        return lambda _state: {"messages": [AIMessage(text, id=text)]}

    steps = [("one", says("one")), ("two", says("two")), ("ask", lambda _: {"mode": interrupt("Go on?")})]
    inner = StateGraph(Inner).add_sequence(steps).add_edge(START, "one").compile()
    return StateGraph(Outer).add_node("inner", inner).add_edge(START, "inner").compile(saver)


def inner_state(graph):
    return graph.get_state(CONFIG, subgraphs=True).tasks[0].state


def test_a_prune_keeps_the_writes_that_it_is_made_of(checkpoints):
    checkpoints.with_name("threaddesk.toml").write_text('checkpoints.stalled_after = "1ms"')  # not running
    with langgraph(checkpoints) as graphs:
        graph = build(graphs.saver)
        graph.invoke({"mode": "new"}, CONFIG)
        graph.update_state(inner_state(graph).config, {"mode": "edited"}, as_node="two")
        assert query(checkpoints, AS_ON_1_2_6)
        before = inner_state(graph).values
        assert [message.text for message in before["messages"]] == ["one", "two"]
        assert report("prune", checkpoints, "--yes")["checkpoints"] > 0
        assert inner_state(graph).values == before
