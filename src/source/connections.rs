//! Our connections to the agent's file, and their short lives.
//!
//! They are opened in rounds. A round ends when it falls idle, when the agent lets go, or after
//! [`LONGEST_ALONE`] if no agent holds the file. Its connections then close, and the last one
//! folds the WAL in. A pool that kept idle connections would defeat this.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;

use super::files::{Files, Holder, Probe};
use super::lease::{Access, Lease, Open, Purpose};
use super::{Error, Result};
use crate::platform;
use crate::time::Time;

const TICK: Duration = Duration::from_millis(4);
const LONGEST_IDLE: Duration = Duration::from_millis(30);
const LONGEST_ALONE: Duration = Duration::from_millis(60);

pub struct Connections {
    pub files: Files,
    state: Mutex<State>,
    janitor: OnceLock<thread::Thread>,
    unheld_at_micros: AtomicI64,
}

#[derive(Default)]
struct State {
    round: Option<Round>,
    rounds: u64,
    /// How many connections are in use, of this round or an earlier one.
    lent: usize,
    probe: Option<Probe>,
    /// We had to open the file without being its owner, so any sidecars of ours must go afterwards.
    was_guest: bool,
}

struct Round {
    access: Access,
    idle: Vec<Open>,
    /// `PRAGMA data_version` means something only within one connection, so the watcher has its own.
    watcher: Option<Open>,
    began: Instant,
    used: Instant,
    was_held: bool,
}

impl Connections {
    pub fn start(path: &Path) -> Arc<Self> {
        let this = Arc::new(Self {
            files: Files::new(path),
            state: Mutex::default(),
            janitor: OnceLock::new(),
            unheld_at_micros: AtomicI64::new(0),
        });
        let weak = Arc::downgrade(&this);
        this.janitor.get_or_init(|| thread::spawn(move || tend(&weak)).thread().clone());
        this
    }

    pub fn lend(&self, purpose: Purpose) -> Result<Lease<'_>> {
        let mut state = self.state.lock();
        let mut round = match state.round.take() {
            Some(round) => round,
            None => self.begin_round(&mut state)?,
        };
        round.used = Instant::now();
        let (access, open) = match purpose {
            Purpose::Read => (round.access, round.idle.pop()),
            Purpose::Watch => (round.access, round.watcher.take()),
            Purpose::Write => (round.access, None),
        };
        state.round = Some(round);
        state.lent += 1;
        let mut lease =
            Lease { open, from: self, purpose, round: state.rounds, is_frozen: access == Access::Frozen };
        drop(state);
        if lease.open.is_none() {
            let opened = Open::new(&self.files.main, access, purpose);
            // The file may have been deleted since the round began.
            lease.open =
                Some(opened.map_err(|error| if self.files.main.exists() { error } else { Error::Absent })?);
        }
        Ok(lease)
    }

    /// Keeps the connection for the next caller if it may be `reused_in` the round that is going.
    pub fn take_back(&self, open: Option<Open>, purpose: Purpose, reused_in: Option<u64>) {
        let mut state = self.state.lock();
        state.lent -= 1;
        let is_current = reused_in == Some(state.rounds);
        match (state.round.as_mut().filter(|_| is_current), purpose) {
            (Some(round), Purpose::Read) => round.idle.extend(open),
            (Some(round), Purpose::Watch) => round.watcher = open,
            _ => self.close(open, &mut state),
        }
    }

    fn begin_round(&self, state: &mut State) -> Result<Round> {
        // Touching an empty file could get in the way of the agent that is setting it up.
        let holder = match self.files.main.metadata() {
            Ok(metadata) if metadata.len() == 0 => Err(Error::Absent),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::Absent),
            _ => Ok(self.probe(state)?),
        }?;
        self.files.resolve_links();
        let access = match platform::may_act_as_owner(&self.files.main) {
            true => Access::Owner,
            false if self.files.stamp().wal.is_some() || holder.is_present() && self.files.has_sidecars() => {
                Access::Guest
            }
            false => Access::Frozen,
        };
        state.was_guest |= access == Access::Guest;
        state.rounds += 1;
        self.janitor.get().inspect(|janitor| janitor.unpark());
        let now = Instant::now();
        Ok(Round {
            access,
            idle: Vec::new(),
            watcher: None,
            began: now,
            used: now,
            was_held: holder.is_present(),
        })
    }

    fn probe(&self, state: &mut State) -> io::Result<Holder> {
        let mut probe = match state.probe.take() {
            Some(probe) if !probe.is_of_another_file(&self.files) => probe,
            stale => {
                // The connections to a file that was replaced close before its probe does.
                state.round = None;
                drop(stale);
                Probe::open(&self.files)?
            }
        };
        let holder = probe.holder(&self.files);
        state.probe = Some(probe);
        Ok(holder)
    }

    pub fn holder(&self) -> Holder {
        self.holder_and(|_| false).0
    }

    /// Also whether another process is in the middle of a commit.
    pub fn holder_and_writer(&self) -> (Holder, bool) {
        self.holder_and(|probe| probe.is_being_written(&self.files))
    }

    fn holder_and(&self, if_held: impl FnOnce(&mut Probe) -> bool) -> (Holder, bool) {
        let mut state = self.state.lock();
        let before = Time::now();
        let holder = self.probe(&mut state).unwrap_or(Holder::Nobody);
        if holder == Holder::Nobody {
            self.unheld_at_micros.fetch_max(before.micros(), Ordering::Relaxed);
        }
        let also = holder.is_present() && state.probe.as_mut().is_some_and(if_held);
        self.close_probe_if_unused(&mut state);
        (holder, also)
    }

    pub fn unheld_at(&self) -> Time {
        Time::from_micros(self.unheld_at_micros.load(Ordering::Relaxed))
    }

    /// Ends the round. Connections in use close as they come back.
    pub fn retire(&self) {
        let mut state = self.state.lock();
        let closing =
            state.round.take().into_iter().flat_map(|round| round.idle.into_iter().chain(round.watcher));
        self.close(closing, &mut state);
    }

    fn close(&self, connections: impl IntoIterator<Item = Open>, state: &mut State) {
        for open in connections {
            // Neither is worth failing over: the next close tries again.
            let _ = match state.probe.as_mut().map(|probe| probe.holder(&self.files)) {
                Some(Holder::SomebodyUnlocked) => {
                    open.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map(drop)
                }
                // Under load rounds overlap, and no close is the last.
                Some(Holder::Nobody) if state.lent > 0 && self.files.stamp().wal.is_some() => {
                    open.connection.execute_batch("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
                }
                _ => Ok(()),
            };
        }
        self.close_probe_if_unused(state);
    }

    fn close_probe_if_unused(&self, state: &mut State) {
        if state.round.is_some() || state.lent > 0 {
            return;
        }
        let holder = state.probe.take().map(|mut probe| probe.holder(&self.files));
        if std::mem::take(&mut state.was_guest) && holder == Some(Holder::Nobody) {
            self.files.remove_own_sidecars();
        }
    }

    /// Ends the round if its time has come, and tells whether one is still going.
    fn tend_round(&self) -> bool {
        if self.state.lock().round.is_none() {
            return false;
        }
        let is_held = self.holder().is_present();
        let is_over = self.state.lock().round.as_mut().is_some_and(|round| {
            round.was_held |= is_held;
            round.used.elapsed() > LONGEST_IDLE
                || !is_held && (round.was_held || round.began.elapsed() > LONGEST_ALONE)
        });
        if is_over {
            self.retire();
        }
        true
    }
}

fn tend(connections: &Weak<Connections>) {
    while let Some(is_going) = connections.upgrade().map(|connections| connections.tend_round()) {
        if is_going { thread::sleep(TICK) } else { thread::park() }
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.retire();
        self.janitor.get().inspect(|janitor| janitor.unpark());
    }
}
