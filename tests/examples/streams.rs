#[test]
fn clicks_prints_visits_minutes_and_what_it_rejects() {
    let output = crate::example("clicks").output().unwrap();
    let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let mut lines = Vec::from_iter(stdout.lines());
    lines.sort_unstable();
    let expected = [
        "2026-03-14T09:00:00.000Z had 3 views",
        "2026-03-14T09:01:00.000Z had 2 views",
        "2026-03-14T10:15:00.000Z had 1 views",
        "u1 visited / > /tea > /cart",
        "u1 visited /orders",
        "u2 visited /tea > /cart",
    ];
    assert_eq!(lines, expected);
    assert!(stderr.contains("rejected line 6") && stderr.contains("8 read, 1 unreadable"), "{stderr}");
}

#[test]
fn a_workflow_file_calls_the_programs_own_step() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/workflow/sales.toml");
    let output = crate::example("workflow").args(["run", file]).output().unwrap();
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
    let told = Vec::from_iter(lines.map(|line| format!("{} {}", line["group"], line["value"])));
    assert_eq!(told, ["null null", "\"north\" 1850", "\"south\" 1200", "\"north\" 800", "\"south\" 150"]);
}
