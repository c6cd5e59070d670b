//! `sort`, `limit` and `count-distinct`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use futures_util::{StreamExt, stream};
use pipeline::query::{Message, Query};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::support::*;

#[test]
fn values_of_all_types_have_one_order_and_null_comes_last() {
    let input = r#"{"a":1} "n/a" "b" [1,2] null "2024/10/1" "B" 10 "9" [1] true "2024/9/1" false"#;
    check(&[
        (".sort()", input, r#"false true "9" 10 "2024/9/1" "2024/10/1" "B" "b" [1] [1,2] {"a":1} "n/a" null"#),
        (".sort(desc)", input, r#"{"a":1} [1,2] [1] "b" "B" "2024/10/1" "2024/9/1" 10 "9" true false "n/a" null"#),
        (".sort(.desc desc).desc", r#"{"desc":1} {"desc":2}"#, "2 1"),
    ]);
    assert_has(&ask(".sort()", r#""$2" "€1""#), &["`sort` mixes the currencies"]);
    assert_has(&ask(".sort()", r#""1,234""#), &["more than one way"]);
}

#[test]
fn a_limit_counts_what_the_steps_before_it_give() {
    let input = r#"{"t":0,"k":"a","v":1} {"t":1,"k":"a","v":5} {"t":2,"k":"b","v":2} {"t":3000,"k":"a","v":3}"#;
    check(&[
        (".limit(0)", input, ""),
        (".limit(3).rate(1s)", input, "3"),
        (".rate(1s).limit(2)", input, "3 0"),
        (".merge(limit(1).v, limit(2).k)", input, r#"1 "a" "a""#),
        (".merge(limit(1).v, rate())", input, "1 4"),
        (".sort(1s, v desc).v.limit(2)", input, "5 2 3"),
        (".sort(1s, v desc).v.sum(1s).limit(1)", input, "8"),
        (".group-by(k).limit(1).v", input, r#"{"a":[1],"b":[2]}"#),
        (".group-by(k).sort(1s, v desc).limit(1).v", input, r#"{"a":[5],"b":[2]} {"a":[3]}"#),
        (".sort(v desc).group-by(k).limit(2).v", input, r#"{"a":[5,3],"b":[2]}"#),
        (".group-by(k).v.sum(1s).collapse().sort().limit(1)", input, r#"{"b":2} {"a":3}"#),
        (".group-by(k).v.sum(1s).collapse().limit(1)", input, r#"{"a":6,"b":2}"#),
    ]);
}

#[test]
fn a_sort_or_limit_that_can_do_nothing_gets_a_warning() {
    let warnings = |query: &str| query.parse::<Query>().unwrap().warnings().join("\n");
    assert_has(&warnings(".group-by(k).zip(rate()).sort(rate)"), &["put `collapse()` before it"]);
    assert_has(&warnings(".group-by(k).rate().collapse().limit(3)"), &["put `sort` before it"]);
    assert_eq!(warnings(".group-by(k).sort(v).limit(3).v.sum().collapse().sort(desc).limit(3)"), "");
}

#[test]
fn the_command_ends_at_a_limit_while_its_input_stays_open() {
    for (arguments, input, expected) in [
        (&[".limit(2).sum()"][..], "1\n2\nnot JSON\n", "3\n"),
        (&[".limit(0)"], "", ""),
        (&[".rate(5ms).limit(2)"], "", "0\n0\n"),
        (&[".rate(1s).limit(1)", "--time", "t"], "{\"t\":0}\n{\"t\":70000}\n{\"t\":200000}\n", "1\n"),
        (&[".limit(1)", "-o", "table"], "{\"a\":1}\n", "a\n1\n"),
    ] {
        let mut child = command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected, "{arguments:?}");
    }
}

#[tokio::test]
async fn a_limit_ends_the_answers_to_an_endless_stream() {
    let query: Query = ".where(_ % 2 = 1).limit(3).sum()".parse().unwrap();
    let answers: Vec<_> = query.over(stream::iter(0..).map(Message::new)).collect().await;
    assert_eq!(Vec::from_iter(answers.into_iter().map(|answer| answer.unwrap().value)), [json!(9)]);
}

#[test]
fn distinct_values_are_counted_for_each_group_and_period() {
    let input = r#"{"t":0,"k":"a","u":7} {"t":1,"k":"a","u":"7"} {"t":2,"k":"a","u":"007"} {"t":3,"k":"b"}
        {"t":1000,"k":"a","u":7}"#;
    check(&[
        (".group-by(k).u.count-distinct(1s)", input, r#"{"a":2,"b":0} {"a":1}"#),
        (".([k u]).count-distinct()", input, "4"),
    ]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_top_messages_are_those_of_a_stable_sort(pairs in vec((0..4, -3..3), 0..40), count in 0..8usize) {
        let records = pairs.iter().enumerate().map(|(id, (a, b))| json!({"id": id, "a": a, "b": b}).to_string());
        let input = String::from_iter(records);
        let mut ids = Vec::from_iter(0..pairs.len());
        ids.sort_by_key(|&id| (Reverse(pairs[id].0), pairs[id].1));
        let expected = Vec::from_iter(ids.iter().take(count).map(usize::to_string)).join(" ");
        prop_assert_eq!(&ask(&format!(".sort(a desc, b).limit({count}).id"), &input), &expected);
        prop_assert_eq!(&ask(&format!(".sort(-a, b asc).id.limit({count})"), &input), &expected);
        if !pairs.is_empty() {
            prop_assert_eq!(ask(".([a b]).count-distinct()", &input), BTreeSet::from_iter(&pairs).len().to_string());
        }
    }
}
