use std::io::Write;
use std::process::{Command, Output, Stdio};

use pipeline::query::{Message, Query};
use pipeline::records::Value;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.arg("query").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub is_ok: bool,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(arguments: &[&str], stdin: impl Into<Vec<u8>>) -> Ran {
    let mut child = command(arguments).spawn().unwrap();
    let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.into());
    // It may stop before it has read everything.
    std::thread::spawn(move || pipe.write_all(&stdin));
    child.wait_with_output().unwrap().into()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { is_ok: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// JSON values, one after another.
pub fn values(json: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(json).into_iter().map(Result::unwrap).collect()
}

/// Takes each value's topic and time from its fields `topic` and `t`.
pub fn message(value: Value) -> Message {
    let time = value["t"].as_number().and_then(|time| time.as_i64()).unwrap_or(0);
    let topic = value["topic"].as_str().map(String::from);
    topic.iter().fold(Message::new(value).at(time), |message, topic| message.topic(topic))
}

/// Each answer as JSON, or why it is invalid, with a space between them.
pub fn answers(query: &Query, input: impl IntoIterator<Item = Value>) -> String {
    let mut evaluation = query.start();
    input.into_iter().for_each(|value| evaluation.push(message(value)));
    let answers = evaluation
        .finish()
        .map(|answer| answer.map_or_else(|invalid| format!("<{invalid}>"), |answer| answer.value.to_string()));
    Vec::from_iter(answers).join(" ")
}

pub fn ask(query: &str, input: &str) -> String {
    answers(&query.parse().unwrap(), values(input))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

/// Checks the answers of each query to its input.
#[track_caller]
pub fn check(cases: &[(&str, &str, &str)]) {
    cases.iter().for_each(|(query, input, output)| assert_eq!(ask(query, input), *output, "{query}"));
}
