"""The graphs behind the sample file: a support agent that replays a script, and three back-office flows.

They run on a staged clock, so that two weeks of work take a second to write.
"""

import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any, Literal, TypedDict
from unittest.mock import patch

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field

PROMPT_TOKENS = 640  # what a system prompt and the tools' schemas would add


class Clock:
    """The time that LangGraph sees. It moves only when a step says how long it took."""

    def __init__(self) -> None:
        self.time = datetime.now(UTC)
        self.jitter = random.Random(0)

    def spend(self, seconds: float) -> None:
        self.time += timedelta(seconds=seconds * self.jitter.uniform(0.8, 1.25))

    def now(self, _zone: object) -> datetime:
        self.spend(0.003)
        return self.time

    @contextmanager
    def set(self, time: datetime) -> Iterator[None]:
        """Stage both sources of a checkpoint's time: its `ts` and its UUIDv6."""
        self.time = time
        nanoseconds = SimpleNamespace(time_ns=lambda: int(self.time.timestamp() * 1e9))
        with (
            patch("langgraph.pregel._checkpoint.datetime", self),
            patch("langgraph.checkpoint.base.id.time", nanoseconds),
            patch("langgraph.checkpoint.base.id._last_v6_timestamp", None),  # or ids never go back in time
        ):
            yield


clock = Clock()


class ReplayModel(BaseChatModel):
    """Gives its replies in order, with the delay and the token counts of a hosted model."""

    replies: list[AIMessage] = Field(default_factory=list)

    @property
    def _llm_type(self) -> str:
        return "replay"

    def bind_tools(self, *_args: Any, **_kwargs: Any) -> "ReplayModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_args: Any, **_kwargs: Any) -> ChatResult:
        reply = self.replies.pop(0)
        read = PROMPT_TOKENS + count_tokens_approximately(messages)
        written = count_tokens_approximately([reply])
        reply.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        reply.response_metadata = {"model_name": "scripted"}
        clock.spend(0.6 + written / 45)
        return ChatResult(generations=[ChatGeneration(message=reply)])


ORDERS = {
    "A-0934": {"item": "Monitor arm", "total": 129, "status": "in transit", "due": "in 2 days"},
    "A-0958": {"item": "Desk lamp", "total": 64, "status": "delivered"},
    "A-0971": {"item": "Acoustic panels (12)", "total": 540, "status": "packing"},
    "A-0987": {"item": "Filing cabinet", "total": 310, "status": "packing"},
    "A-0996": {"item": "Task chair (6)", "total": 2340, "status": "packing"},
    "A-1001": {"item": "Standing desk", "total": 980, "status": "delivered", "damage_report": True},
}


@tool
def look_up_order(order: str) -> str:
    """Fetch an order."""
    clock.spend(0.3)
    return json.dumps({"order": order, **ORDERS[order]})


@tool
def delivery_log(customer: str) -> str:
    """Fetch the latest webhook deliveries to a customer's endpoint."""
    clock.spend(2.4)
    outcomes = ["200 OK"] * 31 + ["401 signature mismatch"] * 17
    return "\n".join(
        f"{clock.time - timedelta(minutes=7 * (len(outcomes) - n)):%H:%M} {customer} order.updated {outcome}"
        for n, outcome in enumerate(outcomes)
    )


@tool
def refund(order: str, amount: float) -> str:
    """Pay money back."""
    clock.spend(1.6)
    return f"Refunded ${amount:.2f} for {order} to the original card."


@tool
def cancel_order(order: str, reason: str) -> str:
    """Cancel an order that has not shipped."""
    return f"Cancelled {order}: {reason}"


@tool
def send_email(to: str, subject: str, body: str) -> str:
    """Write to a customer."""
    return f"Sent {subject!r} to {to} ({len(body)} characters)."


@tool
def change_address(order: str, address: str) -> str:
    """Redirect an order."""
    return f"{order} now goes to {address}."


@tool
def fetch_invoice(invoice: str) -> str:
    """Fetch an invoice from the billing service."""
    raise TimeoutError(f"billing service did not answer within 30 s (invoice {invoice})")


@tool
def ask_team(question: str) -> str:
    """Ask the support team."""
    return str(interrupt(question))


def support(saver: SqliteSaver, model: ReplayModel, *middleware: AgentMiddleware[Any, Any]) -> Any:
    approval = HumanInTheLoopMiddleware(
        {
            "refund": {"allowed_decisions": ["approve", "edit", "reject"]},
            "cancel_order": {"allowed_decisions": ["approve", "reject"]},
            "send_email": True,
        }
    )
    tools = [
        look_up_order,
        delivery_log,
        refund,
        cancel_order,
        send_email,
        change_address,
        fetch_invoice,
        ask_team,
    ]
    steps: list[AgentMiddleware[Any, Any]] = [*middleware, approval]
    return create_agent(model, tools, middleware=steps, checkpointer=saver)


class Quote(BaseModel):
    """The terms to offer."""

    discount_percent: int = Field(ge=0, le=25, title="Discount (%)")
    payment_terms: Literal["prepaid", "net 30", "net 60"] = Field(title="Payment terms")
    free_assembly: bool = Field(default=False, title="Free assembly")
    note: str = Field(default="", title="Note", description="Printed on the quote")


def quotes(saver: SqliteSaver, model: ReplayModel) -> Any:
    def draft(state: MessagesState) -> dict[str, Any]:
        return {"messages": [model.invoke(state["messages"])]}

    def set_terms(state: MessagesState) -> dict[str, Any]:
        question = {"question": "Which terms do we offer?", "desks": 40, "list_price": 39200}
        terms = interrupt(question, response_schema=Quote)
        return {
            "messages": [AIMessage(f"We can offer {terms.discount_percent}% off, {terms.payment_terms}.")]
        }

    graph = StateGraph(MessagesState).add_sequence([draft, set_terms])
    return graph.add_edge(START, "draft").compile(saver)


class Claim(MessagesState):
    mode: str
    covered: bool


def warranty(saver: SqliteSaver, model: ReplayModel) -> Any:
    def triage(state: Claim) -> dict[str, Any]:
        return {"messages": [model.invoke(state["messages"])], "mode": "warranty"}

    def check_cover(state: Claim) -> dict[str, Any]:
        clock.spend(0.9)
        return {"covered": False}

    def ask_for_goodwill(state: Claim) -> dict[str, Any]:
        question = "The warranty ended 19 days ago. Replace the motor anyway?"
        answer = interrupt({"question": question, "part_cost": 145, "options": ["replace", "decline"]})
        return {"covered": answer == "replace"}

    claim = StateGraph(Claim).add_sequence([check_cover, ask_for_goodwill]).add_edge(START, "check_cover")
    graph = StateGraph(Claim).add_node(triage).add_node("claim", claim.compile())
    return graph.add_edge(START, "triage").add_edge("triage", "claim").compile(saver)


class Payout(TypedDict, total=False):
    payments: dict[str, int]
    unmatched: list[str]
    report: dict[str, int]


def reconciliation(saver: SqliteSaver) -> Any:
    def fetch_payments(state: Payout) -> Payout:
        clock.spend(4.2)
        return {"payments": {"A-0934": 129, "A-0958": 64, "A-0971": 540, "A-0899": 75}}

    def match_orders(state: Payout) -> Payout:
        clock.spend(11)
        return {"unmatched": [order for order in state["payments"] if order not in ORDERS]}

    def write_report(state: Payout) -> Payout:
        clock.spend(0.7)
        matched = len(state["payments"]) - len(state["unmatched"])
        return {"report": {"matched": matched, "total": sum(state["payments"].values())}}

    graph = StateGraph(Payout).add_sequence([fetch_payments, match_orders, write_report])
    return graph.add_edge(START, "fetch_payments").compile(saver)
