-- Version 2 of schema.sql.

-- DERIVED. Above 0 while `texts` may hold the words of deleted threads: the value of `purges` when
-- secure deletion was last turned off. See src/store/scrub.rs.
ALTER TABLE index_state ADD COLUMN scrub_due INTEGER NOT NULL DEFAULT 0;
-- DERIVED. Above 0 while a WAL may hold what a delete or prune removed: how often one has begun since
-- both were last emptied.
ALTER TABLE index_state ADD COLUMN wal_traces INTEGER NOT NULL DEFAULT 0;
