//! Lookup joins: what they merge, the order in which they read their inputs, and their saved state.

use std::future::ready;

use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{LookupJoin, Registry, Segments, StreamError, Summary, Task, Trigger, Window, Workflow};

use crate::joins::run_until_read;
use crate::support::*;

/// A key, and a text.
type Row = (u32, String);

fn rows(count: u32, text: &str) -> Vec<Row> {
    (0..count).map(|key| (key, text.into())).collect()
}

fn look_up(name: &str, segments: &Segments<Row>, records: &Segments<Row>) -> Task<Row> {
    let key = |row: &Row| Some(row.0);
    segments.lookup_join(name, records, LookupJoin::new(key, key, |row, record| (row.0, row.1 + &record.1)))
}

/// Joins `orders.jsonl` with `customers.csv`. The arguments are the further keys of the join, its task and the lookup
/// input, and further tables.
fn shop(join: &str, task: &str, customers: &str, tables: &str) -> String {
    format!(
        r#"
        workflow = [["orders", "join"], ["customers", "join"], ["join", "out"]]
        catalog = [
            {{ name = "orders", type = "input", plugin = "file", path = "in.jsonl" }},
            {{ name = "customers", type = "input", plugin = "file", path = "customers.csv" {customers} }},
            {{ name = "join", type = "function", join = {{ by = "customer", {join} }} {task} }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
        ]
        {tables}"#
    )
}

const BY_ID: &str = r#"lookup = "customers", lookup-by = "id""#;

fn folder(flow: &str, orders: &str) -> Folder {
    let folder = Folder::new(flow, orders);
    folder.write("customers.csv", "id,city\n7,Rome\n8,Oslo\n7,Bern\n");
    folder
}

#[tokio::test]
async fn the_newest_record_is_merged_and_own_fields_win() {
    let orders = r#"{"id":1,"customer":"7"} {"id":2,"customer":8}"#;
    let merged = folder(&shop(BY_ID, "", "", ""), orders);
    let summary = merged.run(&Registry::default()).await.unwrap();
    assert_eq!(
        merged.lines("out.jsonl"),
        r#"{"id":1,"customer":"7","city":"Bern"} {"id":2,"customer":8,"city":"Oslo"}"#
    );
    assert_has(&summary, &["5 received, 2 pairs joined, 2 emitted, 2 lookup keys held"]);
    assert_has(merged.call(&["graph", "flow.toml"]).unwrap(), &["looked up in customers", "|\"lookup\"|"]);

    let nested = folder(&shop(&format!(r#"{BY_ID}, into = "customer""#), "", "", ""), r#"{"id":2,"customer":8}"#);
    nested.run(&Registry::default()).await.unwrap();
    assert_eq!(nested.lines("out.jsonl"), r#"{"id":2,"customer":{"id":8,"city":"Oslo"}}"#);
}

#[tokio::test]
async fn a_segment_without_a_match_fails_the_run_unless_it_is_passed_or_dropped() {
    let orders = r#"{"customer":9} {"guest":true}"#;
    let error = folder(&shop(BY_ID, "", "", ""), orders).run(&Registry::default()).await.unwrap_err();
    assert_has(error, &["in.jsonl", "no lookup record has its key 9", "`unmatched`"]);
    for (choice, written, dropped) in [("pass", orders, 0), ("drop", "", 2)] {
        let folder = folder(&shop(&format!(r#"{BY_ID}, unmatched = "{choice}""#), "", "", ""), orders);
        let counts = &folder.run(&Registry::default()).await.unwrap()["join"];
        assert_eq!((&*folder.lines("out.jsonl"), counts.without_match, counts.dropped), (written, 2, dropped));
    }
}

#[tokio::test]
async fn a_window_groups_by_a_looked_up_field_and_completes_although_the_lookup_is_followed() {
    let tables = r#"
        windows = [{ id = "w", task = "join", type = "fixed", window-key = "t", range = 10, aggregation = "count" }]
        triggers = [{ window-id = "w", on = "watermark", refinement = "discarding", sync = "out" }]"#;
    let flow = shop(BY_ID, r#", group-by-key = "city""#, ", follow = true", tables).replace(r#", ["join", "out"]"#, "");
    let folder = folder(&flow, r#"{"customer":7,"t":1} {"customer":7,"t":2} {"customer":99999,"t":12}"#);
    let backlog: String = (10..100_000).map(|id| format!("{id},Graz\n")).collect();
    folder.write("customers.csv", &(folder.text("customers.csv") + &backlog));
    let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
    let summary = flow.run_until(until(|| folder.text("out.jsonl").lines().count() == 2)).await.unwrap();
    let firings = values(&folder.text("out.jsonl"));
    let firings: Vec<_> = firings.iter().map(|firing| format!("{} {}", firing["group"], firing["value"])).collect();
    assert_eq!(firings, [r#""Bern" 2"#, r#""Graz" 1"#]);
    assert_eq!(summary.warnings, [""; 0]);
}

#[tokio::test]
async fn a_live_lookup_input_updates_its_records_and_holds_no_watermark_back() {
    let flow = Workflow::new("live");
    let ((orders, segments), (customers, records)) = (live::<Row>(&flow, "orders"), live::<Row>(&flow, "customers"));
    let joined = look_up("join", &segments, &records.idle_timeout(std::time::Duration::MAX));
    let out = collect("out", &joined);
    let window = joined.window(Window::fixed("w", |row: &Row| row.0, 10), count());
    let firings = collect("firings", &window.trigger(Trigger::watermark().discarding()));
    orders.send((4999, "a".into())).await.unwrap();
    for row in rows(5000, "old") {
        customers.send(row).await.unwrap();
    }
    let monitor = flow.monitor();
    let script = async {
        until(|| out.all().len() == 1).await;
        customers.send((6000, "new".into())).await.unwrap();
        until(|| monitor.summary()["join"].lookup_keys == 5001).await;
        orders.send((6000, "b".into())).await.unwrap();
        until(|| firings.all().len() == 1).await;
    };
    flow.run_until(script).await.unwrap();
    assert_eq!(out.all(), [(4999, "aold".into()), (6000, "bnew".into())]);
}

#[tokio::test]
async fn a_stop_loads_the_lookup_input_so_that_a_channel_can_be_drained() {
    let flow = Workflow::new("stop");
    let (orders, segments) = live::<Row>(&flow, "orders");
    let out = collect("out", &look_up("join", &segments, &flow.input("customers", from_iter(rows(20_000, "c")))));
    orders.send((19_999, "o".into())).await.unwrap();
    flow.run_until(ready(())).await.unwrap();
    assert_eq!(out.all(), [(19_999, "oc".into())]);
}

#[tokio::test]
async fn chained_lookups_are_read_from_the_end_of_the_chain() {
    let flow = Workflow::new("chain");
    let input = |name| flow.input(name, from_iter(rows(3000, name).into_iter().rev()));
    let orders = flow.input("o", from_iter(rows(3000, "o")));
    let customers = look_up("with region", &input("c"), &flow.input("r", from_iter(rows(3000, "r"))));
    let out = collect("out", &look_up("with product", &look_up("with customer", &orders, &customers), &input("p")));
    flow.run().await.unwrap();
    assert_eq!(out.all(), rows(3000, "ocrp"));
}

#[tokio::test]
async fn a_segment_that_reaches_both_sides_finds_itself() {
    let flow = Workflow::new("both");
    let input = flow.input("in", from_iter([(1, "a".to_owned()), (1, "b".into())]));
    let out = collect("out", &look_up("join", &input, &input.task("records")));
    flow.run().await.unwrap();
    assert_eq!(out.all(), [(1, "aa".into()), (1, "bb".into())]);
}

#[test]
fn opposite_orders_are_a_mistake_for_finite_inputs_and_a_warning_for_live_ones() {
    let crossed = |input: fn(&Workflow, &str) -> Task<Row>| {
        let flow = Workflow::new("crossed");
        let (a, b) = (input(&flow, "a"), input(&flow, "b"));
        look_up("ab", &a, &b).merge(&look_up("ba", &b, &a)).output("out", discard());
        flow.check()
    };
    let finite = crossed(|flow, name| flow.input(name, from_iter(rows(1, ""))));
    assert_has(finite.unwrap_err(), &["task `ab`: its join needs all of `b` before `a`", "as another input"]);
    assert_has(crossed(|flow, name| live(flow, name).1).unwrap().concat(), &["`ab` does not wait for `b`"]);
}

#[test]
fn mistakes_in_a_file_are_named() {
    for (join, task, problem) in [
        (r#"lookup = "customer""#, "", "did you mean `customers`"),
        (r#"lookup = "out""#, "", "`out` does not lead to this task"),
        (r#"lookup = "customers", lookup-by = ["id", "city"]"#, "", "the same number of key fields"),
        (r#"lookup = "customers", within = 5"#, "", "a join with `within` needs `with`"),
        (r#"lookup = "customers", with = "customers""#, "", "both `lookup` and `with`"),
        (r#"lookup = "customers", unmatched = "keep""#, "", "one of: reject, pass, drop"),
        (r#"unmatched = "pass""#, "", "needs `lookup` or `with`"),
        (BY_ID, r#", join-ttl = "1s""#, "has no `join_ttl`"),
        (r#"with = "customers", time = "t""#, "", "needs `within`, `before` or `after`"),
        (r#"with = "customers", within = 5"#, "", "an interval join needs `time`"),
        (r#"with = "customers", time = "t", within = "5s", delay = 3"#, "", "mixes durations and plain numbers"),
    ] {
        let folder = folder(&shop(join, task, "", ""), "");
        assert_has(Workflow::load(folder.path("flow.toml"), &Registry::default()).err().unwrap(), &[problem]);
    }
    let one_sided = folder(&shop(BY_ID, "", "", "").replace(r#"["orders", "join"]"#, r#"["orders", "out"]"#), "");
    assert_has(one_sided.call(&["check", "flow.toml"]).unwrap_err(), &["its join has no other side"]);
}

/// Resumes a join of followed orders, until its inputs have read so many records.
async fn resume(folder: &Folder, join: &str, discards: &[&str], read: u64) -> Result<Summary, StreamError> {
    let join = format!(r#"{join}, unmatched = "pass""#);
    folder.write("flow.toml", &shop(&join, "", "", "").replace(r#""in.jsonl""#, r#""in.jsonl", follow = true"#));
    let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
    let flow = discards.iter().fold(flow, |flow, &name| flow.discard_state(name));
    run_until_read(flow.checkpoints(folder.path("state.db")), read).await
}

#[tokio::test]
async fn the_records_follow_the_rules_for_edits() {
    let folder = folder("", r#"{"customer":7}"#);
    let order =
        |customer: u32| folder.write("in.jsonl", &format!("{}{{\"customer\":{customer}}}\n", folder.text("in.jsonl")));
    resume(&folder, BY_ID, &[], 4).await.unwrap();
    order(8);
    assert_eq!(resume(&folder, BY_ID, &[], 5).await.unwrap()["join"].joined, 2);

    let by_city = r#"lookup = "customers", lookup-by = "city""#;
    assert_has(resume(&folder, by_city, &[], 5).await.unwrap_err(), &["the join of `join` was (by customer = id"]);

    // A new file is read when its input is discarded, and then replaces all records.
    folder.write("customers.csv", "id,city\n8,Riga\n");
    order(7);
    order(8);
    resume(&folder, BY_ID, &["customers"], 5).await.unwrap();
    let cities: Vec<_> = values(&folder.text("out.jsonl")).iter().map(|order| order["city"].to_string()).collect();
    assert_eq!(cities, [r#""Bern""#, r#""Oslo""#, "null", r#""Riga""#]);

    let emptied = resume(&folder, BY_ID, &["join"], 5).await.unwrap();
    assert_has(emptied.warnings.concat(), &["the join of `join` lacks the records that were read from `customers`"]);
}
