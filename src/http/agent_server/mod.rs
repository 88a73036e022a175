//! The thread API of LangGraph's Agent Server, which its SDKs and user interfaces speak.

mod following;
mod runs;
mod states;
mod threads;

use utoipa_actix_web::service_config::ServiceConfig;

pub fn routes(config: &mut ServiceConfig<'_>) {
    for subject in [threads::routes, states::routes, runs::routes] {
        subject(config);
    }
}
