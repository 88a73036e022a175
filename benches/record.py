"""What the generator says it wrote, kept beside each load file. Replies are checked against it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Phase = Literal["finished", "waiting", "failed", "stopped"]


@dataclass(frozen=True, slots=True)
class Thread:
    id: str
    shape: str
    phase: Phase
    updated_at: float
    user_id: str  # shared by five threads
    lot: str  # a word in the first message, shared by twenty threads
    order: str  # a word in the first message, this thread's alone
    message_count: int
    first_text: str
    last_message_id: str
    interrupt_id: str  # empty unless waiting


def record_path(database: Path) -> Path:
    return database.with_suffix(".json")


def write_record(database: Path, threads: list[Thread]) -> None:
    rows = [[getattr(thread, field) for field in Thread.__dataclass_fields__] for thread in threads]
    record_path(database).write_text(json.dumps(rows))


def read_record(database: Path) -> list[Thread]:
    return [Thread(*row) for row in json.loads(record_path(database).read_text())]


def expect(what: str, found: Any, wanted: Any) -> None:
    """Stop the benchmark: the speed of a wrong answer means nothing."""
    if found != wanted:
        raise SystemExit(f"{what}: expected {wanted!r}, found {found!r}")
