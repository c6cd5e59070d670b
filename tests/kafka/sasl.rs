//! A connection that is lost while logging in is an outage, and a wrong password is an error.

use pipeline::stream::Workflow;
use pipeline::stream::plugin::{KafkaInput, discard, from_kafka};
use tests::assert_has;
use tests::collected::collect;
use tests::stores::until;

use crate::broker::Broker;
use crate::relay::{SASL_AUTHENTICATE, SASL_HANDSHAKE};
use crate::{add_numbers, run_until};

fn logging_in(broker: &Broker, password: &str) -> KafkaInput<u32> {
    from_kafka(&broker.address, "numbers")
        .setting("security.protocol", "sasl_plaintext")
        .setting("sasl.mechanism", "PLAIN")
        .setting("sasl.username", "reader")
        .setting("sasl.password", password)
        .setting("reconnect.backoff.max.ms", 200)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tansu"]
async fn connections_that_drop_during_sasl_are_an_outage() {
    let (broker, relay) = Broker::behind_a_relay().await;
    relay.state().password = "right";
    let flow = Workflow::new("read");
    let out = collect("out", &flow.input("in", logging_in(&broker, "right")));
    let outages = async {
        for (number, step) in [(0, SASL_HANDSHAKE), (1, SASL_AUTHENTICATE)] {
            add_numbers(&broker.address, [number]).await;
            until(async || out.all().contains(&number)).await;
            relay.state().dropped = 0;
            relay.state().drops_at = Some(step);
            relay.disconnect_all();
            until(async || relay.state().dropped >= 30).await;
            relay.state().drops_at = None;
        }
        add_numbers(&broker.address, [2]).await;
        std::future::pending().await
    };
    let summary = tokio::select! {
        summary = run_until(flow, |now| now["out"].written == 3) => summary.unwrap(),
        never = outages => never,
    };
    assert_has(summary.warnings.concat(), &["it is tried again"]);
    assert_eq!(out.all(), [0, 1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tansu"]
async fn a_wrong_password_fails_the_start() {
    let (broker, relay) = Broker::behind_a_relay().await;
    relay.state().password = "right";
    let flow = Workflow::new("read");
    flow.input("in", logging_in(&broker, "hunter2")).output("out", discard());
    let error = run_until(flow, |_| false).await.unwrap_err().to_string();
    assert_has(&error, &["refuses the login", "Invalid password"]);
    assert!(!error.contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tansu"]
async fn a_password_that_is_revoked_fails_the_run() {
    let (broker, relay) = Broker::behind_a_relay().await;
    relay.state().password = "old";
    add_numbers(&broker.address, [0]).await;
    let flow = Workflow::new("read");
    let out = collect("out", &flow.input("in", logging_in(&broker, "old")));
    let revoke = async {
        until(async || out.all() == [0]).await;
        relay.state().password = "new";
        relay.disconnect_all();
    };
    let (ended, ()) = tokio::join!(run_until(flow, |_| false), revoke);
    assert_has(ended.unwrap_err(), &["the topic numbers", "Invalid password"]);
}
