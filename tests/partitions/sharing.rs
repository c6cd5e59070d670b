//! Ownership, fencing and limits, among runs in one process.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::admin::{Access, Admin};
use pipeline::jobs::Queue;
use pipeline::prelude::*;
use pipeline::stream::plugin::{discard, from_redis, to_file, to_redis};
use pipeline::stream::{Ending, Workflow};

use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn partitions_move_with_their_state_on_a_cluster() {
    let (servers, all) = (Servers(Redis::cluster().into()), sales(0..3000));
    let join = || Running::start(totals(&servers.url(), 5).checkpoints(servers.url()));
    let first = join();
    servers.sell("sales", 5, &all[..1111]);
    until(|| first.read() == 1111).await;
    let second = join();
    until(|| (first.own(), second.own()) == (3, 2)).await;
    servers.sell("sales", 5, &all[1111..]);
    first.stop().await;
    servers.sell("sales", 5, &last_sales());
    servers.assert_totals("totals:0", &expected(&all)).await;
    assert_eq!(second.stop().await["sales"].read, 3040);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_owner_whose_token_is_outdated_commits_nothing_and_starts_again() {
    let (servers, all) = (Servers::one(), sales(0..2000));
    let running = Running::start(totals(&servers.url(), 1).checkpoints(servers.url()));
    until(|| running.monitor.summary().checkpoint.is_some()).await;
    servers.ask::<()>(redis::pipe().hset("{pipeline}:streams:totals:tokens", 0, "another's"));
    servers.sell("sales", 1, &[&all[..], &last_sales()].concat());
    servers.assert_totals("totals:0", &expected(&all)).await;
    let (token,): (String,) = servers.ask(redis::pipe().hget("{pipeline}:streams:totals:tokens", 0));
    assert_ne!(token, "another's");
    assert_has(running.monitor.summary().warnings.concat(), &["a partition has lost its lease"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_commit_whose_reply_is_lost_counts_once() {
    let (servers, all) = (Servers::one(), sales(0..500));
    let relay = tests::servers::Relay::to(&servers.0[0]).await;
    relay.lose_reply_to("\"window\":\"spend\"");
    servers.sell("sales", 1, &[&all[..], &last_sales()].concat());
    let running = Running::start(totals(&servers.url(), 1).checkpoints(&relay.url));
    until(|| running.monitor.summary().checkpoint.is_some() && relay.has_cut()).await;
    running.stop().await;
    assert_eq!(servers.totals("totals:0"), expected(&all));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn another_workflow_of_the_same_name_is_refused_beside_it_and_after_it() {
    let servers = Servers::one();
    let join = |partitions| Running::start(totals(&servers.url(), partitions).checkpoints(servers.url()));
    let first = join(2);
    until(|| first.own() == 2).await;
    assert_has(join(3).failure().await, &["other processes are running a workflow of this name"]);
    assert_eq!(first.stop().await.ending, Some(Ending::Stopped));
    assert_has(join(3).failure().await, &["the number of partitions was (2) and is now (3)"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_inputs_peers_are_processes() {
    let servers = Servers::one();
    let join = || {
        let url = servers.url();
        let build = move |flow: &Workflow| {
            drop(flow.input("in", from_redis::<u8>(&url, "in").partitions(6)).peers(2).output("out", discard()))
        };
        Running::start(Workflow::partitioned("limited", build).checkpoints(servers.url()))
    };
    let first = join();
    until(|| first.monitor.summary().partitions.len() == 6).await;
    assert_eq!(first.own(), 0);
    assert_has(&first.monitor.summary().warnings[0], &["until 2 processes"]);
    let second = join();
    until(|| (first.own(), second.own()) == (3, 3)).await;
    let third = join();
    until(|| third.monitor.summary().partitions.len() == 6).await;
    pause(500).await;
    assert_eq!(third.own(), 0);
    first.stop().await;
    until(|| (second.own(), third.own()) == (3, 3)).await;
    drop(second);
    until(|| third.own() == 6).await;
    servers.0[0].ask("FLUSHALL");
    assert_has(third.failure().await, &["vanished from Redis"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_tasks_peers_serve_all_partitions_of_a_process_and_the_dashboard_shows_their_lag() {
    let (servers, calls) = (Servers::one(), Arc::new(AtomicUsize::new(0)));
    let (url, counted) = (servers.url(), calls.clone());
    let flow = Workflow::partitioned("stuck", move |flow| {
        let counted = counted.clone();
        let hanging = sink_fn_async("hanging", move |_| {
            counted.fetch_add(1, SeqCst);
            std::future::pending()
        });
        let delivery = pipeline::stream::Delivery { max_pending: 1, ..Default::default() };
        flow.input("in", from_redis::<u8>(&url, "in").partitions(4)).delivery(delivery).sink(hanging).peers(3);
    });
    let server = Admin::new(Access::unguarded()).workflow(&flow).listen("127.0.0.1:0").await.unwrap();
    let (metrics, running) = (format!("{}/metrics", server.url()), Running::start(flow.checkpoints(servers.url())));
    tokio::spawn(server.run());
    (0..4).for_each(|partition| servers.add(&format!("in:{partition}"), [1]));
    until(|| running.read() == 4).await;
    servers.add("in:2", [1; 50]);
    until(|| running.monitor.summary().partitions[2].lag == Some(50)).await;
    assert_eq!(calls.load(SeqCst), 3);
    let metrics =
        reqwest::Client::builder().no_proxy().build().unwrap().get(metrics).send().await.unwrap().text().await.unwrap();
    assert_has(
        metrics,
        &[
            r#"pipeline_stream_partition_lag{workflow="stuck",partition="2"} 50"#,
            &format!(":{}\"}} 1", std::process::id()),
        ],
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn other_outputs_get_a_segment_again_with_the_same_id() {
    let (servers, folder, ids) = (Servers::one(), tempfile::tempdir().unwrap(), tests::collected::Log::default());
    let (file, queue) = (folder.path().join("out.jsonl"), Queue::open(folder.path().join("jobs.db")).await.unwrap());
    servers.sell("sales", 2, &sales(0..10));
    // The second time its state is gone, as if it had crashed before its first checkpoint.
    for namespace in ["first", "second"] {
        let (url, file, queue, ids) = (servers.url(), file.clone(), queue.clone(), ids.clone());
        let flow = Workflow::partitioned("ids", move |flow| {
            let (sales, ids) = (flow.input("sales", from_redis::<Sale>(&url, "sales").partitions(2)), ids.clone());
            sales.output("file", to_file(&file).id_field("id"));
            sales.output("jobs", queue.output("sale"));
            sales.sink(sink_fn("sink", move |call| {
                ids.push(call.context().get::<String>("segment_id").cloned());
                Ok(())
            }));
        });
        let running = Running::start(flow.checkpoints(format!("{}?namespace={namespace}", servers.url())));
        until(|| running.read() == 10).await;
        running.stop().await;
    }
    let lines = Vec::from_iter(std::fs::read_to_string(file).unwrap().lines().map(|line| Some(line.to_owned())));
    for all in [lines, ids.all()] {
        assert_eq!((all.len(), std::collections::BTreeSet::from_iter(all.iter().flatten()).len()), (20, 10));
    }
    // That output has a checkpoint before it saves any job, so it can tell a new state from a crash.
    assert_eq!(queue.counts().await.unwrap().inactive, 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_a_checkpoint_holds_for_another_redis_is_delivered_after_a_crash() {
    let (home, other) = (Servers::one(), Servers::one());
    let start = || {
        let (from, to) = (home.url(), other.url());
        let build = move |flow: &Workflow| {
            drop(flow.input("in", from_redis::<u8>(&from, "in")).output("out", to_redis(&to, "out")))
        };
        Running::start(Workflow::partitioned("copy", build).checkpoints(home.url()))
    };
    let first = start();
    until(|| first.monitor.summary().checkpoint.is_some()).await;
    other.0[0].kill();
    home.add("in:0", ["71", "72"]);
    until(|| has_outbox(&home)).await;
    drop(first);
    other.0[0].revive();
    let second = start();
    until(|| other.entries("out:0").len() == 2).await;
    second.stop().await;
    assert_eq!(Vec::from_iter(other.entries("out:0").iter().map(|entry| &entry["data"])), ["71", "72"]);
}

fn has_outbox(home: &Servers) -> bool {
    let (fields,): (HashMap<String, Vec<u8>>,) = home.ask(redis::pipe().hgetall("{pipeline}:streams:copy:state:0"));
    fields.iter().any(|(field, piece)| field.ends_with(":\"\" outbox") && piece.len() > 10)
}
