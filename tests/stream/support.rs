use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use pipeline::records::Value;
use pipeline::stream::plugin::from_channel;
use pipeline::stream::{Firing, Registry, Segment, StreamError, Summary, Task, Workflow};
pub use tests::assert_has;
pub use tests::collected::*;
use tokio::sync::mpsc;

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
