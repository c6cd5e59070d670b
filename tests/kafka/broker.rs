use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use pipeline::stream::{Registry, Workflow};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, TopicPartitionList};
use serde_json::{Value, json};
use tempfile::TempDir;
use tests::assert_has;
use tests::servers::{Redis, free_port};
use tests::stores::{Process, ms, until, within_time};

use crate::relay::Relay;
use crate::run_until;

pub struct Broker {
    pub address: String,
    folder: TempDir,
    _process: Process,
}

impl Broker {
    /// Starts a broker with the topic `sales`, of three partitions.
    async fn start() -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let broker = Self::start_at(&address, &address).await;
        broker.create_topic("sales", 3).await;
        broker
    }

    /// Starts a broker that all clients reach through a relay. It has the topic `numbers`, of one partition.
    pub async fn behind_a_relay() -> (Self, Relay) {
        let relay = Relay::start();
        (Self::behind(&relay).await, relay)
    }

    /// Starts such a broker, and sends the relay's new connections to it.
    pub async fn behind(relay: &Relay) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        relay.state().broker.clone_from(&address);
        let broker = Self::start_at(&address, &relay.address).await;
        broker.create_topic("numbers", 1).await;
        broker
    }

    async fn start_at(address: &str, advertised: &str) -> Self {
        let (mut command, folder) = (Command::new("tansu"), tempfile::tempdir().unwrap());
        command.args(["broker", "--listener-url", &format!("tcp://{address}")]);
        command.args(["--advertised-listener-url", &format!("tcp://{advertised}")]).current_dir(&folder);
        let process = Process::start(command.stderr(Stdio::null()));
        within_time(until(async || TcpStream::connect(address).is_ok())).await;
        Self { address: advertised.into(), folder, _process: process }
    }

    async fn create_topic(&self, name: &str, partitions: i32) {
        let admin: AdminClient<DefaultClientContext> = self.config().create().unwrap();
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        admin.create_topics([&topic], &AdminOptions::new()).await.unwrap()[0].as_ref().unwrap();
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".into(), self.address.clone())])
    }

    fn load(&self, flow: &str) -> Workflow {
        let path = self.folder.path().join("flow.toml");
        fs::write(&path, flow.replace("BROKER", &self.address)).unwrap();
        Workflow::load(path, &Registry::default()).unwrap()
    }

    async fn sell(&self, numbers: std::ops::Range<u32>) {
        let sale = |number| json!({"user": format!("user {}", number % 10), "at": number, "meta": {"shop": "north"}});
        fs::write(
            self.folder.path().join("in.jsonl"),
            String::from_iter(numbers.map(|number| format!("{}\n", sale(number)))),
        )
        .unwrap();
        self.load(PRODUCE).run().await.unwrap();
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.folder.path().join(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

const PRODUCE: &str = r#"
workflow = [["in", "out"]]
catalog = [
    { name = "in", type = "input", plugin = "file", path = "in.jsonl" },
    { name = "out", type = "output", plugin = "kafka", brokers = "BROKER", topic = "sales", partition-key = "user", headers-field = "meta", settings = { linger.ms = 0 } },
]
"#;

const TOTALS: &str = r#"
name = "totals"
workflow = [["sales", "copy"]]
dead-letter = "dead"
catalog = [
    { name = "sales", type = "input", plugin = "kafka", brokers = ["BROKER"], topic = "sales", partitioned-by = "user", group-by-key = "user", key-field = "key", headers-field = "headers" },
    { name = "copy", type = "output", plugin = "file", path = "copy.jsonl" },
    { name = "totals", type = "output", plugin = "file", path = "totals.jsonl" },
    { name = "dead", type = "output", plugin = "file", path = "dead.jsonl" },
]
windows = [{ id = "w", task = "sales", type = "fixed", window-key = "at", range = 100, aggregation = "count" }]
triggers = [{ window-id = "w", on = "watermark", refinement = "discarding", sync = "totals" }]
"#;

async fn totals_resume(broker: &Broker, state: &str) {
    let producer: FutureProducer = broker.config().create().unwrap();
    producer.send(FutureRecord::<str, _>::to("sales").payload("not json"), ms(0)).await.unwrap();
    for (numbers, read) in [(0..250, 251), (250..510, 511)] {
        broker.sell(numbers).await;
        let is_done = |now: &pipeline::stream::Summary| {
            now["sales"].read == read && now.partitions.iter().all(|partition| partition.lag == Some(0))
        };
        assert_eq!(run_until(broker.load(TOTALS).checkpoints(state), is_done).await.unwrap().partitions.len(), 3);
    }
    let (totals, copies) = (broker.lines("totals.jsonl"), broker.lines("copy.jsonl"));
    assert!(totals.len() == 50 && totals.iter().all(|firing| firing["value"] == 10), "{totals:?}");
    assert!(
        copies.len() == 510
            && copies.iter().all(|copy| copy["key"] == copy["user"] && copy["headers"]["shop"] == "north")
    );
    assert_has(&copies[0]["headers"]["pipeline-id"], &["flow/out/0/"]);
    assert_has(json!(broker.lines("dead.jsonl")), &["not valid JSON", "offset 0 of partition"]);

    let consumer: BaseConsumer = broker.config().set("group.id", "totals").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range("sales", 0, 2);
    let committed = || consumer.committed_offsets(partitions.clone(), ms(10_000)).unwrap();
    within_time(until(async || {
        committed().elements().iter().filter_map(|at| at.offset().to_raw()).sum::<i64>() == 511
    }))
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tansu"]
async fn a_topic_is_written_read_and_resumed_from_a_file() {
    let broker = Broker::start().await;
    totals_resume(&broker, broker.folder.path().join("state.db").to_str().unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tansu and redis-server"]
async fn a_topic_is_resumed_from_redis() {
    totals_resume(&Broker::start().await, &Redis::start(&["appendonly yes"]).url()).await;
}

#[tokio::test]
#[ignore = "needs tansu"]
async fn an_ungrouped_window_is_refused_once_the_partitions_are_known() {
    let broker = Broker::start().await;
    let ungrouped = broker.load(&TOTALS.replace(r#"group-by-key = "user", "#, ""));
    assert_has(ungrouped.run().await.unwrap_err(), &["no grouping", "3 partitions"]);
}
