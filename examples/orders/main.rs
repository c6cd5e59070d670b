//! An order endpoint: `cargo run --example orders [PORT]`. It prints some requests to try.

mod checkout;
mod services;

use std::env;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context as _;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use checkout::{Order, OrderError, Receipt};
use metrics_exporter_prometheus::PrometheusBuilder;
use pipeline::prelude::*;
use serde_json::json;
use tokio::net::TcpListener;

async fn place(State(checkout): State<Pipeline<Order>>, Json(order): Json<Order>) -> Response {
    match checkout.run(order).await {
        Ok(output) => (StatusCode::CREATED, Json(output.results().current::<Receipt>())).into_response(),
        Err(error) => refusal(&error),
    }
}

/// The customer is told of their own mistakes. The rest is for the log.
fn refusal(error: &RunError) -> Response {
    let (status, message) = match (error.downcast_ref::<OrderError>(), error.fault()) {
        (Some(ours @ OrderError::Quantity), _) => (StatusCode::UNPROCESSABLE_ENTITY, ours.to_string()),
        (Some(ours @ OrderError::Unknown(_)), _) => (StatusCode::NOT_FOUND, ours.to_string()),
        (Some(ours @ OrderError::OutOfStock(_)), _) => (StatusCode::CONFLICT, ours.to_string()),
        (_, Some(Fault::TimedOut { .. } | Fault::DeadlineExceeded)) => (StatusCode::GATEWAY_TIMEOUT, "too slow".into()),
        (_, Some(Fault::CircuitOpen | Fault::Closed)) => (StatusCode::SERVICE_UNAVAILABLE, "try again later".into()),
        _ => (StatusCode::BAD_GATEWAY, "a service failed".into()),
    };
    if status.is_server_error() {
        tracing::warn!(%error, "an order failed");
    }
    (status, Json(json!({ "error": message }))).into_response()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let upkeep = prometheus.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep(); // or its histograms grow until someone scrapes them
        }
    });

    let checkout = checkout::pipeline(services::start().await?)?;
    let app = Router::new()
        .route("/orders", post(place))
        .route("/metrics", get(async move || prometheus.render()))
        .with_state(checkout.clone());

    let port = env::args().nth(1).map_or(Ok(3000), |port| port.parse()).context("the port is not a number")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| format!("port {port}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Listening on {url}");
    println!(r#"  curl {url}/orders --json '{{"customer": 1, "item": "kettle", "quantity": 2}}'"#);
    println!("  curl {url}/metrics");
    println!("{}", services::QUIRKS);

    axum::serve(listener, app).with_graceful_shutdown(pipeline::stop_signal()?).await?;
    checkout.close().await?;
    println!("All orders are booked");
    Ok(())
}
