//! A shop's back end: `cargo run --example shop [FOLDER [PORT [WEBHOOK_URL]]]`. Kill it at any moment, and start it again.
//!
//! An endpoint takes orders, a durable sink sends a webhook, a worker writes invoices, and a stream totals the revenue.
//! The jobs are in a SQLite file, unless `SHOP_STORE` has a `postgres://` or `redis://` URL.

mod checkout;
mod invoices;
mod order;
mod revenue;

use std::env::{args, var_os};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Context as _;
use axum::routing::{get, post};
use axum::{Json, Router};
use pipeline::admin::{Access, Admin};
use pipeline::jobs::Queue;
use revenue::Board;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let stop = pipeline::stop_signal()?;
    let folder = args().nth(1).map_or(PathBuf::from("target/shop"), PathBuf::from);
    let port = args().nth(2).map_or(Ok(3000), |port| port.parse()).context("the port is not a number")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| format!("port {port}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    let webhook_url = args().nth(3).unwrap_or(format!("{url}/partner")).parse().context("the webhook's URL")?;

    let (invoices, board) = (invoices::pipeline(folder.join("invoices"))?, Board::default());
    let queue = Queue::open(var_os("SHOP_STORE").map_or(folder.join("jobs.db"), PathBuf::from)).await?;
    let checkout = checkout::pipeline(&queue, webhook_url)?;
    let revenue = revenue::workflow(&queue, &folder, board.clone());
    let admin =
        Admin::new(Access::unguarded()).pipeline(&checkout).pipeline(&invoices).queue(&queue).workflow(&revenue);

    let worker = queue.process("invoice", 8, invoices).await?;
    let revenue = revenue.spawn()?;
    let app = Router::new()
        .route("/orders", post(checkout::place).with_state(checkout.clone()))
        .route("/revenue", get(async move || Json(board.lock().unwrap().clone())))
        .route("/partner", post(async |sale: String| println!("The partner is told of {sale}")))
        .nest_service("/admin", admin.until(stop.clone()).router());

    println!("Listening on {url}");
    println!(r#"  curl {url}/orders --json '{{"id": 1, "item": "kettle", "quantity": 2}}'"#);
    println!("  curl {url}/revenue");
    println!("The dashboard is at {url}/admin/, and the files are in {}", folder.display());
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;

    checkout.close().await?;
    worker.close().await?;
    println!("{}", revenue.close().await?);
    Ok(())
}
