//! The tasks that start from a checkpoint, and how far each has got.
//!
//! Rows are never deleted, so an interrupt or error row counts only while nothing newer overrules it.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::interrupt::id_for;
use super::task_id::{self, PULL, PUSH};
use super::write::{ERROR, HANDLED_ERROR, INTERRUPT, RESUME};
use super::{Checkpoint, Failure, Interrupt, Result, START, Write, trigger};
use crate::codec::AesKey;

/// The task under which a bare `Command(resume=...)` is filed.
const NULL_TASK: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Not started, running or cut off: the file cannot tell which.
    Open,
    Asking,
    Failed,
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub id: String,
    /// Empty where the file does not hold the node's name.
    pub name: String,
    pub send_index: Option<usize>,
    pub progress: Progress,
    pub has_output: bool,
    /// The questions that it asked last; pending only while it is [`Progress::Asking`].
    pub interrupts: Vec<Interrupt>,
    /// The error that it raised last; current only while it is [`Progress::Failed`].
    pub error: Option<Failure>,
    /// The namespaces of the subgraphs that it ran, outermost first.
    pub namespaces: Vec<String>,
}

/// The other rows that a checkpoint's tasks depend on.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The checkpoint's own writes.
    pub writes: &'a [Write],
    /// See [`Checkpoint::has_sends_in_parent`].
    pub parent_sends: &'a [Write],
    /// The thread's subgraph namespaces, each with the order of its newest write.
    pub namespaces: &'a BTreeMap<String, i64>,
    pub key: Option<&'a AesKey>,
}

type RowsByTask<'a> = IndexMap<&'a str, Vec<&'a Write>>;

impl Task {
    fn new(id: String, name: &str, send_index: Option<usize>) -> Self {
        let (interrupts, namespaces) = Default::default();
        Self {
            id,
            name: name.into(),
            send_index,
            progress: Progress::Open,
            has_output: false,
            interrupts,
            error: None,
            namespaces,
        }
    }

    pub fn path(&self) -> Value {
        self.send_index.map_or_else(|| json!([PULL, self.name]), |index| json!([PUSH, index, false]))
    }
}

impl Checkpoint<'_> {
    pub fn tasks(&self, around: Surroundings<'_>) -> Result<Vec<Task>> {
        let mut rows = RowsByTask::new();
        for write in around.writes {
            rows.entry(&write.task_id).or_default().push(write);
        }
        let mut tasks = Vec::new();
        for (index, node) in trigger::sends(self, around.parent_sends, around.key)?.iter().enumerate() {
            tasks.push(Task::new(task_id::sent(self, node, index), node, Some(index)));
        }
        for (node, fired) in trigger::due(self)? {
            let mut ids = task_id::triggered(self, node, &fired);
            let likeliest = ids.iter().position(|id| rows.contains_key(id.as_str())).unwrap_or(0);
            tasks.push(Task::new(ids.swap_remove(likeliest), node, None));
        }
        self.adopt_strays(&mut tasks, &rows, around.key)?;
        let answered = answered(&rows, around.key)?;
        for task in &mut tasks {
            self.follow(task, &rows, &answered, around)?;
        }
        Ok(tasks)
    }

    /// Finds the tasks whose ids could not be computed: entrypoints, the targets of plain edges in
    /// old formats, and nodes with a join that was never written.
    fn adopt_strays(&self, tasks: &mut Vec<Task>, rows: &RowsByTask<'_>, key: Option<&AesKey>) -> Result<()> {
        let mut strays = rows.clone();
        for id in tasks.iter().map(|task| task.id.as_str()).chain([NULL_TASK]) {
            strays.swap_remove(id);
        }
        let is_rowless = |task: &Task| !rows.contains_key(task.id.as_str());
        let unnamed_entrypoint = tasks.iter().any(|task| task.name == START && is_rowless(task));
        let newest_mark = mark(rows.values().flatten().copied()).map(|row| row.order);
        for (id, own) in strays {
            let waiting = tasks.iter().filter(|task| is_rowless(task) && task.send_index.is_none());
            let name = match self.name_of(id, &own, waiting.map(|task| task.name.as_str()), key)? {
                Some(name) => name,
                None if own.iter().any(|row| !row.task_path.is_empty()) => continue,
                // An entrypoint may catch the error of a `@task`, so there only the last one counts.
                None if unnamed_entrypoint
                    && mark(own.iter().copied())
                        .is_some_and(|row| row.channel == INTERRUPT || Some(row.order) == newest_mark) =>
                {
                    String::new()
                }
                None if !unnamed_entrypoint && self.format < 3 && mark(own.iter().copied()).is_some() => {
                    String::new()
                }
                None => continue,
            };
            let is_same = |task: &&mut Task| is_rowless(task) && (task.name == name || task.name == START);
            match tasks.iter_mut().find(is_same) {
                Some(task) => (task.id, task.name) = (id.into(), name),
                None if self.format < 3 || name.is_empty() => tasks.push(Task::new(id.into(), &name, None)),
                None => {}
            }
        }
        Ok(())
    }

    fn name_of<'n>(
        &self,
        id: &str,
        own: &[&Write],
        mut waiting: impl Iterator<Item = &'n str>,
        key: Option<&AesKey>,
    ) -> Result<Option<String>> {
        if let Some(path) = own.iter().map(|row| &row.task_path).find(|path| !path.is_empty()) {
            let name =
                path.strip_prefix("~__pregel_pull, ").filter(|name| !name.contains(", node_error_handler"));
            return Ok(name.map(String::from));
        }
        let asked = questions(own, key)?;
        if let Some(interrupt) = asked.first() {
            let depth = self.row.namespace.split_terminator('|').count();
            let segment = interrupt.old_path.as_ref().and_then(|path| path.get(depth)?.rsplit_once(':'));
            let by_path = segment.filter(|(_, task_id)| *task_id == id).map(|(name, _)| name);
            let mut by_id = || {
                waiting.find(|name| id_for(&format!("{}:{id}", task_id::prefix(self, name))) == interrupt.id)
            };
            return Ok(by_path.map(String::from).or_else(|| by_id().map(String::from)));
        }
        let names_itself = |row: &&&Write| {
            row.read(key, |value| Ok(value.text().is_some_and(|text| text == row.channel))).unwrap_or(false)
        };
        Ok(own.iter().filter(|_| self.format < 3).find(names_itself).map(|row| row.channel.clone()))
    }

    fn follow(
        &self,
        task: &mut Task,
        rows: &RowsByTask<'_>,
        answered: &HashMap<String, i64>,
        around: Surroundings<'_>,
    ) -> Result<()> {
        let rows_of = |id: &str| rows.get(id).map_or(&[][..], Vec::as_slice);
        let own = rows_of(&task.id);
        task.interrupts = questions(own, around.key)?;
        if let Some(row) = newest(own, ERROR) {
            task.error = Some(Failure::new(&row.read(around.key, |stored| stored.value())?, &task.name));
        }
        let children = self.children(task, around.namespaces);
        task.namespaces = children.iter().map(|(namespace, _)| (*namespace).clone()).collect();

        let output = newest_output(own);
        // JavaScript files an answer under the id of its interrupt.
        let answer_ids = task.interrupts.iter().map(|interrupt| interrupt.id.as_str()).chain([NULL_TASK]);
        let answers = answer_ids.flat_map(rows_of).map(|row| row.order);
        let passed_on = task.interrupts.iter().filter_map(|interrupt| answered.get(&interrupt.id).copied());
        let moved_on = answers.chain(passed_on).chain(children.iter().map(|(_, order)| **order)).max();
        let handled = newest(own, HANDLED_ERROR).is_some();
        task.has_output = output.is_some();
        task.progress = match mark(own.iter().copied()) {
            Some(row) if row.channel == ERROR && !handled && output.max(moved_on) < Some(row.order) => {
                Progress::Failed
            }
            _ if task.has_output => Progress::Done,
            Some(row) if row.channel == INTERRUPT && moved_on < Some(row.order) => Progress::Asking,
            _ => Progress::Open,
        };
        Ok(())
    }

    fn children<'n>(&self, task: &Task, namespaces: &'n BTreeMap<String, i64>) -> Vec<(&'n String, &'n i64)> {
        if namespaces.is_empty() {
            return Vec::new();
        }
        if task.name.is_empty() {
            return namespaces.iter().filter(|(namespace, _)| namespace.contains(&task.id)).collect();
        }
        // A subgraph with its own checkpointer keeps one namespace, without the task's id.
        let lasting = task_id::prefix(self, &task.name);
        let under = |stem: String| {
            let nested = namespaces.range(format!("{stem}|")..format!("{stem}}}"));
            namespaces.get_key_value(&stem).into_iter().chain(nested)
        };
        under(format!("{lasting}:{}", task.id)).chain(under(lasting)).collect()
    }
}

/// Per interrupt id, when a task that raised it went on to finish. The caller of a `@task` holds a
/// copy of its question, and writes nothing itself until it ends.
fn answered(rows: &RowsByTask<'_>, key: Option<&AesKey>) -> Result<HashMap<String, i64>> {
    let mut answered = HashMap::new();
    for (own, output) in rows.values().filter_map(|own| Some((own, newest_output(own)?))) {
        answered.extend(questions(own, key)?.into_iter().map(|interrupt| (interrupt.id, output)));
    }
    Ok(answered)
}

fn newest_output(rows: &[&Write]) -> Option<i64> {
    rows.iter().filter(|row| row.is_output()).map(|row| row.order).max()
}

fn newest<'a>(rows: &[&'a Write], channel: &str) -> Option<&'a Write> {
    rows.iter().copied().filter(|row| row.channel == channel).max_by_key(|row| row.order)
}

fn mark<'a>(rows: impl Iterator<Item = &'a Write>) -> Option<&'a Write> {
    rows.filter(|row| matches!(row.channel.as_str(), ERROR | INTERRUPT)).max_by_key(|row| row.order)
}

fn questions(own: &[&Write], key: Option<&AesKey>) -> Result<Vec<Interrupt>> {
    let Some(row) = newest(own, INTERRUPT) else {
        return Ok(Vec::new());
    };
    Ok(Interrupt::all_in(row.read(key, |stored| stored.value())?, &row.task_id))
}

impl Interrupt {
    /// Per interrupt id among these writes, how many answers the task that raised it already has.
    /// Up to Python 1.2.6 nothing else tells two questions of one task apart.
    pub fn earlier_answers(writes: &[Write], key: Option<&AesKey>) -> Result<BTreeMap<String, usize>> {
        let mut answers = BTreeMap::new();
        for row in writes.iter().filter(|row| row.channel == RESUME && row.task_id != NULL_TASK) {
            answers.insert(
                &row.task_id,
                row.read(key, |list| Ok(list.items()?.map_or(1, |items| items.len())))?,
            );
        }
        // The task that raised it comes before those that passed it on.
        let mut counts = BTreeMap::new();
        for row in writes.iter().filter(|row| row.channel == INTERRUPT) {
            for interrupt in questions(&[row], key)? {
                counts.entry(interrupt.id).or_insert(answers.get(&row.task_id).copied().unwrap_or(0));
            }
        }
        Ok(counts)
    }
}
