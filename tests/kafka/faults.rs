use pipeline::stream::plugin::{discard, from_iter, from_kafka, to_kafka};
use pipeline::stream::{Registry, StreamError, Summary, Workflow};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::RDKafkaApiKey::{Fetch, Produce};
use rdkafka::types::RDKafkaRespErr::*;
use tests::assert_has;
use tests::collected::collect;
use tests::stores::pause;

use crate::run_until;

pub type Mock = MockCluster<'static, DefaultProducerContext>;

pub fn mock() -> Mock {
    let mock = MockCluster::new(1).unwrap();
    mock.create_topic("numbers", 1, 1).unwrap();
    mock
}

pub async fn write(mock: &Mock, numbers: std::ops::Range<u32>) -> Result<Summary, StreamError> {
    let flow = Workflow::new("write");
    flow.input("in", from_iter(numbers)).output("out", to_kafka(mock.bootstrap_servers(), "numbers"));
    flow.run().await
}

#[tokio::test]
async fn passing_errors_lose_and_repeat_nothing() {
    let mock = mock();
    mock.request_errors(Produce, &[RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION, RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS]);
    write(&mock, 0..100).await.unwrap();
    mock.request_errors(Fetch, &[RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION, RD_KAFKA_RESP_ERR__TRANSPORT]);
    let flow = Workflow::new("read");
    let out = collect("out", &flow.input("in", from_kafka::<u32>(mock.bootstrap_servers(), "numbers")));
    let outage = async {
        tests::stores::until(async || out.all().len() == 100).await;
        mock.broker_down(1).unwrap();
        pause(500).await;
        mock.broker_up(1).unwrap();
        write(&mock, 100..200).await.unwrap();
    };
    let (summary, _) = tokio::join!(run_until(flow, |now| now["out"].written == 200), outage);
    assert_has(summary.unwrap().warnings.concat(), &["it is tried again"]);
    assert_eq!(out.all(), Vec::from_iter(0..200));
}

#[tokio::test]
async fn a_refusal_fails_the_run_with_its_cause() {
    let mock = mock();
    mock.request_errors(Produce, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    assert_has(write(&mock, 0..1).await.unwrap_err(), &["the topic numbers", "authorization failed"]);
    write(&mock, 0..1).await.unwrap();
    let read = || {
        let flow = Workflow::new("read");
        flow.input("in", from_kafka::<u32>(mock.bootstrap_servers(), "numbers")).output("out", discard());
        run_until(flow, |_| false)
    };
    mock.request_errors(Fetch, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    assert_has(read().await.unwrap_err(), &["authorization failed"]);
    mock.topic_error("numbers", RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART).unwrap();
    assert_has(read().await.unwrap_err(), &["the topic numbers", "Unknown topic"]);
}

#[test]
fn settings_are_checked_and_tls_and_sasl_are_among_them() {
    let problems = |keys: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let input =
            format!("name = 'in', type = 'input', plugin = 'kafka', brokers = '127.0.0.1:1', topic = 't', {keys}");
        let flow = format!(
            "workflow = [['in', 'out']]\ncatalog = [{{ {input} }}, {{ name = 'out', type = 'output', plugin = 'discard' }}]"
        );
        std::fs::write(&file, flow).unwrap();
        Workflow::load(&file, &Registry::default()).err().map(|mistakes| mistakes.to_string()).unwrap_or_default()
    };
    assert_eq!(
        problems("settings = { security.protocol = 'sasl_ssl', builtin.features = 'ssl,sasl_scram,zstd,gzip' }"),
        ""
    );
    let misspelt = problems("settings = { 'sasl.pasword' = 'hunter2' }");
    assert!(misspelt.contains("sasl.pasword") && !misspelt.contains("hunter2"));
    assert_has(problems("settings = { 'auto.offset.reset' = 'latest' }"), &["cannot be set"]);
    assert_has(problems("join = { by = 'id' }"), &["`partitioned-by`"]);
}

#[tokio::test]
async fn a_broker_that_does_not_speak_tls_is_told_of() {
    let (mock, flow) = (mock(), Workflow::new("read"));
    let input = from_kafka::<u32>(mock.bootstrap_servers(), "numbers").setting("security.protocol", "ssl");
    flow.input("in", input.setting("socket.connection.setup.timeout.ms", 1000)).output("out", discard());
    assert_has(flow.run().await.unwrap_err(), &["Kafka does not answer", "ssl://"]);
}
