"""The agent's file, for tests of upkeep: filling it with real LangGraph, and looking at its rows and bytes.

Reading a file's bytes drops this process's SQLite locks on it, so never do that inside `connect`.
"""

import json
import re
import sqlite3
import subprocess
from contextlib import closing, contextmanager

from graphs import Graphs
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from server import BINARY, environment, run_cli
from waiting import wait_until

TABLES = ("checkpoints", "writes")
COUNT = "SELECT count(*) FROM checkpoints"


def command(name, file, *arguments, **options):
    return run_cli(name, file, *arguments, cwd=file.parent, **options)


def report(name, file, *arguments, code=0, **options):
    """What a command prints with `--json`."""
    done = command(name, file, *arguments, "--json", **options)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def connect(file):
    return closing(sqlite3.connect(file, isolation_level=None, timeout=30))


def query(file, sql, *parameters):
    with connect(file) as connection:
        return connection.execute(sql, parameters).fetchall()


@contextmanager
def langgraph(file, *, secure_delete=True):
    """The test agent's graphs in this process, which is quicker than starting one."""
    with closing(sqlite3.connect(file, check_same_thread=False, timeout=30)) as connection:
        connection.execute(f"PRAGMA secure_delete = {int(secure_delete)}")
        connection.execute("PRAGMA synchronous = OFF")
        yield Graphs(SqliteSaver(connection), file.parent)


def config_of(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def say(graphs, thread_id, *texts, **metadata):
    """One turn for each text."""
    graph, config = graphs.of(thread_id), config_of(thread_id) | {"metadata": metadata}
    for text in texts or ["Hello"]:
        try:
            graph.invoke({"messages": [HumanMessage(text)]}, config)
        except ValueError:
            if not thread_id.startswith("fail"):
                raise


def fill(file, *thread_ids, texts=(), **metadata):
    with langgraph(file) as graphs:
        for thread_id in thread_ids:
            say(graphs, thread_id, *texts, **metadata)


def clone(file, thread_id, copies):
    """Returns the ids of the copies."""
    ids = [f"{thread_id}-{number}" for number in range(copies)]
    with connect(file) as connection:
        connection.execute("BEGIN")
        for table in TABLES:
            rest = ", ".join(
                column[1] for column in connection.execute(f"PRAGMA table_info({table})").fetchall()[1:]
            )
            sql = f"INSERT INTO {table} SELECT ?, {rest} FROM {table} WHERE thread_id = ? ORDER BY rowid"
            connection.executemany(sql, [(copy, thread_id) for copy in ids])
        connection.execute("COMMIT")
    return ids


def backdate(file, *thread_ids):
    """Move the threads' checkpoints to the year 2020, a leap year so that any date exists."""
    with connect(file) as connection:
        connection.create_function("aged", 1, lambda blob: re.sub(rb"\d{4}(?=-\d\d-\d\dT)", b"2020", blob))
        sql = "UPDATE checkpoints SET checkpoint = aged(checkpoint) WHERE thread_id = ?"
        connection.executemany(sql, [(thread_id,) for thread_id in thread_ids])


def rows(file):
    """Every row of both tables, by thread id."""
    found = {}
    for table in TABLES:
        for row in query(file, f"SELECT * FROM {table} ORDER BY rowid"):
            found.setdefault(row[0], []).append(row)
    return found


def checkpoint_counts(file):
    return dict(query(file, "SELECT thread_id, count(*) FROM checkpoints GROUP BY thread_id"))


def is_sound(file):
    return query(file, "PRAGMA integrity_check") == [("ok",)]


def own_file(file):
    return file.with_name(f"{file.name}.threaddesk") / "threaddesk.sqlite"


def audit(file, action):
    """Pairs of actor and thread id."""
    return query(own_file(file), "SELECT actor, thread_id FROM audit WHERE action = ? ORDER BY id", action)


def files_holding(file, word):
    """Names, among the agent's file, ours and their WALs."""
    paths = [*file.parent.glob(f"{file.name}*"), *own_file(file).parent.glob("*")]
    return {path.name for path in paths if path.is_file() and word.encode() in contents(path)}


def contents(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # a WAL comes and goes with its last connection
        return b""


def listed(server, **search):
    return set(server.search(**search))


def restart_with_reindex(server):
    server.stop()
    with server.log_path.open("ab") as log:
        arguments = [BINARY, "serve", "--config", server.config_path, "--reindex"]
        server.process = subprocess.Popen(arguments, env=environment(server.env), stdout=log, stderr=log)
    server.wait_ready()


def kill_midway(file, begin):
    """`begin` starts the work and returns its process, which dies once the first batch has gone."""
    with connect(file) as connection:  # held as by an agent, so that the work pauses between batches
        before = connection.execute(COUNT).fetchone()
        process = begin()
        try:
            wait_until(lambda: connection.execute(COUNT).fetchone() < before, "the first batch")
        finally:
            process.kill()
            process.wait()
    assert is_sound(file) and is_sound(own_file(file))


def kill_command(name, file, *arguments):
    line = [BINARY, name, file, *arguments, "--yes"]
    kill_midway(file, lambda: subprocess.Popen(line, cwd=file.parent, env=environment({})))
