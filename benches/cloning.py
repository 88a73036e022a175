"""Copy a conversation that really ran, with new text, times and ids.

Every replacement has the length of what it replaces, so the MessagePack around it stays valid.
Task and interrupt ids are hashes of the checkpoint id, and are derived again as LangGraph does.
"""

import json
import random
import re
import sqlite3
import struct
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import itemgetter

from graphs import LAST_DIGITS, ORDER, Shape
from langgraph.types import StateSnapshot
from record import Phase, Thread, expect
from vocabulary import text_bytes
from xxhash import xxh3_128_hexdigest

USER = "user-000000"
LOT = "lot00000"
NULL_TASK = b"00000000-0000-0000-0000-000000000000"
GREGORIAN_TICKS = 0x01B21DD213814000  # 100 ns intervals from 1582, where UUID time starts, to 1970

UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
TIME = rb"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}\+00:00"
INTERRUPT_ID = rb"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f.])"
OTHERS = [rb"call_[0-9a-f]{16}", rb"Lorem [a-z ]+\.", ORDER.encode(), USER.encode(), LOT.encode()]
VARIABLE = re.compile(b"(%b)" % b"|".join([UUID, TIME, INTERRUPT_ID, *OTHERS]))

# All cells travel as bytes, so that one `struct` call cuts a row out of one buffer.
INSERT_CHECKPOINT = """
    INSERT INTO checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type,
                             checkpoint, metadata)
    VALUES (CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT), nullif(CAST(? AS TEXT), ''),
            CAST(? AS TEXT), ?, ?)
"""
INSERT_WRITE = """
    INSERT INTO writes (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type,
                        value)
    VALUES (CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT),
            CAST(? AS INTEGER), CAST(? AS TEXT), CAST(? AS TEXT), ?)
"""
SELECT_CHECKPOINTS = """
    SELECT thread_id, checkpoint_ns, checkpoint_id, coalesce(parent_checkpoint_id, ''), type,
           checkpoint, metadata
    FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id
"""
SELECT_WRITES = """
    SELECT thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, value
    FROM writes WHERE thread_id = ? ORDER BY rowid
"""

Cells = tuple[bytes, ...]
Row = tuple[float, str, Cells]  # when it was written, its INSERT, its cells


def hyphenate(digits: str) -> bytes:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}".encode()


def random_uuid(rng: random.Random) -> bytes:
    digits = rng.randbytes(16).hex()
    return hyphenate(f"{digits[:12]}4{digits[13:16]}8{digits[17:]}")


def thread_id(rng: random.Random, shape: Shape) -> bytes:
    return random_uuid(rng)[:-1] + rng.choice(LAST_DIGITS[shape]).encode()


def checkpoint_id(rng: random.Random, at: float) -> bytes:
    ticks = f"{int(at * 1e7) + GREGORIAN_TICKS:015x}"
    return hyphenate(f"{ticks[:12]}6{ticks[12:]}8{rng.getrandbits(60):015x}")


def task_ids(checkpoint: bytes, namespace: bytes, node: bytes, step: int) -> tuple[bytes, bytes, bytes]:
    """Return a task's id, the namespace of its subgraph, and the id of its first interrupt."""
    prefix = namespace + b"|" + node if namespace else node
    trigger = node if node == b"__start__" else b"branch:to:" + node
    seed = bytes.fromhex(checkpoint.decode().replace("-", ""))
    task = hyphenate(xxh3_128_hexdigest(b"%b%b%d%b__pregel_pull%b" % (seed, prefix, step + 1, node, trigger)))
    own_namespace = prefix + b":" + task
    return task, own_namespace, xxh3_128_hexdigest(own_namespace).encode()


class Stencil:
    """One row, split into pieces that a clone either keeps or replaces."""

    def __init__(self, cells: Cells, slots: dict[bytes, int]) -> None:
        pieces = [piece for cell in cells for piece in VARIABLE.split(cell) if piece]
        self._pick = itemgetter(*(slots.setdefault(piece, len(slots)) for piece in pieces))
        self._cut = struct.Struct("".join(f"{len(cell)}s" for cell in cells)).unpack

    def fill(self, values: list[bytes]) -> Cells:
        return self._cut(b"".join(self._pick(values)))


@dataclass(frozen=True)
class Step:
    """The parts of one checkpoint that depend on its time."""

    id: bytes
    ts: bytes
    namespace: bytes
    number: int
    starts_turn: bool
    tasks: list[tuple[bytes, Cells]]  # node, and its `task_ids` in the template


class Template:
    """One finished, waiting, failed or stopped conversation, ready to be copied."""

    def __init__(self, conn: sqlite3.Connection, shape: Shape, phase: Phase, state: StateSnapshot) -> None:
        self.shape, self.phase = shape, phase
        name = state.config["configurable"]["thread_id"]
        checkpoints, writes = (
            [
                tuple(cell if isinstance(cell, bytes) else str(cell).encode() for cell in row)
                for row in conn.execute(select, (name,))
            ]
            for select in (SELECT_CHECKPOINTS, SELECT_WRITES)
        )
        self._steps = [_step(row, writes) for row in checkpoints]
        self._slots: dict[bytes, int] = {}
        self._rows = [
            (at, INSERT_CHECKPOINT, Stencil(row, self._slots)) for at, row in enumerate(checkpoints)
        ]
        position = {step.id: at for at, step in enumerate(self._steps)}
        at = 0
        for row in writes:
            at = max(at, position[row[2]])  # a thread's status depends on the order of its writes
            self._rows.append((at, INSERT_WRITE, Stencil(row, self._slots)))

        messages = state.values["messages"]
        asked = state.interrupts[0].id if state.interrupts else ""
        facts = (name, USER, LOT, ORDER, messages[0].text, messages[-1].id, asked)
        self._facts = Stencil(tuple(fact.encode() for fact in facts), self._slots)
        self._message_count = len(messages)
        self._name = name.encode()
        derived = {NULL_TASK, self._name}
        for step in self._steps:
            derived |= {step.id, *(ids[0] for _, ids in step.tasks)}
        self._message_ids = [
            piece for piece in self._slots if re.fullmatch(UUID, piece) and piece not in derived
        ]
        self._call_ids = [piece for piece in self._slots if piece.startswith(b"call_")]
        self._texts = [piece for piece in self._slots if piece.startswith(b"Lorem ")]

    def times(self, rng: random.Random, start: float, deadline: float) -> list[float]:
        """Give each checkpoint a time: seconds apart within a turn, about half an hour between turns."""
        offsets = [0.0]
        for step in self._steps[1:]:
            offsets.append(
                offsets[-1] + (rng.lognormvariate(7.5, 1) if step.starts_turn else rng.uniform(0.1, 3))
            )
        squeeze = min(1, (deadline - start) / offsets[-1])
        return [start + offset * squeeze for offset in offsets]

    def clone(
        self, rng: random.Random, number: int, total: int, times: list[float]
    ) -> tuple[Thread, list[Row]]:
        """Return the record and the rows of thread `number` of `total`."""
        new = {
            self._name: thread_id(rng, self.shape),
            ORDER.encode(): b"A-%06d" % (100_000 + number),
            USER.encode(): b"user-%06d" % (number % max(1, total // 5)),
            LOT.encode(): b"lot%05d" % (number % max(1, total // 20)),
        }
        new.update((old, random_uuid(rng)) for old in self._message_ids)
        new.update((old, b"call_%016x" % rng.getrandbits(64)) for old in self._call_ids)
        new.update((old, text_bytes(rng, len(old))) for old in self._texts)
        for step, at in zip(self._steps, times, strict=True):
            new[step.id] = checkpoint_id(rng, at)
            new[step.ts] = datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds").encode()
            namespace = new[step.namespace] if step.namespace else b""
            for node, old_ids in step.tasks:
                new.update(zip(old_ids, task_ids(new[step.id], namespace, node, step.number), strict=True))

        values = [new.get(piece, piece) for piece in self._slots]
        name, user, lot, order, first, last, asked = (fact.decode() for fact in self._facts.fill(values))
        thread = Thread(
            name, self.shape, self.phase, times[-1], user, lot, order, self._message_count, first, last, asked
        )
        return thread, [(times[at], insert, stencil.fill(values)) for at, insert, stencil in self._rows]


def _step(checkpoint: Cells, writes: list[Cells]) -> Step:
    _, namespace, identifier, _, _, blob, metadata_json = checkpoint
    metadata = json.loads(metadata_json)
    paths = {row[3]: row[4] for row in writes if row[2] == identifier and row[3] != NULL_TASK}
    tasks: list[tuple[bytes, Cells]] = []
    for task, path in paths.items():
        node = path.removeprefix(b"~__pregel_pull, ")
        ids = task_ids(identifier, namespace, node, metadata["step"])
        expect("the task id that LangGraph derived", task, ids[0])
        tasks.append((node, ids))
    starts_turn = metadata["source"] == "input" and not namespace
    return Step(identifier, re.findall(TIME, blob)[0], namespace, metadata["step"], starts_turn, tasks)
