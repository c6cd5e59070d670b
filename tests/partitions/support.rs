use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use pipeline::records::Value;
use pipeline::stream::aggregation::sum;
use pipeline::stream::plugin::{from_redis, partition_of, to_redis};
use pipeline::stream::{Monitor, StreamError, Summary, Trigger, Window, Workflow};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use tests::assert_has;
pub use tests::collected::collect;
pub use tests::servers::Redis;
pub use tests::stores::{Process, pause};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sale {
    pub user: String,
    pub at: i64,
    pub cents: i64,
}

/// Forty users buy in turn, a few hundred times in each window of 1000.
pub fn sales(numbers: std::ops::Range<i64>) -> Vec<Sale> {
    numbers.map(|number| Sale { user: format!("user {}", number % 40), at: number * 3, cents: number % 97 }).collect()
}

/// They close all earlier windows, in every partition.
pub fn last_sales() -> Vec<Sale> {
    sales(1_000_000..1_000_040)
}

/// Each as its user, lower bound and total, sorted.
pub type Totals = Vec<(String, i64, i64)>;

pub fn expected(sales: &[Sale]) -> Totals {
    let mut totals = BTreeMap::new();
    sales.iter().for_each(|sale| *totals.entry((sale.user.clone(), sale.at / 1000 * 1000)).or_default() += sale.cents);
    totals.into_iter().map(|((user, lower), cents)| (user, lower, cents)).collect()
}

/// One server, or the nodes of a cluster.
pub struct Servers(pub Vec<Redis>);

impl Servers {
    pub fn one() -> Self {
        Self(vec![Redis::start(&["appendonly yes", "appendfsync always"])])
    }

    pub fn url(&self) -> String {
        self.0[0].url()
    }

    /// Of whichever node has its keys.
    pub fn ask<T: redis::FromRedisValue>(&self, commands: &redis::Pipeline) -> T {
        let answers = self.0.iter().map(|node| commands.query(&mut redis::Client::open(node.url())?.get_connection()?));
        answers.reduce(Result::or).unwrap().unwrap()
    }

    pub fn add(&self, key: &str, records: impl IntoIterator<Item = impl ToString>) {
        let mut commands = redis::pipe();
        commands.ping();
        records.into_iter().for_each(|record| _ = commands.cmd("XADD").arg((key, "*", "data", record.to_string())));
        self.ask::<()>(&commands);
    }

    pub fn sell(&self, stream: &str, partitions: u32, sales: &[Sale]) {
        for partition in 0..partitions {
            let own = sales.iter().filter(|sale| partition_of(&Value::from(&*sale.user), partitions) == partition);
            self.add(&format!("{stream}:{partition}"), own.map(|sale| json!(sale)));
        }
    }

    pub fn entries(&self, key: &str) -> Vec<HashMap<String, String>> {
        let (entries,): (Vec<(String, _)>,) = self.ask(redis::pipe().cmd("XRANGE").arg((key, "-", "+")));
        entries.into_iter().map(|(_, fields)| fields).collect()
    }

    pub fn totals(&self, key: &str) -> Totals {
        let firings = self
            .entries(key)
            .into_iter()
            .map(|entry| serde_json::from_str::<serde_json::Value>(&entry["data"]).unwrap());
        let total = |firing: serde_json::Value| {
            serde_json::from_value(json!([firing["group"], firing["lower"], firing["value"]])).unwrap()
        };
        let mut totals = Vec::from_iter(firings.map(total));
        totals.sort();
        totals
    }

    /// Waits for as many as are expected.
    pub async fn assert_totals(&self, key: &str, expected: &Totals) {
        until(|| self.entries(key).len() >= expected.len()).await;
        let found = self.totals(key);
        assert!(
            found == *expected,
            "{} and {}: {:?}",
            found.len(),
            expected.len(),
            found.iter().zip(expected).find(|(a, b)| a != b)
        );
    }
}

/// From the stream `sales` to the stream `totals`.
pub fn totals(url: &str, partitions: u32) -> Workflow {
    let url = url.to_owned();
    Workflow::partitioned("totals", move |flow| {
        flow.input("sales", from_redis::<Sale>(&url, "sales").partitions(partitions))
            .group_by(|sale| sale.user.clone())
            .window(Window::fixed("spend", |sale: &Sale| sale.at, 1000), sum(|sale: &Sale| sale.cents))
            .trigger(Trigger::watermark().discarding())
            .output("totals", to_redis(&url, "totals"));
    })
}

/// A workflow on a task of its own. Dropping it is like a crash.
pub struct Running {
    pub monitor: Monitor,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<Summary, StreamError>>,
}

impl Running {
    pub fn start(flow: Workflow) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { monitor: flow.monitor(), stop: Some(stop), task: tokio::spawn(flow.run_until(stopped)) }
    }

    pub fn own(&self) -> usize {
        self.monitor.summary().partitions.iter().filter(|partition| partition.is_own).count()
    }

    pub fn read(&self) -> u64 {
        self.monitor.summary().tasks.iter().map(|(_, counts)| counts.read).sum()
    }

    pub async fn stop(mut self) -> Summary {
        self.stop = None;
        (&mut self.task).await.unwrap().unwrap()
    }

    pub async fn failure(mut self) -> String {
        until(|| self.task.is_finished()).await;
        (&mut self.task).await.unwrap().unwrap_err().to_string()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[track_caller]
pub fn until(holds: impl Fn() -> bool) -> impl Future<Output = ()> {
    let place = std::panic::Location::caller();
    async move {
        let waited = tokio::time::timeout(Duration::from_secs(90), tests::stores::until(async || holds())).await;
        assert!(waited.is_ok(), "{place}: it never came to pass");
    }
}
