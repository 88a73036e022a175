"""Short forms of the requests that the tests of answers and events share."""

from waiting import wait_until

APPROVE = {"type": "approve"}
APPROVE_BOTH = {"decisions": [APPROVE, APPROVE]}


def answer(server, thread_id, resume, *, key="approver", etag=None, route="runs"):
    headers = {"If-Match": etag} if etag else {}
    body = {"assistant_id": "agent", "command": {"resume": resume}}
    return server.client(key).post(f"/threads/{thread_id}/{route}", json=body, headers=headers)


def accepted(server, thread_id, resume, **options):
    """Answer, and return the path of the run."""
    reply = answer(server, thread_id, resume, **options)
    assert reply.status_code == 200, reply.text
    return reply.headers["Content-Location"]


def wait_for_stage(server, run_path, stage):
    def at_stage():
        run = server.http.get(run_path).json()
        return run if run.get("stage") == stage else None

    return wait_until(at_stage, f"the answer to be {stage}")


def pending(server, thread_id):
    """The values of the pending interrupts, by id."""
    return {id: asked[0]["value"] for id, asked in server.thread(thread_id)["interrupts"].items()}


def etag_of(server, thread_id):
    return server.http.get(f"/threads/{thread_id}").headers["ETag"]


def acted_on(agent, thread_id):
    """The answers that reached the tool `act`."""
    return [run["args"]["answer"] for run in agent.tool_runs(thread_id)]
