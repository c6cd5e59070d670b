//! Windows of days, weeks and months, and their time zones.

use pipeline::records::Time;
use pipeline::stream::Registry;

use crate::support::*;

/// Returns a workflow that counts the records in a window with these keys.
fn counting(window: &str) -> String {
    format!(
        r#"workflow = []
        windows = [{{ id = "w", task = "in", window-key = "at", aggregation = "count", {window} }}]
        triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", sync = "out" }}]
        {IN_AND_OUT}"#
    )
}

fn records(times: &[&str]) -> String {
    times.iter().map(|time| format!(r#"{{"at":"{time}"}}"#)).collect()
}

/// Checks each firing's bounds and count.
async fn assert_extents(window: &str, times: &[&str], expected: &[(&str, &str, u64)]) {
    let folder = Folder::new(&counting(window), &records(times));
    folder.run(&Registry::default()).await.unwrap();
    let extent = |firing: &pipeline::records::Value| {
        let bound = |name: &str| Time::from_millis(firing[name].to::<i64>().unwrap());
        (bound("lower"), bound("upper"), firing["value"].to().unwrap())
    };
    let fired: Vec<(Time, Time, u64)> = values(&folder.text("out.jsonl")).iter().map(extent).collect();
    let parse = |&(lower, upper, count): &(&str, &str, u64)| (lower.parse().unwrap(), upper.parse().unwrap(), count);
    assert_eq!(fired, Vec::from_iter(expected.iter().map(parse)));
}

#[tokio::test]
async fn days_follow_daylight_saving() {
    assert_extents(
        r#"type = "fixed", range = "1d", time-zone = "Europe/Berlin""#,
        &["2024-10-26T21:59Z", "2024-10-26T22:00Z", "2024-10-27T22:59Z", "2024-10-27T23:00Z"],
        &[
            ("2024-10-26T00:00+02", "2024-10-27T00:00+02", 1),
            ("2024-10-27T00:00+02", "2024-10-28T00:00+01", 2),
            ("2024-10-28T00:00+01", "2024-10-29T00:00+01", 1),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_key_without_an_offset_is_local_to_the_zone() {
    let window = r#"type = "fixed", range = "1d", time-zone = "America/New_York""#;
    let times = ["2024-03-31", "2024-03-31 23:59", "2024-04-01T03:59Z"];
    let day = [("2024-03-31T00:00-04", "2024-04-01T00:00-04", 3)];
    assert_extents(window, &times, &day).await;
    assert_extents(&format!(r#"{window}, min-key = "2024-03-31""#), &times, &day).await;
}

#[tokio::test]
async fn weeks_start_on_monday() {
    let weeks = [("2024-04-29", "2024-05-06", 1), ("2024-05-06", "2024-05-13", 1)];
    assert_extents(r#"type = "fixed", range = "1w""#, &["2024-05-05T23:59Z", "2024-05-06"], &weeks).await;
}

#[tokio::test]
async fn months_slide_by_the_calendar() {
    assert_extents(
        r#"type = "sliding", range = "2mo", slide = "1mo", time-zone = "America/New_York""#,
        &["2024-03-01T04:59Z", "2024-03-01T05:00Z"],
        &[
            ("2024-01-01T00:00-05", "2024-03-01T00:00-05", 1),
            ("2024-02-01T00:00-05", "2024-04-01T00:00-04", 2),
            ("2024-03-01T00:00-05", "2024-05-01T00:00-04", 1),
        ],
    )
    .await;
}

#[tokio::test]
async fn sizes_that_fit_no_calendar_are_mistakes() {
    for (window, mistake) in [
        (r#"type = "fixed", range = "1d", time-zone = "Europe/Berln""#, "Europe/Berlin"),
        (r#"type = "fixed", range = 10, time-zone = "UTC""#, "a time zone needs sizes with a unit"),
        (r#"type = "sliding", range = "1mo", slide = "1d""#, "must both be in months, or neither"),
        (r#"type = "sliding", range = "10d", slide = "1w""#, "a whole number of slides"),
        (r#"type = "session", timeout-gap = "1mo""#, "a gap cannot be in months"),
        (r#"type = "fixed", range = "1mo", allowed-lateness = "1mo""#, "lateness cannot be in months"),
    ] {
        assert_has(Folder::new(&counting(window), "").run(&Registry::default()).await.unwrap_err(), &[mistake]);
    }
}

#[test]
fn extents_of_another_zone_are_not_resumed() {
    let flow = |zone| counting(&format!(r#"type = "fixed", range = "1d", time-zone = "{zone}""#));
    let folder = Folder::new(&flow("Europe/Berlin").replace("\"in.jsonl\"", "\"in.jsonl\"\nfollow = true"), "");
    folder.write("in.jsonl", "{\"at\":\"2024-05-01T12:00Z\"}\n");
    let run = || {
        let flow = pipeline::stream::Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
        let monitor = flow.monitor();
        let running =
            flow.checkpoints(folder.path("state.db")).run_until(until(move || monitor.summary()["in"].groups == 1));
        tokio::runtime::Runtime::new().unwrap().block_on(running)
    };
    run().unwrap();
    folder.write("flow.toml", &folder.text("flow.toml").replace("Europe/Berlin", "Asia/Tokyo"));
    assert_has(run().unwrap_err(), &["fixed 1d in Europe/Berlin"]);
}
