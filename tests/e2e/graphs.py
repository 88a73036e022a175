"""The Python test agent's graphs. driver.py lists them; js/graphs.mjs is their twin."""

import hashlib
import json
import uuid

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel
from waiting import wait_until

QUESTION = {"question": "Ship it?"}
REVIEWS = ["Legal ok?", "Finance ok?"]
INBOX_REQUEST = {
    "action_request": {"action": "refund", "args": {"amount": 980}},
    "config": {"allow_accept": True, "allow_edit": False, "allow_respond": True, "allow_ignore": False},
}
REFUND = {"name": "refund", "args": {"order": "A-1001", "amount": 980}}
EMAIL = {"name": "send_email", "args": {"to": "billing@example.com"}}
REVIEWED = {
    "refund": {"allowed_decisions": ["approve", "edit", "reject"]},
    "send_email": {"allowed_decisions": ["approve", "reject"]},
}


class State(MessagesState):
    mode: str


class Credit(BaseModel):
    amount: int
    reason: str


class ScriptedModel(BaseChatModel):
    """Meets a human message with its tool calls, or else with `text`, or else with an echo."""

    calls: list = []
    text: str = ""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, *_args, **_kwargs):
        return self

    def _generate(self, messages, *_args, **_kwargs):
        if messages[-1].type != "human":
            reply = AIMessage("Done.")
        elif self.calls:
            reply = AIMessage("", tool_calls=[{**call, "id": uuid.uuid4().hex} for call in self.calls])
        else:
            reply = AIMessage(self.text or f"You said: {messages[-1].text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def line(**nodes):
    return StateGraph(State).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def abreast(**nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


def echo(state):
    return {"messages": [ScriptedModel().invoke(state["messages"])]}


def prepare(_state):
    return {"mode": "review"}


def charge(_state):
    raise ValueError("boom")


def running_thread():
    return get_config()["configurable"]["thread_id"]


class Graphs:
    """Builds graphs that save with `saver`, and keep their ledger and gates in `folder`."""

    def __init__(self, saver, folder):
        self.saver, self.folder = saver, folder

    def record(self, kind, data, thread_id=None):
        entry = {"kind": kind, "thread_id": thread_id or running_thread(), "data": data}
        with (self.folder / "ledger.jsonl").open("a") as ledger:
            ledger.write(json.dumps(entry) + "\n")

    def pass_gate(self, gate):
        self.record("gate", gate)
        names = ["all", hashlib.sha256(f"{running_thread()}/{gate}".encode()).hexdigest()]
        wait_until(lambda: any((self.folder / "gates" / name).exists() for name in names), f"the gate {gate}")

    def act(self, answer):
        self.record("tool", {"name": "act", "args": {"answer": answer}})
        return {"messages": [AIMessage(f"Answer: {json.dumps(answer, separators=(',', ':'))}")]}

    def tools(self):
        @tool
        def refund(order: str, amount: int) -> str:
            """Pay money back."""
            self.record("tool", {"name": "refund", "args": {"order": order, "amount": amount}})
            return f"Refunded {amount} for {order}"

        @tool
        def send_email(to: str) -> str:
            """Write to a customer."""
            self.record("tool", {"name": "send_email", "args": {"to": to}})
            return f"Wrote to {to}"

        return [refund, send_email]

    def asks(self, question):
        return lambda _state: self.act(interrupt(question))

    def blocks(self, gate):
        def node(_state):
            self.pass_gate(gate)
            return {"mode": "review"}

        return node

    def ask_twice(self, _state):
        return self.act([interrupt("First?"), interrupt("Second?")])

    def ask_with_schema(self, _state):
        return self.act(interrupt("How much?", response_schema=Credit).model_dump())

    def ask_and_block(self, _state):
        answer = interrupt(QUESTION)
        self.pass_gate("after")
        return self.act(answer)

    def ask_until_yes(self, _state):
        while (answer := interrupt(QUESTION)) != "yes":
            pass
        return self.act(answer)

    def ask_as_user(self, _state):
        return self.act([interrupt(QUESTION), get_config()["configurable"].get("user_id")])

    def fan_out(self):
        builder = StateGraph(State).add_node("review", lambda sent: self.act(interrupt(sent["mode"])))
        return builder.add_conditional_edges(START, lambda _: [Send("review", {"mode": q}) for q in REVIEWS])

    def tasks(self, gather, questions=REVIEWS, gate=None):
        @task
        def review(question):
            return self.act(interrupt(question))["messages"][0].text

        @entrypoint(self.saver)
        def reviews(_given):
            replies = [future.result() for future in gather(map(review, questions))]
            if gate:
                self.pass_gate(gate)
            return {"replies": replies}

        return reviews

    def asking_tools(self):
        @tool
        def consult(question: str) -> str:
            """Ask a person."""
            return self.act(interrupt(question))["messages"][0].text

        model = ScriptedModel(calls=[{"name": "consult", "args": {"question": q}} for q in REVIEWS])
        return create_agent(model, [consult], checkpointer=self.saver)

    def approval(self, mode):
        review = HumanInTheLoopMiddleware(REVIEWED, interrupt_mode=mode)
        model = ScriptedModel(calls=[REFUND, EMAIL])
        return create_agent(model, self.tools(), middleware=[review], checkpointer=self.saver)

    def deep(self):
        from deepagents import create_deep_agent  # slow to import, and few tests need it

        model = ScriptedModel(calls=[REFUND])
        return create_deep_agent(model, self.tools(), interrupt_on=REVIEWED, checkpointer=self.saver)

    def summary(self):
        summariser = ScriptedModel(text="A summary.")
        shorten = SummarizationMiddleware(summariser, trigger=("messages", 7), keep=("messages", 2))
        return create_agent(ScriptedModel(), middleware=[shorten], checkpointer=self.saver)

    def of(self, thread_id):
        ask = self.asks(QUESTION)
        both = abreast(legal=self.asks("Legal ok?"), finance=self.asks("Finance ok?"))
        match thread_id.split("-")[0]:
            case "chat":
                builder = line(reply=echo)
            case "ask":
                builder = line(prepare=prepare, ask=ask)
            case "twice":
                builder = line(ask=self.ask_twice)
            case "parallel":
                builder = both
            case "subgraph":
                builder = line(prepare=prepare, inner=line(ask=ask).compile())
            case "schema":
                builder = line(ask=self.ask_with_schema)
            case "fail":
                builder = line(prepare=prepare, charge=charge)
            case "slow":
                builder = line(prepare=self.blocks("before"), reply=echo)
            case "gated":
                builder = line(prepare=self.blocks("before"), ask=ask, finish=self.blocks("after"))
            case "held":
                builder = line(prepare=prepare, ask=self.ask_and_block)
            case "subparallel":
                builder = line(inner=both.compile())
            case "subtwice":
                builder = line(inner=line(ask=self.ask_twice).compile())
            case "fanout":
                builder = self.fan_out()
            case "subheld":
                builder = line(inner=line(ask=ask, finish=self.blocks("after")).compile())
            case "beside":
                builder = abreast(ask=ask, prepare=self.blocks("before"))
            case "askfail":
                builder = line(ask=ask, charge=charge)
            case "insist":
                builder = line(ask=self.ask_until_yes)
            case "inbox":
                builder = line(ask=self.asks([INBOX_REQUEST]))
            case "user":
                builder = line(ask=self.ask_as_user)
            case "tasks":
                return self.tasks(list)
            case "tasksinturn":
                return self.tasks(iter)
            case "taskheld":
                return self.tasks(list, [QUESTION], "after")
            case "tools":
                return self.asking_tools()
            case "batch":
                return self.approval("batched")
            case "percall":
                return self.approval("per_call")
            case "deep":
                return self.deep()
            case "summary":
                return self.summary()
            case unknown:
                raise LookupError(f"no graph is called {unknown}")
        return builder.compile(self.saver)
