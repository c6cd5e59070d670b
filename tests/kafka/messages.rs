//! Tombstones and messages that are too large do not stop a run, and are told of.

use pipeline::stream::plugin::{from_iter, from_kafka, to_kafka};
use pipeline::stream::{Registry, Workflow};
use rdkafka::producer::FutureRecord;
use rdkafka::types::RDKafkaApiKey::Produce;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
use tests::assert_has;
use tests::collected::collect;
use tests::stores::ms;

use crate::faults::{Mock, mock};
use crate::{add_numbers, producer, run_until};

async fn with_tombstones() -> Mock {
    let mock = mock();
    let producer = producer(&mock.bootstrap_servers(), &[]);
    for number in 0..3 {
        producer.send(FutureRecord::<_, str>::to("numbers").key("gone"), ms(0)).await.unwrap();
        add_numbers(&mock.bootstrap_servers(), [number]).await;
    }
    mock
}

#[tokio::test]
async fn tombstones_are_skipped_and_counted() {
    let (mock, flow) = (with_tombstones().await, Workflow::new("read"));
    let out = collect("out", &flow.input("in", from_kafka::<u32>(mock.bootstrap_servers(), "numbers")));
    let summary = run_until(flow, |now| now["out"].written == 3).await.unwrap();
    assert_eq!(out.all(), [0, 1, 2]);
    let count = |warning: &String| warning.split_once("skipped ")?.1.split_once(" tombstone")?.0.parse::<u32>().ok();
    assert_eq!(summary.warnings.iter().filter_map(count).sum::<u32>(), 3);
}

#[tokio::test]
async fn tombstones_can_be_rejected() {
    let (mock, file) = (with_tombstones().await, tempfile::NamedTempFile::new().unwrap());
    let flow = r#"
        workflow = [["in", "out"]]
        dead-letter = "dead"
        catalog = [
            { name = "in", type = "input", plugin = "kafka", brokers = "BROKER", topic = "numbers", reject-tombstones = true },
            { name = "out", type = "output", plugin = "discard" },
            { name = "dead", type = "output", plugin = "discard" },
        ]"#;
    std::fs::write(&file, flow.replace("BROKER", &mock.bootstrap_servers())).unwrap();
    let flow = Workflow::load(&file, &Registry::default()).unwrap();
    assert_eq!(run_until(flow, |now| now["out"].written == 3).await.unwrap()["dead"].written, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_over_the_limit_of_a_record_is_skipped() {
    let (mock, flow) = (mock(), Workflow::new("read"));
    // Both messages go in one batch, because the mock drops a large batch as soon as it gets another.
    let settings = [
        ("message.max.bytes", "20000000"),
        ("batch.size", "20000000"),
        ("batch.num.messages", "2"),
        ("linger.ms", "60000"),
    ];
    let (producer, large) = (producer(&mock.bootstrap_servers(), &settings), "1".repeat(17_000_000));
    let send = |value| producer.send_result(FutureRecord::<str, str>::to("numbers").payload(value)).unwrap();
    for delivery in [send(&large), send("7")] {
        delivery.await.unwrap().unwrap();
    }
    let out = collect("out", &flow.input("in", from_kafka::<u32>(mock.bootstrap_servers(), "numbers")));
    let summary = run_until(flow, |now| now["out"].written == 1).await.unwrap();
    assert_has(summary.warnings.concat(), &["offset 0 of partition 0: it was skipped", "17000000 bytes"]);
    assert_eq!(out.all(), [7]);
}

async fn texts(mock: &Mock, count: usize) -> Vec<String> {
    let flow = Workflow::new("read");
    let out = collect("out", &flow.input("in", from_kafka::<String>(mock.bootstrap_servers(), "numbers")));
    run_until(flow, |now| now["out"].written >= count as u64).await.unwrap();
    out.all()
}

#[tokio::test]
async fn a_segment_that_is_too_large_is_left_out_alone() {
    let (mock, flow) = (mock(), Workflow::new("write"));
    let output = to_kafka(mock.bootstrap_servers(), "numbers").setting("message.max.bytes", 1000);
    flow.input("in", from_iter(["a".to_owned(), "b".repeat(2000), "c".into()])).output("out", output);
    let summary = flow.run().await.unwrap();
    assert_has(summary.warnings.concat(), &["write/out/0/2-", "was not written", "2002 bytes", "bbb"]);
    assert_eq!((summary["out"].written, summary["out"].rejected), (2, 1));
    assert_eq!(texts(&mock, 2).await, ["a", "c"]);
}

#[tokio::test]
async fn a_segment_that_is_too_large_goes_whole_to_the_dead_letters() {
    let (mock, flow, large) = (mock(), Workflow::new("write"), "b".repeat(2000));
    let output = to_kafka(mock.bootstrap_servers(), "numbers").setting("message.max.bytes", 1000);
    flow.input("in", from_iter(["a".to_owned(), large.clone(), "c".into()])).output("out", output);
    let dead = collect("dead", &flow.dead_letters());
    let summary = flow.run().await.unwrap();
    assert_eq!((summary["out"].written, summary["out"].rejected), (2, 1));
    let [rejected] = &dead.all()[..] else { panic!("one segment is too large") };
    assert_has(&rejected.reason, &["2002 bytes"]);
    assert_eq!(rejected.segment.as_str(), Some(large.as_str()));
}

#[tokio::test]
async fn a_batch_that_the_broker_finds_too_large_is_sent_one_by_one() {
    let (mock, flow) = (mock(), Workflow::new("write"));
    // The broker refuses the batch, and then its first message.
    mock.request_errors(Produce, &[RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE; 2]);
    let output =
        to_kafka(mock.bootstrap_servers(), "numbers").setting("batch.num.messages", 3).setting("linger.ms", 1000);
    flow.input("in", from_iter(["a", "b", "c"].map(String::from))).output("out", output);
    assert_has(flow.run().await.unwrap().warnings.concat(), &["write/out/0/1-", "was not written"]);
    assert_eq!(texts(&mock, 2).await, ["b", "c"]);
}

#[tokio::test]
async fn the_topic_decides_how_large_a_message_may_be() {
    let (mock, flow, large) = (mock(), Workflow::new("write"), "x".repeat(2_000_000));
    flow.input("in", from_iter([large.clone()])).output("out", to_kafka(mock.bootstrap_servers(), "numbers"));
    flow.run().await.unwrap();
    assert!(texts(&mock, 1).await == [large]);
}

/// librdkafka refuses a linger time that is longer than a message may wait, which shows that the setting has applied.
#[tokio::test]
async fn the_other_name_of_linger_wins_over_the_default_too() {
    let mock = mock();
    for _ in 0..8 {
        let flow = Workflow::new("write");
        let output = to_kafka(mock.bootstrap_servers(), "numbers").setting("queue.buffering.max.ms", 600_000);
        flow.input("in", from_iter([1])).output("out", output);
        assert_has(flow.run().await.unwrap_err(), &["must be greater than `linger.ms`"]);
    }
}
