"""A file of threads in every resting phase, written by the real Python agent."""

import sqlite3
from contextlib import closing

from driver import Agent

ODD_ID = "chat-a/b ü?#%2F+&"
QUESTION = {"question": "Ship it?"}
CREDENTIALS = {"api_key": "leak-one", "authorization": "Bearer leak-two", "access_token": "leak-three"}
TEXTS = {
    "chat-order": 'Where is order A-1001? Write to jane@example.com about the "oak desk".',
    "chat-other": "Where is order A-1002? Write to john@example.org about the lamp.",
    "chat-french": "Mon café est arrivé cassé à Besançon",
    "chat-chinese": "我想申请退款因为桌子坏了",
    "chat-japanese": "昨日東京で買ったテーブルを返品したいです",
}
# In the order of their last write.
PHASES = {
    "chat-stopped": "stopped",
    "chat-1": "finished",
    "ask-1": "waiting",
    "subgraph-1": "waiting",
    "parallel-1": "waiting",
    "batch-1": "waiting",
    "fail-1": "failed",
    "ask-resumed": "finished",
    "summary-1": "finished",
    "chat-forked": "finished",
    "chat-credentials": "finished",
    ODD_ID: "finished",
} | dict.fromkeys(TEXTS, "finished")


def in_phase(*phases):
    return sorted(thread_id for thread_id, phase in PHASES.items() if phase in phases)


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def record(path):
    agent = Agent("python", path).open()
    agent.run("chat-stopped", interrupt_before=["reply"])
    agent.run("chat-1", "First", configurable={"user_id": "u-1"}, metadata={"plan": "free", "seats": 3})
    agent.run("chat-1", "Second", configurable={"user_id": "u-1"}, metadata={"plan": "pro"})
    for thread_id in ("ask-1", "subgraph-1", "parallel-1", "batch-1", "fail-1"):
        agent.run(thread_id)
    agent.run("ask-resumed", metadata={"customer_id": "c-42"})
    agent.resume("ask-resumed", "yes")
    for turn in range(1, 7):
        agent.run("summary-1", f"Turn {turn}")

    agent.run("chat-forked", "Trunk")
    [(trunk,)] = sql(path, "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = 'chat-forked'")
    agent.run("chat-forked", "Abandoned")
    agent.run("chat-forked", "Kept", configurable={"checkpoint_ns": "", "checkpoint_id": trunk})

    agent.run(
        "chat-credentials", configurable=CREDENTIALS | {"max_tokens": 512}, metadata={"password": "leak-four"}
    )
    agent.run(ODD_ID)
    for thread_id, text in TEXTS.items():
        agent.run(thread_id, text)
    agent.close()
    return path
