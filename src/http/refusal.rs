//! Every way in which a request can fail: one mapping to a status, and one wording per dialect.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use serde::Serialize;
use utoipa::ToSchema;

use super::{App, admin, reply};
use crate::{desk, source};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("a valid key or token is needed, as X-Api-Key or Authorization: Bearer")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    /// The request cannot be parsed.
    #[error("{0}")]
    Malformed(String),
    /// It parses, but a field is wrong.
    #[error("{0}")]
    Invalid(String),
    #[error("no such route")]
    NoRoute,
    #[error("this route takes only {0}")]
    WrongMethod(String),
    #[error("{0}")]
    TooMany(String),
    #[error("an internal error; the server's log has more")]
    Internal,
    #[error(transparent)]
    Desk(#[from] desk::Error),
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn needs_graph(what: &str) -> Self {
        Self::Invalid(format!("{what} needs the graph's code, and Threaddesk never runs a graph"))
    }

    /// The status, and Fleet's code for it.
    fn classify(&self) -> (StatusCode, &'static str) {
        use desk::Error as Desk;
        match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::Forbidden(_) | Self::Desk(Desk::ReadOnly | Desk::Source(source::Error::NotOwner)) => {
                (StatusCode::FORBIDDEN, "forbidden")
            }
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
            Self::Invalid(_) | Self::Desk(Desk::Invalid(_)) => {
                (StatusCode::UNPROCESSABLE_ENTITY, "invalid_request_body")
            }
            Self::Desk(Desk::Unreadable(_)) => (StatusCode::UNPROCESSABLE_ENTITY, "thread_unreadable"),
            Self::Desk(Desk::NoThread(_) | Desk::Source(source::Error::Absent)) => {
                (StatusCode::NOT_FOUND, "thread_not_found")
            }
            Self::NoRoute | Self::Desk(Desk::NotFound(_)) => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod(_) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::Desk(Desk::Conflict(_)) => (StatusCode::CONFLICT, "conflict"),
            Self::Desk(Desk::QuestionChanged) => (StatusCode::PRECONDITION_FAILED, "question_changed"),
            Self::TooMany(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_requests"),
            Self::Desk(Desk::NotReady(_) | Desk::SecondServer | Desk::Source(_) | Desk::Store(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
            Self::Internal | Self::Desk(Desk::TooSlow) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "internal_error")
            }
        }
    }
}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        self.classify().0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Dialect {
    Fleet,
    Chat,
    Admin,
    /// Also the routes that are our own.
    AgentServer,
}

#[derive(Serialize, ToSchema)]
pub struct FleetError {
    r#type: String,
    code: &'static str,
    detail: String,
    status: u16,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatError {
    code: u16,
    message: String,
    request_id: String,
    details: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AgentServerError {
    detail: String,
}

impl Dialect {
    pub fn of(path: &str) -> Self {
        match path {
            _ if path.starts_with("/v1/fleet") => Self::Fleet,
            _ if path.starts_with("/v1/ai") => Self::Chat,
            _ if path.starts_with("/admin") => Self::Admin,
            _ => Self::AgentServer,
        }
    }

    pub fn refuse(self, app: &App, request: &HttpRequest, error: &actix_web::Error) -> HttpResponse {
        let refusal = error.as_error::<Refusal>();
        let (status, code, detail) = match (refusal, error.as_response_error().status_code()) {
            (Some(refusal), status) => (status, refusal.classify().1, refusal.to_string()),
            (None, status @ StatusCode::PAYLOAD_TOO_LARGE) => (
                status,
                "request_too_large",
                format!(
                    "the body is larger than limits.request_size, {}",
                    app.desk.settings.limits.request_size
                ),
            ),
            (None, status) => (status, "invalid_request", error.to_string()),
        };
        let status = match (self, refusal) {
            (Self::Chat, Some(Refusal::Invalid(_))) => StatusCode::BAD_REQUEST,
            (Self::AgentServer, Some(Refusal::Malformed(_))) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => status,
        };
        let (request_id, method, path) = (reply::request_id(), request.method().as_str(), request.path());
        // A refusal may quote what the caller sent, so only our own faults are spelled out.
        match refusal {
            Some(Refusal::Desk(desk::Error::NotReady(_))) => {
                tracing::debug!(request_id, method, path, "{detail}")
            }
            _ if status.is_server_error() => {
                tracing::warn!(request_id, method, path, status = status.as_u16(), "{detail}")
            }
            _ => tracing::info!(request_id, method, path, status = status.as_u16(), code, "refused"),
        }

        let mut response = HttpResponse::build(status);
        response.insert_header((reply::REQUEST_ID, request_id.as_str()));
        match (refusal, status) {
            (Some(Refusal::WrongMethod(allowed)), _) => {
                response.insert_header((header::ALLOW, allowed.as_str()))
            }
            (_, StatusCode::UNAUTHORIZED) => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
            (_, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) => {
                response.insert_header((header::RETRY_AFTER, "1"))
            }
            // Fleet's SDK would otherwise send the request twice more.
            (_, StatusCode::CONFLICT) => response.insert_header(("x-should-retry", "false")),
            _ => &mut response,
        };
        match self {
            Self::Fleet => response.json(FleetError {
                r#type: format!("urn:threaddesk:error:{code}"),
                code,
                detail,
                status: status.as_u16(),
            }),
            Self::Chat => response.json(ChatError {
                code: status.as_u16(),
                message: detail,
                request_id,
                details: Vec::new(),
            }),
            Self::AgentServer => response.json(AgentServerError { detail }),
            Self::Admin => admin::refuse(app, request, status, &detail, response),
        }
    }
}
