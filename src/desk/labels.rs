//! What callers add to a thread, all of which lives in our file: titles, metadata and tokens.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::load::{Effort, Found};
use super::{Cached, Desk, Error, Result, secret};
use crate::config::Role;
use crate::store::{self, Action, Db, Durability, Token};
use crate::thread::{Labels, metadata};
use crate::time::Time;

const TOKEN_PREFIX: &str = "tdt";
const LONGEST_ID: usize = 1024;

pub struct Creation {
    /// Generated if not given.
    pub thread_id: Option<String>,
    pub metadata: Map<String, Value>,
    /// Return a thread that already has the id, and do not refuse.
    pub may_exist: bool,
}

#[derive(Default)]
pub struct Update {
    /// `Some(None)` clears it.
    pub title: Option<Option<String>>,
    /// Merged in, key by key.
    pub metadata: Map<String, Value>,
}

impl Found {
    /// The life that the thread's kept rows go under, begun if it has none.
    pub(super) fn life(&self, db: &Db<'_>, id: &str) -> store::Result<i64> {
        self.life
            .as_ref()
            .map_or_else(|| db.begin_life(id, self.first_checkpoint.as_deref()), |life| Ok(life.n))
    }

    fn labels(&self) -> Labels {
        self.life.as_ref().map(|life| life.labels.clone()).unwrap_or_default()
    }
}

impl Desk {
    /// Reads the thread afresh and lets `decide` change its kept rows, with no other change between.
    pub(super) fn act<T>(&self, id: &str, decide: impl FnOnce(&Found) -> Result<T>) -> Result<T> {
        let _acting = self.acting.lock();
        self.look()?;
        decide(&self.load(id, Effort::Thorough)?)
    }

    /// Commits kept rows of a thread, then brings the cache and the index into line with them.
    pub(super) fn keep<T>(&self, id: &str, work: impl FnOnce(&Db<'_>) -> store::Result<T>) -> Result<T> {
        let outcome = self.write(Durability::Kept, |db| db.mark_stale(id).and_then(|()| work(db)))?;
        self.cache.invalidate(id);
        // What was asked for is on disk, and must not be reported as failed because the index is not.
        if self.refresh(&[id.into()]).is_err() || self.index_lock.get().is_none() {
            self.changes.lock().needs_reconcile = true;
        }
        Ok(outcome)
    }

    pub fn create(&self, creation: &Creation, actor: &str) -> Result<Arc<Cached>> {
        let id = &creation.thread_id.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        check_id(id)?;
        self.act(id, |found| match found.thread {
            Some(_) if creation.may_exist => Ok(()),
            Some(_) => Err(Error::Conflict(format!("thread {id} already exists"))),
            None => self.keep(id, |db| {
                let labels = Labels {
                    created_at: Some(Time::now()),
                    metadata: metadata::mask_all(creation.metadata.clone()),
                    ..Labels::default()
                };
                db.set_labels(found.life(db, id)?, &labels)?;
                db.audit(actor, Action::Created, id)
            }),
        })?;
        self.existing(id)
    }

    pub fn update(&self, id: &str, update: Update, actor: &str) -> Result<Arc<Cached>> {
        self.act(id, |found| {
            found.thread.as_ref().ok_or_else(|| Error::NoThread(id.into()))?;
            let mut labels = found.labels();
            labels.updated_at = Some(Time::now());
            labels.title = update.title.unwrap_or(labels.title).filter(|title| !title.trim().is_empty());
            labels.metadata.extend(metadata::mask_all(update.metadata));
            self.keep(id, |db| {
                db.set_labels(found.life(db, id)?, &labels)?;
                db.audit(actor, Action::Updated, id)
            })
        })?;
        self.existing(id)
    }

    /// A token for one thread, which need not have begun. Only its hash is stored.
    pub fn issue_token(
        &self,
        id: &str,
        role: Role,
        lifetime: Duration,
        actor: &str,
    ) -> Result<(String, Time)> {
        check_id(id)?;
        let (text, expires_at) = (secret(TOKEN_PREFIX), Time::now() + lifetime);
        self.act(id, |found| {
            self.keep(id, |db| {
                let token = Token {
                    thread_id: id.into(),
                    life: found.life(db, id)?,
                    role,
                    issued_by: actor.into(),
                    expires_at,
                };
                db.add_token(&Sha256::digest(&text), &token)
            })
        })?;
        Ok((text, expires_at))
    }

    /// `None` unless this is a token that has not expired. See also [`Self::is_for_this_life`].
    pub fn token(&self, text: &str) -> Result<Option<Token>> {
        let found = if text.starts_with(TOKEN_PREFIX) {
            self.read(|db| db.token(&Sha256::digest(text)))?
        } else {
            None
        };
        Ok(found.filter(|token| token.expires_at > Time::now()))
    }

    /// Whether the thread that now has the token's id is the one that the token was issued for.
    pub fn is_for_this_life(&self, token: &Token, thread: Option<&Cached>) -> Result<bool> {
        match thread {
            Some(cached) => Ok(cached.life == Some(token.life)),
            None => self.read(|db| {
                Ok(db.lives(&token.thread_id)?.iter().any(|life| life.n == token.life && life.tie.is_none()))
            }),
        }
    }
}

fn check_id(id: &str) -> Result<()> {
    match id.len() {
        1..=LONGEST_ID => Ok(()),
        _ => Err(Error::Invalid(format!("thread_id: must have 1 to {LONGEST_ID} bytes"))),
    }
}
