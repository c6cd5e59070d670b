//! Lookup joins and interval joins over partitions.

use pipeline::records::Value;
use pipeline::stream::plugin::{from_redis, partition_of, to_redis};
use pipeline::stream::{IntervalJoin, LookupJoin, Registry, Workflow};
use serde_json::json;

use crate::support::*;

/// Checks a join of two Redis inputs, given the further keys of each input, of the join and of its task.
fn problems(orders: &str, customers: &str, join: &str, task: &str) -> String {
    let redis = r#"type = "input", plugin = "redis", url = "redis://127.0.0.1:1", partitions = 2"#;
    let window = r#"
        windows = [{ id = "w", task = "join", type = "global", aggregation = "count" }]
        triggers = [{ window-id = "w", on = "segment", threshold = 1, refinement = "discarding", sync = "out" }]"#;
    let flow = format!(
        r#"
        workflow = [["orders", "join"], ["customers", "join"], ["join", "out"]]
        catalog = [
            {{ name = "orders", stream = "o", {redis} {orders} }},
            {{ name = "customers", stream = "c", {redis} {customers} }},
            {{ name = "join", type = "function", join = {{ {join} }} {task} }},
            {{ name = "out", type = "output", plugin = "discard" }},
        ]{}"#,
        if task.is_empty() { "" } else { window }
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, flow).unwrap();
    Workflow::load(&file, &Registry::default()).err().map(|mistakes| mistakes.to_string()).unwrap_or_default()
}

#[test]
fn a_join_that_would_miss_matches_or_split_a_group_is_a_mistake() {
    let by = |field| format!(r#", partitioned-by = "{field}""#);
    let group = |field| format!(r#", group-by-key = "{field}""#);
    let lookup = r#"by = "customer", lookup = "customers", lookup-by = "id""#;
    let interval = r#"by = "customer", with = "customers", with-by = "id", time = "t", within = 1"#;
    for join in [lookup, interval] {
        assert_eq!(problems("", "", join, ""), "");
        assert_eq!(problems(&by("customer"), &by("id"), join, &group("customer")), "");
        assert_has(problems("", &by("city"), join, ""), &["`customers` by id", "partitioned by city"]);
        assert_has(problems("", "", join, &group("city")), &["a group would be split"]);
    }
    let two_fields = r#"by = ["shop", "customer"], lookup = "customers", lookup-by = ["shop", "id"]"#;
    assert_eq!(problems(&by("customer"), &by("id"), two_fields, ""), "");
    assert_has(problems(&by("shop"), &by("id"), two_fields, ""), &["different parts of the key"]);
    assert_has(problems("", "", two_fields, ""), &["has to say what it is `partitioned-by`"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn both_joins_work_in_each_partition_and_reject_misplaced_keys() {
    let servers = Servers::one();
    let url = servers.url();
    let flow = || {
        let url = url.clone();
        let flow = Workflow::partitioned("joins", move |flow| {
            let input = |name| flow.input(name, from_redis::<Sale>(&url, name).partitions(3));
            let user = |sale: &Sale| Some(sale.user.clone());
            let with_bonus =
                LookupJoin::new(user, user, |sale, bonus| Sale { cents: sale.cents + bonus.cents, ..sale });
            let side = (user, |sale: &Sale| sale.at);
            let refunded = IntervalJoin::new(side, side, 0, |sale, _| sale.clone()).delay(10_000).drop_unmatched();
            input("sales")
                .lookup_join("with bonus", &input("bonuses"), with_bonus)
                .interval_join("refunded", &input("refunds"), refunded)
                .output("out", to_redis(&url, "out"));
            flow.dead_letters().map("text", |dead| dead.to_string()).output("dead", to_redis(&url, "dead"));
        });
        Running::start(flow.checkpoints(servers.url()))
    };
    // The newest bonus of each user is at the end of a backlog that takes several fetches.
    let bonuses = sales(0..8000);
    servers.sell("bonuses", 3, &bonuses);
    servers.sell("sales", 3, &sales(0..200));
    let running = flow();
    until(|| running.read() == 8200).await;
    running.stop().await;

    servers.sell("refunds", 3, &sales(100..140));
    let wrong_partition = (partition_of(&Value::from("user 0"), 3) + 1) % 3;
    servers.add(&format!("bonuses:{wrong_partition}"), [json!(bonuses[0])]);
    let _running = flow();
    until(|| (servers.entries("out:0").len(), servers.entries("dead:0").len()) == (40, 1)).await;
    let entries = servers.entries("out:0");
    let mut found: Vec<Sale> = entries.iter().map(|entry| serde_json::from_str(&entry["data"]).unwrap()).collect();
    found.sort_by_key(|sale| sale.at);
    let bonus = |sale: &Sale| bonuses.iter().rfind(|bonus| bonus.user == sale.user).unwrap().cents;
    let expected: Vec<_> =
        sales(100..140).into_iter().map(|sale| Sale { cents: sale.cents + bonus(&sale), ..sale }).collect();
    assert_eq!(found, expected);
    assert_has(&servers.entries("dead:0")[0]["data"], &["belongs in partition"]);
}
