"""A client for `GET /events`."""

import json
import time
from contextlib import contextmanager

from waiting import TIMEOUT_SECONDS


class EventStream:
    """Events as {"id", "type", "timestamp", "data"}."""

    def __init__(self, reply):
        self._lines = reply.iter_lines()

    def next(self):
        """None when the server has ended the stream."""
        deadline, fields = time.monotonic() + TIMEOUT_SECONDS, {}
        for line in self._lines:
            assert time.monotonic() < deadline, "no event came"
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line and "data" in fields:
                event = json.loads(fields["data"])
                assert fields["event"] == event["type"]
                return {"id": int(fields["id"]), **event}
        return None

    def until(self, kind, thread_id):
        """All events up to and including that one."""
        events = [self.next()]
        while gist(events[-1]) != (kind, thread_id):
            events.append(self.next())
        return events


def gist(event):
    return event["type"].removeprefix("thread."), event["data"]["thread_id"]


def milestones(events):
    """Without `running`, which a quick run may be over too soon to show."""
    return [gist(event) for event in events if event["type"] != "thread.running"]


@contextmanager
def listen(server, key="viewer", *, after=None, **params):
    headers = {} if after is None else {"Last-Event-ID": str(after)}
    with server.client(key).stream("GET", "/events", params=params, headers=headers) as reply:
        assert reply.status_code == 200, reply.read()
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        yield EventStream(reply)
