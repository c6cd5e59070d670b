//! Keys and amounts are what their records say.

use pipeline::jobs::Queue;
use pipeline::records::Value;
use pipeline::stream::aggregation::sum;
use pipeline::stream::plugin::{from_file, from_iter, partition_of, to_file};
use pipeline::stream::{Registry, Trigger, Window, Workflow};
use serde::{Deserialize, Serialize};

use crate::support::*;

/// Makes a workflow that reads `in.csv`, and fires the aggregation of each group at the end.
fn totals(task_keys: &str, aggregation: &str, table: &str) -> Folder {
    let flow = format!(
        r#"
        workflow = [["in", "totals"]]
        catalog = [
            {{ name = "in", type = "input", plugin = "file", path = "in.csv" }},
            {{ name = "totals", type = "function", {task_keys} }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
        ]
        windows = [{{ id = "w", task = "totals", type = "global", aggregation = {aggregation} }}]
        triggers = [{{ window-id = "w", on = "segment", threshold = 1000, refinement = "accumulating", sync = "out" }}]
        "#
    );
    let folder = Folder::new(&flow, "");
    folder.write("in.csv", table);
    folder
}

/// Returns each group with its value, sorted.
fn fired(folder: &Folder) -> String {
    let firings = values(&folder.text("out.jsonl"));
    let mut groups = Vec::from_iter(firings.iter().map(|firing| format!("{}={}", firing["group"], firing["value"])));
    groups.sort();
    groups.join(" ")
}

#[tokio::test]
async fn groups_are_cells_as_written_and_their_sums_are_exact() {
    let table =
        "k,v\n1.1,0.1\n1.10,\"$1,200.50\"\n1.1,0.2\n1.10,($20.00)\n0E0,n/a\n0E0,007\n7,12345678901234567890123\n7,1\n";
    let folder = totals(r#"group-by-key = "k""#, r#"["sum", "v"]"#, table);
    folder.run(&Registry::default()).await.unwrap();
    assert_eq!(fired(&folder), r#""0E0"=7 "1.10"=1180.5 1.1=0.3 7=12345678901234567890124"#);
}

#[tokio::test]
async fn a_window_refuses_mixed_currencies_and_ambiguous_numbers() {
    for aggregation in ["sum", "average", "min", "max"] {
        let folder = totals(r#"group-by-key = "k""#, &format!(r#"["{aggregation}", "v"]"#), "k,v\na,$5\na,9\na,€1\n");
        assert_has(folder.run(&Registry::default()).await.unwrap_err(), &["mixes the currencies $ and €"]);
    }
    let folder = totals(r#"group-by-key = "k""#, r#"["sum", "v"]"#, "k,v\na,\"1,234\"\n");
    assert_has(folder.run(&Registry::default()).await.unwrap_err(), &["more than one way", "decimal"]);
}

#[tokio::test]
async fn only_ids_with_the_same_text_are_duplicates() {
    let table = "id,v\n1.1,1\n1.10,1\n7,1\n007,1\n12345678901234567890123,1\n12345678901234567890124,1\n1.10,1\n";
    let folder = totals(r#"uniqueness-key = "id""#, r#""count""#, table);
    folder.run(&Registry::default()).await.unwrap();
    assert_eq!(fired(&folder), "null=6");
}

#[tokio::test]
async fn a_cell_joins_the_same_id_from_json_as_a_number_or_a_string() {
    let flow = r#"
        workflow = [["in", "pairs"], ["table", "pairs"], ["pairs", "out"]]
        catalog = [
            { name = "in", type = "input", plugin = "file", path = "in.jsonl" },
            { name = "table", type = "input", plugin = "file", path = "in.csv" },
            { name = "pairs", type = "function", join = { by = "id" } },
            { name = "out", type = "output", plugin = "file", path = "out.jsonl" },
        ]"#;
    let json = r#"{"id":7,"a":1} {"id":"8","a":2} {"id":"007","a":3} {"id":12345678901234567890123,"a":4}
                  {"id":"12345678901234567890124","a":5}"#;
    let folder = Folder::new(flow, json);
    folder.write("in.csv", "id,b\n12345678901234567890124,5\n007,3\n12345678901234567890123,4\n8,2\n7,1\n");
    folder.run(&Registry::default()).await.unwrap();
    let pairs = values(&folder.text("out.jsonl"));
    assert!(pairs.len() == 5 && pairs.iter().all(|pair| pair["a"] == pair["b"]), "{pairs:?}");
}

#[tokio::test]
async fn a_checkpoint_keeps_cells_long_numbers_and_currencies() {
    let flow = r#"
        workflow = [["in", "totals"]]
        catalog = [
            { name = "in", type = "input", plugin = "file", path = "in.csv", follow = true },
            { name = "totals", type = "function", group-by-key = "k" },
            { name = "codes", type = "output", plugin = "file", path = "codes.jsonl", query = ".value.map(code = '1.10')" },
            { name = "out", type = "output", plugin = "file", path = "out.jsonl" },
        ]
        windows = [
            { id = "sum", task = "totals", type = "global", aggregation = ["sum", "v"] },
            { id = "all", task = "totals", type = "global", aggregation = "conj" },
        ]
        triggers = [
            { window-id = "sum", on = "segment", threshold = 1, refinement = "accumulating", sync = "out" },
            { window-id = "all", on = "segment", threshold = 1, refinement = "accumulating", sync = "codes" },
        ]"#;
    let (folder, mut table) = (Folder::new(flow, ""), String::from("k;code;v\n"));
    let mut run_with = async |row: &str, firings: usize| {
        table += &format!("12345678901234567890123;{row}\n");
        folder.write("in.csv", &table);
        let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
        let has_fired = || ["out.jsonl", "codes.jsonl"].iter().all(|name| folder.text(name).lines().count() >= firings);
        flow.checkpoints(folder.path("state.db")).run_until(until(has_fired)).await
    };
    run_with("1.10;€1234567890123456.78", 1).await.unwrap();
    run_with("1.1;0.01", 2).await.unwrap();
    assert_has(fired(&folder), &[r#""12345678901234567890123"=1234567890123456.79"#]);
    assert_eq!(folder.lines("codes.jsonl"), "[true] [true,false]");
    assert_has(run_with("1;$1", 3).await.unwrap_err(), &["mixes the currencies € and $"]);
}

#[tokio::test]
async fn a_long_number_goes_to_a_job_and_comes_back() {
    let record = r#"{"id":12345678901234567890123,"p":[1234567890123456.78]}"#;
    let folder = Folder::new("", "");
    let queue = Queue::open(folder.path("jobs.db")).await.unwrap();
    let (saving, reading) = (Workflow::new("saving"), Workflow::new("reading"));
    saving.input("in", from_iter(values(record))).output("out", queue.output("t"));
    saving.run().await.unwrap();
    reading.input("in", queue.input::<Value>("t")).output("out", to_file(folder.path("out.jsonl")));
    reading.run_until(until(|| folder.text("out.jsonl").ends_with('\n'))).await.unwrap();
    assert_eq!(folder.lines("out.jsonl"), record);
}

#[tokio::test]
async fn a_word_beside_a_number_is_reported_by_predicates_and_queries() {
    let condition = r#"flow-conditions = [{ from = "in", to = ["out"], predicate = "status >= 500" }]"#;
    for flow in [
        format!("workflow = [['in', 'out']]\n{condition}{IN_AND_OUT}"),
        format!("workflow = [['in', 'out']]{IN_AND_OUT}query = '.where(status >= 500)'"),
    ] {
        let folder = Folder::new(&flow, r#"{"status":"503"} {"status":"broken"}"#);
        assert_has(folder.run(&Registry::default()).await.unwrap_err(), &["needs a number", "broken"]);
    }
}

#[tokio::test]
async fn a_typed_input_takes_n_a_as_null_where_a_number_is_needed() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Order {
        zip: String,
        paid: bool,
        price: Option<f64>,
        region: Option<String>,
        count: u32,
    }
    let (folder, flow) = (Folder::new("", ""), Workflow::new("orders"));
    folder.write("in.csv", "zip,paid,price,region,count\n12345,true,n/a,NA,01\n");
    flow.input("in", from_file::<Order>(folder.path("in.csv"))).output("out", to_file(folder.path("out.jsonl")));
    flow.run().await.unwrap();
    assert_eq!(folder.lines("out.jsonl"), r#"{"zip":"12345","paid":true,"price":null,"region":"NA","count":1}"#);

    let flow = Workflow::new("orders");
    folder.write("in.csv", "zip,paid,price,region,count\n12345,true,n/a,NA,n/a\n");
    flow.input("in", from_file::<Order>(folder.path("in.csv"))).output("out", to_file(folder.path("out.jsonl")));
    assert_has(flow.run().await.unwrap_err(), &["count", "n/a"]);
}

#[tokio::test]
async fn doubles_add_as_the_decimals_that_they_print_as() {
    let (folder, flow) = (Folder::new("", ""), Workflow::new("sums"));
    let window = flow.input("in", from_iter([0.1, 0.2])).window(Window::global("w"), sum(|amount: &f64| *amount));
    window.trigger(Trigger::segment(2)).output("out", to_file(folder.path("out.jsonl")));
    flow.run().await.unwrap();
    assert_eq!(values(&folder.text("out.jsonl"))[0]["value"].to_string(), "0.3");
}

#[test]
fn a_cell_belongs_in_the_partition_of_what_its_reader_gets() {
    let folder = Folder::new("", "");
    folder.write("in.csv", "k,v\n1.10,1\n007,1\n7,1\nnorth,1\n");
    for record in pipeline::records::Reader::open(folder.path("in.csv"), Default::default()).unwrap() {
        let key = record.unwrap().value["k"].clone();
        assert_eq!(partition_of(&key, 1 << 20), partition_of(&values(&key.to_string())[0], 1 << 20), "{key}");
    }
}

#[tokio::test]
async fn an_amount_in_another_currency_goes_to_the_dead_letters() {
    let folder = totals(r#"query = ".select(v: v.scale(100))""#, r#"["sum", "v"]"#, "k,v\na,$5\na,$2\na,€7\na,$1\n");
    let dead = r#"catalog = [{ name = "dead", type = "output", plugin = "file", path = "dead.jsonl" },"#;
    let flow = folder.text("flow.toml").replace("catalog = [", &format!("dead-letter = \"dead\"\n{dead}"));
    folder.write("flow.toml", &flow);
    folder.run(&Registry::default()).await.unwrap();
    assert_eq!(fired(&folder), "null=800");
    assert_has(folder.text("dead.jsonl"), &["mixes the currencies $ and €", "700"]);
}
