use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipeline::Error;
use pipeline::records::Value;
use pipeline::stream::plugin::{About, OutputPlugin, from_channel};
use pipeline::stream::{Firing, Registry, Segment, Segments, StreamError, Summary, Task, Workflow};
use tokio::sync::mpsc;

/// What has been noted so far, from any thread.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    /// Notes it, and says how often that has now been done.
    pub fn count(&self, entry: T) -> usize
    where
        T: PartialEq,
    {
        self.push(entry.clone());
        self.all().iter().filter(|other| **other == entry).count()
    }
}

impl<T: Segment> OutputPlugin<T> for Log<T> {
    fn about(&self) -> About {
        About::new("a log")
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        self.0.lock().unwrap().extend_from_slice(segments);
        Ok(())
    }
}

pub fn collect<T: Segment>(name: &str, segments: &Segments<T>) -> Log<T> {
    let log = Log::default();
    segments.output(name, log.clone());
    log
}

pub fn live<T: Segment>(flow: &Workflow, name: &str) -> (mpsc::Sender<T>, Task<T>) {
    let (sender, receiver) = mpsc::channel(100_000);
    (sender, flow.input(name, from_channel(receiver)))
}

/// Each as its lower bound and its value.
pub fn lowers<K: Clone, V: Clone>(firings: &Log<Firing<K, V>>) -> Vec<(i64, V)> {
    firings
        .all()
        .into_iter()
        .map(|firing| (firing.lower.map_or(0, |lower| lower.time().millis()), firing.value))
        .collect()
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(ms(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("it never came to pass");
}

pub fn values(json: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(json).into_iter().map(Result::unwrap).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

/// A folder with the workflow file `flow.toml`.
pub struct Folder(tempfile::TempDir);

pub const IN_AND_OUT: &str = r#"
[[catalog]]
name = "in"
type = "input"
plugin = "file"
path = "in.jsonl"

[[catalog]]
name = "out"
type = "output"
plugin = "file"
path = "out.jsonl"
"#;

pub const DEAD: &str = r#"
[[catalog]]
name = "dead"
type = "output"
plugin = "file"
path = "dead.jsonl"
"#;

impl Folder {
    /// The input's values go on lines of their own.
    pub fn new(flow: &str, input: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("flow.toml", flow);
        folder.write("in.jsonl", &String::from_iter(values(input).iter().map(|value| format!("{value}\n"))));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// With spaces between its lines.
    pub fn lines(&self, name: &str) -> String {
        self.text(name).trim().replace('\n', " ")
    }

    pub async fn run(&self, registry: &Registry) -> Result<Summary, StreamError> {
        Workflow::load(self.path("flow.toml"), registry)?.run().await
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Its stdout and stderr together.
    pub fn call(&self, arguments: &[&str]) -> Result<String, String> {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let text = String::from_utf8([stdout, stderr].concat()).unwrap();
        if status.success() { Ok(text) } else { Err(text) }
    }
}
