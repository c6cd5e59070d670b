//! The shop under load, killed at random. `SHOP_SECONDS` says for how long; with `--nocapture` it prints its memory.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs};

use axum::{Json, Router};
use futures_util::future::join_all;
use pipeline::jobs::{Listing, State};
use serde_json::{Value, json};
use tests::stores::{Process, Store, drained, pause, until, within_time};
use tokio::net::TcpListener;

const CENTS_EACH: u64 = 800;
const CLIENTS: usize = 8;

/// Takes the webhooks, and gives its URL and their orders.
async fn partner() -> (String, Arc<Mutex<BTreeSet<u64>>>) {
    let (listener, told) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(BTreeSet::new())));
    let (url, orders) = (format!("http://{}", listener.local_addr().unwrap()), told.clone());
    let take = async move |Json(sale): Json<Value>| _ = orders.lock().unwrap().insert(sale["order"].as_u64().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(take)).into_future());
    (url, told)
}

fn resident(shop: &Process) -> String {
    let status = fs::read_to_string(format!("/proc/{}/status", shop.child.id())).unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("the shop has ended").trim().into()
}

#[tokio::test]
async fn nothing_is_lost_on_sqlite() {
    each_accepted_order_has_its_webhook_its_invoice_and_its_revenue(&Store::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nothing_is_lost_on_redis() {
    each_accepted_order_has_its_webhook_its_invoice_and_its_revenue(&Store::redis()).await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn nothing_is_lost_on_postgres() {
    each_accepted_order_has_its_webhook_its_invoice_and_its_revenue(&Store::postgres()).await;
}

async fn each_accepted_order_has_its_webhook_its_invoice_and_its_revenue(store: &Store) {
    let seconds = env::var("SHOP_SECONDS").map_or(8, |seconds| seconds.parse().unwrap());
    let (folder, (webhook, told)) = (tempfile::tempdir().unwrap(), partner().await);
    let program = crate::example("shop").get_program().to_owned();
    let url = Mutex::new(String::new());
    let start = async || {
        let mut command = Command::new(&program);
        command.env("SHOP_STORE", &store.address).env("NO_PROXY", "127.0.0.1");
        let shop = Process::start(command.arg(folder.path()).args(["0", &webhook]));
        within_time(until(async || !shop.lines.lines().is_empty())).await;
        *url.lock().unwrap() = shop.lines.lines()[0].strip_prefix("Listening on ").unwrap().into();
        shop
    };
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let order = async |id: u64, item: &str| {
        let request = client.post(format!("{}/orders", url.lock().unwrap()));
        request
            .json(&json!({ "id": id, "item": item, "quantity": 2 }))
            .send()
            .await
            .map(|reply| reply.status().as_u16())
    };

    let mut shop = start().await;
    assert_eq!(order(0, "anvil").await.unwrap(), 422);
    let (accepted, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let clients = [(); CLIENTS].map(async |()| {
        while !is_over.load(Relaxed) {
            let id = accepted.fetch_add(1, Relaxed);
            within_time(until(async || order(id, "cup").await.is_ok_and(|status| status == 201))).await;
            pause(10).await;
        }
    });
    let kills = async {
        let (began, half) = (Instant::now(), Duration::from_secs(seconds) / 2);
        for kill in (1u64..).take_while(|_| began.elapsed() < half) {
            pause(100 + BuildHasherDefault::<DefaultHasher>::new().hash_one(kill) % (seconds * 150).min(10_000)).await;
            drop(shop);
            shop = start().await;
            println!("kill {kill}, after {} orders", accepted.load(Relaxed));
        }
        // Only a process that lives on shows whether its memory is flat.
        for _ in 0..10 {
            tokio::time::sleep(half / 10).await;
            println!("{} after {} orders", resident(&shop), accepted.load(Relaxed));
        }
        is_over.store(true, Relaxed);
        shop
    };
    let (_, mut shop) = tokio::join!(join_all(clients), kills);

    let (accepted, queue) = (accepted.into_inner(), store.open().await);
    within_time(drained(&queue)).await;
    // A job that three kills have hit, the last while it ran alone, is taken for their cause. It waits for an operator.
    for job in queue.list(Listing::all().in_state(State::Failed)).await.unwrap() {
        assert!(job.lost_leases >= 3, "{job:?}");
        println!("job {} is retried after {} lost leases", job.id, job.lost_leases);
        queue.retry(job.id).await.unwrap();
    }
    within_time(drained(&queue)).await;
    assert_eq!(queue.counts().await.unwrap().of(State::Failed), 0);
    assert!(told.lock().unwrap().iter().copied().eq(0..accepted), "a webhook is missing");
    for id in 0..accepted {
        let invoice = fs::read_to_string(folder.path().join(format!("invoices/{id}.txt"))).unwrap();
        assert!(invoice.ends_with("2 × cup\nTotal: 8.00\n"), "{invoice}");
    }
    assert_eq!(order(0, "kettle").await.unwrap(), 422, "the id is taken");
    pause(2500).await;
    let revenue = client.get(format!("{}/revenue", url.lock().unwrap()));
    let minutes: BTreeMap<String, u64> = revenue.send().await.unwrap().json().await.unwrap();
    assert_eq!(minutes.values().sum::<u64>(), accepted * CENTS_EACH);

    shop.signal("TERM");
    assert!(shop.child.wait().unwrap().success());
    let written = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(written("rejected.jsonl"), "");
    let ledger =
        Vec::from_iter(written("revenue.jsonl").lines().map(|line| line.parse::<Value>().unwrap()["value"].as_u64()));
    assert!(ledger.len() + 2 >= minutes.len(), "all but the last minutes are over");
    assert_eq!(ledger, Vec::from_iter(minutes.into_values().map(Some).take(ledger.len())));
}
