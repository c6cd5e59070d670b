//! Serves the page and its assets. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use serde::Serialize;
use utoipa::ToSchema;

use crate::admin::state::AppState;

/// Data for the dashboard's own page. Its fields may change with any release.
#[derive(Serialize, ToSchema)]
#[schema(as = View, value_type = Object)]
pub(super) struct PageData(pub serde_json::Value);

/// A file that is compiled into the program.
struct Asset {
    name: &'static str,
    content_type: &'static str,
    text: &'static str,
}

/// Embeds a file from the folder `assets`.
macro_rules! asset {
    ($name:literal, $media_type:literal) => {
        Asset {
            name: $name,
            content_type: concat!($media_type, "; charset=utf-8"),
            text: include_str!(concat!("../assets/", $name)),
        }
    };
}

const ASSETS: &[Asset] = &[
    asset!("style.css", "text/css"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("api.js", "text/javascript"),
    asset!("app.js", "text/javascript"),
    asset!("attention.js", "text/javascript"),
    asset!("bulk.js", "text/javascript"),
    asset!("chart.js", "text/javascript"),
    asset!("connection.js", "text/javascript"),
    asset!("dom.js", "text/javascript"),
    asset!("failures.js", "text/javascript"),
    asset!("graph.js", "text/javascript"),
    asset!("job.js", "text/javascript"),
    asset!("job-list.js", "text/javascript"),
    asset!("job-type.js", "text/javascript"),
    asset!("jobs.js", "text/javascript"),
    asset!("overview.js", "text/javascript"),
    asset!("parts.js", "text/javascript"),
    asset!("pipeline-graph.js", "text/javascript"),
    asset!("pipelines.js", "text/javascript"),
    asset!("query.js", "text/javascript"),
    asset!("queue.js", "text/javascript"),
    asset!("resumable.js", "text/javascript"),
    asset!("run.js", "text/javascript"),
    asset!("schedules.js", "text/javascript"),
    asset!("streams.js", "text/javascript"),
    asset!("workers.js", "text/javascript"),
];

pub(super) fn routes() -> Router<Arc<AppState>> {
    let mut router = Router::new().route("/", get(index));
    for asset in ASSETS {
        let handler = async move || ([(CONTENT_TYPE, asset.content_type)], asset.text);
        router = router.route(&format!("/assets/{}", asset.name), get(handler));
    }
    router
}

/// Returns the page. Its links are relative, so that it works under any prefix, including one that a proxy adds.
async fn index(OriginalUri(uri): OriginalUri) -> Html<String> {
    // If the URL does not end in a slash, a relative link replaces the last segment, so the links have to repeat it.
    let last_segment = uri.path().rsplit('/').next().unwrap_or_default();
    let root = if last_segment.is_empty() {
        ".".to_owned()
    } else {
        let escaped: String = last_segment.chars().map(|character| format!("&#{};", u32::from(character))).collect();
        format!("./{escaped}")
    };
    Html(include_str!("../assets/index.html").replace("{root}", &root))
}
