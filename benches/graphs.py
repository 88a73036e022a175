"""The scripted support agent that writes the load files, in three shapes. No model, no network."""

import json
import random
import string
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot, interrupt

Shape = Literal["plain", "delta", "subgraph"]
Graph = CompiledStateGraph[Any, Any, Any, Any]

# `get_state` needs the graph that wrote the thread. The id's last digit names it, so that
# finding it costs the peer no query.
LAST_DIGITS: dict[Shape, str] = {"plain": "0123456789ab", "delta": "cd", "subgraph": "ef"}
ORDER = "A-000000"
QUESTION = "Approve this refund?"


class ToolFailure(RuntimeError):
    """Raised by the `sync_crm` tool to leave a failed run behind."""


def add_batches(messages: Any, batches: Sequence[Any]) -> Any:
    return add_messages(messages, [message for batch in batches for message in batch])


class DeltaState(TypedDict):
    """Messages as Deep Agents stores them."""

    messages: Annotated[list, DeltaChannel(add_batches, snapshot_frequency=50)]


def filler(rng: random.Random, shortest: int, longest: int) -> str:
    """Return text in the form that `cloning` finds and replaces."""
    return (
        "Lorem "
        + "".join(rng.choices(string.ascii_lowercase + "    ", k=rng.randint(shortest, longest)))
        + "."
    )


def agent(state: Any) -> dict[str, Any]:
    """Stand in for a model: a user message "TOOL: text" calls that tool."""
    last = state["messages"][-1]
    rng = random.Random(last.text)
    tool, separator, _ = last.text.partition(": ")
    calls = []
    if isinstance(last, HumanMessage) and separator:
        calls.append({"name": tool, "args": {"order_id": ORDER}, "id": f"call_{rng.getrandbits(64):016x}"})
    read, written = 90 * len(state["messages"]), rng.randint(20, 200)
    reply = AIMessage(
        content="" if calls else filler(rng, 100, 600),
        tool_calls=calls,
        response_metadata={"model_name": "scripted", "finish_reason": "tool_calls" if calls else "stop"},
        usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
    )
    return {"messages": [reply]}


def tools(state: Any) -> dict[str, Any]:
    """Run the requested tool: `refund` asks for approval, `sync_crm` fails."""
    call = state["messages"][-1].tool_calls[0]
    if call["name"] == "sync_crm":
        raise ToolFailure("the CRM answered 503")
    result = {**call["args"], "note": filler(random.Random(call["id"]), 60, 400)}
    if call["name"] == "refund":
        result["decision"] = interrupt({"question": QUESTION, **call["args"]})
    return {"messages": [ToolMessage(json.dumps(result), tool_call_id=call["id"], name=call["name"])]}


def route(state: Any) -> str:
    return "tools" if state["messages"][-1].tool_calls else END


def build_graph(shape: Shape, saver: SqliteSaver) -> Graph:
    builder: StateGraph[Any] = StateGraph(DeltaState if shape == "delta" else MessagesState)
    builder.add_node("agent", agent)
    if shape == "subgraph":
        inner = StateGraph(MessagesState).add_node("call", tools).add_edge(START, "call")
        builder.add_node("tools", inner.compile())
    else:
        builder.add_node("tools", tools)
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", route, ["tools", END])
    builder.add_edge("tools", "agent")
    return builder.compile(checkpointer=saver)


def config_of(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


class Graphs:
    """All three shapes on one saver, looked up by thread id."""

    def __init__(self, saver: SqliteSaver) -> None:
        graphs = {shape: build_graph(shape, saver) for shape in LAST_DIGITS}
        self._by_digit = {digit: graphs[shape] for shape, digits in LAST_DIGITS.items() for digit in digits}
        self._plain = graphs["plain"]

    def __getitem__(self, thread_id: str) -> Graph:
        return self._by_digit.get(thread_id[-1:], self._plain)

    def state(self, thread_id: str) -> StateSnapshot:
        return self[thread_id].get_state(config_of(thread_id))
