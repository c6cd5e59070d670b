//! Aggregations in workflow files.

use pipeline::records::Value;
use pipeline::stream::aggregation::{fold, max};
use pipeline::stream::{Registry, Summary, Workflow};

use crate::support::*;

const GLOBAL: &str = r#"type = "global""#;

/// Returns a workflow with one window, which fires when `in.jsonl` is drained or after a record with the field `fire`.
fn flow(window: &str, aggregation: &str) -> String {
    format!(
        r#"
        workflow = [["in", "work"]]
        catalog = [
            {{ name = "in", type = "input", plugin = "file", path = "in.jsonl" }},
            {{ name = "work", type = "function" }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
        ]
        windows = [{{ id = "w", task = "work", {window}, aggregation = {aggregation} }}]
        triggers = [{{ window-id = "w", on = "punctuation", pred = "fire", refinement = "accumulating", sync = "out" }}]
        "#
    )
}

fn with_dead_letters(flow: &str) -> String {
    let dead = r#"catalog = [{ name = "dead", type = "output", plugin = "file", path = "dead.jsonl" },"#;
    format!("dead-letter = \"dead\"\n{}", flow.replace("catalog = [", dead))
}

/// Returns a registry with `joined`, which cannot merge, and `longest`, which skips a record without its field.
fn registry() -> Registry {
    Registry::default()
        .aggregation("joined", |arguments| {
            let field = arguments.field.ok_or("no field")?.to_owned();
            Ok(fold(String::new(), move |text, segment: &Value| *text += &segment[&*field].text()))
        })
        .aggregation("longest", |arguments| {
            let field = arguments.field.ok_or("no field")?.to_owned();
            Ok(max(move |segment: &Value| segment[&*field].as_str().map(str::len)))
        })
}

/// Returns the values of the firings, with spaces between them.
fn fired(folder: &Folder) -> String {
    Vec::from_iter(values(&folder.text("out.jsonl")).iter().map(|firing| firing["value"].to_string())).join(" ")
}

async fn aggregate(window: &str, aggregation: &str, input: &str) -> String {
    let folder = Folder::new(&flow(window, aggregation), input);
    folder.run(&registry()).await.unwrap();
    fired(&folder)
}

#[tokio::test]
async fn each_aggregation_fires_the_same_alone_and_as_a_member() {
    let bids = r#"{"by":null} {"by":"al","p":5} {"by":"bo","p":9} {"by":"al","p":9.0} {"by":"cyd","p":1} {"p":null}"#;
    let cases = [
        (r#""count""#, "6"),
        (r#"["sum", "p"]"#, "24"),
        (r#"["average", "p"]"#, "6"),
        (r#"["min", "p"]"#, "1"),
        (r#"["max", "p"]"#, "9"),
        (r#""first""#, r#"{"by":null}"#),
        (r#""last""#, r#"{"p":null}"#),
        (r#"["first", "by"]"#, r#""al""#),
        (r#"["last", "by"]"#, r#""cyd""#),
        (r#"["max-by", "p"]"#, r#"{"by":"bo","p":9}"#),
        (r#"["min-by", "p"]"#, r#"{"by":"cyd","p":1}"#),
        (r#"["top", "p", 3]"#, r#"[{"by":"bo","p":9},{"by":"al","p":9},{"by":"al","p":5}]"#),
        (r#"["bottom", "p", 2]"#, r#"[{"by":"cyd","p":1},{"by":"al","p":5}]"#),
        (r#"["count-distinct", "by"]"#, "3"),
        (r#"["median", "p"]"#, "5"),
        (r#"["quantile", "p", 0.75]"#, "9"),
        (r#"["quantile", "p", [1, 0.25]]"#, "[9,1]"),
        (r#"["longest", "by"]"#, "3"),
    ];
    let (mut members, mut fields) = (Vec::new(), Vec::new());
    // The names fall, so the written order is not that of the names.
    for ((aggregation, expected), name) in cases.into_iter().zip(('a'..='z').rev()) {
        assert_eq!(aggregate(GLOBAL, aggregation, bids).await, expected, "{aggregation}");
        members.push(format!("{name} = {aggregation}"));
        fields.push(format!(r#""{name}":{expected}"#));
    }
    let table = format!("{{ {} }}", members.join(", "));
    assert_eq!(aggregate(GLOBAL, &table, bids).await, format!("{{{}}}", fields.join(",")));
}

#[tokio::test]
async fn a_member_that_has_taken_nothing_fires_null() {
    let names = ["min", "max", "average", "first", "last", "min-by", "max-by", "count-distinct", "median", "longest"];
    let members = String::from_iter(names.map(|name| format!(r#", {name} = ["{name}", "v"]"#)));
    let table = format!(r#"{{ n = "count", sum = ["sum", "v"], top = ["top", "v", 2]{members} }}"#);
    let nulls = String::from_iter(names.map(|name| format!(r#","{name}":null"#)));
    assert_eq!(aggregate(GLOBAL, &table, r#"{} {"v":null}"#).await, format!(r#"{{"n":2,"sum":0,"top":null{nulls}}}"#));
}

#[tokio::test]
async fn a_record_that_every_member_skips_opens_no_extent() {
    let tens = r#"type = "fixed", window-key = "t", range = 10"#;
    let fired = aggregate(tens, r#"{ a = ["max", "a"], b = ["max", "b"] }"#, r#"{"t":1} {"t":11,"b":2}"#).await;
    assert_eq!(fired, r#"{"a":null,"b":2}"#);
}

#[tokio::test]
async fn a_record_that_one_member_rejects_changes_no_member() {
    let input = r#"{"v":"$1"} {"v":"$3"} {"v":"€9"} {"v":"tea"} {"v":2} {"v":"€9"} {"v":"2024-05-01"}"#;
    let cases = [
        (r#"["sum", "v"]"#, "6"),
        (r#"["max", "v"]"#, "3"),
        (r#"["median", "v"]"#, "2"),
        (r#"["top", "v", 1]"#, r#"[{"v":"$3"}]"#),
    ];
    for (member, expected) in cases {
        let table = format!(r#"{{ a = "count", b = ["joined", "v"], z = {member} }}"#);
        let folder = Folder::new(&with_dead_letters(&flow(GLOBAL, &table)), input);
        folder.run(&registry()).await.unwrap();
        assert_eq!(fired(&folder), format!(r#"{{"a":3,"b":"$1$32","z":{expected}}}"#));
        assert_eq!(values(&folder.text("dead.jsonl")).len(), 4);
        assert_has(folder.text("dead.jsonl"), &["aggregation `z`", "mixes the currencies $ and €", "is not a number"]);
    }
}

#[tokio::test]
async fn times_are_compared_as_instants_and_never_with_numbers() {
    let input = r#"{"t":"2024-05-01T13:00:00+02:00"} {"t":"2024-05-01T12:00:00Z"} {"t":7} {"t":"2024-05-01 11:30"}"#;
    let table = r#"{ from = ["min", "t"], to = ["max", "t"], first = ["min-by", "t"] }"#;
    let folder = Folder::new(&with_dead_letters(&flow(GLOBAL, table)), input);
    folder.run(&registry()).await.unwrap();
    let bounds = r#""from":"2024-05-01T11:00:00.000Z","to":"2024-05-01T12:00:00.000Z""#;
    assert_eq!(fired(&folder), format!(r#"{{{bounds},"first":{{"t":"2024-05-01T13:00:00+02:00"}}}}"#));
    assert_has(folder.text("dead.jsonl"), &["mixes times and numbers"]);

    let folder = Folder::new(&with_dead_letters(&flow(r#"type = "global", init = 3"#, r#"["max", "t"]"#)), input);
    folder.run(&registry()).await.unwrap();
    assert_eq!((fired(&folder), values(&folder.text("dead.jsonl")).len()), ("7".into(), 3));
}

#[tokio::test]
async fn times_are_read_in_the_zone_and_the_format_of_their_window() {
    let days = r#"type = "fixed", window-key = "t", range = "1d", time-zone = "Europe/Berlin""#;
    let latest = aggregate(days, r#"["max", "t"]"#, r#"{"t":"2024-07-01 23:30"}"#).await;
    assert_eq!(latest, r#""2024-07-01T21:30:00.000Z""#);

    let formatted = format!(r#"{days}, time-format = "%d.%m.%Y %H:%M""#);
    let members = r#"{ t = ["max", "t"], paid = ["min", "paid"], n = ["mean", "n"] }"#;
    let fired = aggregate(&formatted, members, r#"{"t":"01.07.2024 23:30","paid":"2024-07-02 08:00","n":3}"#).await;
    assert_has(fired, &[r#""t":"2024-07-01T21:30:00.000Z","paid":"2024-07-02T06:00:00.000Z","n":3"#]);
}

#[tokio::test]
async fn sessions_merge_every_member() {
    let sessions = r#"type = "session", window-key = "t", timeout-gap = 5"#;
    let table = concat!(
        r#"{ first = ["first", "t"], last = ["last", "t"], best = ["max-by", "v"], "#,
        r#"kinds = ["count-distinct", "v"], median = ["median", "t"], longest = ["longest", "s"] }"#,
    );
    let fired = aggregate(sessions, table, r#"{"t":10,"v":2,"s":"ab"} {"t":0,"v":2} {"t":5,"v":1}"#).await;
    assert_eq!(fired, r#"{"first":0,"last":5,"best":{"t":0,"v":2},"kinds":2,"median":5,"longest":2}"#);
}

#[tokio::test]
async fn each_extent_of_a_sliding_window_has_its_own_members() {
    let table = concat!(
        r#"{ n = "count", sum = ["sum", "v"], max = ["max", "v"], "#,
        r#"kinds = ["count-distinct", "v"], mid = ["median", "v"] }"#,
    );
    let flow = flow(r#"type = "sliding", window-key = "t", range = 20, slide = 10"#, table)
        .replace(r#"on = "punctuation", pred = "fire""#, r#"on = "watermark""#);
    let folder = Folder::new(&flow, r#"{"t":1,"v":4} {"t":11,"v":4} {"t":12,"v":1} {"t":21}"#);
    folder.run(&registry()).await.unwrap();
    let expected = [
        r#"{"n":1,"sum":4,"max":4,"kinds":1,"mid":4}"#,
        r#"{"n":3,"sum":9,"max":4,"kinds":2,"mid":4}"#,
        r#"{"n":3,"sum":5,"max":4,"kinds":2,"mid":1}"#,
        r#"{"n":1,"sum":0,"max":null,"kinds":null,"mid":null}"#,
    ];
    assert_eq!(fired(&folder), expected.join(" "));
}

#[tokio::test]
async fn a_cell_and_the_same_json_number_are_one_distinct_value() {
    let flow = flow(GLOBAL, r#"["count-distinct", "id"]"#)
        .replace(r#"[["in", "work"]]"#, r#"[["in", "work"], ["table", "work"]]"#)
        .replace("catalog = [", r#"catalog = [{ name = "table", type = "input", plugin = "file", path = "in.csv" },"#);
    let folder = Folder::new(&flow, r#"{"id":7} {"id":-1.5} {"id":"tea"} {"id":12345678901234567890123} {"id":"007"}"#);
    folder.write("in.csv", "id,n\n7,1\n-1.5,1\ntea,1\n12345678901234567890123,1\n007,1\n8,1\n,1\n");
    folder.run(&registry()).await.unwrap();
    assert_eq!(fired(&folder), "6");
}

#[tokio::test]
async fn only_the_fields_that_members_name_are_parsed() {
    let run = async |table: &str| {
        let folder = Folder::new(&flow(GLOBAL, table), "");
        let too_deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
        // The input reads its first records whole, to warn about fields that they lack.
        let record = |other: &str| format!(r#"{{"a":1,"b":{{"c":2}},"fire":false,"other":{other}}}"#) + "\n";
        folder.write("in.jsonl", &(record("0").repeat(5000) + &record(&too_deep)));
        folder.run(&registry()).await.map(|_| fired(&folder))
    };
    let named = r#"n = "count", a = ["last", "a"], c = ["median", "b.c"], d = ["count-distinct", "a"]"#;
    assert_eq!(run(&format!("{{ {named} }}")).await.unwrap(), r#"{"n":5001,"a":1,"c":2,"d":1}"#);
    assert_has(run(&format!(r#"{{ {named}, whole = "last" }}"#)).await.unwrap_err(), &["nests deeper"]);
}

/// Appends records to a followed `in.jsonl`, and runs with checkpoints until the input has read all of its lines.
async fn resume(folder: &Folder, registry: &Registry, aggregation: &str, records: &str) -> Result<Summary, String> {
    folder.write("flow.toml", &flow(GLOBAL, aggregation).replace(r#""in.jsonl""#, r#""in.jsonl", follow = true"#));
    let lines = String::from_iter(values(records).iter().map(|record| format!("{record}\n")));
    folder.write("in.jsonl", &(folder.text("in.jsonl") + &lines));
    let total = folder.text("in.jsonl").lines().count() as u64;
    let flow = Workflow::load(folder.path("flow.toml"), registry).unwrap().checkpoints(folder.path("state.db"));
    let monitor = flow.monitor();
    let has_read = || monitor.summary().checkpoint.is_some() && monitor.summary()["in"].read == total;
    flow.run_until(until(has_read)).await.map_err(|error| error.to_string())
}

#[tokio::test]
async fn reordered_members_keep_their_states_and_edited_members_are_refused() {
    let folder = Folder::new("", "");
    let before =
        r#"{ a = ["sum", "a"], b = ["sum", "b"], j = ["joined", "a"], t = ["max", "t"], top = ["top", "a", 1] }"#;
    let after =
        r#"{ top = ["top", "a", 1], t = ["max", "t"], j = ["joined", "a"], b = ["sum", "b"], a = ["sum", "a"] }"#;
    resume(&folder, &registry(), before, r#"{"a":3,"b":100,"t":"2024-05-01"}"#).await.unwrap();
    resume(&folder, &registry(), after, r#"{"a":2,"b":200,"t":"2023-01-01","fire":true}"#).await.unwrap();
    let expected =
        r#"{"top":[{"a":3,"b":100,"t":"2024-05-01"}],"t":"2024-05-01T00:00:00.000Z","j":"32","b":300,"a":5}"#;
    assert_eq!(fired(&folder), expected);

    let swapped = before.replace(r#"a = ["sum", "a"], b = ["sum", "b"]"#, r#"b = ["sum", "a"], a = ["sum", "b"]"#);
    for edited in [swapped, before.replace(", 1]", ", 2]"), before.replace("{ ", r#"{ n = "count", "#)] {
        assert_has(resume(&folder, &registry(), &edited, "").await.unwrap_err(), &["window `w`"]);
    }
}

#[tokio::test]
async fn a_saved_extreme_keeps_its_digits_and_its_currency() {
    let folder = Folder::new("", "");
    resume(&folder, &registry(), r#"["max", "v"]"#, r#"{"v":12345678901234567890123}"#).await.unwrap();
    resume(&folder, &registry(), r#"["max", "v"]"#, r#"{"v":"$1","fire":true}"#).await.unwrap();
    assert_eq!(fired(&folder), "12345678901234567890123");
    let refused = resume(&folder, &registry(), r#"["max", "v"]"#, r#"{"v":"€1"}"#).await.unwrap_err();
    assert_has(refused, &["the max mixes the currencies $ and €"]);
}

#[tokio::test]
async fn a_member_whose_saved_state_has_another_type_fails_the_run() {
    let folder = Folder::new("", "");
    let table = r#"{ j = ["joined", "a"] }"#;
    resume(&folder, &registry(), table, r#"{"a":"x"}"#).await.unwrap();
    let changed = Registry::default().aggregation("joined", |_| Ok(fold(0u64, |count, _: &Value| *count += 1)));
    let expected = ["aggregation `j`", "its saved state does not fit its type"];

    // The drained input fires the state without adding to it.
    folder.write("flow.toml", &flow(GLOBAL, table));
    let drained = Workflow::load(folder.path("flow.toml"), &changed).unwrap().checkpoints(folder.path("state.db"));
    assert_has(drained.run().await.unwrap_err(), &expected);
    assert_has(resume(&folder, &changed, table, r#"{"a":"y"}"#).await.unwrap_err(), &expected);
}

fn mistakes(flow: &str) -> String {
    let folder = Folder::new(flow, "");
    match Workflow::load(folder.path("flow.toml"), &registry()).and_then(|flow| flow.check()) {
        Ok(_) => panic!("no mistake was found in: {flow}"),
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_wrong_member_is_reported_at_its_line() {
    let cases = [
        (r#"["count-distnct", "a"]"#, "did you mean `count-distinct`"),
        (r#"["max_by", "a"]"#, "did you mean `max-by`"),
        (r#""median""#, r#"needs a field, as in ["median", "amount"]"#),
        (r#"["count", "a"]"#, "takes no field"),
        (r#"["sum", "a", 1]"#, "takes nothing after its field"),
        (r#"["longest", "a", 1]"#, "takes nothing after its field"),
        (r#"["top", "a"]"#, "needs a field and a count"),
        (r#"["top", "a", 1.5]"#, "needs a field and a count"),
        (r#"["top", 3, "a"]"#, "[name, field, number]"),
        (r#"["bottom", "a", 10001]"#, "from 1 to 10000, not 10001"),
        (r#"["quantile", "a", 99]"#, "from 0 to 1, not 99"),
        (r#"["quantile", "a", []]"#, "from 1 to 100 quantiles"),
        (r#"["quantile", "a", "p99"]"#, "a share or a list of shares"),
        (r#"{ n = "count" }"#, "an aggregation is a name"),
        ("[]", "an aggregation is a name"),
        (r#"["joined", "a"]"#, "can merge"),
    ];
    let start = flow(GLOBAL, "0").lines().filter(|line| !line.contains("windows = ")).collect::<Vec<_>>().join("\n");
    let window = "id = 'w'\ntask = 'work'\ntype = 'session'\nwindow-key = 't'\ntimeout-gap = 1";
    let start = format!("{start}\n[[windows]]\n{window}\n[windows.aggregation]\n");
    let members = String::from_iter(cases.iter().enumerate().map(|(index, case)| format!("m{index} = {}\n", case.0)));
    let report = mistakes(&format!("{start}{members}"));
    for (index, (_, expected)) in cases.iter().enumerate() {
        let place = format!("flow.toml:{}", start.lines().count() + index + 1);
        assert!(report.lines().any(|line| line.contains(&place) && line.contains(expected)), "{expected}: {report}");
    }
    assert_has(report, &["`m3`: this aggregation takes no field"]);
}

#[test]
fn a_wrong_table_is_reported() {
    let many = Vec::from_iter((0..65).map(|index| format!("m{index} = 'count'"))).join(", ");
    assert_has(mistakes(&flow(GLOBAL, &format!("{{ {many} }}"))), &["from 1 to 64 aggregations, not 65"]);
    assert_has(mistakes(&flow(GLOBAL, "{}")), &["from 1 to 64 aggregations, not 0"]);
    assert_has(mistakes(&flow(GLOBAL, "5")), &["`aggregation` must be a name"]);
    assert_has(mistakes(&flow("type = 'global', init = 1", "{ a = ['min', 'a'] }")), &["cannot have `init`"]);
}
