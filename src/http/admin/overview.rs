//! The overview: how the agent, the index and the deliveries are doing, and who did what.

use std::time::Duration;

use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse, get, post};
use askama::Template;
use askama::filters::HtmlSafe;
use serde::Deserialize;

use super::form::Fields;
use super::frame::{self, Frame, When};
use super::thread_page::Handover;
use crate::config::Role;
use crate::desk::{self, Desk};
use crate::http::access::Caller;
use crate::http::refusal::Result;
use crate::http::{Shared, input};
use crate::source::Holder;
use crate::store::{AuditEntry, Backlog};
use crate::time::{self, Time};

const DAYS: u32 = 30;
const DAY: Duration = Duration::from_hours(24);
const AUDIT_ROWS: i64 = 25;
const MOST_HANDOVERS: i64 = 20;
/// The upper end of each bar of waits, in seconds.
const WAITS: [(&str, i64); 6] = [
    ("< 1 min", 60),
    ("< 10 min", 600),
    ("< 1 h", 3600),
    ("< 4 h", 14_400),
    ("< 1 d", 86_400),
    ("longer", i64::MAX),
];

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    holder: Holder,
    threads: i64,
    median_wait: Option<String>,
    new_threads: Chart,
    waits: Chart,
    backlogs: Vec<Backlog>,
    handovers: Vec<Handover>,
    can_answer: bool,
    audit: Vec<(When, AuditEntry)>,
    page: i64,
    has_older: bool,
}

#[derive(Template)]
#[template(path = "chart.html")]
struct Chart {
    description: String,
    peak: i64,
    bars: Vec<Bar>,
}

impl HtmlSafe for Chart {}

/// In the units of the chart's own `viewBox`.
struct Bar {
    x: usize,
    width: usize,
    height: i64,
    name: String,
    is_labelled: bool,
    value: i64,
}

impl Chart {
    const WIDTH: usize = 420;
    const HEIGHT: i64 = 110;

    fn new(description: String, values: Vec<(String, i64)>, label_every: usize) -> Self {
        let (peak, slot) = (
            values.iter().map(|(_, value)| *value).max().unwrap_or_default(),
            Self::WIDTH / values.len().max(1),
        );
        let bar = |(index, (name, value)): (usize, (String, i64))| Bar {
            x: index * slot + slot / 8,
            width: slot - slot / 4,
            height: if value == 0 { 0 } else { (value * Self::HEIGHT / peak).max(2) },
            is_labelled: index % label_every == label_every / 2,
            name,
            value,
        };
        Self { description, peak, bars: values.into_iter().enumerate().map(bar).collect() }
    }
}

impl Overview {
    fn read(desk: &Desk, frame: Frame, page: i64) -> desk::Result<Self> {
        let today = Time::now().utc().date_naive().and_time(chrono::NaiveTime::MIN).and_utc();
        let since = Time::from_micros(today.timestamp_micros()) - DAY * (DAYS - 1);
        let created =
            if frame.readiness.is_ready() { desk.created_per_day(since)? } else { Default::default() };
        let days = (0..DAYS).map(|day| {
            (
                (since + DAY * day).utc().format("%b %-d").to_string(),
                created.get(&day.into()).copied().unwrap_or_default(),
            )
        });
        let waits = desk.answer_waits(since)?;
        let shorter_than = |seconds: i64| waits.partition_point(|micros| micros / 1_000_000 < seconds) as i64;
        let lower_ends = [0].into_iter().chain(WAITS.map(|(_, seconds)| seconds));
        let bars = WAITS
            .iter()
            .zip(lower_ends)
            .map(|((name, upper), lower)| ((*name).into(), shorter_than(*upper) - shorter_than(lower)));
        let audit = desk.audit_trail((page - 1) * AUDIT_ROWS, AUDIT_ROWS + 1)?;
        let handover = |answer: &crate::thread::Answer| {
            let mut handover = Handover::of(&frame, answer);
            handover.thread_id = Some(answer.thread_id.clone());
            handover
        };
        Ok(Self {
            holder: desk.source().holder(),
            threads: desk.phase_counts()?.values().sum(),
            median_wait: waits
                .get(waits.len() / 2)
                .map(|micros| time::brief(Duration::from_micros(micros.unsigned_abs()))),
            new_threads: Chart::new(
                format!("{} new threads in the last {DAYS} days", created.values().sum::<i64>()),
                days.collect(),
                6,
            ),
            waits: Chart::new(format!("How long {} answers took", waits.len()), bars.collect(), 1),
            backlogs: desk
                .backlogs()?
                .into_iter()
                .map(|backlog| Backlog { url: without_secrets(&backlog.url), ..backlog })
                .collect(),
            handovers: desk.troubled_answers(MOST_HANDOVERS)?.iter().map(handover).collect(),
            can_answer: desk.settings.can_answer(),
            has_older: audit.len() as i64 > AUDIT_ROWS,
            audit: audit
                .into_iter()
                .take(AUDIT_ROWS as usize)
                .map(|entry| (entry.at.into(), entry))
                .collect(),
            page,
            frame,
        })
    }
}

/// The path of a chat service's webhook is its password.
fn without_secrets(url: &str) -> String {
    url::Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

#[derive(Deserialize)]
struct OverviewQuery {
    page: Option<i64>,
}

#[get("/admin/overview")]
pub async fn get_overview(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    let frame = Frame::for_role(&app, &caller, Role::Viewer, "Overview")?;
    let page = input::bounded("page", input::query::<OverviewQuery>(&request)?.page, 1, 1..=1_000_000_000)?;
    Ok(frame::page(&mut HttpResponse::Ok(), &app.run(move |desk| Overview::read(desk, frame, page)).await?))
}

#[post("/admin/webhooks/retry")]
pub async fn post_retry(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    Fields::checked(&caller, Role::Admin, &body)?;
    app.run(|desk| desk.retry_deliveries()).await?;
    Ok(frame::redirect(&app, "/admin/overview").finish())
}
