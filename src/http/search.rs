//! Searching and counting threads. Fleet hands those two routes unchanged to the Agent Server,
//! so both fronts answer them from here.

use actix_web::HttpResponse;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::access::Caller;
use super::input::{self, Object};
use super::refusal::{Refusal, Result};
use super::thread_body::rendered;
use super::{App, reply};
use crate::codec;
use crate::config::Role;
use crate::desk::{self, Cached};
use crate::store::{Filter, Order, Page, SortBy};
use crate::thread::{Phase, Status};
use crate::time::Time;

const MOST_EXTRACTS: usize = 10;

#[derive(Clone, Copy, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Field {
    ThreadId,
    CreatedAt,
    UpdatedAt,
    StateUpdatedAt,
    Metadata,
    Status,
    Config,
    Values,
    Error,
    Interrupts,
    Phase,
    PhaseSince,
    OmittedChannels,
}

/// A count takes the same filters, and ignores the rest.
#[derive(Deserialize, ToSchema)]
pub struct Search {
    status: Option<Status>,
    phase: Option<Phase>,
    /// Only threads that entered their phase before this.
    phase_before: Option<Time>,
    /// Words to find in ids, titles, transcripts, interrupts and errors.
    #[schema(max_length = 1000)]
    query: Option<String>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Object>,
    #[schema(value_type = Option<Object>)]
    values: Option<Object>,
    ids: Option<Vec<String>>,
    #[schema(minimum = 1, maximum = 1000, default = 10)]
    limit: Option<i64>,
    #[schema(minimum = 0)]
    offset: Option<i64>,
    sort_by: Option<SortBy>,
    sort_order: Option<Order>,
    select: Option<Vec<Field>>,
    /// Paths such as `values.messages[-1].content`, by the name under which `extracted` gives each.
    #[schema(value_type = Option<HashMap<String, String>>)]
    extract: Option<IndexMap<String, String>>,
}

impl Search {
    fn filter(&mut self) -> Result<Filter> {
        let mut phases = self.status.map(Status::phases);
        if let Some(phase) = self.phase {
            phases.get_or_insert(vec![phase]).retain(|other| *other == phase);
        }
        let filter = Filter {
            phases,
            phase_before: self.phase_before,
            ids: self.ids.take().unwrap_or_default(),
            metadata: self.metadata.take().unwrap_or_default(),
            values: self.values.take().unwrap_or_default(),
            text: self.query.take().unwrap_or_default(),
            ..Filter::default()
        };
        filter.check_size().map_err(Refusal::Invalid)?;
        Ok(filter)
    }

    fn check_extracts(&self) -> Result<()> {
        let paths = self.extract.iter().flat_map(IndexMap::values);
        if paths.clone().count() > MOST_EXTRACTS {
            return Err(Refusal::Invalid(format!("extract: must have at most {MOST_EXTRACTS} paths")));
        }
        match paths.into_iter().find(|path| {
            !matches!(segments(path).next(), Some("values" | "metadata" | "config" | "interrupts"))
        }) {
            Some(path) => Err(Refusal::Invalid(format!(
                "extract: the path '{path}' must start with one of: config, interrupts, metadata, values"
            ))),
            None => Ok(()),
        }
    }

    fn write(&self, out: &mut Vec<u8>, cached: &Cached) {
        let (rendering, values) = rendered(cached);
        if self.select.is_none() && self.extract.is_none() {
            return reply::write_thread(out, &rendering.fields, values);
        }
        let mut fields: IndexMap<&str, &RawValue> =
            serde_json::from_slice(&rendering.fields).unwrap_or_default();
        fields.insert("values", cached.thread.values().unwrap_or(RawValue::NULL));
        let paths = self.extract.iter().flatten();
        let extracted = codec::to_json(
            &paths.map(|(alias, path)| (alias, extract(&fields, path))).collect::<IndexMap<_, _>>(),
        );
        if let Some(selected) = self.select.as_ref().filter(|selected| !selected.is_empty()) {
            fields.retain(|name, _| selected.iter().any(|field| <&str>::from(field) == *name));
        }
        fields.extend(self.extract.as_ref().map(|_| ("extracted", &*extracted)));
        codec::write(out, &fields);
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|segment| !segment.is_empty())
}

fn extract<'a>(fields: &IndexMap<&str, &'a RawValue>, path: &str) -> Option<&'a RawValue> {
    let mut segments = segments(path);
    let root = *fields.get(segments.next()?)?;
    segments.try_fold(root, |value, segment| match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
        Ok(items) => {
            let index: isize = segment.parse().ok()?;
            items
                .get(if index < 0 { items.len().checked_add_signed(index)? } else { index.unsigned_abs() })
                .copied()
        }
        Err(_) => {
            serde_json::from_str::<IndexMap<String, &RawValue>>(value.get()).ok()?.get(segment).copied()
        }
    })
}

pub async fn search(app: &App, caller: &Caller, body: &[u8]) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    let mut search: Search = input::body(body)?;
    let filter = search.filter()?;
    search.check_extracts()?;
    let (limit, offset) = (
        input::bounded("limit", search.limit, 10, 1..=1000)?,
        input::bounded("offset", search.offset, 0, 0..=i64::MAX)?,
    );
    let page = Page {
        sort_by: search.sort_by.unwrap_or_default(),
        order: search.sort_order.unwrap_or_default(),
        after: None,
        offset,
        limit: Some(limit),
    };
    let (body, total) = app
        .run(move |desk| {
            let mut body = Vec::with_capacity(4096 * limit as usize);
            body.push(b'[');
            let total = desk.search(&filter, page, |cached| {
                if body.len() as u64 > desk.settings.limits.blob_size.as_u64() {
                    return Err(desk::Error::Invalid("limit: these threads are larger together than limits.blob_size; ask for fewer, or use select".into()));
                }
                body.extend((body.len() > 1).then_some(b','));
                search.write(&mut body, cached);
                Ok(())
            })?;
            body.push(b']');
            Ok((body, total))
        })
        .await?;
    let mut response = HttpResponse::Ok();
    response.insert_header(reply::JSON).insert_header(("x-pagination-total", total));
    if offset.saturating_add(limit) < total {
        response.insert_header(("x-pagination-next", offset + limit));
    }
    Ok(response.body(body))
}

pub async fn count(app: &App, caller: &Caller, body: &[u8]) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    let filter = input::body::<Search>(body)?.filter()?;
    Ok(HttpResponse::Ok().json(app.run(move |desk| desk.count(&filter)).await?))
}
