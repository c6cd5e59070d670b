//! Joins pair the segments of their two sides.

use std::fs::File;
use std::io::Write;

use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Registry, Segments, StreamError, Summary, Workflow};

use crate::support::*;

type Half = (u8, String);

fn halves(key: u8, texts: &str) -> Vec<Half> {
    texts.chars().map(|text| (key, text.to_string())).collect()
}

fn joined(segments: &Segments<Half>) -> Log<String> {
    let pairs = segments.join("join", |half| Some(half.0), |first, second| (first.0, first.1 + &second.1));
    collect("out", &pairs.map("text", |pair| pair.1))
}

fn rejected(flow: &Workflow) -> Log<String> {
    collect("dead", &flow.dead_letters().map("half", |dead| dead.segment.to::<Half>().unwrap().1))
}

/// Runs the workflow until its inputs have read so many records in all.
pub async fn run_until_read(flow: Workflow, records: u64) -> Result<Summary, StreamError> {
    let monitor = flow.monitor();
    let read = || monitor.summary().tasks.iter().map(|(_, counts)| counts.read).sum::<u64>();
    flow.run_until(until(|| read() == records)).await
}

#[tokio::test]
async fn a_pair_takes_the_oldest_of_each_side_and_merges_the_earlier_one_first() {
    for is_lower_left in [true, false] {
        let flow = Workflow::new("sides");
        let lower = flow.input("lower", from_iter(halves(1, "abcd")));
        let upper = flow.input("upper", from_iter([halves(2, "XY"), halves(1, "AB")].concat()));
        let out = joined(&if is_lower_left { lower.merge(&upper) } else { upper.merge(&lower) });
        let dead = rejected(&flow);
        flow.run().await.unwrap();
        assert_eq!(out.all(), ["aA", "bB"]);
        assert_eq!(dead.all(), ["c", "d", "X", "Y"]);
    }
}

#[tokio::test]
async fn two_branches_of_one_input_are_two_sides() {
    let flow = Workflow::new("branches");
    let input = flow.input("in", from_iter(halves(1, "ab")));
    let twice = input.flat_map("twice", |half| [half.clone(), half]);
    let out = joined(&twice.merge(&input.map("upper", |half| (half.0, half.1.to_uppercase()))));
    let dead = rejected(&flow);
    flow.run().await.unwrap();
    assert_eq!((out.all().join(" "), dead.all().join(" ")), ("aA aB".into(), "b b".into()));
}

#[tokio::test]
async fn with_one_predecessor_any_two_are_a_pair() {
    let flow = Workflow::new("one");
    let both = flow.input("a", from_iter(halves(1, "abc"))).merge(&flow.input("b", from_iter(halves(1, "A"))));
    let out = joined(&both.task("both"));
    flow.run().await.unwrap();
    assert_eq!(out.all(), ["ab", "cA"]);
}

#[test]
fn three_predecessors_are_a_mistake() {
    let flow = Workflow::new("three");
    let [a, b, c] = ["a", "b", "c"].map(|name| flow.input(name, from_iter(halves(1, name))));
    joined(&a.merge(&b).merge(&c));
    assert_has(flow.check().unwrap_err(), &["task `join`: a join has one predecessor or two", "3 (a, b, c)"]);
}

#[tokio::test]
async fn every_segment_in_a_queue_expires() {
    let flow = Workflow::new("ttl");
    let ((left, lefts), (_right, rights)) = (live::<Half>(&flow, "left"), live(&flow, "right"));
    let pairs = lefts.merge(&rights).join("join", |half| Some(half.0), |first, _| first);
    pairs.join_ttl(ms(20)).output("out", discard());
    let dead = rejected(&flow);
    for half in halves(1, "abc") {
        left.send(half).await.unwrap();
    }
    let summary = flow.run_until(until(|| dead.all().len() == 3)).await.unwrap();
    assert_eq!((dead.all().concat(), summary["join"].unmatched), ("abc".into(), 0));
}

#[tokio::test]
async fn a_long_queue_of_one_key_is_paired_in_order() {
    let flow = Workflow::new("long");
    let left = flow.input("left", from_iter(0..50_000i32));
    let right = flow.input("right", from_iter(-50_000..50_000)).filter("late", |number| *number >= 0);
    let pairs = left.merge(&right).join("join", |_| Some(()), |left, right| left - right);
    pairs.filter("unequal", |difference| *difference != 0).output("out", discard());
    let summary = flow.run().await.unwrap();
    assert_eq!((summary["join"].joined, summary["out"].written), (50_000, 0));
}

/// Appends to the two followed inputs, and resumes the join through tasks of these names, with the edges in this order.
async fn resume(folder: &Folder, edges: [(&str, &str); 2], records: [&str; 2]) -> Result<Summary, StreamError> {
    let [(input, task), (other_input, other_task)] = edges;
    let flow = format!(
        r#"
        workflow = [["{input}", "{task}"], ["{task}", "join"], ["{other_input}", "{other_task}"], ["{other_task}", "join"], ["join", "out"]]
        catalog = [
            {{ name = "orders", type = "input", plugin = "file", path = "orders.jsonl", follow = true }},
            {{ name = "payments", type = "input", plugin = "file", path = "payments.jsonl", follow = true }},
            {{ name = "{task}", type = "function" }},
            {{ name = "{other_task}", type = "function" }},
            {{ name = "join", type = "function", join = {{ by = "k" }} }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
        ]"#
    );
    folder.write("flow.toml", &flow);
    let mut total = 0;
    for (name, records) in ["orders.jsonl", "payments.jsonl"].into_iter().zip(records) {
        let mut file = File::options().append(true).create(true).open(folder.path(name)).unwrap();
        for record in values(records) {
            writeln!(file, "{record}").unwrap();
        }
        total += folder.text(name).lines().count() as u64;
    }
    let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
    run_until_read(flow.checkpoints(folder.path("state.db")), total).await
}

#[tokio::test]
async fn sides_and_merged_fields_survive_resumes_reordering_and_a_new_name() {
    let folder = Folder::new("", "");
    let order = |number| format!(r#"{{"k":1,"order":{number},"by":"order"}}"#);
    let payment = r#"{"k":1,"by":"payment"}"#;
    let (as_written, reordered) = ([("orders", "b"), ("payments", "c")], [("payments", "c"), ("orders", "b")]);

    let summary = resume(&folder, as_written, [&[1, 2, 3].map(order).concat(), ""]).await.unwrap();
    assert_eq!(summary["join"].unmatched, 3);
    resume(&folder, reordered, [&order(4), payment]).await.unwrap();

    let both_renamed = resume(&folder, [("orders", "x"), ("payments", "y")], ["", payment]).await;
    assert_has(both_renamed.unwrap_err(), &["holds segments from", "`b`", "`c`", "change one predecessor"]);

    let renamed = [("orders", "b"), ("payments", "a")];
    resume(&folder, renamed, [&order(5), ""]).await.unwrap();
    let summary = resume(&folder, renamed, ["", &payment.repeat(2)]).await.unwrap();

    let pairs = values(&folder.text("out.jsonl"));
    let pairs = Vec::from_iter(pairs.iter().map(|pair| format!("{} {}", pair["order"], pair["by"])));
    assert_eq!(pairs, [r#"1 "payment""#, r#"2 "payment""#, r#"3 "payment""#, r#"4 "payment""#]);
    assert_eq!(summary["join"].unmatched, 1);
}
