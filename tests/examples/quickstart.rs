use std::fs;

use serde_json::Value;

const SAMPLE: &str = include_str!("../../examples/quickstart/sample.csv");

struct Triage {
    succeeded: bool,
    stdout: Vec<String>,
    stderr: String,
    archived: Vec<Value>,
}

fn triage(feed: Option<&[u8]>) -> Triage {
    let folder = tempfile::tempdir().unwrap();
    let mut command = crate::example("quickstart");
    if let Some(feed) = feed {
        fs::write(folder.path().join("feed.csv"), feed).unwrap();
        command.arg("feed.csv");
    }
    let output = command.current_dir(&folder).env("TMPDIR", folder.path()).output().unwrap();
    let stdout = Vec::from_iter(String::from_utf8(output.stdout).unwrap().lines().map(String::from));
    let archive = stdout.iter().find_map(|line| line.strip_prefix("Alerts written to "));
    let archive = archive.map(|path| fs::read_to_string(path).unwrap()).unwrap_or_default();
    let archived = archive.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    Triage { succeeded: output.status.success(), stdout, stderr: String::from_utf8(output.stderr).unwrap(), archived }
}

#[test]
fn the_sample_has_three_alerts_from_magnitude_4_5_up() {
    let triage = triage(None);
    assert!(triage.succeeded && triage.stderr.is_empty());
    assert_eq!(triage.stdout[0], "ALERT Moderate M4.5, 40km SE of Port Sample, Nowhere, 2026-03-14T08:51:10.020Z");
    assert_eq!(triage.stdout[4..], ["8 events, 3 alerts"]);
    assert_eq!(
        Vec::from_iter(triage.archived.iter().map(|alert| alert["magnitude"].as_f64().unwrap())),
        [4.5, 6.3, 5.1]
    );
}

#[test]
fn a_feed_saved_by_a_spreadsheet_gives_the_same_result() {
    let saved = "\u{feff}Quakes of the week;;\r\n\r\nPlace; MAG ;Time\r\nHere;4,5;14.03.2026\r\n;;\r\n\"A; B\";−0,2;15.03.2026\r\n";
    let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    for feed in [saved.as_bytes(), &utf16] {
        let triage = triage(Some(feed));
        assert_eq!((triage.stdout.last().unwrap().as_str(), triage.stderr.as_str()), ("2 events, 1 alerts", ""));
        assert_eq!(triage.archived[0]["place"], "Here");
    }
}

#[test]
fn a_row_that_cannot_be_read_is_named_by_its_line_and_the_rest_are_triaged() {
    let feed = SAMPLE.replace(",1.4,", ",NaN,").replace("\"5km W", "5km W") + "\n,,,,9.9,,Total\n";
    let triage = triage(Some(feed.replace('\n', "\r\n").as_bytes()));
    assert_eq!(
        triage.stderr,
        "line 2: \"NaN\" is not a magnitude\nline 4: 8 cells where the header has 7\nline 11: \"\" is not a time\n"
    );
    assert_eq!((triage.succeeded, triage.stdout.last().unwrap().as_str()), (false, "6 events, 3 alerts"));
}

#[test]
fn a_file_that_is_no_feed_is_refused() {
    for (feed, cause) in
        [(&b"a,b\n1,2\n"[..], "`time` and `mag`"), (b"", "no header"), (b"time,mag\n\xe9,1\n", "UTF-8")]
    {
        let triage = triage(Some(feed));
        assert!(!triage.succeeded && triage.stderr.contains(cause), "{}", triage.stderr);
    }
}
