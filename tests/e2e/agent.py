"""The Python test agent's process. driver.py describes its interface."""

import argparse
import json
import os
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from graphs import Graphs
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command


def invoke(graphs, given, config, **options):
    state = graphs.of(config["configurable"]["thread_id"]).invoke(given, config, **options)
    return [{"id": asked.id, "value": asked.value} for asked in state.get("__interrupt__", [])]


def carry_out(graphs, order):
    """Return the interrupts that the order led to."""
    match order["op"]:
        case "run":
            given = None if order["text"] is None else {"messages": [HumanMessage(order["text"])]}
            return invoke(graphs, given, order["config"], interrupt_before=order["interrupt_before"])
        case "resume":
            return invoke(graphs, Command(resume=order["resume"]), order["config"])
        case "delete_thread":
            graphs.saver.delete_thread(order["thread_id"])
        case "open":
            graphs.saver.setup()
    return []


def take_orders(graphs):
    printing = threading.Lock()

    def answer(order):
        try:
            reply = {"interrupts": carry_out(graphs, order), "error": None}
        except Exception as error:
            reply = {"interrupts": [], "error": str(error)}
        with printing:
            print(json.dumps({"number": order["number"], **reply}), flush=True)

    with ThreadPoolExecutor(64) as pool:  # a run that waits at a gate must not hold up the others
        for line in sys.stdin:
            pool.submit(answer, json.loads(line))


def resume_once(graphs):
    body = json.load(sys.stdin)
    graphs.record("handover", body, body["thread_id"])
    invoke(graphs, Command(resume=body["resume"]), body["config"])


def main():
    modes = {"orders": take_orders, "resume": resume_once}
    parser = argparse.ArgumentParser()
    parser.add_argument("file", type=Path)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--aes-key")
    args = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
    serde = EncryptedSerializer.from_pycryptodome_aes(key=args.aes_key.encode()) if args.aes_key else None
    with closing(sqlite3.connect(args.file, check_same_thread=False)) as connection:
        modes[args.mode](Graphs(SqliteSaver(connection, serde=serde), args.file.parent))


if __name__ == "__main__":
    main()
