-- Threaddesk's own file, version 1. Released: change it only through a file in migrations/.
--
-- A DERIVED table is rebuilt from the agent's file at any time. A KEPT table holds what exists
-- nowhere else. Times are microseconds since 1970, in UTC.
--
-- A `sealed` column holds JSON. For an encrypted thread it holds that JSON under the agent's own AES
-- key, and the row's `seal` is 'json+aes' and not 'json'.

-- DERIVED. One row.
CREATE TABLE index_state (
    -- A hash of the settings and the rules that the index was derived with.
    derivation INTEGER NOT NULL,
    -- The file was indexed to the end once, so that from now on a new thread is news.
    was_complete INTEGER NOT NULL,
    -- The running server has caught up with the file, so that a command may trust the index.
    is_current INTEGER NOT NULL,
    -- Counts deletions. What was read before one must not be indexed after it.
    purges INTEGER NOT NULL
) STRICT;
INSERT INTO index_state VALUES (0, 0, 0, 0);

-- DERIVED. What lists filter, sort and show.
CREATE TABLE threads (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- Of the thread's rows when it was indexed: NULL if it had none, 0 if it must be indexed again.
    fingerprint INTEGER,
    phase TEXT NOT NULL,
    phase_since INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    -- 0 until the thread has run; `written_at` is `created_at` until then.
    state_updated_at INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    head_id TEXT NOT NULL,
    -- Changes when there is a new event to tell within one phase.
    situation INTEGER NOT NULL,
    was_dead INTEGER NOT NULL,
    seal TEXT NOT NULL,
    sealed_digest BLOB,
    sealed_summary BLOB NOT NULL,
    metadata TEXT NOT NULL,
    -- JSON lists: the thread's rows in `terms`, and the message count and hash of each part in `texts`.
    term_hashes TEXT NOT NULL,
    text_hashes TEXT NOT NULL
) STRICT;
-- Every list names its phases, so each order needs only one index.
CREATE INDEX threads_by_phase_since ON threads (phase, phase_since);
CREATE INDEX threads_by_created_at ON threads (phase, created_at);
CREATE INDEX threads_by_updated_at ON threads (phase, updated_at);
CREATE INDEX threads_by_written_at ON threads (phase, written_at);
CREATE INDEX threads_by_activity ON threads (phase, state_updated_at, updated_at);
CREATE INDEX threads_fingerprints ON threads (id, fingerprint);

-- DERIVED.
CREATE TABLE phase_counts (phase TEXT PRIMARY KEY, threads INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- DERIVED. A hash of each metadata value, and of each scalar channel of a thread that is not encrypted.
CREATE TABLE terms (
    hash INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    PRIMARY KEY (hash, thread)
) STRICT, WITHOUT ROWID;

-- DERIVED. The rowid is `threads.n << 20 | part`. Part 0 holds the id and title, part 1 the
-- questions and error, and each later part a run of messages.
CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0);
INSERT INTO texts (texts, rank) VALUES ('secure-delete', 1);

-- DERIVED. The transcript of a thread that is slow to read from its start.
CREATE TABLE histories (
    thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    seal TEXT NOT NULL,
    sealed_history BLOB NOT NULL
) STRICT;

-- KEPT. What belongs to one life of a thread id; ids are reused after a delete or with a new file.
CREATE TABLE lives (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id TEXT NOT NULL,
    -- A root checkpoint of the thread, NULL until it has run. While the agent's file lacks it, this
    -- row, its answers and its tokens are set aside; they are dropped after 30 days of that.
    tie TEXT,
    set_aside_at INTEGER,
    -- Set if the thread was created through our API.
    created_at INTEGER,
    updated_at INTEGER,
    title TEXT,
    metadata TEXT NOT NULL DEFAULT '{}',
    -- The digest of the thread's history as of its last prune.
    seal TEXT,
    sealed_origin BLOB
) STRICT;
CREATE INDEX lives_by_thread ON lives (thread_id);

-- KEPT.
CREATE TABLE answers (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    life INTEGER NOT NULL REFERENCES lives ON DELETE CASCADE,
    checkpoint_id TEXT NOT NULL,
    question_keys TEXT NOT NULL,
    answered_by TEXT NOT NULL,
    asked_at INTEGER NOT NULL,
    answered_at INTEGER NOT NULL,
    stage TEXT NOT NULL CHECK (stage IN ('queued', 'sending', 'delivered', 'unknown', 'done', 'failed', 'dropped')),
    stage_since INTEGER NOT NULL,
    seal TEXT NOT NULL,
    -- The resume values, and what went wrong with the hand-over.
    sealed_content BLOB NOT NULL
) STRICT;
CREATE INDEX answers_by_life ON answers (life, stage);
CREATE INDEX answers_by_stage ON answers (stage);

-- KEPT.
CREATE TABLE tokens (
    sha256 BLOB PRIMARY KEY,
    life INTEGER NOT NULL REFERENCES lives ON DELETE CASCADE,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'approver')),
    issued_by TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX tokens_by_life ON tokens (life);

-- KEPT, for `retention.events`, and for as long as the outbox holds one.
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    seal TEXT NOT NULL,
    sealed_data BLOB NOT NULL,
    -- Tells the lives of one thread id apart. NULL for a deletion.
    thread_created_at INTEGER
) STRICT;
CREATE INDEX events_by_thread ON events (thread_id);

-- KEPT. The webhooks of the last server to start, so that a command's events reach them too.
CREATE TABLE receivers (n INTEGER PRIMARY KEY, url TEXT NOT NULL UNIQUE, kinds TEXT NOT NULL) STRICT;

-- KEPT. Events that a receiver has yet to take.
CREATE TABLE outbox (
    receiver INTEGER NOT NULL REFERENCES receivers ON DELETE CASCADE,
    event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    thread_id TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL,
    problem TEXT,
    PRIMARY KEY (event, receiver)
) STRICT, WITHOUT ROWID;
CREATE INDEX outbox_by_thread ON outbox (receiver, thread_id, event);
CREATE INDEX outbox_by_due_at ON outbox (receiver, due_at);

-- KEPT. Deletions under way. The thread is hidden, and a restart finishes the job.
CREATE TABLE erasures (
    thread_id TEXT PRIMARY KEY,
    -- Its oldest checkpoint goes first. While that is there, nothing was erased yet, and the thread is
    -- spared if its rows no longer have this fingerprint.
    oldest TEXT NOT NULL,
    fingerprint INTEGER,
    -- Its newest checkpoint; anything newer belongs to a later use of the id.
    through TEXT NOT NULL,
    actor TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- KEPT. Who did what. It holds no text of any thread, so it outlives a deletion.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    thread_id TEXT NOT NULL
) STRICT;
