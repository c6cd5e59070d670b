//! The expressions of queries, as workflow files use them.

use std::fs;
use std::process::Command;

use crate::support::*;

/// Runs a workflow from a table of trips to stdout, with a query on its output and a predicate on its edge.
fn run_workflow(query: &str, predicate: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let flow = format!(
        r#"workflow = [["in", "out"]]
        flow-conditions = [{{ from = "in", to = ["out"], predicate = "{predicate}" }}]
        catalog = [
            {{ name = "in", type = "input", plugin = "file", path = "trips.csv" }},
            {{ name = "out", type = "output", plugin = "stdout", query = "{query}" }},
        ]"#
    );
    fs::write(folder.path().join("flow.toml"), flow).unwrap();
    let trips = format!("id,tip,fare,city\n{}", "1,1.10,3.30,Oslo\n2,5,20,Bern\n".repeat(1500));
    fs::write(folder.path().join("trips.csv"), trips).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.args(["run", "flow.toml"]).current_dir(folder.path()).output().unwrap().into()
}

#[test]
fn queries_and_predicates_calculate() {
    let ran = run_workflow(".select(share: round(tip / fare, 2), city: city.lower())", "id % 2 = 1");
    assert!(ran.stdout == "{\"share\":0.33,\"city\":\"oslo\"}\n".repeat(1500), "{ran:?}");
}

#[test]
fn a_task_cannot_sort_or_limit() {
    for query in [".limit(1)", ".sort(tip)"] {
        assert_has(&run_workflow(query, "true").stderr, &["takes each segment alone"]);
    }
}
