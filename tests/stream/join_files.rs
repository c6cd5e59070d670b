//! The keys and times of joins in workflow files.

use pipeline::stream::{Registry, StreamError, Summary};

use crate::support::*;

/// Joins one record with another, and returns the run's result and its output.
async fn join(settings: &str, first: &str, second: &str) -> (Result<Summary, StreamError>, String) {
    let flow = format!(
        r#"
        workflow = [["in", "join"], ["other", "join"], ["join", "out"]]
        catalog = [
            {{ name = "in", type = "input", plugin = "file", path = "in.jsonl" }},
            {{ name = "other", type = "input", plugin = "file", path = "other.jsonl" }},
            {{ name = "join", type = "function", join = {{ {settings} }} }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
        ]
        "#
    );
    let folder = Folder::new(&flow, first);
    folder.write("other.jsonl", second);
    (folder.run(&Registry::default()).await, folder.text("out.jsonl"))
}

#[tokio::test]
async fn a_misspelt_key_is_named_in_a_warning() {
    let (order, customer) = (r#"{"customer":1,"t":5}"#, r#"{"id":1,"t":5}"#);
    let lookup = r#"by = "custmer", lookup = "other", lookup-by = "id", unmatched = "drop""#;
    let (summary, _) = join(lookup, order, customer).await;
    assert_has(summary.unwrap().warnings.join("\n"), &[r#"no field "custmer"; the nearest is "customer""#]);

    let interval = r#"by = "customer", with = "other", with-by = "idd", time = "t", within = 9, unmatched = "drop""#;
    let (summary, _) = join(interval, order, customer).await;
    assert_has(summary.unwrap().warnings.join("\n"), &[r#"no field "idd"; the nearest is "id""#]);
}

#[tokio::test]
async fn a_span_without_a_unit_is_refused_for_times() {
    let settings = r#"by = "k", with = "other", time = "t", within = 60, unmatched = "drop""#;
    let (result, _) =
        join(settings, r#"{"k":1,"t":"2024-07-01T12:00:00Z"}"#, r#"{"k":1,"t":"2024-07-01T12:00:20Z"}"#).await;
    assert_has(result.unwrap_err().to_string(), &["span needs a unit"]);
}

#[tokio::test]
async fn each_side_has_its_own_time_zone() {
    let settings = r#"by = "k", with = "other", time = "t", within = "1m", time-zone = "Europe/Berlin""#;
    let (local, other) = (r#"{"k":1,"t":"2024-07-01 14:00"}"#, r#"{"k":1,"t":"2024-07-01 12:00","v":7}"#);
    let (result, output) = join(&format!(r#"{settings}, with-time-zone = "UTC""#), local, other).await;
    assert_eq!((result.unwrap()["join"].joined, output.contains(r#""v":7"#)), (1, true));
    let (result, _) = join(&format!(r#"{settings}, unmatched = "drop""#), local, other).await;
    assert_eq!(result.unwrap()["join"].joined, 0);
}

/// Totals a field of the orders for each city of their customers, and returns the warnings and the output.
async fn total_by_city(field: &str, orders: &str, customers: &str) -> (Vec<String>, String) {
    let flow = format!(
        r#"
        workflow = [["in", "join"], ["other", "join"]]
        catalog = [
            {{ name = "in", type = "input", plugin = "file", path = "orders.csv" }},
            {{ name = "other", type = "input", plugin = "file", path = "customers.csv" }},
            {{ name = "join", type = "function", group-by-key = "city", join = {{ by = "customer", lookup = "other", lookup-by = "id" }} }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
        ]
        windows = [{{ id = "w", task = "join", type = "global", aggregation = {{ n = "count", total = ["sum", "{field}"] }} }}]
        triggers = [{{ window-id = "w", on = "segment", threshold = 1, refinement = "accumulating", sync = "out" }}]
        "#
    );
    let folder = Folder::new(&flow, "");
    folder.write("orders.csv", orders);
    folder.write("customers.csv", customers);
    (folder.run(&Registry::default()).await.unwrap().warnings, folder.text("out.jsonl"))
}

#[tokio::test]
async fn the_columns_of_both_sides_match_in_any_letter_case() {
    let (warnings, output) = total_by_city("amount", "Customer,AMOUNT\n1,25\n", "ID,City\n1,Oslo\n").await;
    assert_has(output, &[r#""group":"Oslo""#, r#""total":25"#]);
    assert_eq!(warnings, [""; 0]);
}

#[tokio::test]
async fn a_field_that_no_result_has_is_named_in_a_warning() {
    for (rows, when) in [(1, ""), (2000, "so far, ")] {
        let orders = format!("customer,amount\n{}", "1,25\n".repeat(rows));
        let (warnings, _) = total_by_city("amout", &orders, "id,city\n1,Oslo\n").await;
        let expected =
            format!(r#"task `join`: after its join, {when}no record has the field "amout"; the nearest is "amount""#);
        assert_eq!(warnings, [expected]);
    }
}
