"""Have LangGraph write assets/sample.sqlite, the file that `threaddesk demo` serves.

The threads are spread over the two weeks before this script runs. No network is used.
"""

import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from sample_graphs import ReplayModel, clock, quotes, reconciliation, support, warranty

SAMPLE = Path(__file__).resolve().parent.parent / "assets" / "sample.sqlite"


@dataclass
class Thread:
    """One conversation. Its graph is the support agent unless the story sets another."""

    saver: SqliteSaver
    config: dict[str, Any]
    model: ReplayModel = field(default_factory=ReplayModel)

    def __post_init__(self) -> None:
        self.graph = support(self.saver, self.model)

    def run(self, given: Any, *replies: str | AIMessage, **options: Any) -> None:
        self.model.replies = [AIMessage(reply) if isinstance(reply, str) else reply for reply in replies]
        self.graph.invoke(given, **{"config": self.config, "durability": "sync", **options})

    def say(self, text: str, *replies: str | AIMessage, **options: Any) -> None:
        clock.spend(50)
        self.run({"messages": [HumanMessage(text)]}, *replies, **options)


def call(name: str, **args: Any) -> dict[str, Any]:
    return {"name": name, "args": args, "id": f"call_{uuid.uuid4().hex[:12]}"}


def calls(*tool_calls: dict[str, Any], saying: str = "") -> AIMessage:
    return AIMessage(saying, tool_calls=list(tool_calls))


def look_up(order: str) -> AIMessage:
    return calls(call("look_up_order", order=order))


Story = Callable[[Thread], None]
STORIES: list[tuple[str, timedelta, dict[str, str], Story]] = []


def story(thread_id: str, hours_ago: float, **metadata: str) -> Callable[[Story], None]:
    return lambda play: STORIES.append((thread_id, timedelta(hours=hours_ago), metadata, play))


@story("order-A-0934", 13.2 * 24, customer_id="globex", channel="web")
def tracking(t: Thread) -> None:
    t.say(
        "Where is order A-0934? It was due yesterday.",
        look_up("A-0934"),
        "Sorry for the wait. Your **monitor arm** is on its way:\n\n"
        "- It has left our warehouse and is with the carrier.\n"
        "- It is now due **in 2 days**.\n"
        "- Nobody needs to sign for it.",
    )
    t.say("Thanks, that works.", "You're welcome. Write again if it has not come by then.")


@story("initech-desk-comparison", 11.1 * 24, customer_id="initech", channel="web")
def comparison(t: Thread) -> None:
    t.say(
        "Which standing desk suits a shared office?",
        "These three are in stock:\n\n"
        "| Desk | Height | Load | Presets | Price |\n|---|---|--:|--:|--:|\n"
        "| Basic | 72–118 cm | 70 kg | 0 | $490 |\n"
        "| Plus | 65–125 cm | 100 kg | 2 | $720 |\n"
        "| Pro | 60–130 cm | 140 kg | 4 | $980 |\n\n"
        "For shared desks I would take the **Pro**: four people can each keep their own height.",
    )


@story("order-A-0958", 8.9 * 24, customer_id="acme", channel="email")
def approved_refund(t: Thread) -> None:
    t.say(
        "The lamp from order A-0958 flickers. Can I have a refund?",
        look_up("A-0958"),
        calls(call("refund", order="A-0958", amount=64), saying="It is within 30 days, so I'll refund it."),
    )
    clock.spend(17 * 60)
    [question] = t.graph.get_state(t.config).interrupts
    t.run(
        Command(resume={question.id: {"decisions": [{"type": "approve"}]}}),
        "I have refunded **$64.00** to your card. There is no need to send the lamp back.",
    )


@story("hooli-webhook-errors", 8.1 * 24, customer_id="hooli", channel="slack")
def long_output(t: Thread) -> None:
    t.say(
        "Our order webhooks started failing this morning. What changed?",
        calls(call("delivery_log", customer="hooli")),
        "The last 17 deliveries got `401 signature mismatch`. That usually means the body is parsed "
        "before it is verified. Check the raw bytes instead:\n\n"
        '```python\n@app.post("/hooks/orders")\nasync def orders(request: Request):\n'
        "    event = webhook.verify(await request.body(), request.headers)\n    await handle(event)\n```\n\n"
        "We retry for three days, so no event is lost.",
    )


@story("umbrella-office-move", 6.2 * 24, customer_id="umbrella", channel="web")
def summarised(t: Thread) -> None:
    summary = "Umbrella moves 25 people to a third floor with a goods lift. They want 25 Plus desks in oak."
    summariser = ReplayModel(replies=[AIMessage(summary)])
    shorten = SummarizationMiddleware(summariser, trigger=("messages", 7), keep=("messages", 2))
    t.graph = support(t.saver, t.model, shorten)
    t.say("We are moving 25 people to a new office. Can you furnish it?", "Gladly. Which floor is it on?")
    t.say("The third. There is a goods lift.", "Then delivery is free. Which desks would you like?")
    t.say("25 of the Plus, in oak.", "Those are in stock. Shall we assemble them?")
    t.say("Yes. How long will that take?", "Two fitters need **one working day** for 25 desks.")


@story("order-A-0971", 4.1 * 24, customer_id="globex", channel="web")
def forked(t: Thread) -> None:
    t.say("Has order A-0971 shipped?", look_up("A-0971"), "Not yet: the 12 panels are being packed.")
    before_edit = {**t.config, **t.graph.get_state(t.config).config}
    t.say("Can I change them to grey?", "Yes, grey is in stock at the same price.")
    t.say("Can I change them to navy?", "Yes, but navy takes a week longer.", config=before_edit)


@story("payout-reconciliation", 3.3 * 24, graph_id="payouts", channel="schedule", title="Weekly payout check")
def without_messages(t: Thread) -> None:
    t.graph = reconciliation(t.saver)
    t.run({"unmatched": []})


@story("order-A-0987", 2.1 * 24, customer_id="initech", channel="email")
def at_breakpoint(t: Thread) -> None:
    t.say(
        "Please send order A-0987 to our warehouse instead: 4 Dock Road, Unit 12.",
        calls(call("change_address", order="A-0987", address="4 Dock Road, Unit 12")),
        interrupt_before=["tools"],
    )


@story("soylent-warranty-claim", 27, graph_id="warranty", customer_id="soylent", channel="email")
def in_subgraph(t: Thread) -> None:
    t.graph = warranty(t.saver, t.model)
    t.say("The motor of our reception desk has stopped. Is it still covered?", "I'll open a warranty claim.")


@story("hooli-invoice-2291", 20, customer_id="hooli", channel="slack")
def failed(t: Thread) -> None:
    with suppress(TimeoutError):
        t.say("Could you resend invoice INV-2291?", calls(call("fetch_invoice", invoice="INV-2291")))


@story("umbrella-bulk-quote", 6.5, graph_id="quotes", customer_id="umbrella", channel="email")
def with_schema(t: Thread) -> None:
    t.graph = quotes(t.saver, t.model)
    t.say(
        "We need a quote for 40 Pro desks.", "The list price is **$39,200**. I'll ask for a volume discount."
    )


@story("order-A-1001", 3.2, customer_id="acme", channel="web")
def batch_approval(t: Thread) -> None:
    apology = "We are sorry about the cracked desk top. $980.00 is on its way back to your card."
    t.say(
        "The desk from order A-1001 arrived with a cracked top. We would like our money back.",
        look_up("A-1001"),
        calls(
            call("refund", order="A-1001", amount=980),
            call("send_email", to="purchasing@acme.example", subject="Your refund for A-1001", body=apology),
            saying="The carrier reported the damage too. I'll refund the order and confirm by email.",
        ),
    )


@story("globex-weekend-delivery", 0.9, customer_id="globex", channel="slack")
def plain_question(t: Thread) -> None:
    t.say(
        "Can you deliver to our Rotterdam office on a Saturday?",
        calls(call("ask_team", question="Do we deliver to Rotterdam on Saturdays?"), saying="Let me check."),
    )


@story("order-A-0996", 0.25, customer_id="soylent", channel="web")
def single_approval(t: Thread) -> None:
    t.say(
        "We ordered the chairs twice by mistake. Please cancel A-0996.",
        look_up("A-0996"),
        calls(call("cancel_order", order="A-0996", reason="duplicate order")),
    )


def main() -> None:
    now = datetime.now(UTC)
    SAMPLE.unlink(missing_ok=True)
    with closing(sqlite3.connect(SAMPLE, check_same_thread=False)) as connection:
        saver = SqliteSaver(connection)
        for thread_id, age, metadata, play in STORIES:
            config = {
                "configurable": {"thread_id": thread_id},
                "metadata": {"graph_id": "support", **metadata},
            }
            with clock.set(now - age):
                play(Thread(saver, config))
        connection.execute("VACUUM")
    print(f"{SAMPLE}: {len(STORIES)} threads, {SAMPLE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
