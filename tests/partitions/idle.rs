//! Redis streams that are quiet, or that seem so.

use std::time::Duration;

use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{from_channel, from_redis, to_redis};
use pipeline::stream::{Trigger, Window, Workflow};
use tokio::sync::mpsc;

use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stream_is_idle_only_while_its_writer_can_reach_its_own_input() {
    let (servers, flow) = (Servers::one(), Workflow::new("reader"));
    // This writer's input cannot be reached, so its lag is unknown. A socket that is bound but does not listen refuses
    // connections, and keeps the servers of other tests from taking its port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed_url = format!("redis://{}", closed.local_addr().unwrap());
    let writer = Workflow::new("writer");
    writer.input("raw", from_redis::<i64>(closed_url, "raw")).output("keys", to_redis(servers.url(), "keys"));
    let writer = Running::start(writer);
    let notes = || servers.ask::<(Vec<String>,)>(redis::pipe().cmd("HVALS").arg("{keys:0}:writers")).0;
    until(|| !notes().is_empty()).await;
    assert_has(&notes()[0], &["busy"]);

    let (sender, receiver) = mpsc::channel(10);
    let quiet = flow.input("quiet", from_redis::<i64>(servers.url(), "keys")).idle_timeout(Duration::from_millis(50));
    let keys = flow.input("busy", from_channel(receiver)).merge(&quiet).task("tens");
    let window = keys.window(Window::fixed("w", |key: &i64| *key, 10), count());
    let (out, _reader) = (collect("out", &window.trigger(Trigger::watermark().discarding())), Running::start(flow));
    [1, 11].into_iter().for_each(|key| sender.try_send(key).unwrap());
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert_eq!(out.all(), []);

    writer.stop().await;
    servers.0[0].ask("DEL {keys:0}:writers");
    until(|| out.all().len() == 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stream_without_writers_notes_is_read_while_its_slot_migrates() {
    let servers = Servers(Redis::cluster().into());
    servers.add("keys:0", [1, 2]);
    let owner = servers.0.iter().position(|node| node.ask("EXISTS keys:0") == "1").unwrap();
    let (from, to) = (&servers.0[owner], &servers.0[(owner + 1) % 3]);
    let slot = from.ask("CLUSTER KEYSLOT keys:0");
    assert_eq!(to.ask(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", from.ask("CLUSTER MYID"))), "OK");
    assert_eq!(from.ask(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", to.ask("CLUSTER MYID"))), "OK");

    let flow = Workflow::new("reader");
    let out = collect("out", &flow.input("keys", from_redis::<i64>(servers.url(), "keys")));
    let _reader = Running::start(flow);
    until(|| out.all() == [1, 2]).await;
}
