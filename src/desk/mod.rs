//! The operations that every front shares, over the agent's file and our own.
//!
//! All of them block. Locks are taken in this order: the erasing lock, `acting`, `indexing`, the
//! store's writer, then a thread's history. None is waited for while a read of the agent's
//! file is open.

mod answers;
mod cache;
mod changes;
mod checkup;
mod context;
mod delete;
mod error;
mod feed;
mod follower;
mod handover;
mod housekeeping;
mod indexer;
mod job;
mod labels;
mod links;
mod lists;
mod load;
mod prune;
mod readiness;
mod steps;
mod usage;
mod walk;
mod whole_file;

use std::fs::File;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use uuid::Uuid;

pub use self::cache::{Cached, Rendering, Slot};
pub use self::checkup::Checkup;
pub use self::context::Step;
pub use self::error::{Error, Result};
pub use self::feed::Published;
pub use self::handover::{Handover, Outcome};
pub use self::job::{Job, Skip, Tally};
pub use self::labels::{Creation, Update};
pub use self::links::{page_path, url_part};
pub use self::readiness::Readiness;
pub use self::steps::StepQuery;
pub use self::usage::Usage;
use crate::codec::AesKey;
use crate::config::Settings;
use crate::source::Source;
use crate::store::{self, Db, Durability, Folder, Lock, Store};
use crate::time::Time;

pub struct Desk {
    pub settings: Settings,
    source: Source,
    key: Option<Arc<AesKey>>,
    folder: Folder,
    /// Opened once the agent's file is there, so that a mistyped path creates nothing.
    store: OnceLock<Store>,
    server: Mutex<Option<Server>>,
    index_lock: OnceLock<File>,
    cache: cache::Cache,
    changes: Mutex<changes::Changes>,
    readiness: readiness::Gate,
    feed: feed::Feed,
    usage: usage::Survey,
    /// Held from reading a thread to writing its kept rows, which is what lets only one answer win.
    acting: Mutex<()>,
    /// Held from reading threads to indexing them, so that an older reading never lands last.
    indexing: Mutex<()>,
    started_at: Time,
}

/// What a server, unlike a command, does when it opens the store.
#[derive(Default)]
struct Server {
    unsaved_key: Option<String>,
    lock: Option<File>,
}

impl Desk {
    /// Touches neither file.
    pub fn new(settings: Settings) -> Self {
        let key =
            settings.checkpoints.aes_key.as_ref().and_then(|key| AesKey::new(key.expose_secret().as_bytes()));
        Self {
            source: Source::new(&settings.checkpoints.path),
            key: key.map(Arc::new),
            folder: Folder::new(settings.data_dir()),
            store: OnceLock::new(),
            server: Mutex::default(),
            index_lock: OnceLock::new(),
            cache: cache::Cache::new(settings.limits.cache_size.as_u64()),
            changes: Mutex::default(),
            readiness: readiness::Gate::default(),
            feed: feed::Feed::default(),
            usage: usage::Survey::default(),
            acting: Mutex::default(),
            indexing: Mutex::default(),
            started_at: Time::now(),
            settings,
        }
    }

    /// For a command: the agent's file must be there, and our own is used if it is.
    pub fn open(settings: Settings) -> Result<Self> {
        let desk = Self::new(settings);
        desk.look()?;
        if !desk.source.is_present() {
            return Err(crate::source::Error::Absent.into());
        }
        if desk.folder.is_set_up() {
            desk.own_store()?;
        }
        Ok(desk)
    }

    /// Takes up the role of server. With no key configured, returns the generated one.
    pub fn start_serving(&self) -> Result<Option<String>> {
        self.look()?;
        let mut server = Server::default();
        let mut key = None;
        if self.settings.keys.is_empty() {
            key = self.folder.read_key()?;
            server.unsaved_key = key.is_none().then(|| secret("tdk"));
            key = key.or_else(|| server.unsaved_key.clone());
        }
        *self.server.lock() = Some(server);
        if self.source.is_present() || self.folder.is_set_up() {
            self.own_store()?;
        }
        Ok(key)
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Our own file, created if need be.
    fn own_store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let mut server = self.server.lock();
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        if let Some(server) = server.as_mut().filter(|server| server.lock.is_none()) {
            server.lock = Some(self.folder.lock(Lock::Server)?.ok_or(Error::SecondServer)?);
        }
        let store = Store::open(&self.folder, self.key.clone())?;
        if let Some(server) = server.as_mut() {
            server.unsaved_key.iter().try_for_each(|key| self.folder.keep_key(key))?;
            store.write(Durability::Kept, |db| {
                db.set_current(false)?;
                db.set_receivers(&self.settings.webhooks)?;
                db.make_all_due(Time::now())?;
                handover::recover(db)
            })?;
        }
        self.feed.start_after(store.read(|db| db.newest_event_id())?);
        Ok(self.store.get_or_init(|| store))
    }

    /// Reads our own file; until that exists, there is nothing in it.
    fn read<T: Default>(&self, work: impl FnOnce(&Db<'_>) -> store::Result<T>) -> Result<T> {
        Ok(self.store.get().map(|store| store.read(work)).transpose()?.unwrap_or_default())
    }

    fn write<T>(&self, durability: Durability, work: impl FnOnce(&Db<'_>) -> store::Result<T>) -> Result<T> {
        Ok(self.own_store()?.write(durability, work)?)
    }

    fn blob_limit(&self) -> u64 {
        self.settings.limits.blob_size.as_u64()
    }
}

/// A fresh secret of 244 random bits, behind a prefix that says what it is.
pub fn secret(prefix: &str) -> String {
    format!("{prefix}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}
