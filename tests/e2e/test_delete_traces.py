"""No word outlives its thread, however many go at once and whatever gets in the way."""

import pytest
from agent_file import (
    checkpoint_counts,
    clone,
    command,
    connect,
    files_holding,
    fill,
    is_sound,
    kill_command,
    own_file,
    report,
)
from waiting import wait_until

# Each is looked for without its start, which the search index shares with the word before.
FIRST, SECOND = "zqxjkvmarker", "wpyhgfsecond"


@pytest.fixture
def many(checkpoints):
    """The ids of 900 threads, beside one for each word and one that stays."""
    fill(checkpoints, "chat-first", texts=[FIRST])
    fill(checkpoints, "chat-second", texts=[SECOND])
    fill(checkpoints, "chat-kept", texts=["Still here"])
    fill(checkpoints, "chat-filler")
    return ["chat-filler", *clone(checkpoints, "chat-filler", 899)]


def test_a_mass_delete_leaves_no_word_and_nor_does_a_single_one_after_it(checkpoints, many, serve):
    server = serve()
    assert report("delete", checkpoints, "chat-first", *many, "--yes")["threads"] == 901
    assert files_holding(checkpoints, FIRST[3:]) == set()
    assert (server.search(query="still"), server.search(query=SECOND)) == (["chat-kept"], ["chat-second"])

    assert server.http.delete("/threads/chat-second").status_code == 204
    assert files_holding(checkpoints, SECOND[3:]) == set()
    assert is_sound(own_file(checkpoints))


@pytest.mark.parametrize("successor", ["server", "command"])
def test_the_words_that_a_killed_mass_delete_left_are_cleared_by_whoever_comes_next(
    checkpoints, many, serve, successor
):
    report("list", checkpoints)
    kill_command("delete", checkpoints, "chat-first", *many)
    assert "chat-first" not in checkpoint_counts(checkpoints)
    assert files_holding(checkpoints, FIRST[3:])
    serve() if successor == "server" else report("prune", checkpoints, "--where", "no=match", "--yes")
    wait_until(lambda: not files_holding(checkpoints, FIRST[3:]), "the word to go")


def test_the_index_keeps_no_word_of_the_many_threads_that_the_agent_deleted(checkpoints, many):
    report("list", checkpoints)
    with connect(checkpoints) as connection:
        connection.execute("DELETE FROM checkpoints WHERE thread_id != 'chat-kept'")
    assert [thread["thread_id"] for thread in report("list", checkpoints, "-q", "still")] == ["chat-kept"]
    assert "threaddesk.sqlite" not in files_holding(checkpoints, FIRST[3:])


@pytest.mark.parametrize("whose", ["the agent's", "ours"])
def test_a_wal_that_a_reader_pinned_is_emptied_once_it_lets_go(checkpoints, agent, serve, whose):
    server, pinned = serve(), own_file(checkpoints) if whose == "ours" else checkpoints
    agent.run("chat-1", FIRST)
    server.wait_for_listed(["chat-1"], phase="finished")
    with connect(pinned) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
        deleted = command("delete", checkpoints, "chat-1", "--yes")
        assert deleted.returncode == 1 and "still holds the text" in deleted.stdout
        assert agent.run("chat-2")["error"] is None
        server.wait_for_listed(["chat-2"])
    # The agent's own file may keep the word in pages that the agent freed.
    wait_until(lambda: files_holding(checkpoints, FIRST) <= {checkpoints.name}, "the WALs to be emptied")
