"""A support agent whose refunds need approval. Its model is scripted, so it needs no network.

Run one turn with: python agent.py THREAD_ID "Please refund order A-1001"
"""

import json
import re
import sqlite3
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

CHECKPOINTS = Path(__file__).with_name("checkpoints.sqlite")
THINKING_SECONDS = 1.5  # long enough to refresh the page in mid-run
ORDERS = {
    "A-1001": {"item": "standing desk", "total": 980, "status": "delivered"},
    "A-1002": {"item": "desk lamp", "total": 64, "status": "in transit"},
}


@tool
def look_up_order(order: str) -> str:
    """Fetch an order."""
    return json.dumps({"order": order, **ORDERS[order]})


@tool
def refund(order: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded ${amount:.2f} for order {order}."


def call(name: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call_{uuid.uuid4().hex[:12]}"}])


def next_reply(messages: list[BaseMessage]) -> AIMessage:
    """Look up the order that the customer names, then refund it if they asked for that."""
    request = next(message.text for message in reversed(messages) if isinstance(message, HumanMessage))
    match messages[-1]:
        case ToolMessage(name="look_up_order") as result:
            order = json.loads(result.text)
            if "refund" in request.lower():
                return call("refund", order=order["order"], amount=order["total"])
            return AIMessage(f"Your {order['item']} (${order['total']}) is {order['status']}.")
        case ToolMessage(status="error"):
            return AIMessage("The refund was not approved, so nothing was paid.")
        case ToolMessage() as result:
            return AIMessage(f"{result.text} Can I help with anything else?")
    if named := re.search("|".join(ORDERS), request.upper()):
        return call("look_up_order", order=named[0])
    return AIMessage(f"I can track or refund an order. Yours are {' and '.join(ORDERS)}.")


class ScriptedModel(BaseChatModel):
    """Stands in for a hosted model. Any chat model that calls tools can take its place."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_args: Any, **_kwargs: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_args: Any, **_kwargs: Any) -> ChatResult:
        time.sleep(THINKING_SECONDS)
        return ChatResult(generations=[ChatGeneration(message=next_reply(messages))])


agent = create_agent(
    ScriptedModel(),
    tools=[look_up_order, refund],
    middleware=[HumanInTheLoopMiddleware({"refund": {"allowed_decisions": ["approve", "edit", "reject"]}})],
    checkpointer=SqliteSaver(sqlite3.connect(CHECKPOINTS, check_same_thread=False)),
)

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    state = agent.invoke(
        {"messages": [HumanMessage(sys.argv[2])]}, {"configurable": {"thread_id": sys.argv[1]}}
    )
    print("Waiting for approval." if "__interrupt__" in state else state["messages"][-1].text)
