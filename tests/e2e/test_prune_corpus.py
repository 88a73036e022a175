"""Pruning the corpus changes nothing for a client, nor for the graphs that wrote it."""

import json
import runpy
import shutil
from contextlib import closing, suppress
from urllib.parse import quote

import pytest
from agent_file import checkpoint_counts, is_sound, report, restart_with_reindex
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command
from server import ROOT

CORPUS = ROOT / "tests/corpus"


def expected(original):
    return json.loads(original.with_suffix(".expected.json").read_text())


def fleet_replies(server, thread_ids):
    replies = {name: server.http.get(f"/v1/fleet/threads/{quote(name, safe='')}") for name in thread_ids}
    return {name: (reply.status_code, reply.json()) for name, reply in replies.items()}


@pytest.mark.parametrize("original", sorted(CORPUS.glob("*.sqlite")), ids=lambda path: path.stem)
def test_no_fleet_reply_of_the_corpus_changes(checkpoints, serve, original):
    shutil.copy(original, checkpoints)
    key = expected(original).get("aes_key")
    env = {"LANGGRAPH_AES_KEY": key} if key else None
    server, counts = serve(env=env), checkpoint_counts(checkpoints)
    before = fleet_replies(server, counts)

    done = report("prune", checkpoints, "--yes", env=env)

    unreadable = {name: "unreadable" for name, (status, _) in before.items() if status == 422}
    assert done["checkpoints"] == sum(counts.values()) - sum(checkpoint_counts(checkpoints).values())
    assert done["checkpoints"] > 0 or len(unreadable) == len(counts)
    assert fleet_replies(server, counts) == before
    restart_with_reindex(server)
    assert fleet_replies(server, counts) == before
    assert report("prune", checkpoints, env=env)["checkpoints"] == 0
    assert is_sound(checkpoints)
    assert {skip["thread_id"]: skip["reason"] for skip in done["skipped"]} == unreadable


class Built(Exception):
    """Ends a scenario at its first run, when its graph exists and nothing has been written."""


def corpus_graphs(maker, saver):
    class Unplayed(maker["Thread"]):
        def run(self, *_args, **_options):
            raise Built

        edit = run

        def kill(self, build, *_args, **_options):
            self.graph = build(saver)
            raise Built

    for scenario in maker["suite"]:
        thread = Unplayed(":memory:", saver, scenario.thread_id)
        with suppress(Built):
            scenario.play(thread)
        yield str(scenario.thread_id), thread


def without_ids(value):
    """New messages get random ones."""
    if isinstance(value, dict):
        return {key: without_ids(inner) for key, inner in value.items() if key != "id"}
    return list(map(without_ids, value)) if isinstance(value, list) else value


def langgraphs_view(maker, file, truth):
    """Each thread's state, and where each paused thread ends once it is resumed."""
    states, ends = {}, {}
    with closing(maker["connect"](file)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        for name, thread in corpus_graphs(maker, SqliteSaver(connection)):
            try:
                state = thread.graph.get_state(thread.config, subgraphs=True)
            except InvalidUpdateError as error:  # LangGraph cannot fold conflicting writes in
                states[name] = str(error)
                continue
            states[name] = maker["render"](state)
            if truth[name]["status"] == "interrupted":
                answers = {
                    asked.id: {"decisions": [{"type": "approve"}]}
                    if "action_requests" in str(asked)
                    else "yes"
                    for asked in state.interrupts
                }
                maker["Thread"].run(thread, Command(resume=answers) if answers else None)
                values = maker["render"](thread.graph.get_state(thread.config).values)
                ends[name] = (thread.status, thread.error, without_ids(values))
    return states, ends


def test_the_graphs_of_the_corpus_see_the_same_states_and_resume_to_the_same_ends(checkpoints):
    original, unpruned = CORPUS / "python-1.3.6.sqlite", checkpoints.with_name("unpruned.sqlite")
    maker, truth = runpy.run_path(str(CORPUS / "make_python.py")), expected(original)["threads"]
    shutil.copy(original, checkpoints)
    shutil.copy(original, unpruned)
    assert report("prune", checkpoints, "--yes")["threads"] > len(truth) / 2

    states, ends = langgraphs_view(maker, checkpoints, truth)
    control_states, control_ends = langgraphs_view(maker, unpruned, truth)

    assert set(states) == set(truth) and states == control_states
    assert ends == control_ends
    assert sum(status == "idle" for status, *_ in ends.values()) > len(ends) / 2
