//! Threads that were read before, and the proof that each is still current.
//!
//! Every change advances one clock. An entry is good while nothing newer than it has touched its
//! thread; after a change to other threads it only has to show that its rows were not deleted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::{OptionsBuilder, Weighter};
use xxhash_rust::xxh3::xxh3_64;

use super::load::{Effort, Found};
use super::{Desk, Error, Result};
use crate::thread::{History, Thread};

/// Threads share a slot for the time of their last change; a collision costs one needless read.
const STRIPES: usize = 1 << 15;
/// A live run is the one thing that can end with no change to either file.
const ACTIVE_FOR: Duration = Duration::from_millis(200);
/// A thread's parsed fields and its renderings, beyond the text of its values.
const OVERHEAD_BYTES: usize = 2048;

/// The replies that a front may keep with a thread.
#[derive(Clone, Copy)]
pub enum Slot {
    Fleet,
    Snapshot,
    AgentServer,
}

/// A reply without the thread's values, which all replies share.
pub struct Rendering {
    pub fields: Box<[u8]>,
    pub etag: bytes::Bytes,
}

pub struct Cached {
    pub thread: Thread,
    /// The life of the thread id that it belongs to, if we keep anything for it.
    pub life: Option<i64>,
    checkpoints: i64,
    read_at: u64,
    checked_at: AtomicU64,
    expires: Option<Instant>,
    renderings: [OnceLock<Rendering>; 3],
}

impl Cached {
    pub fn rendering(&self, slot: Slot, render: impl FnOnce(&Thread) -> Rendering) -> &Rendering {
        self.renderings[slot as usize].get_or_init(|| render(&self.thread))
    }
}

pub type SharedHistory = Arc<Mutex<History>>;

#[derive(Clone)]
pub struct Stated;

impl<T> Weighter<String, (T, usize)> for Stated {
    fn weight(&self, _: &String, (_, bytes): &(T, usize)) -> u64 {
        *bytes as u64
    }
}

type Weighed<T> = quick_cache::sync::Cache<String, (T, usize), Stated>;

pub struct Cache {
    threads: Weighed<Arc<Cached>>,
    pub histories: Weighed<SharedHistory>,
    clock: AtomicU64,
    flushed_at: AtomicU64,
    changed_at: Box<[AtomicU64]>,
}

/// One shard, since an entry larger than a shard would never be kept.
fn weighed<T: Clone>(bytes: u64) -> Weighed<T> {
    let options = OptionsBuilder::new()
        .shards(1)
        .weight_capacity(bytes)
        .estimated_items_capacity((bytes / 4096) as usize)
        .build();
    match options {
        Ok(options) => Weighed::with_options(options, Stated, Default::default(), Default::default()),
        Err(_) => Weighed::with_weighter(1, bytes, Stated),
    }
}

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let changed_at = (0..STRIPES).map(|_| AtomicU64::new(0)).collect();
        Self {
            threads: weighed(bytes),
            histories: weighed(bytes / 4),
            clock: AtomicU64::new(0),
            flushed_at: AtomicU64::new(0),
            changed_at,
        }
    }

    pub fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    fn stripe(&self, id: &str) -> &AtomicU64 {
        &self.changed_at[xxh3_64(id.as_bytes()) as usize % STRIPES]
    }

    pub fn invalidate(&self, id: &str) {
        self.stripe(id).fetch_max(self.tick(), SeqCst);
    }

    pub fn invalidate_all(&self) {
        self.flushed_at.fetch_max(self.tick(), SeqCst);
    }

    pub fn forget(&self, id: &str) {
        self.invalidate(id);
        self.threads.remove(id);
        self.histories.remove(id);
    }

    fn untouched(&self, id: &str) -> Option<Arc<Cached>> {
        let (cached, _) = self.threads.get(id)?;
        let touched_at = self.stripe(id).load(SeqCst).max(self.flushed_at.load(SeqCst));
        (cached.read_at >= touched_at && cached.expires.is_none_or(|at| Instant::now() < at))
            .then_some(cached)
    }
}

impl Desk {
    /// The thread as of every commit made before this call.
    pub fn thread(&self, id: &str) -> Result<Option<Arc<Cached>>> {
        self.look()?;
        self.fetch(id, Effort::Full)
    }

    /// Like [`Self::thread`], but gives [`Error::TooSlow`] where that would take over a millisecond.
    pub fn thread_quickly(&self, id: &str) -> Result<Option<Arc<Cached>>> {
        self.look()?;
        self.fetch(id, Effort::Quick)
    }

    pub fn existing(&self, id: &str) -> Result<Arc<Cached>> {
        self.thread(id)?.ok_or_else(|| Error::NoThread(id.into()))
    }

    /// For a caller that has just looked at the file.
    pub(super) fn fetch(&self, id: &str, effort: Effort) -> Result<Option<Arc<Cached>>> {
        let now = self.cache.clock.load(SeqCst);
        if let Some(cached) = self.cache.untouched(id) {
            if cached.checked_at.load(SeqCst) >= now {
                return Ok(Some(cached));
            }
            if self.source.read(0).and_then(|reader| reader.checkpoint_count(id)).ok()
                == Some(cached.checkpoints)
            {
                cached.checked_at.fetch_max(now, SeqCst);
                return Ok(Some(cached));
            }
        }
        let Found { thread: Some(mut thread), life, checkpoints, .. } = self.load(id, effort)? else {
            return Ok(None);
        };
        thread.slim();
        let asked: usize = thread.interrupts().map(|interrupt| crate::codec::to_bytes(interrupt).len()).sum();
        // A question is held parsed, twice, and in every rendering.
        let bytes = OVERHEAD_BYTES
            + thread.values().map_or(0, |values| values.get().len())
            + 8 * asked
            + 128 * thread.metadata.len();
        let cached = Arc::new(Cached {
            life: life.map(|life| life.n),
            checkpoints,
            read_at: now,
            checked_at: now.into(),
            expires: thread.is_run_active.then(|| Instant::now() + ACTIVE_FOR),
            renderings: Default::default(),
            thread,
        });
        self.cache.threads.insert(id.into(), (cached.clone(), bytes));
        Ok(Some(cached))
    }
}
