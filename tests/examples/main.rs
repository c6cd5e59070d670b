//! The examples, run as a user runs them.

mod dashboard;
mod documents;
#[cfg(unix)]
mod ingest;
#[cfg(unix)]
mod orders;
#[cfg(unix)]
mod outbox;
mod quickstart;
mod saga;
#[cfg(target_os = "linux")]
mod shop;
mod streams;

use std::process::Command;

/// A command for an example, which is built first if need be.
fn example(name: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--message-format=json-render-diagnostics", "--example", name]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Some build scripts watch these variables, and would be run again because the test has them.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let build = cargo.output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<serde_json::Value>();
    let executable = messages.flatten().find_map(|message| Some(message["executable"].as_str()?.to_owned()));
    Command::new(executable.unwrap())
}
