//! Reading one thread afresh from both files.

use std::collections::{BTreeMap, HashMap};

use super::cache::SharedHistory;
use super::context::Context;
use super::{Desk, Error, Result};
use crate::checkpoint::{self, Interrupt, Write};
use crate::codec::Blob;
use crate::source::{Namespace, Reader};
use crate::store::{Life, Noted, STALE};
use crate::thread::delta::Deltas;
use crate::thread::{Answer, Evidence, History, Question, Run, Sighting, State, Thread};
use crate::time::Time;

/// What a worker may decode between two other requests.
const QUICK_BYTES: u64 = 128 * 1024;
const QUICK_ROWS: i64 = 500;
/// A history that is cheaper than this to read again is not kept in memory.
const WORTH_KEEPING: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Full,
    /// Also its history and its fingerprint.
    Thorough,
}

#[derive(Default)]
pub struct Found {
    pub thread: Option<Thread>,
    pub life: Option<Life>,
    pub has_lives: bool,
    pub is_being_erased: bool,
    pub sighting: Option<Sighting>,
    pub checkpoints: i64,
    /// The checkpoint that a new life would be tied to.
    pub first_checkpoint: Option<String>,
    pub fingerprint: Option<i64>,
    pub history: Option<SharedHistory>,
}

/// What our own file has on the thread id.
#[derive(Default)]
struct Ours {
    noted: Noted,
    lives: Vec<(Life, Vec<Answer>)>,
}

#[derive(Default)]
struct Rows {
    run: Option<Run>,
    life: Option<usize>,
    checkpoints: i64,
    first_checkpoint: Option<String>,
    fingerprint: Option<i64>,
}

impl Desk {
    pub(super) fn load(&self, id: &str, effort: Effort) -> Result<Found> {
        // Ours first: an answer is marked done only after the agent's rows have moved on.
        let mut ours = self.read(|db| {
            let noted = db.noted(id)?;
            let lives = if noted.has_lives { db.lives(id)? } else { Vec::new() };
            let lives = lives.into_iter().map(|life| Ok((life.clone(), db.open_answers(life.n)?)));
            Ok(Ours { noted, lives: lives.collect::<crate::store::Result<_>>()? })
        })?;
        let mut history = None;
        let rows = match effort {
            Effort::Thorough => Err(Error::TooSlow),
            _ => self.read_rows(id, &ours, effort, None),
        };
        let rows = match rows {
            Err(Error::TooSlow) if effort != Effort::Quick => {
                self.read_with_history(id, &ours, effort, &mut history)
            }
            rows => rows,
        }?;

        let mut arrived_at = None;
        if rows.run.as_ref().is_some_and(|run| run.state.as_ref().is_ok_and(|state| !state.tasks.is_empty()))
        {
            // A row committed since the caller looked must not pass for an old one.
            self.look()?;
            arrived_at = self.changes.lock().arrivals.get(id).copied();
        }
        let is_known_dead = arrived_at.is_none()
            && ours.noted.sighting.as_ref().is_some_and(|seen| {
                seen.was_dead && Some(&seen.head_id) == rows.run.as_ref().map(|run| &run.head_id)
            });
        if !is_known_dead
            && rows
                .run
                .as_ref()
                .is_some_and(|run| run.state.as_ref().is_ok_and(crate::thread::phase::is_busy))
        {
            self.source.holder();
        }
        let (life, open_answers) = rows.life.map(|index| ours.lives.swap_remove(index)).unzip();
        let evidence = Evidence {
            run: rows.run,
            labels: life.as_ref().map(|life| life.labels.clone()).unwrap_or_default(),
            open_answers: open_answers.unwrap_or_default(),
            sighting: ours.noted.sighting.clone(),
            arrived_at,
            unheld_at: self.source.unheld_at(),
            now: Time::now(),
        };
        Ok(Found {
            thread: Thread::derive(id, evidence, &self.settings),
            life,
            has_lives: ours.noted.has_lives,
            is_being_erased: ours.noted.erased_through.is_some(),
            sighting: ours.noted.sighting,
            checkpoints: rows.checkpoints,
            first_checkpoint: rows.first_checkpoint,
            fingerprint: rows.fingerprint,
            history,
        })
    }

    fn read_with_history(
        &self,
        id: &str,
        ours: &Ours,
        effort: Effort,
        out: &mut Option<SharedHistory>,
    ) -> Result<Rows> {
        let histories = &self.cache.histories;
        // Filed before it is filled, so that two readers of one long thread share one walk.
        let (shared, _) =
            histories.get_or_insert_with(id, || Ok::<_, Error>((SharedHistory::default(), 1)))?;
        let mut history = shared.lock();
        let rows = self.read_rows(id, ours, effort, Some(&mut history));
        if !rows.as_ref().is_ok_and(|rows| rows.run.is_some()) {
            *history = History::default();
        }
        match history.cost < WORTH_KEEPING {
            true => drop(histories.remove(id)),
            false => histories.insert(id.into(), (shared.clone(), history.weight())),
        }
        *out = Some(shared.clone());
        rows
    }

    /// Without `history`, gives [`Error::TooSlow`] where the index's digest cannot stand in for it.
    fn read_rows(
        &self,
        id: &str,
        ours: &Ours,
        effort: Effort,
        history: Option<&mut History>,
    ) -> Result<Rows> {
        let untied = || ours.lives.iter().position(|(life, _)| life.tie.is_none());
        let limit =
            if effort == Effort::Quick { QUICK_BYTES.min(self.blob_limit()) } else { self.blob_limit() };
        let Some(mut reader) = self.source.read_if_present(limit)? else {
            return Ok(Rows { life: untied(), ..Rows::default() });
        };
        let namespaces = reader.namespaces(id)?;
        let mut rows = Rows {
            checkpoints: namespaces.iter().map(|namespace| namespace.checkpoints.rows).sum(),
            ..Rows::default()
        };
        if effort == Effort::Quick && rows.checkpoints > QUICK_ROWS {
            return Err(Error::TooSlow);
        }
        let Some(root) = namespaces.first().filter(|namespace| namespace.name.is_empty()) else {
            return Ok(Rows { life: untied(), ..rows });
        };
        if ours.noted.erased_through.as_ref() >= Some(&root.head_id) {
            return Ok(rows);
        }
        for (index, (life, _)) in ours.lives.iter().enumerate() {
            if life.tie.is_none()
                || reader.first_checkpoint(id, life.tie.as_deref().unwrap_or_default())? == life.tie
            {
                rows.life = Some(index);
                break;
            }
        }
        if effort == Effort::Thorough {
            rows.fingerprint = reader.fingerprint(id)?;
            rows.first_checkpoint = reader.first_checkpoint(id, "")?;
        }
        let life = rows.life.map(|index| &ours.lives[index].0);
        rows.run =
            Some(match self.read_run(&mut reader, id, &namespaces, (&ours.noted, life), effort, history) {
                Err(Error::Source(error)) if error.is_damage() => {
                    rows.fingerprint = Some(STALE);
                    unreadable(root, format!("its part of the file is damaged: {error}"))
                }
                run => run?,
            });
        Ok(rows)
    }

    fn read_run(
        &self,
        reader: &mut Reader<'_>,
        id: &str,
        namespaces: &[Namespace],
        (noted, life): (&Noted, Option<&Life>),
        effort: Effort,
        history: Option<&mut History>,
    ) -> Result<Run> {
        let root = &namespaces[0];
        let indexed = noted.digest.as_ref().filter(|digest| {
            digest.through == root.head_id
                && digest.checkpoints == root.checkpoints
                && digest.delta_channels.is_empty()
        });
        if history.is_none() && indexed.is_none() {
            return Err(Error::TooSlow);
        }
        // The head is fetched before the walk, which may leave this transaction.
        let row = reader.checkpoint(id, "", &root.head_id)?;
        let writes = reader.writes(id, "", &root.head_id)?;
        let is_oversized = |blob: &Blob| blob.format == Blob::OVERSIZED;
        if effort == Effort::Quick
            && (row.iter().any(|row| is_oversized(&row.blob))
                || writes.len() > 64
                || writes.iter().any(|write| is_oversized(&write.blob)))
        {
            return Err(Error::TooSlow);
        }
        let subgraphs = if namespaces.len() > 1 && !writes.is_empty() {
            reader.newest_subgraph_writes(id)?
        } else {
            BTreeMap::new()
        };
        let context = Context::new(self, id, namespaces, subgraphs);
        let no_deltas = Deltas::default();
        let (mut digest, deltas) = match history {
            Some(history) => {
                self.extend(reader, id, root, life.and_then(|life| life.origin.as_ref()), history)?;
                (history.digest.clone(), &history.deltas)
            }
            None => (indexed.cloned().unwrap_or_default(), &no_deltas),
        };

        let read = || -> Result<(State, Vec<Question>)> {
            let opened =
                row.ok_or(Error::Unreadable("its newest checkpoint has no id".into()))?.open(context.key)?;
            digest.encrypted |= opened.encrypted || writes.iter().any(|write| write.blob.is_encrypted());
            let state = context.state(reader, &opened.read()?, &writes, deltas)?;
            let questions = questions(reader, &context, &state, &writes)?;
            Ok((state, questions))
        };
        let (state, questions) = match { read }() {
            Ok((state, questions)) => (Ok(state), questions),
            Err(Error::Unreadable(cause)) => (Err(cause), Vec::new()),
            Err(error) => return Err(error),
        };
        let newest_subgraph = namespaces[1..]
            .iter()
            .map(|namespace| &namespace.head_id)
            .max()
            .filter(|newest| **newest > root.head_id);
        let own_time =
            state.as_ref().map(|state| state.time).ok().or_else(|| checkpoint::time_of(&root.head_id));
        let checkpointed_at =
            own_time.max(newest_subgraph.and_then(|newest| checkpoint::time_of(newest))).unwrap_or_default();
        Ok(Run { head_id: root.head_id.clone(), state, questions, digest, checkpointed_at })
    }
}

fn unreadable(root: &Namespace, cause: String) -> Run {
    let checkpointed_at = checkpoint::time_of(&root.head_id).unwrap_or_default();
    Run {
        head_id: root.head_id.clone(),
        state: Err(cause),
        questions: Vec::new(),
        digest: Default::default(),
        checkpointed_at,
    }
}

fn questions(
    reader: &Reader<'_>,
    context: &Context<'_>,
    state: &State,
    writes: &[Write],
) -> Result<Vec<Question>> {
    let pending = state.pending();
    if pending.is_empty() {
        return Ok(Vec::new());
    }
    // The task that raised a question knows how many it had before, and it is the innermost one.
    let mut answered: HashMap<_, _> = Interrupt::earlier_answers(writes, context.key)?.into_iter().collect();
    for namespace in state.tasks_that_are(checkpoint::Progress::Asking).flat_map(|task| &task.namespaces) {
        if let Some(head_id) = context.head_of(namespace) {
            answered.extend(Interrupt::earlier_answers(
                &reader.writes(context.thread_id, namespace, head_id)?,
                context.key,
            )?);
        }
    }
    let question = |(task, interrupt): (&checkpoint::Task, &Interrupt)| Question {
        key: format!("{}/{}", interrupt.id, answered.get(&interrupt.id).unwrap_or(&0)),
        interrupt: interrupt.clone(),
        task_id: task.id.clone(),
        node: task.name.clone(),
    };
    Ok(pending.into_iter().map(question).collect())
}

impl From<checkpoint::Error> for Error {
    fn from(error: checkpoint::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
