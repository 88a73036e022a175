//! Which threads a caller wants, and the sets of the index that this comes down to.

use serde_json::{Map, Value};
use strum::VariantArray;

use super::{terms, text};
use crate::thread::{Phase, Thread, metadata};
use crate::time::Time;

const MOST_CONDITIONS: usize = 100;
const LONGEST_QUERY: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// `None` for any.
    pub phases: Option<Vec<Phase>>,
    pub phase_before: Option<Time>,
    pub written_before: Option<Time>,
    /// Empty for any.
    pub ids: Vec<String>,
    pub agent_id: Option<String>,
    pub metadata: Map<String, Value>,
    /// Metadata as typed in `key=value`, where `7` may mean the text or the number.
    pub typed_metadata: Vec<(String, String)>,
    /// Leaves out the threads whose metadata has any of these.
    pub without_metadata: Map<String, Value>,
    /// The index applies only its scalars, and lets every encrypted thread pass.
    pub values: Map<String, Value>,
    pub text: String,
}

pub(super) enum Set {
    Ids(Vec<String>),
    /// The threads that have either term.
    Terms(i64, i64),
    Phrase(String),
}

/// What a typed value may mean: that text, or the JSON that it spells.
fn readings(typed: &str) -> [Value; 2] {
    let parsed = serde_json::from_str(typed).ok().filter(|value: &Value| !value.is_object());
    [typed.into(), parsed.unwrap_or_else(|| typed.into())]
}

impl Filter {
    /// Checks a fresh reading against what a delete or prune can choose by, since the index may be behind.
    pub fn still_chooses(&self, thread: &Thread) -> bool {
        let has = |(key, typed): &(String, String)| {
            thread
                .metadata
                .get(key)
                .is_some_and(|held| readings(typed).iter().any(|value| metadata::contains(held, value)))
        };
        self.phases().contains(&thread.phase)
            && self.written_before.is_none_or(|before| thread.sighting().written_at < before)
            && self.typed_metadata.iter().all(has)
    }

    pub(super) fn phases(&self) -> &[Phase] {
        self.phases.as_deref().unwrap_or(Phase::VARIANTS)
    }

    /// Each word and each field is a condition of one SQL statement, which takes only so many.
    pub fn check_size(&self) -> std::result::Result<(), String> {
        if self.text.chars().count() > LONGEST_QUERY {
            return Err(format!("query: must have at most {LONGEST_QUERY} characters"));
        }
        match self.sets().len() {
            ..=MOST_CONDITIONS => Ok(()),
            _ => Err(format!(
                "query, metadata and values: must have at most {MOST_CONDITIONS} words and fields together"
            )),
        }
    }

    pub(super) fn sets(&self) -> Vec<Set> {
        let exact = terms::of_metadata(&self.metadata)
            .into_iter()
            .chain(self.agent_id.as_deref().map(terms::of_agent));
        let mut sets: Vec<_> = exact.map(|term| Set::Terms(term, term)).collect();
        sets.extend(
            terms::of_values(&self.values).into_iter().map(|term| Set::Terms(term, terms::ENCRYPTED)),
        );
        for (key, typed) in &self.typed_metadata {
            let [text, parsed] =
                readings(typed).map(|value| terms::of_metadata(&Map::from_iter([(key.clone(), value)]))[0]);
            sets.push(Set::Terms(text, parsed));
        }
        sets.extend(text::phrases(&self.text).into_iter().map(Set::Phrase));
        sets.extend((!self.ids.is_empty()).then(|| Set::Ids(self.ids.clone())));
        sets
    }
}
