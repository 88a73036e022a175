//! Who did what to which thread.

use rusqlite::params;
use strum::{Display, EnumString, IntoStaticStr};

use super::{Db, Result};
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Created,
    Updated,
    Answered,
    Resent,
    Reopened,
    Deleted,
    Pruned,
}

#[derive(Clone, Debug)]
pub struct AuditEntry {
    pub at: Time,
    pub actor: String,
    pub action: Action,
    pub thread_id: String,
}

impl Db<'_> {
    pub fn audit(&self, actor: &str, action: Action, thread_id: &str) -> Result<()> {
        self.run(
            "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)",
            params![Time::now(), actor, action, thread_id],
        )
        .map(drop)
    }

    /// Newest first.
    pub fn audit_trail(&self, offset: i64, limit: i64) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT at, actor, action, thread_id FROM audit ORDER BY id DESC LIMIT ? OFFSET ?";
        self.all(sql, [limit, offset], |row| {
            Ok(AuditEntry {
                at: row.get(0)?,
                actor: row.get(1)?,
                action: row.get(2)?,
                thread_id: row.get(3)?,
            })
        })
    }
}
