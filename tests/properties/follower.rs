//! After any sequence of saver calls, what a running desk says equals a full re-read of the file.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use threaddesk::config::Settings;
use threaddesk::desk::Desk;
use threaddesk::source::Holder;
use threaddesk::store::{Filter, Page, SortBy};
use threaddesk::thread::Phase;
use tokio_util::sync::CancellationToken;

use crate::saver::{Saver, THREADS, any_call};

fn desk(folder: &Path) -> Desk {
    Desk::new(Settings::parse("", folder).unwrap())
}

/// On a copy: two desks on one file in one process would drop each other's locks.
fn fresh_desk(saver: &Saver) -> (Desk, TempDir) {
    let folder = TempDir::new().unwrap();
    saver.copy_to(&folder.path().join("checkpoints.sqlite"));
    (desk(folder.path()), folder)
}

/// Whether a run is alive depends on when its rows were seen to arrive, which a fresh reader cannot know.
fn timeless(phase: Phase) -> Phase {
    if phase == Phase::Running { Phase::Stopped } else { phase }
}

fn reply(desk: &Desk, id: &str) -> Value {
    let Some(cached) = desk.thread(id).unwrap() else {
        return Value::Null;
    };
    let thread = &cached.thread;
    let said = |entries: &[threaddesk::thread::transcript::Entry]| json!(entries);
    json!({
        "phase": timeless(thread.phase),
        "title": thread.title,
        "created_at": thread.created_at,
        "metadata": thread.metadata,
        "config": thread.config(),
        "values": thread.values(),
        "interrupts": thread.interrupts().collect::<Vec<_>>(),
        "error": thread.error(),
        "transcript": desk.with_transcript(id, |_, entries| said(entries)).unwrap(),
    })
}

fn index(desk: &Desk) -> Option<Value> {
    let list =
        |filter: Filter| desk.list(&filter, Page { sort_by: SortBy::ThreadId, ..Page::default() }).ok();
    let ids =
        |filter| list(filter).map(|threads| threads.into_iter().map(|thread| thread.id).collect::<Vec<_>>());
    let rows = list(Filter::default())?
        .into_iter()
        .map(|row| json!([row.id, timeless(row.phase), row.metadata, row.summary]));
    let by_word: Vec<_> =
        (0..60).map(|number| ids(Filter { text: format!("word{number}"), ..Filter::default() })).collect();
    let by_mode: Vec<_> = (0..3)
        .map(|mode| {
            ids(Filter { values: [("mode".into(), mode.into())].into_iter().collect(), ..Filter::default() })
        })
        .collect();
    Some(json!([rows.collect::<Vec<_>>(), by_word, by_mode, desk.count(&Filter::default()).ok()?]))
}

fn eventually(holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !holds() && began.elapsed() < Duration::from_secs(10) {
        thread::sleep(Duration::from_millis(5));
    }
    holds()
}

/// Runs `work` while a follower keeps the desk's index.
fn following<T>(desk: &Desk, work: impl FnOnce() -> T) -> T {
    let stop = CancellationToken::new();
    thread::scope(|scope| {
        let _stop = stop.drop_guard_ref();
        scope.spawn(|| desk.follow(&stop).unwrap());
        work()
    })
}

proptest! {
    #![proptest_config(super::seeded(24))]

    /// The index falls behind and catches up at random, as the cache and the histories lean on it.
    #[test]
    fn a_cached_reply_equals_a_fresh_one(rounds in prop::collection::vec((prop::collection::vec(any_call(), 1..5), any::<bool>()), 1..25)) {
        let folder = tempfile::tempdir()?;
        let (cached, mut saver) = (desk(folder.path()), Saver::new(folder.path().join("checkpoints.sqlite")));
        for (calls, indexes) in rounds {
            for call in calls {
                saver.call(&call, |change| {
                    cached.source().release();
                    change();
                });
            }
            let (fresh, _folder) = fresh_desk(&saver);
            for id in THREADS {
                prop_assert_eq!(reply(&cached, id), reply(&fresh, id), "{}", id);
            }
            if indexes {
                cached.catch_up()?;
            }
        }
    }

    #[test]
    fn a_followed_index_equals_one_built_afresh(rounds in prop::collection::vec(prop::collection::vec(any_call(), 1..12), 1..6)) {
        let folder = tempfile::tempdir()?;
        let (followed, mut saver) = (desk(folder.path()), Saver::new(folder.path().join("checkpoints.sqlite")));
        following(&followed, || {
            for calls in &rounds {
                for call in calls {
                    // A person takes a moment between stopping the agent and touching its file.
                    saver.call(call, |change| {
                        let wal = folder.path().join("checkpoints.sqlite-wal");
                        assert!(eventually(|| followed.source().holder() == Holder::Nobody && wal.metadata().map_or(0, |wal| wal.len()) == 0));
                        thread::sleep(Duration::from_millis(200));
                        change();
                    });

                }
                let (fresh, _folder) = fresh_desk(&saver);
                fresh.catch_up()?;
                let wanted = index(&fresh);
                eventually(|| index(&followed) == wanted);
                prop_assert_eq!(index(&followed), wanted);
            }
            Ok(())
        })?;
    }
}
