//! Puts the routes behind their guards, and listens.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{self, Request};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tokio::net::{TcpListener, ToSocketAddrs};

use super::hub::{Hub, State};
use super::refusal::{Refusal, Reply};
use super::{events, jobs, limits, live, openapi, page, prometheus, runs, streams, transfer};

/// A dashboard that is bound to its address, from [`Admin::listen`](super::Admin::listen).
#[must_use = "a server answers nothing until it is run"]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    hub: Arc<Hub>,
}

/// Why a dashboard does not listen.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListenError {
    /// Anyone who can reach that address could use it.
    #[error("{0} is not a loopback address, so the dashboard needs a token")]
    Unguarded(SocketAddr),
    /// The token could be guessed, or not be sent.
    #[error("the dashboard's token must be at least {} printable ASCII characters", limits::TOKEN_CHARACTERS)]
    UnfitToken,
    /// The address is wrong, or taken.
    #[error("the dashboard cannot listen: {0}")]
    Io(#[from] io::Error),
}

impl Server {
    pub(super) async fn bind(hub: Hub, address: impl ToSocketAddrs) -> Result<Self, ListenError> {
        let addresses = Vec::from_iter(tokio::net::lookup_host(address).await?);
        match addresses.iter().find(|address| !address.ip().is_loopback()) {
            Some(&open) if !hub.access.has_token() => return Err(ListenError::Unguarded(open)),
            _ if hub.access.has_unfit_token() => return Err(ListenError::UnfitToken),
            _ => hub.wake(),
        }
        let listener = TcpListener::bind(&addresses[..]).await?;
        Ok(Self { address: listener.local_addr()?, listener, hub: hub.into() })
    }

    /// Where it listens, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Serves until the dashboard's [stop](super::Admin::until), and gives open requests five more seconds.
    ///
    /// It closes a connection whose client neither sends nor reads for [`limits::CLIENT_TIMEOUT`].
    pub async fn run(self) -> io::Result<()> {
        let stop = self.hub.stop.clone();
        transfer::serve(self.listener, router(self.hub), stop).await;
        Ok(())
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Server").field(&self.address).finish()
    }
}

pub(super) fn router(hub: Arc<Hub>) -> Router {
    hub.wake();
    jobs::routes()
        .route_layer(from_fn_with_state(hub.clone(), take_turn))
        .merge(jobs::upload_routes())
        .route_layer(from_fn_with_state(hub.clone(), guard_changes))
        .merge(runs::routes())
        .route("/api/about", get(about))
        .route("/api/streams", get(streams::all))
        .route("/api/query", post(live::query))
        .route("/events", get(events::subscribe))
        .route("/metrics", get(prometheus::metrics))
        .route_layer(from_fn_with_state(hub.clone(), guard_data))
        .route("/health", get(health))
        .route("/openapi.json", get(async || Json(openapi::description())))
        .merge(page::routes())
        .fallback(async || Refusal::not_found("there is no such route; `openapi.json` lists them"))
        .method_not_allowed_fallback(async || {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method".into())
        })
        .layer(from_fn_with_state(hub.clone(), guard_site))
        .layer(from_fn_with_state(hub.clone(), transfer::deliver))
        .with_state(hub)
}

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

async fn guard_site(extract::State(hub): State, request: Request, next: Next) -> Response {
    hub.wake();
    let mut response = match hub.access.check_site(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}

async fn guard_data(extract::State(hub): State, request: Request, next: Next) -> Response {
    if let Err(refusal) = hub.access.check_token(&request) {
        return ([("www-authenticate", "Bearer")], refusal).into_response();
    }
    next.run(request).await
}

async fn guard_changes(extract::State(hub): State, request: Request, next: Next) -> Result<Response, Refusal> {
    if hub.is_read_only && !request.method().is_safe() {
        return Err(Refusal::forbidden("this dashboard is read-only"));
    }
    Ok(next.run(request).await)
}

async fn take_turn(extract::State(hub): State, request: Request, next: Next) -> Response {
    let _turn = hub.turn().await;
    next.run(request).await
}

async fn about(hub: State) -> Reply {
    Ok(Json(
        json!({ "version": env!("CARGO_PKG_VERSION"), "read_only": hub.is_read_only, "has_jobs": hub.queue.is_some() }),
    ))
}

/// It needs no token, so it does not say what is wrong.
async fn health(hub: State) -> Reply {
    let store_answers = match &hub.queue {
        Some(queue) => jobs::promptly(queue.counts_of("health")).await.is_ok(),
        None => true,
    };
    let problem = match hub.workflows.iter().any(|(_, monitor)| monitor.summary().error.is_some()) {
        _ if !store_answers => "the job store is unavailable",
        true => "a workflow has failed",
        false => return Ok(Json(json!({ "status": "ok" }))),
    };
    Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, problem.into()))
}
