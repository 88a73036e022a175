//! The OpenAPI document: what the routes say of themselves, plus what they all have in common.

use serde_json::{Value, json};
use utoipa::openapi::OpenApi;

use super::refusal::{AgentServerError, ChatError, Dialect, FleetError};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Threaddesk", license()),
    components(schemas(AgentServerError, ChatError, FleetError))
)]
struct Frame;

pub struct Api(Value);

pub fn complete(routes: OpenApi) -> Api {
    let mut document = json!(<Frame as utoipa::OpenApi>::openapi().merge_from(routes));
    document["info"] = json!({"title": "Threaddesk", "description": env!("CARGO_PKG_DESCRIPTION"), "version": env!("CARGO_PKG_VERSION")});
    document["security"] = json!([{"key": []}, {"bearer": []}]);
    document["components"]["securitySchemes"] = json!({
        "key": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
        "bearer": {"type": "http", "scheme": "bearer"},
    });
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        let dialect = Dialect::of(path);
        let error = match dialect {
            Dialect::Fleet => "FleetError",
            Dialect::Chat => "ChatError",
            Dialect::AgentServer | Dialect::Admin => "AgentServerError",
        };
        let content =
            json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{error}")}}});
        for operation in methods.as_object_mut().into_iter().flat_map(|methods| methods.values_mut()) {
            operation["tags"] = json!([dialect.to_string()]);
            operation["operationId"] =
                format!("{dialect}_{}", operation["operationId"].as_str().unwrap_or_default()).into();
            operation["responses"]["4XX"] =
                json!({"description": "Refused, with the cause", "content": content});
            operation["responses"]["503"] =
                json!({"description": "Not possible just now; see `Retry-After`", "content": content});
        }
    }
    Api(document)
}

impl Api {
    pub fn document(&self) -> &Value {
        &self.0
    }

    /// For an `Allow` header.
    pub fn methods(&self, pattern: &str) -> String {
        let methods = self.0["paths"][pattern].as_object().into_iter().flat_map(|methods| methods.keys());
        methods.map(|method| method.to_uppercase()).collect::<Vec<_>>().join(", ")
    }
}
