"""Build a SqliteSaver file of a few extreme threads, all run by real LangGraph.

    python benches/make_extremes.py OUT.sqlite

Beside it goes a JSON record: for each thread, the length of each list or map in its state.
"""

import argparse
import json
import operator
import random
from pathlib import Path
from typing import Annotated, Any, TypedDict

from graphs import DeltaState, Graph, build_graph, config_of
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Send, interrupt
from record import record_path
from vocabulary import text

# Thread id, and its number of steps. The short one shows what the others are compared with.
LOOPS = {"short": 10, "5000-steps-plain": 5000, "5000-steps-delta": 5000}
CHAT, BIG_STATE, FAN_OUT = "2000-messages", "20-mb-state", "1000-sends"


class Counting(TypedDict):
    done: int
    until: int
    ask: bool


class PlainLoop(Counting):
    messages: Annotated[list, add_messages]


class DeltaLoop(DeltaState, Counting):
    pass


class Library(TypedDict):
    documents: dict[str, str]


class Batch(TypedDict):
    items: list[int]
    results: Annotated[list[str], operator.add]


def loop_config(name: str) -> RunnableConfig:
    return {**config_of(name), "recursion_limit": LOOPS[name] + 10}


def loop_graph(name: str, saver: SqliteSaver) -> Graph:
    """A node that repeats until `done` reaches `until`, and asks first if `ask` is set."""
    delta = name.endswith("delta")
    # A plain channel is stored whole at every step, so a message a step would take several gigabytes.
    message_every = 1 if delta else 10

    def work(state: Any) -> dict[str, Any]:
        done = state["done"]
        if state["ask"]:
            interrupt({"question": "Carry on?", "done": done})
        if done % message_every:
            return {"done": done + 1}
        return {"done": done + 1, "messages": [AIMessage(text(random.Random(done), 60), id=f"step-{done}")]}

    builder: StateGraph[Any] = StateGraph(DeltaLoop if delta else PlainLoop)
    builder.add_node("work", work).add_edge(START, "work")
    builder.add_conditional_edges("work", lambda state: "work" if state["done"] < state["until"] else END)
    return builder.compile(checkpointer=saver)


def run_loop(name: str, saver: SqliteSaver) -> Graph:
    graph = loop_graph(name, saver)
    start = {
        "messages": [HumanMessage("Work through the list.")],
        "done": 0,
        "until": LOOPS[name],
        "ask": False,
    }
    graph.invoke(start, loop_config(name), durability="sync")
    return graph


def run_chat(saver: SqliteSaver, rng: random.Random) -> Graph:
    """Twenty messages a run: a run for each turn would take over a gigabyte."""
    graph = build_graph("plain", saver)
    for _ in range(100):
        said = [AIMessage(text(rng, 350)) if n % 2 else HumanMessage(text(rng, 120)) for n in range(19)]
        graph.invoke({"messages": said}, config_of(CHAT))
    return graph


def run_big_state(saver: SqliteSaver, rng: random.Random) -> Graph:
    def collect(state: Library) -> Library:
        return {"documents": {f"report-{number}.txt": text(rng, 10_000) for number in range(2000)}}

    graph = StateGraph(Library).add_node("collect", collect).add_edge(START, "collect").compile(saver)
    graph.invoke({"documents": {}}, config_of(BIG_STATE))
    return graph


def run_fan_out(saver: SqliteSaver) -> Graph:
    """Every tenth task asks a question; the others finish."""

    def review(state: Any) -> dict[str, Any]:
        if state["item"] % 10 == 0:
            interrupt({"question": "Keep this item?", **state})
        return {"results": [text(random.Random(state["item"]), 200)]}

    builder = StateGraph(Batch).add_node("review", review)
    builder.add_conditional_edges(START, lambda state: [Send("review", {"item": n}) for n in state["items"]])
    graph = builder.compile(saver)
    graph.invoke({"items": list(range(1000)), "results": []}, config_of(FAN_OUT))
    return graph


def sizes(values: dict[str, Any]) -> dict[str, int]:
    return {key: len(value) for key, value in values.items() if value and isinstance(value, list | dict)}


def make_extremes(out: Path) -> None:
    rng = random.Random(1)
    with SqliteSaver.from_conn_string(str(out)) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")
        graphs = {name: run_loop(name, saver) for name in LOOPS}
        graphs |= {
            CHAT: run_chat(saver, rng),
            BIG_STATE: run_big_state(saver, rng),
            FAN_OUT: run_fan_out(saver),
        }
        # By checkpoint id, so that an unfinished step's output is left out, as in a thread's reply.
        record = {
            name: sizes(graph.get_state(graph.get_state(config_of(name)).config).values)
            for name, graph in graphs.items()
        }
    record_path(out).write_text(json.dumps(record))


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a SqliteSaver file of extreme threads.")
    parser.add_argument("out", type=Path, help="file to create; must not exist")
    out = parser.parse_args().out
    if out.exists():
        parser.error(f"{out} already exists")
    make_extremes(out)
    print(f"{out}: {out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
