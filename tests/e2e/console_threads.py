"""Threads that are hard to show: markup in every place that holds text, and content that is too wide."""

import sqlite3
from contextlib import closing, suppress
from typing import Literal

from graphs import line
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt
from pydantic import BaseModel, Field

WIDE = "W" * 300
MARKDOWN = f"""# Order

| {" | ".join(f"Description{n}" for n in range(9))} |
|{"---|" * 9}
| {" | ".join("123456789")} |

**Bold**, `{WIDE}` and a [link](mailto:jane@example.com).

```
{WIDE}
```
"""


class Refund(BaseModel):
    amount: float = Field(description="In euros")
    method: Literal["card", "voucher"]
    notify: bool
    lines: list[int]
    note: str | None = None


def markup(url):
    """Breaks out of whatever it is put in. What gets through has the class `planted`, or fetches `url`."""
    return (
        f"\"'></title></textarea></pre><img class=planted src={url} onerror=alert(1)>"
        f"<script class=planted>alert(1)</script><link class=planted rel=stylesheet href={url}>"
    )


def add_threads(path, other_origin):
    def run(thread_id, text, node, reply=None):
        call = {"name": text, "args": {text: text}, "id": "1"}
        messages = [
            HumanMessage(text, name=text),
            AIMessage(reply or text, tool_calls=[call]),
            ToolMessage(text, tool_call_id="1"),
            HumanMessage([{"type": "image_url", "image_url": {"url": other_origin}}]),
        ]
        config = {"configurable": {"thread_id": thread_id}, "metadata": {"title": text, text: text}}
        with suppress(LookupError):
            line(work=node).compile(saver).invoke({"messages": messages, "mode": text}, config)

    def asks(value, **options):
        return lambda _state: interrupt(value, **options)

    def fails(state):
        raise LookupError(state["mode"])

    planted = markup(other_origin)
    links = f"![picture]({other_origin}) [go](javascript:alert(1)) <javascript:alert(1)>\n\n{planted}"
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        saver = SqliteSaver(connection)
        for kind, text, reply in [("markup", planted, links), ("wide", WIDE, MARKDOWN)]:
            approval = {
                "action_requests": [{"name": text, "args": {text: text}, "description": text}],
                "review_configs": [{"action_name": text, "allowed_decisions": ["approve", "edit", "reject"]}],
            }
            field = {"type": "string", "title": text, "description": text, "default": text}
            schema = {"type": "object", "properties": {text: field, "choice": {"enum": [text]}}}
            run(f"{kind}-question", text, asks({"question": reply, text: text}), reply)
            run(f"{kind}-approval", text, asks(approval))
            run(f"{kind}-schema", text, asks(text, response_schema=schema))
            run(f"{kind}-error", text, fails)
            run(text, text, asks(text))
        run("refund-form", "Refund me", asks("How?", response_schema=Refund))
