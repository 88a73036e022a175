//! What is kept for one life of a thread id: its labels, its tokens and what a prune removed the
//! source of.

use std::time::Duration;

use rusqlite::params;

use super::columns::AsJson;
use super::{Db, Result};
use crate::config::Role;
use crate::thread::{Digest, Labels};
use crate::time::Time;

const SET_ASIDE_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug)]
pub struct Life {
    pub n: i64,
    pub tie: Option<String>,
    pub labels: Labels,
    pub origin: Option<Digest>,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub thread_id: String,
    pub life: i64,
    pub role: Role,
    pub issued_by: String,
    pub expires_at: Time,
}

impl Db<'_> {
    /// Newest first, and those that have run before those that have not.
    pub fn lives(&self, thread_id: &str) -> Result<Vec<Life>> {
        let sql = "SELECT n, tie, created_at, updated_at, title, metadata, seal, sealed_origin FROM lives WHERE thread_id = ? ORDER BY tie IS NULL, n DESC";
        self.all(sql, [thread_id], |row| {
            let labels = Labels {
                created_at: row.get(2)?,
                updated_at: row.get(3)?,
                title: row.get(4)?,
                metadata: row.get::<_, AsJson<_>>(5)?.0,
            };
            Ok(Life { n: row.get(0)?, tie: row.get(1)?, labels, origin: self.unseal(row, 6, 7)? })
        })
    }

    pub fn begin_life(&self, thread_id: &str, tie: Option<&str>) -> Result<i64> {
        self.run("INSERT INTO lives (thread_id, tie) VALUES (?, ?)", params![thread_id, tie])?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn set_labels(&self, life: i64, labels: &Labels) -> Result<()> {
        let sql = "UPDATE lives SET (created_at, updated_at, title, metadata) = (?, ?, ?, ?) WHERE n = ?";
        self.run(
            sql,
            params![labels.created_at, labels.updated_at, labels.title, AsJson(&labels.metadata), life],
        )
        .map(drop)
    }

    /// Saves what the checkpoints up to `origin.through` told, and ties the life to that one.
    pub fn set_origin(&self, life: i64, origin: &Digest) -> Result<()> {
        let sealed = self.seal(origin, origin.encrypted);
        let sql = "UPDATE lives SET (tie, seal, sealed_origin) = (?, ?, ?) WHERE n = ?";
        self.run(sql, params![origin.through, sealed.format, sealed.bytes, life]).map(drop)
    }

    /// Ties the current life once its thread has run, and sets all the others aside.
    pub fn settle_lives(
        &self,
        thread_id: &str,
        current: Option<i64>,
        tie: Option<&str>,
        now: Time,
    ) -> Result<()> {
        let sql = "UPDATE lives SET set_aside_at = iif(n IS ?2, NULL, ifnull(set_aside_at, ?4)), tie = iif(n IS ?2, ifnull(tie, ?3), tie) WHERE thread_id = ?1";
        self.run(sql, params![thread_id, current, tie, now]).map(drop)
    }

    /// Those that the index may know nothing of: created and not run, or changed while we were down.
    pub fn unindexed_lives(&self) -> Result<Vec<String>> {
        let sql =
            "SELECT thread_id FROM lives WHERE set_aside_at IS NULL AND ifnull(tie, created_at) IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM threads WHERE id = thread_id)";
        self.all(sql, [], |row| row.get(0))
    }

    pub fn add_token(&self, sha256: &[u8], token: &Token) -> Result<()> {
        self.run(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?)",
            params![sha256, token.life, token.role, token.issued_by, token.expires_at],
        )
        .map(drop)
    }

    pub fn token(&self, sha256: &[u8]) -> Result<Option<Token>> {
        let sql = "SELECT thread_id, life, role, issued_by, expires_at FROM tokens JOIN lives ON n = life WHERE sha256 = ?";
        self.one(sql, [sha256], |row| {
            Ok(Token {
                thread_id: row.get(0)?,
                life: row.get(1)?,
                role: row.get(2)?,
                issued_by: row.get(3)?,
                expires_at: row.get(4)?,
            })
        })
    }

    /// Drops expired tokens, and lives that were set aside long ago or only ever held such tokens.
    pub fn sweep_lives(&self, now: Time) -> Result<()> {
        self.run("DELETE FROM tokens WHERE expires_at < ?", [now])?;
        let sql = "DELETE FROM lives WHERE set_aside_at < ?
                   OR tie IS NULL AND created_at IS NULL AND NOT EXISTS (SELECT 1 FROM tokens WHERE life = n)";
        self.run(sql, [now - SET_ASIDE_FOR]).map(drop)
    }
}
