//! Reading and writing Redis streams.

use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{RedisInput, from_redis, to_redis};
use pipeline::stream::{Trigger, Window, Workflow};
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn partitions_resume_from_a_local_file() {
    let (servers, folder, all) =
        (Servers::one(), tempfile::tempdir().unwrap(), [sales(0..2000), last_sales()].concat());
    for (part, read) in [(&all[..777], 777), (&all[777..], 2040)] {
        servers.sell("sales", 3, part);
        let running = Running::start(totals(&servers.url(), 3).checkpoints(folder.path().join("state.db")));
        until(|| running.read() == read).await;
        running.stop().await;
    }
    assert_eq!(servers.totals("totals:0"), expected(&all[..2000]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn unreadable_and_misplaced_entries_go_to_the_dead_letters() {
    let servers = Servers::one();
    let url = servers.url();
    let flow = Workflow::partitioned("strict", move |flow| {
        let users =
            flow.input("sales", from_redis::<Sale>(&url, "sales").partitions(2)).group_by(|sale| sale.user.clone());
        users.window(Window::global("all"), count()).trigger(Trigger::segment(1)).output("out", to_redis(&url, "out"));
        flow.dead_letters().map("text", |dead| dead.to_string()).output("dead", to_redis(&url, "dead"));
    });
    let sale = json!({"user": "ann", "at": 0, "cents": 1}).to_string();
    servers.add("sales:0", [&sale, "{", "[1]"]);
    servers.add("sales:1", [&sale]);
    servers.ask::<()>(redis::pipe().cmd("XADD").arg(("sales:1", "*", "body", "{}")));
    let _running = Running::start(flow);
    until(|| (servers.entries("dead:0").len(), servers.entries("out:0").len()) == (4, 1)).await;
    assert_has(
        format!("{:?}", servers.entries("dead:0")),
        &["belongs in partition", "not valid JSON", "it is no `Sale`", "no field `data`", "of sales:1"],
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn entries_that_go_before_they_are_read_fail_the_run() {
    for (removal, problem) in [
        ("XTRIM in:0 MAXLEN 3", None),
        ("XDEL in:0 0-2", None),
        ("XTRIM in:0 MAXLEN 1", Some("2 entries of in:0 were removed")),
        ("XDEL in:0 0-5", Some("deleted before they were read")),
        ("DEL in:0", Some("deleted or replaced")),
        ("DEL in:0; XADD in:0 0-4 data 0; XADD in:0 0-5 data 0; XADD in:0 0-6 data 0", Some("deleted or replaced")),
    ] {
        let (servers, folder) = (Servers::one(), tempfile::tempdir().unwrap());
        let add =
            |numbers: [u8; 3]| numbers.map(|number| servers.0[0].ask(&format!("XADD in:0 0-{number} data {number}")));
        let start = |set: fn(RedisInput<u8>) -> RedisInput<u8>| {
            let flow = Workflow::new("trimmed").checkpoints(folder.path().join("state.db"));
            (collect("out", &flow.input("in", set(from_redis(servers.url(), "in")))), Running::start(flow))
        };
        add([1, 2, 3]);
        let (out, running) = start(|input| input);
        until(|| out.all().len() == 3).await;
        running.stop().await;
        add([4, 5, 6]);
        removal.split("; ").for_each(|command| drop(servers.0[0].ask(command)));
        let (mut out, mut running) = start(|input| input);
        if let Some(problem) = problem {
            assert_has(running.failure().await, &[problem, "skip-missing"]);
            (out, running) = start(RedisInput::skip_missing);
        }
        add([7, 8, 9]);
        until(|| out.all().last() == Some(&9)).await;
        let summary = running.stop().await;
        assert_eq!(
            (summary.partitions[0].lag, out.all() == [4, 5, 6, 7, 8, 9]),
            (Some(0), problem.is_none()),
            "{removal}"
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_that_is_no_stream_is_named_and_nothing_is_half_written() {
    let (servers, all) = (Servers::one(), sales(0..500));
    let start = || Running::start(totals(&servers.url(), 1).checkpoints(servers.url()));
    for key in ["sales:0", "totals:0"] {
        servers.0[0].ask(&format!("SET {key} text"));
        assert_has(start().failure().await, &[&format!("the key {key} holds a string")]);
        servers.0[0].ask(&format!("DEL {key}"));
        if key == "sales:0" {
            servers.sell("sales", 1, &[&all[..], &last_sales()].concat());
        }
    }
    let _running = start();
    servers.assert_totals("totals:0", &expected(&all)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stream_beyond_the_partitions_fails_the_run() {
    for key in ["sales:5", "sales"] {
        let servers = Servers::one();
        servers.add(key, ["{}"]);
        assert_has(
            Running::start(totals(&servers.url(), 3)).failure().await,
            &[&format!("the stream {key} is none of its 3")],
        );
    }
}
