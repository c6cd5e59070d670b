//! Large entries, checkpoints and outputs travel in requests and replies of a bounded size.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use pipeline::records::Time;
use pipeline::stream::aggregation::fold;
use pipeline::stream::plugin::{from_redis, to_redis};
use pipeline::stream::{Trigger, Window, Workflow};
use serde_json::json;
use tests::servers::Relay;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const STATE: &str = "{pipeline}:streams:large:state:0";
const USERS: usize = 300;
/// A sale adds this many bytes for each cent to its user's state.
const BYTES_PER_CENT: usize = 30_000;

/// Starts a workflow that makes 9 MB of state, and later of output, from [`first_sales`].
fn start(state: &str, streams: &str) -> Running {
    let url = streams.to_owned();
    let flow = Workflow::partitioned("large", move |flow| {
        let grow = |text: &mut String, sale: &Sale| text.push_str(&"x".repeat(sale.cents as usize * BYTES_PER_CENT));
        flow.input("sales", from_redis::<Sale>(&url, "sales"))
            .group_by(|sale| sale.user.clone())
            .window(Window::fixed("texts", |sale: &Sale| sale.at, 1000), fold(String::new(), grow))
            .trigger(Trigger::watermark().discarding())
            .output("texts", to_redis(&url, "texts"));
    });
    Running::start(flow.checkpoints(state).lease(Duration::from_secs(1)))
}

fn first_sales() -> Vec<Sale> {
    (0..USERS).map(|user| Sale { user: user.to_string(), at: 0, cents: 1 }).collect()
}

fn close_the_window(servers: &Servers) {
    servers.sell("sales", 1, &[Sale { user: "last".into(), at: 5000, cents: 0 }]);
}

fn written(servers: &Servers) -> usize {
    servers.0[0].ask("XLEN texts:0").parse().unwrap()
}

fn state_bytes(servers: &Servers) -> usize {
    servers.0[0].ask(&format!("MEMORY USAGE {STATE} SAMPLES 0")).parse().unwrap_or(0)
}

/// Waits for a checkpoint that began after this call.
async fn checkpointed(running: &Running) {
    for _ in 0..2 {
        let before: Option<Time> = running.monitor.summary().checkpoint;
        until(|| running.monitor.summary().checkpoint > before).await;
    }
}

/// Checks that each user's text was written once and whole, and that the state has nothing left of them.
async fn assert_written_once(servers: &Servers, running: Running) {
    until(|| written(servers) >= USERS).await;
    checkpointed(&running).await;
    running.stop().await;
    let mut lengths = HashMap::new();
    for (index, entry) in servers.entries("texts:0").iter().enumerate() {
        assert!(entry["id"].ends_with(&format!("-{}", index + 1)), "entry {index} has the id {}", entry["id"]);
        let firing: serde_json::Value = serde_json::from_str(&entry["data"]).unwrap();
        *lengths.entry(firing["group"].to_string()).or_insert(0) += firing["value"].as_str().unwrap().len();
    }
    assert_eq!(Vec::from_iter(lengths.into_values()), [BYTES_PER_CENT; USERS]);
    assert!(state_bytes(servers) < 50_000, "the state still has {} bytes", state_bytes(servers));
}

/// Starts a relay, and returns its URL and the most bytes that have gone one way before any came back.
async fn measuring_relay(servers: &Servers) -> (String, Arc<AtomicUsize>) {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), servers.0[0].port);
    let (url, largest) = (format!("redis://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
    let measured = largest.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(measure(client, port, measured.clone()));
        }
    });
    (url, largest)
}

async fn measure(client: TcpStream, port: u16, largest: Arc<AtomicUsize>) -> std::io::Result<()> {
    let mut ends = [client, TcpStream::connect(("127.0.0.1", port)).await?];
    let (mut buffers, mut unanswered) = ([vec![0; 65536], vec![0; 65536]], [0, 0]);
    loop {
        let ([client, server], [request, reply]) = (&mut ends, &mut buffers);
        let (from, length) = tokio::select! {
            length = client.read(request) => (0, length?),
            length = server.read(reply) => (1, length?),
        };
        if length == 0 {
            return Ok(());
        }
        (unanswered[from], unanswered[1 - from]) = (unanswered[from] + length, 0);
        largest.fetch_max(unanswered[from], SeqCst);
        ends[1 - from].write_all(&buffers[from][..length]).await?;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_request_or_reply_is_large() {
    for is_output_beside_the_state in [true, false] {
        let (servers, folder) = (Servers::one(), tempfile::tempdir().unwrap());
        let (url, largest) = measuring_relay(&servers).await;
        let file = folder.path().join("state.db").display().to_string();
        let state = if is_output_beside_the_state { &url } else { &file };
        // Small entries come first, so that their size says nothing about the later ones.
        servers.sell("sales", 1, &first_sales());
        let padded = json!({"user": "0", "at": 0, "cents": 0, "padding": "x".repeat(400_000)}).to_string();
        servers.add("sales:0", [&padded; 12]);

        let running = start(state, &url);
        until(|| running.read() == USERS as u64 + 12).await;
        checkpointed(&running).await;
        running.stop().await;
        assert_eq!(state_bytes(&servers) > USERS * BYTES_PER_CENT, is_output_beside_the_state);
        close_the_window(&servers);
        assert_written_once(&servers, start(state, &url)).await;
        assert!(largest.load(SeqCst) < 3 << 20, "{largest:?} bytes went at once");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_crash_amid_a_large_checkpoint_or_its_output_loses_and_leaves_nothing() {
    let servers = Servers::one();
    let (url, slow) = (servers.url(), Relay::throttled(&servers.0[0], 8_000_000).await);
    servers.sell("sales", 1, &first_sales());
    let running = start(&slow.url, &url);
    until(|| state_bytes(&servers) > 2_000_000).await;
    drop(running);
    assert!(state_bytes(&servers) < USERS * BYTES_PER_CENT, "the checkpoint was written at once");

    close_the_window(&servers);
    let running = start(&slow.url, &url);
    until(|| written(&servers) > 0).await;
    drop(running);
    assert!(written(&servers) < USERS, "the output was appended at once");

    assert_written_once(&servers, start(&url, &url)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_entry_that_is_larger_than_a_request_is_read_and_written() {
    let (servers, texts) =
        (Servers::one(), ["a".into(), "b".repeat(5 << 20), "c".into()].map(|text: String| json!(text)));
    servers.add("in:0", &texts);
    let url = servers.url();
    let flow = Workflow::partitioned("copy", move |flow| {
        flow.input("in", from_redis::<String>(&url, "in")).output("out", to_redis(&url, "texts"));
    });
    let _running = Running::start(flow.checkpoints(servers.url()));
    until(|| written(&servers) == 3).await;
    let copies = Vec::from_iter(servers.entries("texts:0").into_iter().map(|mut entry| entry.remove("data").unwrap()));
    assert!(copies == texts.map(|text| text.to_string()));
}
