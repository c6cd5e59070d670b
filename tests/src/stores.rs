//! A store for each test, child processes, and waiting.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use pipeline::jobs::{ManualClock, Queue};
use tempfile::TempDir;

use crate::servers::{Postgres, Redis};

/// Makes a test for each store of functions that take a `Store`.
#[macro_export]
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        $crate::on_every_store!(@ sqlite [] $($test)*);
        $crate::on_every_store!(@ redis [#[ignore = "needs redis-server"]] $($test)*);
        $crate::on_every_store!(@ postgres [#[ignore = "needs postgresql"]] $($test)*);
    };
    (@ $store:ident $attributes:tt $($test:ident)*) => {
        mod $store {
            $($crate::on_every_store!(@@ $store $attributes $test);)*
        }
    };
    (@@ $store:ident [$($attribute:tt)*] $test:ident) => {
        #[tokio::test]
        $($attribute)*
        async fn $test() {
            $crate::stores::within_time(super::$test(&$crate::stores::Store::$store())).await;
        }
    };
}

/// Like [`on_every_store`], for the stores that version 1 had.
#[macro_export]
macro_rules! on_sqlite_and_redis {
    ($($test:ident),* $(,)?) => {
        $crate::on_every_store!(@ sqlite [] $($test)*);
        $crate::on_every_store!(@ redis [#[ignore = "needs redis-server"]] $($test)*);
    };
}

/// A store for one test.
pub struct Store {
    pub address: String,
    pub redis: Option<Redis>,
    pub postgres: Option<Postgres>,
    pub folder: TempDir,
}

impl Store {
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { address: folder.path().join("jobs.db").display().to_string(), redis: None, postgres: None, folder }
    }

    pub fn redis() -> Self {
        let redis = Redis::start(&["appendonly yes"]);
        Self { address: redis.url(), redis: Some(redis), postgres: None, folder: tempfile::tempdir().unwrap() }
    }

    pub fn postgres() -> Self {
        let postgres = Postgres::start();
        Self { address: postgres.url(), redis: None, postgres: Some(postgres), folder: tempfile::tempdir().unwrap() }
    }

    pub fn is_sqlite(&self) -> bool {
        self.redis.is_none() && self.postgres.is_none()
    }

    /// Connects to a SQLite store's file, without the triggers that refuse the writes of other programs.
    pub fn sqlite_connection(&self) -> rusqlite::Connection {
        assert!(self.is_sqlite(), "{} is no file", self.address);
        let connection = rusqlite::Connection::open(&self.address).unwrap();
        connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
        connection
    }

    /// Opens a queue with a connection of its own, as another process would have.
    pub async fn open(&self) -> Queue {
        Queue::open(&self.address).await.unwrap()
    }

    /// Like [`Self::open`], on a clock that the test moves.
    pub async fn open_on(&self, clock: &ManualClock) -> Queue {
        Queue::open(&self.address).clock(clock).await.unwrap()
    }

    /// Makes the store unavailable until the result is dropped.
    pub fn outage(&self) -> Box<dyn Send + '_> {
        struct OnDrop<F: Fn()>(F);
        impl<F: Fn()> Drop for OnDrop<F> {
            fn drop(&mut self) {
                self.0();
            }
        }
        if let Some(redis) = &self.redis {
            redis.kill();
            return Box::new(OnDrop(|| redis.revive()));
        }
        if let Some(postgres) = &self.postgres {
            postgres.kill();
            return Box::new(OnDrop(|| postgres.revive()));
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
    reader: Option<JoinHandle<()>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let lines = Log::default();
        let log = lines.clone();
        let reader = std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                log.push(line);
            }
        });
        Self { child, lines, reader: Some(reader) }
    }

    /// Kills the process, and returns all that it has printed.
    pub fn kill(mut self) -> Vec<String> {
        self.child.kill().unwrap();
        self.reader.take().unwrap().join().unwrap();
        self.lines.lines()
    }

    /// Sends the process a signal, such as `TERM`.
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

/// Lines that a test collects from any thread. Clones share them.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Waits until there are at least `count` lines, and returns all of them.
    pub async fn reaches(&self, count: usize) -> Vec<String> {
        until(async || self.lines().len() >= count).await;
        self.lines()
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Sleeps in real time. To wait for something to happen, use [`until`].
pub async fn pause(millis: u64) {
    tokio::time::sleep(ms(millis)).await;
}

/// Turns a test that hangs into one that fails.
pub async fn within_time(test: impl Future<Output = ()>) {
    tokio::time::timeout(ms(180_000), test).await.expect("the test hangs");
}

/// Waits until the condition holds.
pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        pause(10).await;
    }
}

/// Waits until every job has ended.
pub async fn drained(queue: &Queue) {
    until(async || queue.counts().await.unwrap().unfinished() == 0).await;
}
