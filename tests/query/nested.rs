//! `--time` for records that are inside an array.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Returns a file as CloudTrail writes it, with 600 events that are spread over three hours in no order.
fn cloudtrail(region: &str) -> String {
    let events = (0..600).map(|index| {
        let time = format!("2024-05-01T0{}:{:02}:00Z", 2 - index % 3, index * 7 % 60);
        json!({"eventTime": time, "eventName": if index % 6 == 0 { "Put" } else { "Get" }, "user": {"region": region}})
    });
    json!({"Records": Vec::from_iter(events), "account": region}).to_string()
}

#[test]
fn events_are_counted_by_period_across_files_that_overlap() {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (name, text) in
        [("a", cloudtrail("a")), ("b", cloudtrail("b")), ("c", r#"{"Records":[]}"#.into()), ("d", cloudtrail("d"))]
    {
        let path = folder.path().join(format!("{name}.json"));
        fs::write(&path, text).unwrap();
        paths.push(path.display().to_string());
    }
    let ask = |query, time| {
        let arguments = [query, "--time", time].into_iter().chain(paths.iter().map(String::as_str));
        let ran = run(&Vec::from_iter(arguments), "");
        assert_eq!(ran.stderr, "", "{query}");
        ran.stdout
    };
    let by_name = "{\"Get\":600}\n{\"Get\":600}\n{\"Get\":300,\"Put\":300}\n";
    assert_eq!(ask(".group-by(eventName).rate(1h)", "Records.eventTime"), by_name);
    assert_eq!(ask(".Records.concat().group-by(eventName).rate(1h)", "Records.eventTime"), by_name);
    assert_eq!(ask(".Records.concat().group-by(eventName).rate(1h)", "eventTime"), by_name);
    assert_eq!(ask(".group-by(account).Records.concat().rate(1d)", "eventTime"), "{\"a\":600,\"b\":600,\"d\":600}\n");

    // The last file comes after the first thousand records, from when on unread fields are dropped.
    assert_eq!(ask(".user.count-distinct(1d)", "Records.eventTime"), "3\n");
    for query in
        [".sample(1d)", ".Records.concat().sample(1d)", ".Records.concat().where(eventName = 'Put').sample(1d)"]
    {
        assert_has(&ask(query, "Records.eventTime"), &["eventTime", "eventName", r#"{"region":"d"}"#]);
    }
}

#[test]
fn a_pipe_sorts_each_array() {
    let arguments = [".rate(1h)", "--time", "Records.eventTime"];
    assert_eq!(run(&arguments, cloudtrail("a")).stdout, "200\n200\n200\n");
    let two = cloudtrail("a") + "\n" + &cloudtrail("b");
    assert_has(&run(&arguments, &*two).stderr, &["line 2", "--delay all"]);
    assert_eq!(run(&[&arguments[..], &["--delay", "all"]].concat(), two).stdout, "400\n400\n400\n");
}

#[test]
fn a_wrong_attempt_shows_the_right_one() {
    for (arguments, advice) in [
        (&[".rate(1h)", "--time", "eventTime"][..], "give --time Records.eventTime"),
        (&[".rate(1h)", "--time", "Records[].eventTime"], "give --time Records.eventTime"),
        (&[".rate(1h)", "--time", "Records.evenTime"], "the nearest field is \"eventTime\""),
        (&[".Records.concat().rate(1h)", "--time", "Records.evenTime"], "the nearest field is \"eventTime\""),
        (&[".Records.group-by(eventName).rate(1h)", "--time", "Records.eventTime"], "`.Records.concat()`"),
        (&[".group-by(eventName).rate()"], "`.Records.concat()`"),
        (&[".Records.eventName"], "`concat()`"),
    ] {
        assert_has(&run(arguments, cloudtrail("a")).stderr, &[advice]);
    }
}

#[test]
fn a_path_can_lead_through_several_arrays_or_start_at_one() {
    let logs = r#"{"a":[{"host":"x","b":[{"m":{"t":1000}},{"m":{"t":0}}]},{"host":"y","b":[{"m":{"t":1}}]}]}"#;
    assert_eq!(run(&[".rate(1s)", "--time", "a.b.m.t"], logs).stdout, "2\n1\n");
    let by_host = run(&[".a.concat().group-by(host).b.concat().rate(1s)", "--time", "m.t"], logs);
    assert_eq!(by_host.stdout, "{\"x\":1,\"y\":1}\n{\"x\":1}\n");
    assert_eq!(run(&[".concat().rate(1s)", "--time", "t"], r#"[{"t":1000},{"t":0},{"t":5}]"#).stdout, "2\n1\n");
}

#[test]
fn an_element_without_a_time_is_invalid_by_itself() {
    let input = r#"{"r":[{"t":0},{"other":1},{"t":5}]}"#;
    assert_has(&run(&[".rate(1s)", "--time", "r.t"], input).stderr, &["line 1: element 2", "the time is missing"]);
    assert_eq!(run(&[".rate(1s)", "--time", "r.t", "--skip-invalid"], input).stdout, "2\n");
}

#[test]
fn records_that_have_their_own_time_are_not_split() {
    let input = "{\"t\":0,\"items\":[{\"t\":9000},{\"t\":5000}]}\n{\"items\":[{\"t\":1}]}";
    let ran = run(&[".items.concat().rate(1s)", "--time", "t", "--skip-invalid"], input);
    assert_eq!(ran.stdout, "2\n");
    assert_has(&ran.stderr, &["skipped 1 invalid"]);
}
