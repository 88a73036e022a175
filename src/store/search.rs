//! Finding threads in the index.
//!
//! A filter is a list of sets that a thread must be in. If one is small, the query starts from it;
//! otherwise it walks the index of its sort order until the page is full. Either way its cost follows
//! the number of matches and not the size of the file. SQLite cannot choose this well by itself.

use std::collections::HashMap;

use rusqlite::params_from_iter;
use rusqlite::types::Value as Param;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::VariantArray;

use super::columns::AsJson;
use super::filter::Set;
use super::text::PART_BITS;
use super::{Db, Filter, Result, terms};
use crate::thread::{Phase, Summary};
use crate::time::Time;

/// Stands for the expression that gives a row's status.
const STATUS: &str = "status";
const SMALL_SET: i64 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SortBy {
    ThreadId,
    Status,
    CreatedAt,
    #[default]
    UpdatedAt,
    StateUpdatedAt,
    PhaseSince,
    /// Fleet's order: by last write, with the threads that never ran last.
    #[serde(skip)]
    Activity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Asc,
    #[default]
    Desc,
}

/// A thread's place in [`SortBy::Activity`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position(i64, i64, i64);

#[derive(Clone, Copy, Debug, Default)]
pub struct Page {
    pub sort_by: SortBy,
    pub order: Order,
    pub after: Option<Position>,
    pub offset: i64,
    /// `None` for all.
    pub limit: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub n: i64,
    pub id: String,
    pub phase: Phase,
    pub phase_since: Time,
    pub created_at: Time,
    pub updated_at: Time,
    pub state_updated_at: Option<Time>,
    pub metadata: Map<String, Value>,
    pub summary: Summary,
}

impl Listed {
    pub fn position(&self) -> Position {
        Position(self.state_updated_at.unwrap_or_default().micros(), self.updated_at.micros(), self.n)
    }
}

impl SortBy {
    /// The index that has this order, and its columns.
    fn plan(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::ThreadId => ("sqlite_autoindex_threads_1", &["id"]),
            Self::Status => ("threads_by_updated_at", &[STATUS, "updated_at", "n"]),
            Self::CreatedAt => ("threads_by_created_at", &["created_at", "n"]),
            Self::UpdatedAt => ("threads_by_updated_at", &["updated_at", "n"]),
            Self::StateUpdatedAt => ("threads_by_written_at", &["written_at", "n"]),
            Self::PhaseSince => ("threads_by_phase_since", &["phase_since", "n"]),
            Self::Activity => ("threads_by_activity", &["state_updated_at", "updated_at", "n"]),
        }
    }
}

impl Set {
    fn params(&self) -> Vec<Param> {
        match self {
            Self::Ids(ids) => vec![Value::from(ids.as_slice()).to_string().into()],
            Self::Terms(one, other) => vec![(*one).into(), (*other).into()],
            Self::Phrase(phrase) => vec![phrase.clone().into()],
        }
    }

    fn members(&self) -> String {
        match self {
            Self::Ids(_) => {
                "SELECT named.n FROM json_each(?) JOIN threads AS named ON named.id = value".into()
            }
            Self::Terms(..) => "SELECT thread FROM terms WHERE hash IN (?, ?)".into(),
            Self::Phrase(_) => format!("SELECT rowid >> {PART_BITS} FROM texts WHERE texts MATCH ?"),
        }
    }

    fn membership(&self, of_few_threads: bool) -> String {
        match self {
            Self::Terms(..) => "EXISTS (SELECT 1 FROM terms WHERE hash IN (?, ?) AND thread = n)".into(),
            Self::Phrase(_) if of_few_threads => {
                format!(
                    "EXISTS (SELECT 1 FROM texts WHERE texts MATCH ? AND rowid >= n << {PART_BITS} AND rowid < (n + 1) << {PART_BITS})"
                )
            }
            _ => format!("+n IN ({})", self.members()),
        }
    }
}

/// The `FROM` and `WHERE` of a query.
struct Selection {
    sql: String,
    params: Vec<Param>,
}

impl Selection {
    fn new(filter: &Filter, sets: &[Set], start: Option<(usize, i64)>, index: &str) -> Self {
        let phases: Vec<_> = filter.phases().iter().map(|phase| format!("'{phase}'")).collect();
        let access = if start.is_some() { "NOT INDEXED".into() } else { format!("INDEXED BY {index}") };
        let mut this = Self {
            sql: format!("FROM threads {access} WHERE phase IN ({})", phases.join(", ")),
            params: Vec::new(),
        };
        for (position, set) in sets.iter().enumerate() {
            match start {
                Some((first, _)) if first == position => {
                    this.and(&format!("n IN ({})", set.members()), set.params())
                }
                _ => this
                    .and(&set.membership(start.is_some_and(|(_, size)| size < SMALL_SET / 10)), set.params()),
            }
        }
        for term in terms::of_metadata(&filter.without_metadata) {
            this.and("NOT EXISTS (SELECT 1 FROM terms WHERE hash = ? AND thread = n)", [term.into()]);
        }
        for (condition, time) in
            [("phase_since < ?", filter.phase_before), ("written_at < ?", filter.written_before)]
        {
            time.inspect(|time| this.and(condition, [time.micros().into()]));
        }
        this
    }

    fn and(&mut self, condition: &str, params: impl IntoIterator<Item = Param>) {
        self.sql.extend([" AND ", condition]);
        self.params.extend(params);
    }
}

impl Db<'_> {
    /// The position and size of the smallest set, if it has fewer than `bound` members.
    fn smallest(&self, sets: &[Set], bound: i64) -> Result<Option<(usize, i64)>> {
        let mut smallest = None;
        for (position, set) in sets.iter().enumerate() {
            let bound = smallest.map_or(bound, |(_, size)| size);
            let params = params_from_iter(set.params().into_iter().chain([bound.into()]));
            let size = self.number(&format!("SELECT count(*) FROM ({} LIMIT ?)", set.members()), params)?;
            if size < bound {
                smallest = Some((position, size));
            }
        }
        Ok(smallest)
    }

    /// The row number and the id of each matching thread.
    pub fn find(&self, filter: &Filter, page: Page) -> Result<Vec<(i64, String)>> {
        let (sets, (index, columns)) = (filter.sets(), page.sort_by.plan());
        let mut selection = Selection::new(filter, &sets, self.smallest(&sets, SMALL_SET)?, index);
        if let Some(Position(written, updated, n)) = page.after {
            selection
                .and("(state_updated_at, updated_at, n) < (?, ?, ?)", [written, updated, n].map(Param::from));
        }
        let direction = if page.order == Order::Asc { "ASC" } else { "DESC" };
        let status = || {
            Phase::VARIANTS.iter().fold("CASE phase".to_owned(), |sql, phase| {
                format!("{sql} WHEN '{phase}' THEN '{}'", phase.status())
            }) + " END"
        };
        let order: Vec<_> = columns
            .iter()
            .map(|column| {
                format!("{} {direction}", if *column == STATUS { status() } else { (*column).into() })
            })
            .collect();
        let sql = format!("SELECT n {} ORDER BY {} LIMIT +? OFFSET +?", selection.sql, order.join(", "));
        let params =
            selection.params.into_iter().chain([page.limit.unwrap_or(-1).into(), page.offset.into()]);
        let numbers: Vec<i64> = self.all(&sql, params_from_iter(params), |row| row.get(0))?;
        let with_id =
            |n| self.one("SELECT id FROM threads WHERE n = ?", [n], |row| Ok((n, row.get(0)?))).transpose();
        numbers.into_iter().filter_map(with_id).collect()
    }

    pub fn count(&self, filter: &Filter) -> Result<i64> {
        Ok(self.count_by_phase(filter)?.values().sum())
    }

    pub fn count_by_phase(&self, filter: &Filter) -> Result<HashMap<Phase, i64>> {
        let mut counts = self.phase_counts()?;
        let all: i64 = counts.values().sum();
        counts.retain(|phase, _| filter.phases().contains(phase));
        let mut sets = filter.sets();
        let mut start = self.smallest(&sets, SMALL_SET)?;
        if start.is_none() {
            // Clients filter by `graph_id`, which every thread usually has.
            let is_everything = |term| {
                self.number("SELECT count(*) FROM terms WHERE hash = ?", [term]).is_ok_and(|size| size == all)
            };
            sets.retain(|set| !matches!(set, Set::Terms(term, _) if is_everything(*term)));
            start = self.smallest(&sets, counts.values().sum::<i64>() / 4)?;
        }
        if sets.is_empty()
            && filter.without_metadata.is_empty()
            && filter.phase_before.or(filter.written_before).is_none()
        {
            return Ok(counts);
        }
        let index = if filter.written_before.is_some() { SortBy::StateUpdatedAt } else { SortBy::PhaseSince }
            .plan()
            .0;
        let selection = Selection::new(filter, &sets, start, index);
        let sql = format!("SELECT phase, count(*) {} GROUP BY phase", selection.sql);
        self.all(&sql, params_from_iter(selection.params), |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn listed(&self, n: i64) -> Result<Option<Listed>> {
        let sql = "SELECT id, phase, phase_since, created_at, updated_at, nullif(state_updated_at, 0), metadata, seal, sealed_summary FROM threads WHERE n = ?";
        self.one(sql, [n], |row| {
            Ok(Listed {
                n,
                id: row.get(0)?,
                phase: row.get(1)?,
                phase_since: row.get(2)?,
                created_at: row.get(3)?,
                updated_at: row.get(4)?,
                state_updated_at: row.get(5)?,
                metadata: row.get::<_, AsJson<_>>(6)?.0,
                summary: self.unseal(row, 7, 8)?.unwrap_or_default(),
            })
        })
    }

    pub fn has_encrypted(&self) -> Result<bool> {
        Ok(self.number("SELECT EXISTS (SELECT 1 FROM terms WHERE hash = ?)", [terms::ENCRYPTED])? > 0)
    }
}
