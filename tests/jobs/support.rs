use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipeline::jobs::{Job, JobRecord, Listing, Queue, State, Worker};
use tempfile::TempDir;

use crate::servers::Redis;

/// A store for one test.
pub struct Store {
    pub address: String,
    pub redis: Option<Redis>,
    pub folder: TempDir,
}

impl Store {
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { address: folder.path().join("jobs.db").display().to_string(), redis: None, folder }
    }

    pub fn redis() -> Self {
        let redis = Redis::start(&["appendonly yes"]);
        Self { address: redis.url(), redis: Some(redis), folder: tempfile::tempdir().unwrap() }
    }

    /// Each is a connection of its own, as another process would have.
    pub async fn open(&self) -> Queue {
        Queue::open(&self.address).await.unwrap()
    }

    /// Starts `rig` in that role.
    pub fn rig(&self, role: &str) -> Process {
        Process::start(Command::new(env!("CARGO_BIN_EXE_rig")).args([role, &self.address]))
    }

    /// Makes the store unavailable until the result is dropped.
    pub fn outage(&self) -> Box<dyn Send + '_> {
        struct Restart<'a>(&'a Redis);
        impl Drop for Restart<'_> {
            fn drop(&mut self) {
                self.0.revive();
            }
        }
        if let Some(redis) = &self.redis {
            redis.kill();
            return Box::new(Restart(redis));
        }
        let connection = rusqlite::Connection::open(&self.address).unwrap();
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        Box::new(connection)
    }
}

/// A child process with its output. It is killed when dropped.
pub struct Process {
    pub child: Child,
    pub lines: Log,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (mut child, lines) = (command.stdout(Stdio::piped()).spawn().unwrap(), Log::default());
        let (stdout, log) = (BufReader::new(child.stdout.take().unwrap()), lines.clone());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).for_each(|line| log.push(line)));
        Self { child, lines }
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.child.id())).status().unwrap().success()
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// The lines, once there are at least so many.
    pub async fn reaches(&self, count: usize) -> Vec<String> {
        until(async || self.lines().len() >= count).await;
        self.lines()
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(ms(millis)).await;
}

/// Turns a test that hangs into one that fails.
pub async fn within_time(test: impl Future<Output = ()>) {
    tokio::time::timeout(ms(180_000), test).await.expect("the test hangs");
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        pause(10).await;
    }
}

/// The job, once it is in that state.
pub async fn when(job: &Job, state: State) -> JobRecord {
    until(async || job.record().await.unwrap().state == state).await;
    job.record().await.unwrap()
}

pub async fn drained(queue: &Queue) {
    until(async || queue.counts().await.unwrap().unfinished() == 0).await;
}

pub async fn save(queue: &Queue, count: u32) -> Vec<Job> {
    queue.save_all((0..count).map(|number| queue.job("work", &number))).await.unwrap()
}

/// Completes each job with its data as the result, and logs its id.
pub async fn echo(queue: &Queue, concurrency: usize) -> (Worker, Log) {
    let log = Log::default();
    let seen = log.clone();
    let handler = move |data: serde_json::Value, job: Job| {
        seen.push(job.id());
        async { Ok(data) }
    };
    (queue.process_fn("work", concurrency, handler).await.unwrap(), log)
}

pub async fn hang(_: u32, _: Job) -> Result<(), pipeline::Error> {
    std::future::pending().await
}

pub async fn everything(queue: &Queue, listing: Listing) -> Vec<JobRecord> {
    let mut all = Vec::new();
    loop {
        match queue.list(listing.clone().skip(all.len() as u64).take(1000)).await.unwrap() {
            page if page.is_empty() => return all,
            page => all.extend(page),
        }
    }
}

/// Checks the counts and the listings by state against the jobs themselves, and returns those.
pub async fn recount(queue: &Queue) -> Vec<JobRecord> {
    let (all, counts) = (everything(queue, Listing::all()).await, queue.counts().await.unwrap());
    for state in State::ALL {
        let ids = Vec::from_iter(all.iter().filter(|job| job.state == state).map(|job| job.id));
        assert_eq!(counts.of(state), ids.len() as u64, "{state}");
        assert_eq!(
            Vec::from_iter(everything(queue, Listing::all().in_state(state)).await.iter().map(|job| job.id)),
            ids
        );
        for job_type in queue.types().await.unwrap() {
            let count = all.iter().filter(|job| job.state == state && job.job_type == job_type.name).count();
            assert_eq!(queue.counts_of(&job_type.name).await.unwrap().of(state), count as u64);
        }
    }
    all
}
