"""For `agent.resume_command`: Threaddesk runs this once per answer, with the body on standard input."""

import json
import sys

from agent import agent
from langgraph.types import Command

body = json.load(sys.stdin)
agent.invoke(Command(resume=body["resume"]), body["config"])
