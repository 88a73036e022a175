"""Fill .fuzz/corpus with the rows of the test corpus, so that fuzzing starts from real data."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
ROWS = """SELECT c.type, checkpoint, metadata, channel, value
          FROM checkpoints AS c JOIN writes USING (thread_id, checkpoint_ns, checkpoint_id)"""


def keep(target: str, data: bytes) -> None:
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


def main() -> None:
    for file in (HERE.parent / "tests/corpus").glob("*.sqlite"):
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)) as connection:
            for kind, checkpoint, metadata, channel, value in connection.execute(ROWS):
                if kind in ("json", "msgpack"):
                    keep(kind, checkpoint)
                    keep("checkpoint", b"\xc1".join([checkpoint, metadata, channel.encode(), value or b""]))
    for query in ('A-1001 "two words" ref*', "配送 café", 'stray" (OR) NEAR'):
        keep("query", query.encode())


if __name__ == "__main__":
    main()
