//! One workflow writes the partitions of the next.

use pipeline::stream::Workflow;
use pipeline::stream::plugin::{from_redis, to_redis};
use serde_json::json;

use crate::support::*;

fn by_user(servers: &Servers) -> Running {
    let url = servers.url();
    let build = move |flow: &Workflow| {
        let sales = to_redis(&url, "sales").partitions(2).partition_key(|sale: &Sale| sale.user.clone());
        flow.input("raw", from_redis::<Sale>(&url, "raw").partitions(3)).output("sales", sales);
    };
    Running::start(Workflow::partitioned("by-user", build).checkpoints(servers.url()))
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn windows_wait_for_the_slowest_writer_but_not_for_an_idle_one() {
    let (servers, all) = (Servers::one(), sales(0..6000));
    // Each of two partitions spans the whole time, so either would make the other late. The third has nothing.
    for (partition, count) in [(0, 1), (1, 2)] {
        let own = all.iter().enumerate().filter(|(number, _)| (number % 3 == 0) == (count == 1));
        servers.add(&format!("raw:{partition}"), own.map(|(_, sale)| json!(sale)));
    }
    servers.add("raw:0", last_sales().iter().map(|sale| json!(sale)));
    let (_first, second) = (by_user(&servers), Running::start(totals(&servers.url(), 2).checkpoints(servers.url())));
    servers.assert_totals("totals:0", &expected(&all)).await;
    assert_eq!(second.stop().await["sales"].late, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_entry_that_was_delivered_twice_is_read_once() {
    let servers = Servers::one();
    servers.add("raw:1", sales(0..100).iter().map(|sale| json!(sale)));
    let first = by_user(&servers);
    until(|| first.read() == 100).await;
    first.stop().await;
    servers.0[0].ask("DEL sales:1");
    let entries = servers.entries("sales:0");
    for entry in &entries {
        servers.ask::<()>(redis::pipe().cmd("XADD").arg(("sales:0", "*", entry)));
    }
    servers.add("sales:0", [json!(Sale { user: "the last".into(), at: 0, cents: 0 })]);
    let flow = Workflow::new("reader");
    let (out, _running) =
        (collect("out", &flow.input("in", from_redis::<Sale>(servers.url(), "sales"))), Running::start(flow));
    until(|| out.all().last().is_some_and(|sale| sale.user == "the last")).await;
    assert!(entries.len() > 10 && out.all().len() == entries.len() + 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_that_comes_later_waits_for_each_workflow_that_wrote() {
    let (servers, all) = (Servers::one(), sales(0..1000));
    for (name, own) in
        [("first", [&all[..], &last_sales()].concat()), ("second", all.clone()), ("third", all[..1].into())]
    {
        let flow = Workflow::new(name);
        flow.input("in", pipeline::stream::plugin::from_iter(own)).output("out", to_redis(servers.url(), "sales"));
        flow.run().await.unwrap();
    }
    let reader = Running::start(totals(&servers.url(), 1));
    servers.assert_totals("totals:0", &expected(&[&all[..], &all, &all[..1]].concat())).await;
    assert_eq!(reader.stop().await["sales"].late, 0);
}
