//! No run destroys a file, or takes one for another.

use std::fs::File;

use crate::support::*;

fn folder(replace: &str, with: &str) -> Folder {
    Folder::new(&format!("workflow = [['in', 'out']]\n{}", IN_AND_OUT.replace(replace, with)), "1 2")
}

const RESUMING: [&str; 4] = ["run", "flow.toml", "--state", "state.db"];

#[test]
fn an_output_cannot_be_another_of_the_runs_files() {
    let jobs = "plugin = 'jobs'\njob-type = 't'\nstore = ";
    for (replace, with, problem) in [
        ("out.jsonl", "new/../in.jsonl", "overwrite the file of `in`"),
        ("out.jsonl", "state.db-wal", "overwrite the state"),
        ("out.jsonl", ".", "is a folder"),
        ("in.jsonl", "state.db", "the state would overwrite its file"),
        ("plugin = \"file\"\npath = \"out.jsonl\"", &format!("{jobs}'state.db'"), "overwrite the state"),
        ("plugin = \"file\"\npath = \"out.jsonl\"", &format!("{jobs}'in.jsonl'"), "overwrite the file of `in`"),
    ] {
        let folder = folder(replace, with);
        assert_has(folder.call(&RESUMING).unwrap_err(), &[problem]);
        assert_eq!(folder.lines("in.jsonl"), "1 2");
    }
}

#[test]
fn an_output_cannot_be_what_stdin_reads() {
    let folder = folder("plugin = \"file\"\npath = \"in.jsonl\"", "plugin = 'stdin'");
    folder.write("out.jsonl", "7");
    let output = folder.command(&["run", "flow.toml"]).stdin(File::open(folder.path("out.jsonl")).unwrap()).output();
    assert_has(String::from_utf8(output.unwrap().stderr).unwrap(), &["overwrite the file of `in`"]);
    assert_eq!(folder.text("out.jsonl"), "7");
}

#[test]
fn a_completed_state_is_refused_for_an_input_that_has_changed_anywhere() {
    let (folder, lines) = (folder("", ""), "1\n".repeat(100_000));
    folder.write("in.jsonl", &format!("{lines}2\n"));
    folder.call(&RESUMING).unwrap();
    folder.write("in.jsonl", &format!("{lines}3\n"));
    assert_has(folder.call(&RESUMING).unwrap_err(), &["not the file that the saved state was read from"]);
}

#[tokio::test]
async fn a_resumed_run_appends_to_another_file_of_the_same_name_on_a_new_line() {
    let folder = folder("\"in.jsonl\"", "'in.jsonl'\nfollow = true");
    let run_until = async |file: &str, lines: &str| {
        let flow = pipeline::stream::Workflow::load(folder.path("flow.toml"), &Default::default()).unwrap();
        flow.checkpoints(folder.path("state.db")).run_until(until(|| folder.lines(file) == lines)).await.unwrap();
    };
    run_until("out.jsonl", "1 2").await;
    std::fs::create_dir(folder.path("b")).unwrap();
    folder.write("b/out.jsonl", "\"precious\"");
    folder.write("flow.toml", &folder.text("flow.toml").replace("out.jsonl", "b/out.jsonl"));
    folder.write("in.jsonl", "1\n2\n3\n");
    run_until("b/out.jsonl", "\"precious\" 3").await;
}

#[test]
fn excluded_keys_may_be_paths() {
    let folder = folder("", "");
    let condition = "[[flow-conditions]]\nfrom = 'in'\nto = ['out']\npredicate = true\nexclude-keys = ['u.pw']";
    folder.write("flow.toml", &format!("{}{condition}", folder.text("flow.toml")));
    folder.write("in.jsonl", "{\"u\": {\"pw\": 1, \"n\": 2}}\n{\"u\": [{\"pw\": 1}], \"u.pw\": 1}");
    folder.call(&["run", "flow.toml"]).unwrap();
    assert_eq!(folder.lines("out.jsonl"), r#"{"u":{"n":2}} {"u":[{}]}"#);
}
