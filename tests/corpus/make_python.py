"""Build a corpus of real LangGraph checkpoint files together with their expected readings.

    python make_python.py OUT_DIR NAME

Writes NAME.sqlite, NAME-encrypted.sqlite and NAME-pickle.sqlite, each beside its
.expected.json. Needs Python 3.11+, langgraph, langgraph-checkpoint-sqlite, numpy, orjson and
pycryptodome; langchain and deepagents are optional. Scenarios that the installed versions
cannot run are listed under "skipped". Nothing here uses the network.

The keys of an expected file are described in README.md.
"""

import asyncio
import base64
import collections
import dataclasses
import datetime as dt
import enum
import importlib
import importlib.metadata
import inspect
import ipaddress
import json
import logging
import multiprocessing
import operator
import os
import re
import sqlite3
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NoReturn
from zoneinfo import ZoneInfo

import numpy as np
import orjson
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.errors import GraphInterrupt
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, SecretStr
from typing_extensions import TypedDict

os.environ["LANGSMITH_TRACING"] = "false"
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)

Status = Literal["idle", "busy", "interrupted", "error"]
Graph = Any  # The compiled graph's class moves between versions.
Json = dict[str, Any]

AES_KEY = "corpus-key-not-a-secret-32-bytes"
KILLED = 9
PACKAGES = (
    "langgraph",
    "langgraph-checkpoint",
    "langgraph-checkpoint-sqlite",
    "langchain-core",
    "langchain",
    "deepagents",
)


# ---------------------------------------------------------------------------------------------
# JSON rendering, as an Agent Server client would receive it
# ---------------------------------------------------------------------------------------------


def _plain(value: Any) -> Any:
    match value:
        case BaseModel():
            return value.model_dump()
        case Send():
            return {"node": value.node, "args": value.arg}
        case tuple() if hasattr(value, "_fields"):
            return dict(zip(value._fields, value, strict=True))
        case set() | frozenset() | collections.deque():
            return [*value]
        case bytes() | bytearray():
            return base64.standard_b64encode(value).decode("ascii")
        case Decimal():
            whole = value.is_finite() and int(value.as_tuple().exponent) >= 0
            return int(value) if whole else float(value)
        case dt.timedelta():
            return value.total_seconds()
        case dt.tzinfo():
            return value.tzname(None)
        case re.Pattern():
            return value.pattern
        case Path() | ipaddress.IPv4Address() | ipaddress.IPv6Network():
            return str(value)
    return None


def render(value: Any) -> Any:
    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
    return json.loads(orjson.dumps(value, default=_plain, option=options))


def interrupt_id(raised: Any) -> str | None:
    return getattr(raised, "id", None) or getattr(raised, "interrupt_id", None)


def render_interrupt(raised: Any) -> Json:
    rendered = {"id": interrupt_id(raised), "value": render(raised.value)}
    if schema := getattr(raised, "response_schema", None):
        rendered["response_schema"] = schema
    return rendered


# ---------------------------------------------------------------------------------------------
# Harness
# ---------------------------------------------------------------------------------------------


class Unsupported(Exception):
    """The installed packages lack something that a scenario needs."""


def need(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        raise Unsupported(f"no {module}.{name}") from None


def need_option(function: Callable[..., Any], option: str) -> None:
    if option not in inspect.signature(function).parameters:
        raise Unsupported(f"no `{option}` option")


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, check_same_thread=False)


def _run_until_killed(
    path: Path, build: Callable[[Any], Graph], given: Any, config: Json, options: Json
) -> None:
    build(SqliteSaver(connect(path))).invoke(given, config, **options)


class QuestionListener(BaseCallbackHandler):
    """Hears every interrupt that a run raises; old versions stream only the first."""

    def __init__(self, asked: list[Json]) -> None:
        self.asked = asked

    def on_chain_error(self, error: BaseException, **_: Any) -> None:
        if isinstance(error, GraphInterrupt):
            self.asked += map(render_interrupt, error.args[0])


class Thread:
    """Drives one thread and remembers how its last run really ended."""

    def __init__(self, path: Path, saver: Any, thread_id: str | int) -> None:
        self.path = path
        self.saver = saver
        self.config: Json = {"configurable": {"thread_id": thread_id}}
        self.graph: Graph = None
        self.status: Status = "idle"
        self.asked: list[Json] = []
        self.error: str | None = None
        self.doubts: list[tuple[str, tuple[str, ...]]] = []
        self.file_status: Status | None = None
        self.keep_history_values = False

    def use(self, builder: StateGraph, **options: Any) -> "Thread":
        self.graph = builder.compile(checkpointer=self.saver, **options)
        return self

    def run(self, given: Any, config: Json | None = None, **options: Any) -> "Thread":
        self.status, self.asked, self.error = "idle", [], None
        config = {**self.config, **(config or {}), "callbacks": [QuestionListener(self.asked)]}
        try:
            for update in self.graph.stream(given, config, stream_mode="updates", **options):
                if "__interrupt__" in update:
                    self.status = "interrupted"
                    self.asked += map(render_interrupt, update["__interrupt__"])
        except Exception as error:
            self.status, self.error = "error", repr(error)
        return self

    def start(self, config: Json | None = None, **options: Any) -> "Thread":
        return self.run({"log": ["in"]}, config, **options)

    def resume(self, answer: Any, **options: Any) -> "Thread":
        return self.run(Command(resume=answer), **options)

    def answer_for(self, question: Any, answer: Any) -> Json:
        """A resume map aimed at one question: by interrupt id, or by task id before 0.4."""
        for pending in self.graph.get_state(self.config).tasks:
            for raised in pending.interrupts:
                if raised.value == question:
                    return {interrupt_id(raised) or pending.id: answer}
        raise LookupError(question)

    def kill(self, build: Callable[[Any], Graph], given: Any, **options: Any) -> "Thread":
        """Run in a child process that exits abruptly inside a node (see `die`)."""
        child = multiprocessing.get_context("spawn").Process(
            target=_run_until_killed, args=(self.path, build, given, self.config, options)
        )
        child.start()
        child.join()
        assert child.exitcode == KILLED, child.exitcode
        self.graph = build(self.saver)
        self.status, self.asked, self.error = "busy", [], None
        return self

    def edit(self, values: Any, config: Json | None = None, **options: Any) -> "Thread":
        self.graph.update_state(config or self.config, values, **options)
        waiting = self.graph.get_state(self.config).next
        self.status, self.asked, self.error = "interrupted" if waiting else "idle", [], None
        return self

    def checkpoint_before(self, node: str) -> Json:
        history = list(self.graph.get_state_history(self.config))
        return next(state.config for state in history if node in state.next)

    def doubt(self, why: str, *fields: str, file_status: Status | None = None) -> "Thread":
        """Record that the file alone cannot yield these fields."""
        self.doubts.append((why, fields))
        self.file_status = file_status or self.file_status
        return self


@dataclasses.dataclass(frozen=True)
class Scenario:
    thread_id: str | int
    status: Status
    about: str
    play: Callable[[Thread], object]


class Suite(list[Scenario]):
    """`@suite(status)` registers a scenario; its docstring becomes "about"."""

    def __call__(self, status: Status, thread_id: str | int | None = None) -> Callable[..., Any]:
        def register(play: Callable[[Thread], object]) -> Callable[[Thread], object]:
            self.append(Scenario(thread_id or play.__name__, status, play.__doc__ or "", play))
            return play

        return register


def _doubt_unnamed_tasks(thread: Thread, checkpoint: Json, waiting: list[str]) -> None:
    """Checkpoints older than v3 do not record where a plain edge leads."""
    named = {key.rsplit(":", 1)[-1] for key in checkpoint["channel_values"] if ":" in key}
    named |= {send.node for send in checkpoint.get("pending_sends", ())}
    if checkpoint["v"] >= 3 or set(waiting) <= named | {START}:
        return
    why = "this version does not record where a plain edge leads"
    if thread.saver.get_tuple(thread.config).pending_writes:
        thread.doubt(why, "next", "tasks")
    else:
        thread.doubt(why, "status", "next", "tasks", file_status="idle")


def _is_stuck(thread: Thread, pending: Any) -> bool:
    still_asks = any(render_interrupt(raised) in thread.asked for raised in pending.interrupts)
    stopped_inside = bool(pending.interrupts) and thread.status in ("busy", "error")
    return still_asks or stopped_inside


def describe(thread: Thread, about: str) -> Json:
    state = thread.graph.get_state(thread.config)
    history = list(thread.graph.get_state_history(thread.config))
    checkpoint = thread.saver.get_tuple(thread.config).checkpoint
    values = render(state.values)
    stored = render(thread.graph.get_state(state.config).values)

    listed = [render_interrupt(raised) for each in state.tasks for raised in each.interrupts]
    pending = [raised for raised in listed if raised in thread.asked]
    assert all(raised in listed for raised in thread.asked), (listed, thread.asked)

    # Older versions drop a task from `next` as soon as it has stored any answer.
    stuck = collections.Counter(each.name for each in state.tasks if _is_stuck(thread, each))
    waiting = [*state.next, *(stuck - collections.Counter(state.next)).elements()]

    _doubt_unnamed_tasks(thread, checkpoint, waiting)
    if values != stored:
        thread.doubt("get_state folds finished tasks' writes in with the reducers", "values")

    entry: Json = {"about": about, "status": thread.status}
    if thread.doubts:
        entry["ambiguous"] = "; ".join(why for why, _ in thread.doubts)
        entry["ambiguous_fields"] = sorted({f for _, fields in thread.doubts for f in fields})
    if thread.file_status not in (None, thread.status):
        entry["file_status"] = thread.file_status
    entry |= {
        "checkpoint_id": state.config["configurable"]["checkpoint_id"],
        "values": values,
        "next": waiting,
        "interrupts": pending,
        "error": thread.error,
        "history": [past.config["configurable"]["checkpoint_id"] for past in history],
        "history_next": [list(past.next) for past in history],
        "tasks": [{"id": each.id, "name": each.name} for each in state.tasks],
        "metadata": render({k: v for k, v in state.metadata.items() if k != "writes"}),
    }
    if values != stored:
        entry["checkpoint_values"] = stored
    if isinstance(stored, dict) and isinstance(thread.graph.stream_channels, list):
        mentioned = {*checkpoint["channel_versions"], *checkpoint["channel_values"]}
        if unwritten := sorted(set(stored) - mentioned):
            entry["unwritten_keys"] = unwritten
    if thread.keep_history_values:
        entry["history_values"] = [render(past.values) for past in history]
    said = {"next": list(state.next), "interrupts": listed}
    if misleading := {key: value for key, value in said.items() if value != entry[key]}:
        entry["get_state_misleads"] = misleading
    return entry


def installed_versions() -> dict[str, str]:
    found = {dist.name: dist.version for dist in importlib.metadata.distributions()}
    return {package: found[package] for package in PACKAGES if package in found}


def write_corpus(out_dir: Path, name: str, suite: Suite, serde: Any = None, **extra: Any) -> None:
    path = out_dir / f"{name}.sqlite"
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    threads: Json = {}
    skipped: dict[str, str] = {}
    with closing(connect(path)) as connection:
        saver = SqliteSaver(connection, serde=serde)
        saver.setup()
        for scenario in suite:
            key = str(scenario.thread_id)
            thread = Thread(path, saver, scenario.thread_id)
            try:
                scenario.play(thread)
            except Unsupported as reason:
                skipped[key] = str(reason)
                for table in ("checkpoints", "writes"):
                    connection.execute(f"DELETE FROM {table} WHERE thread_id = ?", (key,))
                connection.commit()
                continue
            assert thread.status == scenario.status, (key, thread.status, thread.error)
            threads[key] = describe(thread, scenario.about)
        connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    expected = {"writer": installed_versions(), **extra, "skipped": skipped, "threads": threads}
    text = json.dumps(expected, indent=1, ensure_ascii=False)
    (out_dir / f"{name}.expected.json").write_text(text + "\n", encoding="utf-8")
    print(f"{path.name}: {len(threads)} threads, {len(skipped)} skipped, {path.stat().st_size} B")


# ---------------------------------------------------------------------------------------------
# Building blocks
# ---------------------------------------------------------------------------------------------


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    note: Any


Node = Callable[..., Any]


def say(word: str) -> Node:
    return lambda _: {"log": [word]}


def ask(*questions: Any) -> Node:
    return lambda _: {"log": [f"got {interrupt(question)}" for question in questions]}


def fail(_: Any) -> NoReturn:
    time.sleep(0.1)  # Lets parallel branches finish first.
    raise ValueError("card declined: it's over the limit")


def fail_once(then: Node) -> Node:
    attempts = iter([fail])
    return lambda state: next(attempts, then)(state)


def die(_: Any = None) -> NoReturn:
    time.sleep(0.6)  # Lets background saves land, as they would during a slow node.
    os._exit(KILLED)


def ask_then(then: Node, question: Any = "go on?") -> Node:
    def node(state: Any) -> Any:
        interrupt(question)
        return then(state)

    return node


def chain(schema: Any = State, /, **nodes: Any) -> StateGraph:
    builder = StateGraph(schema)
    previous = START
    for name, node in nodes.items():
        builder.add_node(name, node)
        builder.add_edge(previous, name)
        previous = name
    return builder


def parallel(schema: Any = State, /, **nodes: Any) -> StateGraph:
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node)
        builder.add_edge(START, name)
    return builder


def fan_out(work: Node, items: Sequence[Any]) -> StateGraph:
    builder = chain(plan=say("plan"))
    builder.add_node("work", work)
    builder.add_conditional_edges("plan", lambda _: [Send("work", {"note": i}) for i in items])
    return builder


class ScriptedModel(BaseChatModel):
    """Picks its reply by how many AI messages it is shown, so it keeps no state."""

    replies: list[AIMessage]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        turn = sum(isinstance(message, AIMessage) for message in messages)
        reply = self.replies[turn].model_copy(deep=True)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def calls(name: str, /, **args: Any) -> AIMessage:
    call_id = f"call-{uuid.uuid4().hex[:8]}"
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": call_id}])


@tool
def refund(order: int) -> str:
    """Refund an order."""
    return f"order {order} refunded"


def refund_model() -> ScriptedModel:
    done = AIMessage(
        [{"type": "text", "text": "Refunded."}],
        usage_metadata={"input_tokens": 12, "output_tokens": 3, "total_tokens": 15},
        response_metadata={"model_name": "scripted", "finish_reason": "stop"},
    )
    return ScriptedModel(replies=[calls("refund", order=7), done, AIMessage("Any time.")])


def user(text: str) -> Json:
    return {"messages": [{"role": "user", "content": text}]}


NO_END_MARK = "a live run, a dead process and a static breakpoint leave the same rows"
NO_TRACE = "the run that is under way has written nothing yet"

suite = Suite()


# ---------------------------------------------------------------------------------------------
# Finished runs
# ---------------------------------------------------------------------------------------------


@suite("idle")
def chat_with_tools(t: Thread) -> None:
    """Two finished chat turns, the first with a tool call."""
    model = refund_model()
    builder = chain(MessagesState, agent=lambda s: {"messages": [model.invoke(s["messages"])]})
    builder.add_node("tools", ToolNode([refund]))
    builder.add_conditional_edges("agent", tools_condition)
    builder.add_edge("tools", "agent")
    t.use(builder).run(user("Refund order 7")).run(user("Thanks"))


@suite("idle")
def node_without_output(t: Thread) -> None:
    """The last node returns nothing."""
    t.use(chain(a=say("a"), b=lambda _: None)).start()


@suite("idle")
def reducer_key_never_written(t: Thread) -> None:
    """A reducer key that nothing wrote, which get_state shows as an empty list."""
    t.use(chain(a=lambda _: {"note": "done"})).run({"note": "in"})


class ModeState(TypedDict, total=False):
    mode: str
    status: str
    _scratch: int


@suite("idle")
def state_with_mode(t: Thread) -> None:
    """State keys named mode, status and _scratch."""
    builder = chain(ModeState, a=lambda _: {"mode": "plan", "status": "error", "_scratch": 1})
    t.use(builder).run({"mode": "chat"})


class ModelState(BaseModel):
    topic: str
    count: int = 0
    untouched: str = "default"


@suite("idle")
def pydantic_state(t: Thread) -> None:
    """A pydantic model as both the state schema and the input."""
    t.use(chain(ModelState, a=lambda s: {"count": s.count + 1})).run(ModelState(topic="tea"))


@suite("idle")
def run_metadata(t: Thread) -> None:
    """Scalar and nested keys passed in both `metadata` and `configurable`."""
    configurable = {"user_id": "u-1", "retries": 3, "nested": {"a": 1}, "__hidden": "x"}
    metadata = {"graph_id": "billing", "urgent": True, "score": 0.5, "labels": ["a"]}
    config = {"configurable": t.config["configurable"] | configurable, "metadata": metadata}
    t.use(chain(a=say("a"))).start(config)


def _odd_id(t: Thread) -> None:
    """An unusual thread id."""
    t.use(chain(a=ask("ok?"))).start()


for _thread_id in (42, "team/7/run", "with space & ?#%", "ünï-线程-🧵"):
    suite("interrupted", _thread_id)(_odd_id)


# ---------------------------------------------------------------------------------------------
# Interrupts
# ---------------------------------------------------------------------------------------------


@suite("interrupted")
def interrupt_single(t: Thread) -> None:
    """One interrupt() with a structured value."""
    t.use(chain(a=say("a"), b=ask({"question": "Pay?", "amount": 12.5}), c=say("c"))).start()


@suite("interrupted")
def interrupt_null_value(t: Thread) -> None:
    """interrupt(None)."""
    t.use(chain(a=ask(None))).start()


@suite("interrupted")
def interrupt_with_schema(t: Thread) -> None:
    """An interrupt that carries a JSON Schema for its answer."""
    need_option(interrupt, "response_schema")
    t.use(chain(a=lambda _: {"note": interrupt("How many?", response_schema=int)})).start()


@suite("idle")
def interrupt_resumed(t: Thread) -> None:
    """Interrupted, answered and run to the end."""
    t.use(chain(a=say("a"), b=ask("ok?"), c=say("c"))).start().resume("yes")


@suite("interrupted")
def interrupt_second_in_node(t: Thread) -> None:
    """Two interrupts in one node: the first answered, the second pending."""
    t.use(chain(a=ask("name?", "age?"))).start().resume("Ada")


@suite("interrupted")
def interrupt_parallel(t: Thread) -> None:
    """Two parallel nodes, both interrupted."""
    t.use(parallel(left=ask("left?"), right=ask("right?"))).start()


@suite("interrupted")
def interrupt_parallel_one_answered(t: Thread) -> None:
    """Two parallel interrupts, of which only the left one was answered."""
    t.use(parallel(left=ask("left?"), right=ask("right?"))).start()
    t.resume(t.answer_for("left?", "yes"))


@suite("interrupted")
def interrupt_parallel_one_answered_silently(t: Thread) -> None:
    """As above, but the answered node returns nothing."""
    t.use(parallel(left=ask_then(lambda _: None, "left?"), right=ask("right?"))).start()
    t.resume(t.answer_for("left?", "yes"))
    rows = t.saver.get_tuple(t.config).pending_writes
    if all(channel in ("__interrupt__", "__resume__") for _, channel, _ in rows):
        t.doubt("this version stores no mark that the answered node finished", "next", "interrupts")


@suite("interrupted")
def interrupt_beside_finished_branch(t: Thread) -> None:
    """One parallel branch finished and the other is interrupted."""
    t.use(parallel(done=lambda _: {"log": ["done"], "note": 1}, waits=ask("ok?"))).start()


@suite("interrupted")
def interrupt_in_subgraph(t: Thread) -> None:
    """An interrupt inside a subgraph."""
    t.use(chain(a=say("a"), child=chain(x=say("x"), y=ask("inner?")).compile())).start()


@suite("interrupted")
def interrupt_in_deep_subgraph(t: Thread) -> None:
    """An interrupt two subgraphs down."""
    child = chain(x=say("x"), grandchild=chain(y=ask("deep?")).compile()).compile()
    t.use(chain(child=child)).start()


@suite("interrupted")
def interrupt_second_in_subgraph(t: Thread) -> None:
    """A subgraph's first node was answered and its second node now asks."""
    t.use(chain(child=chain(x=ask("first?"), y=ask("second?")).compile())).start().resume("one")


@suite("idle")
def subgraph_resumed(t: Thread) -> None:
    """A subgraph interrupt, answered and run to the end."""
    t.use(chain(child=chain(x=ask("inner?")).compile(), b=say("b"))).start().resume("yes")


@suite("idle")
def interrupt_abandoned(t: Thread) -> None:
    """An interrupt left behind by new input, whose run finished."""
    builder = chain(a=lambda s: {"note": s["log"][-1] == "skip" or interrupt("ok?")})
    t.use(builder).start().run({"log": ["skip"]})


@suite("interrupted")
def static_before(t: Thread) -> None:
    """Stopped by interrupt_before."""
    t.use(chain(a=say("a"), b=say("b")), interrupt_before=["b"]).start()
    t.doubt(NO_END_MARK, "status", file_status="busy")


@suite("interrupted")
def static_after(t: Thread) -> None:
    """Stopped by interrupt_after."""
    t.use(chain(a=say("a"), b=say("b")), interrupt_after=["a"]).start()
    t.doubt(NO_END_MARK, "status", file_status="busy")


@suite("idle")
def static_resumed(t: Thread) -> None:
    """Stopped by interrupt_before, then continued to the end."""
    t.use(chain(a=say("a"), b=say("b")), interrupt_before=["b"]).start().run(None)


# ---------------------------------------------------------------------------------------------
# Errors
# ---------------------------------------------------------------------------------------------


@suite("error")
def error_in_node(t: Thread) -> None:
    """A node raised."""
    t.use(chain(a=say("a"), b=fail)).start()


@suite("idle")
def error_then_retry(t: Thread) -> None:
    """A node raised, and a second run finished."""
    t.use(chain(a=say("a"), b=fail_once(say("b")))).start().run(None)


@suite("interrupted")
def error_then_interrupt(t: Thread) -> None:
    """A node raised, then interrupted on retry: its error row is stale."""
    t.use(chain(a=fail_once(ask("ok?")))).start().run(None)


@suite("error")
def error_after_resume(t: Thread) -> None:
    """A node was answered and then raised: its interrupt row is stale."""
    t.use(chain(a=ask_then(fail))).start().resume("yes")


@suite("error")
def error_in_subgraph(t: Thread) -> None:
    """A node inside a subgraph raised."""
    t.use(chain(child=chain(x=say("x"), y=fail).compile())).start()


@suite("error")
def error_beside_finished_branch(t: Thread) -> None:
    """One parallel branch finished and the other raised."""
    t.use(parallel(done=say("done"), broken=fail)).start()


@suite("error")
def error_beside_interrupt(t: Thread) -> None:
    """One parallel branch is interrupted and the other raised."""
    t.use(parallel(waits=ask("ok?"), broken=fail)).start()


@suite("error")
def error_in_router(t: Thread) -> None:
    """A node returned, then its conditional edge raised."""
    t.use(chain(a=say("a")).add_conditional_edges("a", fail)).start()


@suite("error")
def error_conflicting_writes(t: Thread) -> None:
    """Two parallel nodes wrote the same plain key, so the step could not be applied."""
    t.use(parallel(a=lambda _: {"note": 1}, b=lambda _: {"note": 2})).start()
    # get_state raises the same error here, so it is asked through a tolerant twin graph.
    t.use(parallel(TolerantState, a=say("a"), b=say("b")))
    t.doubt("the error was raised between nodes", "status", "error", file_status="busy")


class TolerantState(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    note: Annotated[Any, lambda _, new: new]


@suite("idle")
def error_handled(t: Thread) -> None:
    """A node raised and its error handler finished the run."""
    need_option(StateGraph.add_node, "error_handler")
    builder = chain().add_node("a", fail_once(say("a")), error_handler=say("handled"))
    t.use(builder.add_edge(START, "a")).start()


@suite("error")
def recursion_limit(t: Thread) -> None:
    """A loop hit the recursion limit."""
    t.use(chain(a=say("a")).add_conditional_edges("a", lambda _: "a")).start({"recursion_limit": 3})
    t.doubt("the error was raised between nodes", "status", "error", file_status="busy")


def cancel(t: Thread, shape: Callable[[Any], StateGraph]) -> None:
    """Cancel an async run once the slow node handed to `shape` has started."""

    async def main() -> None:
        started = asyncio.Event()

        async def slow(_: Any) -> None:
            started.set()
            await asyncio.sleep(60)

        async with AsyncSqliteSaver.from_conn_string(str(t.path)) as saver:
            graph: Graph = shape(slow).compile(checkpointer=saver)
            run = asyncio.create_task(graph.ainvoke({"log": ["in"]}, t.config))
            await started.wait()
            await asyncio.sleep(0.2)
            run.cancel()
            (outcome,) = await asyncio.gather(run, return_exceptions=True)
            await asyncio.sleep(0.2)
        t.use(shape(slow))
        t.status, t.error = "error", repr(outcome)

    asyncio.run(main())
    errors = [each.error for each in t.graph.get_state(t.config).tasks if each.error]
    if errors:
        t.error = errors[0]
    else:
        t.doubt("the cancellation was not recorded", "status", "error", file_status="busy")


@suite("error")
def cancelled(t: Thread) -> None:
    """An async run cancelled inside its only running node."""
    cancel(t, lambda slow: chain(a=say("a"), b=slow))


@suite("error")
def cancelled_parallel(t: Thread) -> None:
    """An async run cancelled inside two parallel nodes."""
    cancel(t, lambda slow: parallel(a=slow, b=slow))


# ---------------------------------------------------------------------------------------------
# Runs frozen mid-node. The rows are those that a reader sees while the node is running.
# ---------------------------------------------------------------------------------------------


def _dies(saver: Any) -> Graph:
    return chain(a=say("a"), b=die).compile(checkpointer=saver)


def _dies_after_answer(saver: Any) -> Graph:
    return chain(a=ask_then(die)).compile(checkpointer=saver)


def _dies_after_two_answers(saver: Any) -> Graph:
    return chain(a=ask_then(ask_then(die, "really?"))).compile(checkpointer=saver)


def _dies_later_in_subgraph(saver: Any) -> Graph:
    return chain(child=chain(x=ask("go on?"), y=die).compile()).compile(checkpointer=saver)


def _dies_beside_interrupt(saver: Any) -> Graph:
    return parallel(waits=ask("ok?"), slow=die).compile(checkpointer=saver)


@suite("busy")
def killed_mid_node(t: Thread) -> None:
    """The process exited inside the second node."""
    t.kill(_dies, {"log": ["in"]}).doubt(NO_END_MARK, "status", file_status="busy")


@suite("busy")
def killed_after_resume(t: Thread) -> None:
    """Answered with Command(resume=value); the process exited inside the resumed node."""
    t.graph = _dies_after_answer(t.saver)
    t.start().kill(_dies_after_answer, Command(resume="yes"))


@suite("busy")
def killed_after_second_resume(t: Thread) -> None:
    """Answered twice with the same value; the process exited after the second answer."""
    t.graph = _dies_after_two_answers(t.saver)
    t.start().resume("yes").kill(_dies_after_two_answers, Command(resume="yes"))


@suite("busy")
def killed_after_resume_by_id(t: Thread) -> None:
    """Answered with Command(resume={id: value}); the process exited inside the resumed node."""
    t.graph = _dies_after_answer(t.saver)
    t.start().kill(_dies_after_answer, Command(resume=t.answer_for("go on?", "yes")))
    if len({task_id for task_id, _, _ in t.saver.get_tuple(t.config).pending_writes}) == 1:
        why = "an answer given by id leaves rows that also fit an open question"
        t.doubt(why, "status", "interrupts", file_status="interrupted")


@suite("busy")
def killed_after_resume_in_subgraph(t: Thread) -> None:
    """A subgraph was answered by id and moved on; the process exited in its next node."""
    t.graph = _dies_later_in_subgraph(t.saver)
    if t.start().asked[0]["id"] is None:
        raise Unsupported("no interrupt ids")
    t.kill(_dies_later_in_subgraph, Command(resume=t.answer_for("go on?", "yes")))


@suite("busy")
def killed_during_retry(t: Thread) -> None:
    """A node raised; the process exited inside the retry."""
    t.use(chain(a=say("a"), b=fail)).start().kill(_dies, None)
    t.doubt(NO_TRACE, "status", "error", file_status="error")


@suite("busy")
def killed_beside_interrupt(t: Thread) -> None:
    """One parallel branch is interrupted; the process exited inside the other."""
    t.kill(_dies_beside_interrupt, {"log": ["in"]})
    tasks = t.graph.get_state(t.config).tasks
    t.asked = [render_interrupt(raised) for each in tasks for raised in each.interrupts]


# ---------------------------------------------------------------------------------------------
# Control flow
# ---------------------------------------------------------------------------------------------


@suite("interrupted")
def send_not_started(t: Thread) -> None:
    """Three Send tasks held at a static breakpoint."""
    t.use(fan_out(say("work"), [1, 2, 3]), interrupt_before=["work"]).start()
    t.doubt(NO_END_MARK, "status", file_status="busy")


@suite("interrupted")
def send_partly_done(t: Thread) -> None:
    """Three Send tasks: the middle one finished and the others are interrupted."""

    def work(state: State) -> Json:
        return {"log": ["two" if state["note"] == 2 else interrupt(f"item {state['note']}?")]}

    t.use(fan_out(work, [1, 2, 3])).start()


@suite("interrupted")
def command_goto(t: Thread) -> None:
    """Command(goto=...) jumped to a node that is now interrupted."""
    builder = chain(a=lambda _: Command(goto="target", update={"log": ["jump"]}))
    t.use(builder.add_node("target", ask("here?"))).start()


def _join(slow: Node, merge: Node) -> StateGraph:
    builder = parallel(quick=say("quick"), first=say("first"))
    builder.add_node("slow", slow).add_edge("first", "slow")
    return builder.add_node("merge", merge).add_edge(["quick", "slow"], "merge")


@suite("interrupted")
def join_half(t: Thread) -> None:
    """A join with one of its two sources done."""
    t.use(_join(ask("slow?"), say("merge"))).start()


@suite("interrupted")
def join_full(t: Thread) -> None:
    """A join with both sources done, whose target is interrupted."""
    t.use(_join(say("slow"), ask("merge?"))).start()


@suite("idle")
def join_finished(t: Thread) -> None:
    """A join run to the end."""
    t.use(_join(say("slow"), say("merge"))).start()


@suite("idle")
def join_never_satisfied(t: Thread) -> None:
    """The run ended with a join still half filled."""
    builder = chain(a=say("a")).add_node("never", say("never")).add_node("merge", say("merge"))
    builder.add_conditional_edges("a", lambda _: [], ["never"])
    t.use(builder.add_edge(["a", "never"], "merge")).start()


def _deferred(slow: Node, last: Node) -> StateGraph:
    need_option(StateGraph.add_node, "defer")
    builder = chain(a=say("a"), slow=slow)
    return builder.add_node("last", last, defer=True).add_edge("a", "last")


@suite("interrupted")
def deferred_waiting(t: Thread) -> None:
    """A deferred node is queued but not yet due."""
    t.use(_deferred(ask("slow?"), say("last"))).start()


@suite("interrupted")
def deferred_due(t: Thread) -> None:
    """A deferred node became due and is interrupted."""
    t.use(_deferred(say("slow"), ask("last?"))).start()


@suite("idle")
def deferred_finished(t: Thread) -> None:
    """A deferred node run to the end."""
    t.use(_deferred(say("slow"), say("last"))).start()


# ---------------------------------------------------------------------------------------------
# Functional API
# ---------------------------------------------------------------------------------------------


def functional(t: Thread, ask_in_task: bool) -> Thread:
    @task
    def draft(topic: str) -> str:
        return f"draft on {topic}"

    @task
    def review(text: str) -> Any:
        return interrupt({"review": text})

    @entrypoint(checkpointer=t.saver)
    def workflow(topic: str) -> Json:
        text = draft(topic).result()
        verdict = review(text).result() if ask_in_task else interrupt({"review": text})
        return {"text": text, "verdict": verdict}

    t.graph = workflow
    return t


def doubt_entrypoint_name(t: Thread) -> None:
    columns = [row[1] for row in t.saver.conn.execute("PRAGMA table_info(writes)")]
    if "task_path" not in columns:
        t.doubt("the entrypoint's name may not be stored until it finishes", "next", "tasks")


@suite("interrupted")
def functional_interrupt(t: Thread) -> None:
    """An @entrypoint interrupted after one @task finished."""
    doubt_entrypoint_name(functional(t, ask_in_task=False).run("tea"))


@suite("interrupted")
def functional_interrupt_in_task(t: Thread) -> None:
    """An interrupt raised inside a @task."""
    doubt_entrypoint_name(functional(t, ask_in_task=True).run("tea"))


@suite("idle")
def functional_finished(t: Thread) -> None:
    """An @entrypoint answered and run to the end."""
    functional(t, ask_in_task=True).run("tea").resume("approved")


# ---------------------------------------------------------------------------------------------
# Edits, forks and durability
# ---------------------------------------------------------------------------------------------


@suite("idle")
def update_state_finished(t: Thread) -> None:
    """update_state on a finished thread."""
    t.use(chain(a=say("a"))).start().edit({"note": "edited"})


@suite("interrupted")
def update_state_while_interrupted(t: Thread) -> None:
    """update_state on an interrupted thread: the node is still due but its question is gone."""
    t.use(chain(a=say("a"), b=ask("ok?"))).start().edit({"note": "edited"}, as_node="a")


@suite("idle")
def fork_finished(t: Thread) -> None:
    """An old checkpoint edited and run to the end, giving two branches."""
    t.use(chain(a=say("a"), b=say("b"), c=say("c"))).start()
    t.edit({"log": ["fork"]}, t.checkpoint_before("b")).run(None)


@suite("idle")
def replay_finished(t: Thread) -> None:
    """An old checkpoint replayed to the end without an edit."""
    t.use(chain(a=say("a"), b=say("b"), c=say("c"))).start()
    t.run(None, t.checkpoint_before("b"))


def durable(t: Thread, mode: str, last: Node) -> Thread:
    t.use(chain(a=say("a"), b=say("b"), c=last))
    need_option(t.graph.stream, "durability")
    return t.start(durability=mode)


@suite("interrupted")
def durability_sync(t: Thread) -> None:
    """Interrupted under durability="sync"."""
    durable(t, "sync", ask("ok?"))


@suite("interrupted")
def durability_async(t: Thread) -> None:
    """Interrupted under durability="async"."""
    durable(t, "async", ask("ok?"))


@suite("interrupted")
def durability_exit(t: Thread) -> None:
    """Interrupted under durability="exit"."""
    durable(t, "exit", ask("ok?"))


@suite("interrupted")
def durability_exit_second_question(t: Thread) -> None:
    """Under durability="exit", one question answered and a second pending."""
    durable(t, "exit", ask("name?", "age?")).resume("Ada", durability="exit")


@suite("error")
def durability_exit_error(t: Thread) -> None:
    """A node raised under durability="exit"."""
    durable(t, "exit", fail)


@suite("busy")
def durability_exit_killed(t: Thread) -> None:
    """A second run under durability="exit" whose process exited mid-node."""
    t.use(chain(a=say("a"), b=say("b")))
    need_option(t.graph.stream, "durability")
    t.start(durability="exit").kill(_dies, {"log": ["again"]}, durability="exit")
    t.doubt(NO_TRACE, "status", file_status="idle")


# ---------------------------------------------------------------------------------------------
# Prebuilt agents
# ---------------------------------------------------------------------------------------------

APPROVE = {"decisions": [{"type": "approve"}]}


def reviewed_agent(t: Thread, model: ScriptedModel) -> Thread:
    review = need("langchain.agents.middleware", "HumanInTheLoopMiddleware")
    t.graph = need("langchain.agents", "create_agent")(
        model, [refund], middleware=[review({"refund": True})], checkpointer=t.saver
    )
    return t


@suite("interrupted")
def agent_review_pending(t: Thread) -> None:
    """create_agent with HumanInTheLoopMiddleware, waiting for a decision."""
    reviewed_agent(t, refund_model()).run(user("Refund order 7"))


@suite("idle")
def agent_review_approved(t: Thread) -> None:
    """create_agent with HumanInTheLoopMiddleware, approved and finished."""
    reviewed_agent(t, refund_model()).run(user("Refund order 7")).resume(APPROVE)


def deep_agent(t: Thread, replies: list[AIMessage], **options: Any) -> Thread:
    create = need("deepagents", "create_deep_agent")
    t.graph = create(ScriptedModel(replies=replies), [refund], checkpointer=t.saver, **options)
    return t


@suite("idle")
def deep_agent_finished(t: Thread) -> None:
    """A deepagents thread that wrote two files over two turns."""
    replies = [
        calls("write_file", file_path="/plan.md", content="step one"),
        AIMessage("Planned."),
        calls("write_file", file_path="/report.md", content="all done"),
        AIMessage("Reported."),
    ]
    deep_agent(t, replies).run(user("Plan it")).run({"messages": [("user", "Report")]})


@suite("interrupted")
def deep_agent_review_pending(t: Thread) -> None:
    """A deepagents thread waiting for a tool call to be approved."""
    deep_agent(t, refund_model().replies, interrupt_on={"refund": True})
    t.run({"messages": "Refund order 7"})


# ---------------------------------------------------------------------------------------------
# DeltaChannel
# ---------------------------------------------------------------------------------------------


def delta_state(key: str, kind: type, step: Callable[[Any, Any], Any], every: int = 1000) -> Any:
    channel = need("langgraph.channels.delta", "DeltaChannel")(
        lambda value, writes: reduce(step, writes, value), snapshot_frequency=every
    )
    return TypedDict("DeltaState", {key: Annotated[kind, channel]})  # type: ignore[operator]


def post(*messages: Any) -> Node:
    return lambda _: {"messages": list(messages)}


def ai(message_id: str, text: str = "") -> AIMessage:
    return AIMessage(text or f"reply {message_id}", id=message_id)


def human(message_id: str) -> Json:
    return {"messages": [HumanMessage(f"question {message_id}", id=message_id)]}


def delta_chat(t: Thread, every: int = 1000, /, **nodes: Node) -> Thread:
    t.keep_history_values = True
    return t.use(chain(delta_state("messages", list, add_messages, every), **nodes))


def _echo(state: Json) -> Json:
    return {"messages": [ai(f"a{len(state['messages'])}")]}


@suite("idle")
def delta_messages(t: Thread) -> None:
    """Delta messages over two turns, with no snapshot."""
    delta_chat(t, a=_echo).run(human("h1")).run(human("h2"))


@suite("idle")
def delta_messages_snapshots(t: Thread) -> None:
    """Delta messages with a snapshot every third update, and writes after the last one."""
    delta_chat(t, 3, a=_echo, b=_echo, c=_echo).run(human("h1")).run(human("h2"))


@suite("idle")
def delta_remove_and_replace(t: Thread) -> None:
    """Delta messages where one is replaced by id and another removed."""
    first, second = post(ai("a1"), ai("a2")), post(ai("a1", "rewritten"), RemoveMessage(id="h1"))
    delta_chat(t, a=first, b=second).run(human("h1"))


@suite("idle")
def delta_remove_after_snapshot(t: Thread) -> None:
    """Delta messages where a snapshot's contents are replaced and removed afterwards."""
    last = post(ai("a1", "rewritten"), RemoveMessage(id="h1"))
    delta_chat(t, 3, a=post(ai("a1")), b=post(ai("a2")), c=last).run(human("h1"))


@suite("idle")
def delta_remove_all(t: Thread) -> None:
    """Delta messages cleared with the remove-all marker."""
    clear = post(RemoveMessage(id="__remove_all__"), ai("summary"))
    delta_chat(t, a=post(ai("a1")), b=clear).run(human("h1"))


@suite("idle")
def delta_overwrite(t: Thread) -> None:
    """Delta messages replaced with Overwrite, then appended to."""
    overwrite = need("langgraph.types", "Overwrite")([ai("fresh")])
    delta_chat(t, a=post(ai("a1")), b=lambda _: {"messages": overwrite}, c=_echo).run(human("h1"))


@suite("interrupted")
def delta_interrupted(t: Thread) -> None:
    """Delta messages on an interrupted thread."""
    delta_chat(t, a=_echo, b=ask_then(_echo)).run(human("h1"))


@suite("idle")
def delta_parallel(t: Thread) -> None:
    """Four parallel nodes write delta messages in one step, so replay order matters."""
    schema = delta_state("messages", list, add_messages)
    t.use(parallel(schema, **{name: post(ai(name)) for name in "abcd"})).run(human("h1"))


@suite("idle")
def delta_fork(t: Thread) -> None:
    """Delta messages forked by an edit of an old checkpoint."""
    delta_chat(t, a=post(ai("a1")), b=_echo).run(human("h1"))
    t.edit({"messages": [ai("edit")]}, t.checkpoint_before("b"), as_node="a").run(None)


@suite("idle")
def delta_durability_exit(t: Thread) -> None:
    """Delta messages over two turns under durability="exit"."""
    delta_chat(t, a=_echo, b=_echo).run(human("h1"), durability="exit")
    t.run(human("h2"), durability="exit")


@suite("idle")
def delta_custom_reducer(t: Thread) -> None:
    """A delta channel whose reducer keeps only the two largest numbers."""
    schema = delta_state("top", list, lambda kept, new: sorted(kept + new)[-2:])
    t.use(chain(schema, a=lambda _: {"top": [9, 1]}, b=lambda _: {"top": [5]})).run({"top": [3]})
    t.doubt("the reducer is code and is not stored", "values")


# ---------------------------------------------------------------------------------------------
# Values
# ---------------------------------------------------------------------------------------------


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Point(NamedTuple):
    x: int
    y: float


@dataclasses.dataclass
class Parcel:
    weight: Decimal
    corner: Point


class Customer(BaseModel):
    name: str
    since: dt.date


class Order(BaseModel):
    customer: Customer
    colour: Colour
    placed: dt.datetime


def holding(t: Thread, value: Any, **later: Node) -> Thread:
    t.use(chain(a=lambda _: {"note": value}, **later)).start()
    if t.error and re.search("serializable|surrogates", t.error):
        raise Unsupported("the serializer rejects this value")
    return t


@suite("idle")
def values_objects(t: Thread) -> None:
    """Pydantic models, a dataclass, enums, a namedtuple and collections."""
    customer = Customer(name="Ada", since=dt.date(2020, 2, 29))
    placed = dt.datetime(2024, 5, 6, 7, 8, 9, tzinfo=dt.UTC)
    value = {
        "pydantic": Order(customer=customer, colour=Colour.RED, placed=placed),
        "dataclass": Parcel(Decimal("1.25"), Point(1, 2.5)),
        "enum": Colour.RED,
        "int_enum": Level.HIGH,
        "namedtuple": Point(3, 4.0),
        "tuple": (1, "two", None),
        "set": {1, 2, 3},
        "frozenset": frozenset({4}),
        "deque": collections.deque([5, 6]),
        "exception": KeyError("missing"),
    }
    holding(t, value)


@suite("idle")
def values_time(t: Thread) -> None:
    """Dates, times, durations and time zones."""
    india = dt.timezone(dt.timedelta(hours=5, minutes=30))
    value = {
        "utc": dt.datetime(2024, 5, 6, 7, 8, 9, 120000, tzinfo=dt.UTC),
        "offset": dt.datetime(2024, 5, 6, 7, 8, 9, tzinfo=india),
        "zoned": dt.datetime(2024, 1, 6, 7, 8, 9, tzinfo=ZoneInfo("Europe/Paris")),
        "naive": dt.datetime(2024, 5, 6),
        "date": dt.date(2024, 5, 6),
        "time": dt.time(7, 8, 9, 10),
        "timedelta": dt.timedelta(days=1, seconds=2, microseconds=500000),
        "timezone": india,
        "timezone_utc": dt.UTC,
        "zoneinfo": ZoneInfo("Europe/Paris"),
    }
    holding(t, value)


@suite("idle")
def values_scalars(t: Thread) -> None:
    """Numbers at the edges, bytes, ids, paths, unicode and non-string keys."""
    value = {
        "decimal": [Decimal("19.99"), Decimal("7"), Decimal("1E+3")],
        "uuid": uuid.UUID("12345678-1234-5678-1234-567812345678"),
        "bytes": b"\x00\xff\xfe binary",
        "path": [Path("reports/q1.txt"), Path("/data/q2.txt")],
        "address": ipaddress.IPv4Address("192.0.2.1"),
        "network": ipaddress.IPv6Network("2001:db8::/32"),
        "pattern": re.compile(r"^a\d+$"),
        "floats": [float("nan"), float("inf"), -0.0, 1e300, 0.1],
        "ints": [2**53 + 1, 2**63 - 1, 2**64 - 1, -(2**63)],
        "keys": {2: "int", 1.5: "float", None: "none", False: "bool"},
        "unicode": 'é 漢字 🧵 \u202e "quoted" </script>\n',
    }
    holding(t, value)


@suite("idle")
def values_secret(t: Thread) -> None:
    """A SecretStr, which the file holds in clear text and the rendering hides."""
    holding(t, {"token": SecretStr("clear-text-in-the-file")})


@suite("idle")
def values_bare_bytes(t: Thread) -> None:
    """A write that is just bytes, which gets its own type tag."""
    holding(t, b"\x89PNG\r\n")


@suite("idle")
def values_numpy(t: Thread) -> None:
    """NumPy arrays of several types and shapes."""
    value = {
        "matrix": np.arange(6, dtype="<i4").reshape(2, 3),
        "float64": np.array([0.5, np.nan]),
        "float32": np.array([0.1, 2.0], dtype="<f4"),
        "bool": np.array([True, False]),
    }
    holding(t, value)


@suite("idle")
def values_lone_surrogate(t: Thread) -> None:
    """Text with a lone surrogate, which makes older serializers fall back to JSON."""
    value = {
        "text": "cut \ud83d emoji",
        "when": dt.datetime(2024, 5, 6, tzinfo=dt.UTC),
        "id": uuid.UUID(int=1),
        "set": {1},
        "message": ai("a1"),
    }
    holding(t, value)
    kind = "SELECT type FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id DESC"
    if t.saver.conn.execute(kind, ("values_lone_surrogate",)).fetchone() == ("json",):
        t.doubt("the JSON form leaves out a message's default fields", "values")


# ---------------------------------------------------------------------------------------------
# Other serializers
# ---------------------------------------------------------------------------------------------

encrypted_suite = Suite()
encrypted_suite("idle")(chat_with_tools)
encrypted_suite("idle")(node_without_output)
encrypted_suite("interrupted")(interrupt_single)
encrypted_suite("error")(error_in_node)

pickle_suite = Suite()
pickle_suite("interrupted")(interrupt_single)
PICKLED = "the whole checkpoint is a pickle"


@pickle_suite("idle")
def pickled_finished(t: Thread) -> None:
    """A value that msgpack cannot hold."""
    holding(t, Fraction(1, 3)).doubt(PICKLED, "status", "values", "next", "tasks")


@pickle_suite("interrupted")
def pickled_interrupted(t: Thread) -> None:
    """A pickled checkpoint whose interrupt row is plain msgpack."""
    holding(t, Fraction(1, 3), b=ask("ok?")).doubt(PICKLED, "values", "next", "tasks")


def arguments() -> tuple[Path, str]:
    if len(sys.argv) != 3:
        sys.exit(f"usage: {Path(sys.argv[0]).name} OUT_DIR NAME")
    out_dir = Path(sys.argv[1])
    out_dir.mkdir(parents=True, exist_ok=True)
    return out_dir, sys.argv[2]


def main() -> None:
    out_dir, name = arguments()
    write_corpus(out_dir, name, suite)
    try:
        encrypted = need("langgraph.checkpoint.serde.encrypted", "EncryptedSerializer")
        serde = encrypted.from_pycryptodome_aes(key=AES_KEY.encode())
        write_corpus(out_dir, f"{name}-encrypted", encrypted_suite, serde, aes_key=AES_KEY)
        need_option(JsonPlusSerializer, "pickle_fallback")
        serde = JsonPlusSerializer(pickle_fallback=True)
        write_corpus(out_dir, f"{name}-pickle", pickle_suite, serde)
    except Unsupported as reason:
        print(f"other serializers skipped: {reason}")


if __name__ == "__main__":
    main()
