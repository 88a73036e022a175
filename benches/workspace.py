"""The options of a run, and the load files that it makes once and then reuses."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from record import record_path
from report import progress

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Workspace:
    folder: Path
    threaddesk: Path
    bare: Path
    small: int
    large: int
    rounds: int
    seconds: int

    def load(self, threads: int) -> Path:
        return self._made(f"load-{threads}", "make_load.py", f"--threads={threads}")

    def long_chats(self) -> Path:
        return self._made("long-chats", "make_load.py", "--threads=30", "--long-chats")

    def extremes(self) -> Path:
        return self._made("extremes", "make_extremes.py")

    @contextmanager
    def copy_of(self, database: Path) -> Iterator[Path]:
        """Give a copy to write to, so that the reused file stays as its record says."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            copy = Path(shutil.copy(database, scratch))
            # Otherwise the kernel, or the agent's first commit, writes it out during a measurement.
            os.sync()
            yield copy

    def _made(self, name: str, script: str, *options: str) -> Path:
        database = self.folder / f"{name}.sqlite"
        # The record is written last, so a file without one is unfinished.
        if not (database.exists() and record_path(database).exists()):
            progress(f"making {database}")
            for suffix in ("", "-wal", "-shm"):
                Path(f"{database}{suffix}").unlink(missing_ok=True)
            forget_index(database)
            subprocess.run([sys.executable, HERE / script, database, *options], check=True, stdout=sys.stderr)
            os.sync()
        return database


def forget_index(database: Path) -> None:
    shutil.rmtree(f"{database}.threaddesk", ignore_errors=True)


def warm(database: Path) -> None:
    """Read a file into the page cache, so that the disk is not what gets measured."""
    with database.open("rb") as file:
        while file.read(1 << 24):
            pass
