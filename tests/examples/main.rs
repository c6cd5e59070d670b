//! The examples, run as a user runs them.

mod dashboard;
mod documents;
#[cfg(unix)]
mod orders;
mod quickstart;
#[cfg(target_os = "linux")]
mod shop;
mod streams;

use std::process::Command;

/// A command for an example, which is built first if need be.
fn example(name: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--message-format=json-render-diagnostics", "--example", name]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let build = cargo.output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<serde_json::Value>();
    let executable = messages.flatten().find_map(|message| Some(message["executable"].as_str()?.to_owned()));
    Command::new(executable.unwrap())
}
