"""The other end of Threaddesk's signed requests: a webhook receiver, or the code behind `resume_url`."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook
from waiting import TIMEOUT_SECONDS, wait_until

SECRET = "whsec_" + base64.b64encode(b"a signing secret for the tests!!").decode()


class Received(NamedTuple):
    id: str
    body: dict


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        body = Webhook(SECRET).verify(content, dict(self.headers))
        self.server.received.append(Received(self.headers["webhook-id"], body))
        status = self.server.reply(body)
        with suppress(ConnectionError):  # the sender may have given up, or been killed
            self.send_response(status)
            self.send_header("Location", self.server.redirect_to)
            self.end_headers()

    def do_GET(self):
        """What a POST turns into when a 302 is followed."""
        self.server.received.append(Received("GET", {}))

    def log_message(self, *_arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """Records each request whose signature holds, and replies with the status that `reply(body)` gives.

    Until `listen()` it is down: it owns its port, and connections are refused.
    """

    request_queue_size = 128

    def __init__(self, reply=lambda _body: 204):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = self.redirect_to = f"http://127.0.0.1:{self.server_port}/"
        self.reply, self.received = reply, []
        self._closing, self._listening = threading.Event(), False

    def listen(self):
        self.server_activate()
        self._listening = True
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def server_close(self):
        self._closing.set()
        if self._listening:
            self.shutdown()
        super().server_close()

    def hang(self, _body):
        """A `reply` that does not come while the test runs."""
        self._closing.wait(TIMEOUT_SECONDS)
        return 500

    @property
    def bodies(self):
        return [request.body for request in self.received]

    def wait_for(self, count):
        wait_until(lambda: len(self.received) >= count, f"{count} requests")
        return self.bodies

    def as_webhook(self, **settings):
        return {"url": self.url, "secret": SECRET, **settings}

    def as_agent(self, **settings):
        return {"resume_url": self.url, "resume_secret": SECRET, **settings}


def resuming_later(agent):
    """A `reply` that comes at once, while the agent runs in the background."""

    def reply(body):
        agent.take(body)
        return 202

    return reply


def resuming(agent):
    """A `reply` that runs the agent first, and fails if its run did."""
    return lambda body: 500 if agent.take(body).result(TIMEOUT_SECONDS)["error"] else 200
