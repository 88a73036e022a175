"""The web app around the agent: it serves the chat page, starts turns and takes Threaddesk's answers.

The page reads and answers its conversation through Threaddesk, with a token that opens no other thread.
"""

import hashlib
import secrets
import threading
import tomllib
from pathlib import Path
from typing import Annotated, Any

import httpx
import uvicorn
from agent import agent
from fastapi import BackgroundTasks, Body, Cookie, Depends, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, RedirectResponse, Response
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from standardwebhooks import Webhook, WebhookVerificationError

HERE = Path(__file__).parent
SETTINGS = tomllib.loads((HERE / "threaddesk.toml").read_text())
THREADDESK_URL = f"http://{SETTINGS['server']['listen']}"
KEY = next(key["secret"] for key in SETTINGS["keys"] if key["name"] == "chat-app")

app = FastAPI()
threaddesk = httpx.Client(base_url=THREADDESK_URL, headers={"X-Api-Key": KEY}, trust_env=False)
one_turn = threading.Lock()  # two runs of one thread at once would fork it


@app.post("/resume", status_code=202)
async def resume(request: Request, background: BackgroundTasks) -> None:
    """For `agent.resume_url`. Reply first and run afterwards: a turn can outlast Threaddesk's timeout."""
    try:
        body = Webhook(SETTINGS["agent"]["resume_secret"]).verify(await request.body(), dict(request.headers))
    except (WebhookVerificationError, ValueError) as error:
        raise HTTPException(401, "The signature does not match.") from error
    background.add_task(continue_turn, body)


def continue_turn(body: dict[str, Any]) -> None:
    with one_turn:
        agent.invoke(Command(resume=body["resume"]), body["config"])


def conversation_id(visitor: Annotated[str, Cookie()]) -> str:
    """A hash of the cookie, so that knowing a thread's id is not enough to be given its token."""
    return f"chat-{hashlib.sha256(visitor.encode()).hexdigest()[:24]}"


Conversation = Annotated[str, Depends(conversation_id)]


@app.get("/")
def page(visitor: Annotated[str | None, Cookie()] = None) -> Response:
    return FileResponse(HERE / "chat.html") if visitor else new_conversation()


@app.post("/new")
def new_conversation() -> Response:
    response = RedirectResponse("/", 303)
    response.set_cookie("visitor", secrets.token_urlsafe(), httponly=True, samesite="lax")
    return response


@app.post("/token")
def mint_token(conversation: Conversation) -> dict[str, str]:
    try:
        reply = threaddesk.post(
            f"/threads/{conversation}/tokens", json={"ttl_seconds": 3600, "role": "approver"}
        )
        reply.raise_for_status()
    except httpx.HTTPError as error:
        raise HTTPException(502, f"Threaddesk at {THREADDESK_URL} gave no token: {error}") from error
    return {"url": THREADDESK_URL, "conversationId": conversation, "token": reply.json()["token"]}


@app.post("/messages", status_code=204)
def start_turn(conversation: Conversation, text: Annotated[str, Body(embed=True, min_length=1)]) -> None:
    config: RunnableConfig = {"configurable": {"thread_id": conversation}, "metadata": {"channel": "web"}}
    with one_turn:
        if agent.get_state(config).interrupts:  # new input would silently drop the question
            raise HTTPException(409, "Answer the pending question first.")
        agent.invoke({"messages": [HumanMessage(text)]}, config)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=8000)
