//! Our job queue beside others. It needs Linux, `redis-server`, PostgreSQL, `npm`, and Node.js 22 or later.
//!
//! | Argument | Compares |
//! |---|---|
//! | None | Our queue on Redis and SQLite with BullMQ on Redis |
//! | `postgres` | Our queue on PostgreSQL with graphile-worker |
//! | `resumable` | Our resumable runs on each store with DBOS on PostgreSQL |
//! | `sleeping [STORE]` | Resumable runs beside a million that sleep with those in an empty store |
//! | `million [STORE]` | Each store holding a million jobs with an empty one |
//! | `groups [STORE]` | Jobs in 100,000 groups, and jobs beside a million in a blocked group, with plain jobs |
//! | `snapshot [SECONDS]` | Five minutes on PostgreSQL beside an open snapshot with five minutes without |

mod figures;
mod ours;
mod resumable;
mod stores;

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use figures::{Figures, figures_of, print};
use stores::{Store, StoreKind};

const JOBS: u64 = 50_000;
const DBOS_RUNS: u64 = 3000;
const CONCURRENCY: usize = 100;
const ROUNDS: usize = 3;

/// Runs phases of `ours`, each in a process of its own. Those that save in bulk and the one that drains share a type.
fn phases(phases: &[&str], store: &Store, round: usize) -> Figures {
    let phase = |&phase: &&str| {
        let name = format!("{}-{round}", if matches!(phase, "single" | "latency") { phase } else { "bulk" });
        figures_of(Command::new(env::current_exe().unwrap()).args(["phase", phase, &store.address, &name]))
    };
    phases.iter().flat_map(phase).collect()
}

/// Runs a peer's script with that many jobs or runs.
fn peer(script: &str, server: String, count: u64, further: &[&str]) -> Figures {
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--no-package-lock"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    assert!(npm.status().unwrap().success());
    figures_of(Command::new("node").args([script, &server, &count.to_string(), &CONCURRENCY.to_string()]).args(further))
}

const ALL_PHASES: [&str; 4] = ["single", "bulk", "drain", "latency"];

fn beside_bullmq() {
    let round = |round| {
        let (redis, sqlite) = (Store::start(StoreKind::Redis), Store::start(StoreKind::Sqlite));
        let bullmq = peer("bullmq.mjs", redis.port.to_string(), JOBS, &[]);
        vec![bullmq, phases(&ALL_PHASES, &redis, round), phases(&ALL_PHASES, &sqlite, round)]
    };
    print(&["BullMQ", "Redis", "SQLite"], &Vec::from_iter((0..ROUNDS).map(round)));
}

fn beside_graphile() {
    let round = |round| {
        let postgres = Store::start(StoreKind::Postgres);
        let graphile = peer("graphile.mjs", postgres.address.clone(), JOBS, &["single,default,batched,latency"]);
        // The script names each figure after the settings that it was measured with.
        let with = |settings: &str| {
            let figures = graphile.iter().map(|(name, value)| (name.replace(settings, ""), value.clone()));
            figures.collect::<Figures>()
        };
        [with("_default"), with("_batched"), phases(&ALL_PHASES, &postgres, round)]
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    for (column, name) in ["graphile", "batching"].into_iter().enumerate() {
        print(
            &[name, "PostgreSQL"],
            &Vec::from_iter(rounds.iter().map(|round| vec![round[column].clone(), round[2].clone()])),
        );
    }
}

fn beside_dbos() {
    let round = |round| {
        let stores = [StoreKind::Postgres, StoreKind::Sqlite, StoreKind::Redis].map(Store::start);
        let dbos = peer("dbos.mjs", stores[0].address.clone(), DBOS_RUNS, &[]);
        Vec::from_iter([dbos].into_iter().chain(stores.iter().map(|store| phases(&["runs"], store, round))))
    };
    print(&["DBOS", "PostgreSQL", "SQLite", "Redis"], &Vec::from_iter((0..ROUNDS).map(round)));
}

fn with_sleepers(kind: StoreKind) {
    let full = Store::start(kind);
    println!("{}", serde_json::Value::from(phases(&["fall-asleep"], &full, 0)));
    // The timed runs have the same type as those that sleep.
    let round = |_| vec![phases(&["runs"], &Store::start(kind), 0), phases(&["runs"], &full, 0)];
    print(&["empty", "sleeping"], &Vec::from_iter((0..ROUNDS).map(round)));
}

fn with_a_million(kind: StoreKind) {
    let full = Store::start(kind);
    // Half of the jobs are complete, and half are waiting.
    for filled in 100..120 {
        phases(&["bulk", "drain"][..1 + filled % 2], &full, filled);
    }
    let measure = |store: &Store, round| phases(&["single", "bulk", "drain"], store, round);
    let round = |round| vec![measure(&Store::start(kind), round), measure(&full, round)];
    print(&["empty", "a million"], &Vec::from_iter((0..ROUNDS).map(round)));
}

fn with_groups(kind: StoreKind) {
    let blocked = Store::start(kind);
    phases(&["block"], &blocked, 0);
    let drain = |saving, store: &Store| {
        phases(&[saving], store, 0);
        phases(&["drain"], store, 0)
    };
    let round = |_| {
        let fresh = ["bulk", "few-groups", "many-groups"].map(|saving| drain(saving, &Store::start(kind)));
        Vec::from_iter(fresh.into_iter().chain([drain("bulk", &blocked)]))
    };
    print(&["plain", "10 groups", "100,000", "blocked"], &Vec::from_iter((0..ROUNDS).map(round)));
}

/// Saves and works off jobs of one type for that long, and returns the rates of all its drains and of the last.
fn keep_working(store: &Store, duration: Duration) -> Figures {
    let started = Instant::now();
    let mut rates = Vec::new();
    while started.elapsed() < duration {
        rates.push(phases(&["bulk", "drain"], store, 0)["drain_per_s"].as_f64().unwrap());
    }
    let overall = rates.len() as f64 / rates.iter().map(|rate| 1.0 / rate).sum::<f64>();
    let figures = [
        ("drain_per_s", overall),
        ("last_drain_per_s", rates[rates.len() - 1]),
        ("jobs", rates.len() as f64 * JOBS as f64),
    ];
    figures.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn beside_a_snapshot(duration: Duration) {
    let without = keep_working(&Store::start(StoreKind::Postgres), duration);
    let store = Store::start(StoreKind::Postgres);
    let (client, connection) = tokio_postgres::connect(&store.address, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class").await.unwrap();
    let beside = keep_working(&store, duration);
    client.batch_execute("COMMIT").await.unwrap();
    print(&["without", "snapshot"], &[vec![without, beside]]);
}

/// Runs a comparison on the stores whose names contain the filter.
fn on_stores(filter: Option<&&str>, compare: fn(StoreKind)) {
    for kind in StoreKind::ALL {
        if format!("{kind:?}").to_lowercase().contains(filter.unwrap_or(&"")) {
            println!("{kind:?}");
            compare(kind);
        }
    }
}

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1));
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => beside_bullmq(),
        ["postgres"] => beside_graphile(),
        ["resumable"] => beside_dbos(),
        ["sleeping", filter @ ..] => on_stores(filter.first(), with_sleepers),
        ["million", filter @ ..] => on_stores(filter.first(), with_a_million),
        ["groups", filter @ ..] => on_stores(filter.first(), with_groups),
        ["snapshot", seconds @ ..] => {
            beside_a_snapshot(Duration::from_secs(seconds.first().map_or(300, |text| text.parse().unwrap())))
        }
        ["phase", "runs", store, name] => println!("{}", resumable::runs(store, name)),
        ["phase", "fall-asleep", store, name] => println!("{}", resumable::fall_asleep(store, name)),
        ["phase", phase, store, name] => println!("{}", ours::phase(phase, store, name)),
        _ => panic!("the top of this file lists the arguments"),
    }
}
