"""Benchmark Threaddesk and print Markdown tables. A wrong reply stops the run.

    cargo build --release --bins --example bare
    python benches/run.py [SECTION ...]

Needs Linux, two cores, wrk, and 11 GB of disk. Servers and commands run on core 0; wrk, the agent and this
program on core 1. Load files are made on first use and kept in the work folder, as is the servers' log.
"""

import argparse
import os
import platform
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import follow
import scale
import throughput
import upkeep
import wide
from report import size
from servers import CLIENT_CORE
from workspace import HERE, Workspace

SECTIONS = {module.__name__: module.run for module in (throughput, scale, follow, wide, upkeep)}
TARGET = HERE.parent / "target"
FEWEST_THREADS = 1000


def describe_machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{processor[0]}, {os.cpu_count()} cores, {size(memory)} of memory, Linux {platform.release()}, "
        f"Python {platform.python_version()}, LangGraph {version('langgraph')}, FastAPI {version('fastapi')}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:12}{run.__doc__}" for name, run in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=2, help="of one measurement; default: %(default)s")
    parser.add_argument("--small", type=int, default=10_000, help="threads; default: %(default)s")
    parser.add_argument("--large", type=int, default=100_000, help="threads; default: %(default)s")
    parser.add_argument("--folder", type=Path, default=TARGET / "bench", help="the work folder")
    parser.add_argument("--threaddesk", type=Path, default=TARGET / "release/threaddesk", help="the binary")
    parser.add_argument("--bare", type=Path, default=TARGET / "release/examples/bare", help="the binary")
    args = parser.parse_args()
    sections = args.sections or list(SECTIONS)
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"unknown section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if min(args.rounds, args.seconds) < 1 or min(args.small, args.large) < FEWEST_THREADS:
        parser.error(
            f"--rounds and --seconds must be at least 1, --small and --large at least {FEWEST_THREADS}"
        )
    for binary in [args.threaddesk, *([args.bare] if "throughput" in sections else [])]:
        if not binary.is_file():
            parser.error(f"{binary} is missing; run: cargo build --release --bins --example bare")
    if not shutil.which("wrk"):
        parser.error("wrk is not installed")

    folder, threaddesk, bare = (path.resolve() for path in (args.folder, args.threaddesk, args.bare))
    work = Workspace(folder, threaddesk, bare, args.small, args.large, args.rounds, args.seconds)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "servers.log").unlink(missing_ok=True)
    os.sched_setaffinity(0, {CLIENT_CORE})
    print(describe_machine())
    for name in sections:
        SECTIONS[name](work)


if __name__ == "__main__":
    main()
