//! `GET /metrics`, for Prometheus.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use actix_web::{HttpResponse, get};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::Shared;
use super::access::Caller;
use super::refusal::{Dialect, Refusal, Result};
use crate::config::Role;
use crate::desk::{self, Desk};
use crate::store::{Filter, Order, Page, SortBy};
use crate::thread::Phase;
use crate::time::Time;

type Labelled<M> = Family<[(&'static str, String); 1], M, fn() -> M>;

pub struct Metrics {
    request_seconds: Labelled<Histogram>,
    /// The same histograms by dialect, so that a request need not look its own up by name.
    by_dialect: Vec<Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let request_seconds =
            Labelled::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 9)));
        let by_dialect = Dialect::VARIANTS
            .iter()
            .map(|dialect| request_seconds.get_or_create(&[("api", dialect.to_string())]).clone())
            .collect();
        Self { request_seconds, by_dialect }
    }

    pub fn observe(&self, dialect: Dialect, took: Duration) {
        self.by_dialect[dialect as usize].observe(took.as_secs_f64());
    }
}

fn measure(desk: &Desk) -> desk::Result<Registry> {
    let mut registry = Registry::with_prefix("threaddesk");
    let (is_ready, backlogs, sizes) = (desk.readiness().is_ready(), desk.backlogs()?, desk.source().sizes());
    let mut gauges = vec![
        ("index_ready", "Whether the index is complete", f64::from(is_ready)),
        ("index_lag_seconds", "How far lists are behind the agent's file", desk.index_lag().as_secs_f64()),
        (
            "webhook_backlog",
            "Events that receivers have yet to take",
            backlogs.iter().map(|backlog| backlog.waiting).sum::<i64>() as f64,
        ),
        (
            "failed_deliveries",
            "Events whose last try at a receiver failed",
            backlogs.iter().map(|backlog| backlog.failing).sum::<i64>() as f64,
        ),
        (
            "failed_handovers",
            "Answers that failed, or whose outcome is unknown",
            desk.troubled_answers(-1)?.len() as f64,
        ),
        ("file_bytes", "The size of the agent's file", sizes.file_bytes as f64),
        ("wal_bytes", "The size of its WAL", sizes.wal_bytes as f64),
    ];
    // A half-built index would report too few.
    if is_ready {
        let (counts, threads) = (desk.phase_counts()?, Labelled::<Gauge<f64, AtomicU64>>::default());
        for phase in Phase::VARIANTS {
            threads
                .get_or_create(&[("phase", phase.to_string())])
                .set(counts.get(phase).copied().unwrap_or_default() as f64);
        }
        registry.register("threads", "Threads by phase", threads);
        let waiting = Filter { phases: Some(vec![Phase::Waiting]), ..Filter::default() };
        let oldest = desk.list(
            &waiting,
            Page { sort_by: SortBy::PhaseSince, order: Order::Asc, limit: Some(1), ..Page::default() },
        )?;
        let waited = oldest.first().map(|thread| Time::now().since(thread.phase_since)).unwrap_or_default();
        gauges.push((
            "oldest_wait_seconds",
            "How long the longest-waiting thread has waited",
            waited.as_secs_f64(),
        ));
    }
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value));
    }
    Ok(registry)
}

/// Metrics for Prometheus
#[utoipa::path(responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
#[get("/metrics")]
pub async fn get_metrics(app: Shared, caller: Caller) -> Result<HttpResponse> {
    caller.require(Role::Viewer)?;
    let mut registry = app.run(|desk| measure(desk)).await?;
    registry.register(
        "request_seconds",
        "Time until the head of a reply",
        app.metrics.request_seconds.clone(),
    );
    let open_streams = app.desk.settings.limits.streams - app.streams.available_permits();
    registry.register("open_streams", "Event streams and waiting runs", ConstGauge::new(open_streams as f64));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(|_| Refusal::Internal)?;
    Ok(HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(text))
}
