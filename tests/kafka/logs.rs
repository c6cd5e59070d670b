//! Messages that expire, logs that are truncated and topics that are recreated are told apart, and nothing is read twice.
//!
//! A mock cluster cannot change its log, so a run is resumed against a second one that has the changed log.

use pipeline::records::Value;
use pipeline::stream::plugin::{About, Batch, InputPlugin, KafkaInput, Partitioning, Supply, discard, from_kafka};
use pipeline::stream::{StreamError, Summary, Workflow};
use rdkafka::producer::FutureRecord;
use tempfile::TempDir;
use tests::assert_has;
use tests::collected::collect;
use tests::stores::{ms, until};

use crate::broker::Broker;
use crate::faults::{Mock, mock};
use crate::relay::FETCH;
use crate::{add_numbers, producer, run_until};

/// The state of a workflow that reads the topic `numbers`.
struct State(TempDir);

impl State {
    /// Makes a state that has read the numbers 0 to 9.
    async fn after_ten() -> Self {
        let (state, mock) = (Self(tempfile::tempdir().unwrap()), log_of(0..10).await);
        assert_eq!(state.read_up_to(input(&mock), 9).await.unwrap().0, Vec::from_iter(0..10));
        state
    }

    fn workflow(&self) -> Workflow {
        Workflow::new("read").checkpoints(self.0.path().join("state.db"))
    }

    /// Runs until this number has come, and returns the numbers and the warnings of this run.
    async fn read_up_to(&self, input: KafkaInput<u32>, last: u32) -> Result<(Vec<u32>, String), StreamError> {
        let flow = self.workflow();
        let out = collect("out", &flow.input("in", input));
        let summary = run_until(flow, |_| out.all().contains(&last)).await?;
        Ok((out.all(), summary.warnings.concat()))
    }

    /// Runs until the first warning.
    async fn skip(&self, mock: &Mock) -> Summary {
        let flow = self.workflow();
        flow.input("in", input(mock).skip_missing()).output("out", discard());
        run_until(flow, |now| !now.warnings.is_empty()).await.unwrap()
    }
}

async fn log_of(numbers: impl IntoIterator<Item = u32>) -> Mock {
    let mock = mock();
    add_numbers(&mock.bootstrap_servers(), numbers).await;
    mock
}

fn input(mock: &Mock) -> KafkaInput<u32> {
    from_kafka(mock.bootstrap_servers(), "numbers")
}

#[tokio::test]
async fn a_truncated_log_is_not_read_again() {
    let (state, mock) = (State::after_ten().await, log_of(0..6).await);
    assert_has(state.read_up_to(input(&mock), 0).await.unwrap_err(), &["truncated", "offset 10", "skip-missing"]);
    assert_has(state.skip(&mock).await.warnings.concat(), &["truncated", "from offset 6"]);
    add_numbers(&mock.bootstrap_servers(), 100..103).await;
    assert_eq!(state.read_up_to(input(&mock), 102).await.unwrap().0, [100, 101, 102]);
}

#[tokio::test]
async fn a_truncated_log_is_noticed_after_it_has_grown_again() {
    let (state, mock) = (State::after_ten().await, log_of((0..6).chain(100..106)).await);
    assert_has(state.read_up_to(input(&mock), 105).await.unwrap_err(), &["truncated"]);
    let (numbers, warnings) = state.read_up_to(input(&mock).skip_missing(), 105).await.unwrap();
    assert_eq!(numbers, [104, 105]);
    assert_has(warnings, &["are not read"]);
}

#[tokio::test]
async fn a_recreated_topic_is_noticed_whatever_its_length() {
    for last in [102, 109, 120] {
        let (state, mock) = (State::after_ten().await, log_of(100..=last).await);
        assert_has(state.read_up_to(input(&mock), last).await.unwrap_err(), &["recreated", "skip-missing"]);
        assert_eq!(state.read_up_to(input(&mock).skip_missing(), last).await.unwrap().0, Vec::from_iter(100..=last));
    }
}

#[tokio::test]
async fn expired_messages_are_told_of() {
    let (state, mock) = (State::after_ten().await, log_of(0..12).await);
    // The mock keeps the last 5 MiB.
    let producer = producer(&mock.bootstrap_servers(), &[]);
    for number in 12..20 {
        let padded = format!("{number}{}", " ".repeat(900_000));
        producer.send(FutureRecord::<str, _>::to("numbers").payload(&padded), ms(0)).await.unwrap();
    }
    let error = state.read_up_to(input(&mock), 19).await.unwrap_err();
    assert_has(error, &["offsets 10 to 14", "removed before they were read", "skip-missing"]);
    assert_eq!(state.read_up_to(input(&mock).skip_missing(), 19).await.unwrap().0, Vec::from_iter(15..20));
}

/// Saves the bookmark that version 1 had after ten messages.
struct FirstVersion(bool);

impl InputPlugin for FirstVersion {
    type Segment = u32;

    fn about(&self) -> About {
        About::new("Kafka topic numbers").resumable().partitioned(Partitioning::fixed(1))
    }

    async fn read(&mut self, batch: &mut Batch<u32>) -> Result<Supply, pipeline::Error> {
        if std::mem::replace(&mut self.0, true) {
            std::future::pending::<()>().await;
        }
        batch.push(9);
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        10.into()
    }
}

#[tokio::test]
async fn a_bookmark_of_version_1_carries_on() {
    let (state, mock) = (State(tempfile::tempdir().unwrap()), log_of(0..12).await);
    let flow = state.workflow();
    flow.input("in", FirstVersion(false)).output("out", discard());
    run_until(flow, |now| now["in"].read == 1).await.unwrap();
    assert_has(state.read_up_to(input(&log_of(0..6).await), 0).await.unwrap_err(), &["truncated"]);
    assert_eq!(state.read_up_to(input(&mock), 11).await.unwrap(), (vec![10, 11], String::new()));
    assert_has(state.read_up_to(input(&log_of(100..120).await), 119).await.unwrap_err(), &["recreated"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tansu"]
async fn a_topic_that_is_recreated_during_a_run_is_noticed() {
    let ((recreated, relay), state) = (Broker::behind_a_relay().await, State(tempfile::tempdir().unwrap()));
    add_numbers(&recreated.address, 100..120).await;
    let recreated_at = relay.state().broker.clone();
    let broker = Broker::behind(&relay).await;
    add_numbers(&broker.address, 0..10).await;
    let flow = state.workflow();
    let out = collect(
        "out",
        &flow.input("in", from_kafka::<u32>(&broker.address, "numbers").setting("reconnect.backoff.max.ms", 200)),
    );
    let recreate = async {
        until(async || out.all().len() == 10).await;
        // tansu's answer to a fetch from a deleted topic crashes librdkafka, so no such fetch may reach it.
        relay.state().drops_at = Some(FETCH);
        relay.state().broker = recreated_at;
        relay.disconnect_all();
        // A client asks for the topic's id again after it has lost a connection.
        until(async || relay.state().dropped >= 6).await;
        relay.state().drops_at = None;
    };
    let (ended, ()) = tokio::join!(run_until(flow, |_| false), recreate);
    assert_has(ended.unwrap_err(), &["recreated"]);

    // The first run may have read some of the new messages before it noticed.
    add_numbers(&broker.address, [120]).await;
    let input = from_kafka(&broker.address, "numbers").skip_missing();
    let (numbers, warnings) = state.read_up_to(input, 120).await.unwrap();
    assert_has(warnings, &["recreated"]);
    assert!(numbers == [120] || numbers == Vec::from_iter(100..=120), "{numbers:?} after {:?}", out.all());
}
