//! The HTTP server. `fleet`, `chat`, `agent_server` and `admin` are thin fronts on the desk that
//! never import each other; the other files here are what they share.

mod access;
mod admin;
mod agent_server;
mod chat;
mod events;
mod fleet;
mod input;
mod metrics;
mod openapi;
mod refusal;
mod reply;
mod search;
mod service;
mod sessions;
mod thread_body;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_cors::Cors;
use actix_web::dev::{Server, Service, ServiceResponse};
use actix_web::middleware::Condition;
use actix_web::{HttpServer, web};
use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use utoipa_actix_web::AppExt;
use utoipa_actix_web::service_config::ServiceConfig;

use self::refusal::{Dialect, Refusal, Result};
use crate::config::{Key, Settings};
use crate::desk::{self, Desk};

/// Longer than clients and proxies keep an idle connection, so that none sends on one that we are closing.
const KEEP_ALIVE: Duration = Duration::from_secs(95);

/// For each worker. Every one of them comes to hold two SQLite caches and a heap of its own.
const BLOCKING_THREADS: usize = 8;

/// What all workers share.
pub struct App {
    desk: Arc<Desk>,
    keys: Vec<Key>,
    sessions: sessions::Sessions,
    metrics: metrics::Metrics,
    streams: Arc<Semaphore>,
    /// Ends open streams, which would otherwise hold up a shutdown.
    stop: CancellationToken,
}

type Shared = web::Data<App>;

impl App {
    pub fn new(desk: Arc<Desk>, keys: Vec<Key>, stop: CancellationToken) -> Self {
        let streams = Arc::new(Semaphore::new(desk.settings.limits.streams));
        Self {
            desk,
            keys,
            sessions: sessions::Sessions::new(),
            metrics: metrics::Metrics::new(),
            streams,
            stop,
        }
    }

    /// A link that signs its first visitor in with the most powerful key. It holds no key itself.
    pub fn sign_in_link(&self) -> Option<String> {
        let code = self.sessions.invite(self.keys.iter().max_by_key(|key| key.role)?);
        Some(format!("{}/admin/sign-in?code={code}", self.desk.settings.base_url()))
    }

    /// Runs an operation where it may block without holding up other requests.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Desk>) -> desk::Result<T> + Send + 'static,
    ) -> Result<T> {
        let desk = self.desk.clone();
        Ok(web::block(move || work(&desk)).await.map_err(|_| Refusal::Internal)??)
    }

    fn open_stream(&self) -> Result<OwnedSemaphorePermit> {
        self.streams
            .clone()
            .try_acquire_owned()
            .map_err(|_| Refusal::TooMany("limits.streams are already open".into()))
    }
}

/// The router tries these in order, so the two busiest come first.
fn routes(config: &mut ServiceConfig<'_>) {
    config.service(fleet::get_thread).service(chat::get_snapshot);
    for front in [fleet::routes, agent_server::routes, chat::routes, service::routes] {
        front(config);
    }
    config.service(events::stream_events).service(metrics::get_metrics);
}

pub fn serve(app: App, listener: TcpListener) -> io::Result<Server> {
    let app = Shared::new(app);
    let (stop, patience) = (app.stop.clone(), app.desk.settings.server.shutdown_timeout);
    let server = HttpServer::new(move || {
        let settings = &app.desk.settings;
        let (service, api) = actix_web::App::new().into_utoipa_app().configure(routes).split_for_parts();
        let observed = app.clone();
        service
            .app_data(app.clone())
            .app_data(web::Data::new(openapi::complete(api)))
            .app_data(web::PayloadConfig::new(
                settings.limits.request_size.as_u64().try_into().unwrap_or(usize::MAX),
            ))
            .configure(admin::routes)
            .default_service(web::to(service::fall_back))
            .wrap_fn(move |request, service| {
                let (began, app) = (Instant::now(), observed.clone());
                service
                    .call(request)
                    .map(move |response| response.map(|response| finish(&app, response, began)))
            })
            .wrap(Condition::new(!settings.server.cors_origins.is_empty(), cors(settings)))
    });
    Ok(server
        .tcp_nodelay(true)
        .worker_max_blocking_threads(BLOCKING_THREADS)
        .keep_alive(KEEP_ALIVE)
        .h1_allow_half_closed(false)
        .shutdown_signal(stop.cancelled_owned())
        .shutdown_timeout(patience.as_secs())
        .listen(listener)?
        .run())
}

/// Words a refusal in the dialect of its route, and accounts for the request.
fn finish(app: &App, mut response: ServiceResponse, began: Instant) -> ServiceResponse {
    let dialect = Dialect::of(response.request().path());
    if let Some(worded) =
        response.response().error().map(|error| dialect.refuse(app, response.request(), error))
    {
        response = response.into_response(worded);
    } else {
        let request_id = || response.headers().get(reply::REQUEST_ID).and_then(|id| id.to_str().ok());
        let request = response.request();
        tracing::debug!(request_id = request_id(), method = %request.method(), path = request.path(), status = response.status().as_u16(), "served");
    }
    app.metrics.observe(dialect, began.elapsed());
    response
}

fn cors(settings: &Settings) -> Cors {
    let exposed = [
        "etag",
        "x-event-id",
        "x-request-id",
        "x-pagination-total",
        "x-pagination-next",
        "content-location",
        "retry-after",
    ];
    let cors = Cors::default().allow_any_method().allow_any_header().expose_headers(exposed).max_age(600);
    settings
        .server
        .cors_origins
        .iter()
        .fold(cors, |cors, origin| cors.allowed_origin(&origin.origin().ascii_serialization()))
}
