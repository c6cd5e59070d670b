//! `pipeline run`, `check` and `graph`.

use std::io::{BufRead, BufReader, Write};

use crate::support::*;

#[test]
fn check_and_graph_touch_no_file_and_a_missing_input_leaves_the_output_alone() {
    let folder =
        Folder::new(&format!("workflow = [['in', 'out']]{}", IN_AND_OUT.replace("in.jsonl", "a\\\"]b.jsonl")), "");
    folder.write("out.jsonl", "old");
    assert_has(folder.call(&["check", "flow.toml"]).unwrap(), &["no mistakes", "b.jsonl does not exist"]);
    assert_has(folder.call(&["graph", "flow.toml"]).unwrap(), &["flowchart LR", "file a#34;#93;b.jsonl", "t0 --> t1"]);
    assert_has(folder.call(&["run", "flow.toml"]).unwrap_err(), &["task `in` failed", "b.jsonl"]);
    assert_eq!(folder.text("out.jsonl"), "old");
    folder.write("flow.toml", "catalogue = []");
    assert_has(folder.call(&["check", "flow.toml"]).unwrap_err(), &["flow.toml:1: unknown key `catalogue`"]);
}

#[test]
fn segments_pass_from_a_live_pipe_at_once_and_a_closed_one_ends_the_run_quietly() {
    let flow = r#"
        workflow = [["in", "out"]]
        catalog = [{ name = "in", type = "input", plugin = "stdin", query = ".a" }, { name = "out", type = "output", plugin = "stdout" }]
    "#;
    let folder = Folder::new(flow, "");
    let mut child = folder.command(&["run", "flow.toml"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"{\"a\":1}\n").unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "1");
    while stdin.write_all(b"{\"a\":2}\n").is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_has(folder.call(&["run", "flow.toml", "--state", "state.db"]).unwrap_err(), &["stdin cannot be read again"]);
}

#[test]
fn completions_know_the_commands_and_the_programs_name() {
    assert_has(Folder::new("", "").call(&["completions", "bash"]).unwrap(), &["own-cli", "--lease", "serve"]);
}
