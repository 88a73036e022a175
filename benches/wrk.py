"""Put a server under load with wrk."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from record import expect
from servers import HOST, KEY, PATIENCE_S, Server

SCRIPT = """
local ffi = require("ffi")
ffi.cdef("int getpid(void); int kill(int pid, int signal);")
local SIGINT = 2
local requests, sent, once = {}, 0, false

function init(args)
  once = args[2] == "once"
  local body = args[3]
  wrk.headers["Content-Type"] = body and "application/json"
  for path in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format(body and "POST" or "GET", path, nil, body)
  end
end

function request()
  if not once then return requests[math.random(#requests)] end
  sent = sent + 1
  if sent == #requests then
    -- Only a signal ends wrk's own wait, which is what it divides by.
    wrk.thread:stop()
    ffi.C.kill(ffi.C.getpid(), SIGINT)
  end
  return requests[math.min(sent, #requests)]
end

function done(summary, latency)
  local e = summary.errors
  local failures = e.connect + e.read + e.write + e.status + e.timeout
  local p99 = latency:percentile(99)
  print(string.format("[%d, %d, %d, %d]", summary.requests, summary.duration, p99, failures))
end
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_s: float


def hammer(
    server: Server, paths: Sequence[str], seconds: int, body: Any = None, connections: int = 16
) -> Load:
    """Request paths drawn at random."""
    return _run(server, paths, seconds, connections, ["random", *([json.dumps(body)] if body else [])])


def each_once(server: Server, paths: Sequence[str]) -> Load:
    """Request every path one time, in the order given."""
    return _run(server, paths, PATIENCE_S, 16, ["once"])


def _run(server: Server, paths: Sequence[str], seconds: int, connections: int, mode: list[str]) -> Load:
    with tempfile.NamedTemporaryFile("w") as script, tempfile.NamedTemporaryFile("w") as listing:
        print(SCRIPT, file=script, flush=True)
        print(*paths, sep="\n", file=listing, flush=True)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", script.name]
        command += ["-H", f"X-Api-Key: {KEY}", f"http://{HOST}:{server.port}", "--", listing.name, *mode]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    replies, duration_us, p99_us, failures = json.loads(output.splitlines()[-1])
    expect(f"failed requests under load, such as {paths[0]}", failures, 0)
    # wrk leaves requests behind, and they must not count against the next measurement.
    server.call("/ok")
    return Load(replies / duration_us * 1e6, p99_us / 1e6)
