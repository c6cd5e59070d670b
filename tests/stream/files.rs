//! What workflow files can name and say.

use pipeline::Error;
use pipeline::prelude::*;
use pipeline::records::Value;
use pipeline::stream::aggregation::fold;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Lifecycle, Registry};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Serialize, Deserialize)]
struct Order {
    item: String,
    cents: u32,
}

#[step]
async fn taxed(#[input] order: &Order) -> Result<Order, String> {
    if order.cents == 0 {
        Err("it is free".into())
    } else {
        Ok(Order { item: order.item.clone(), cents: order.cents * 2 })
    }
}

#[step]
fn dearer_than(
    #[input] order: &Order,
    #[context("least")] least: &Value,
    #[context("segment")] before: &Value,
) -> bool {
    order.cents > least.to().unwrap() && before["item"].is_true()
}

#[step]
fn apology(#[input] order: &Value, #[context("error")] error: &Error) -> String {
    format!("{}: {error}", order["item"].text())
}

#[step]
fn initial(#[input] order: &Order) -> Option<char> {
    order.item.chars().next()
}

#[sink]
fn keep(#[input] value: &Value, #[state] log: &Log<String>) {
    log.push(value.to_string());
}

const ORDERS: &str = r#"{"item":"tea","cents":5} {"item":"tap","cents":0} {"item":"jam","cents":50} {"item":7}"#;

#[tokio::test]
async fn annotated_steps_serve_as_functions_predicates_and_transforms() {
    let flow = r#"
        workflow = [["in", "tax"], ["tax", "out"], ["tax", "dead"]]
        catalog = [
            { name = "in", type = "input", plugin = "file", path = "in.jsonl" },
            { name = "tax", type = "function", fn = "taxed" },
            { name = "out", type = "output", plugin = "file", path = "out.jsonl" },
            { name = "dead", type = "output", plugin = "file", path = "dead.jsonl" },
        ]
        flow-conditions = [
            { from = "tax", to = ["out"], predicate = ["or", ["dearer_than", "least"], ["not", "item != 'tea'"]], least = 99, exclude-keys = ["item"] },
            { from = "tax", to = ["dead"], predicate = "error contains 'free'", thrown-exception = true, short-circuit = true, post-transform = "apology" },
            { from = "tax", to = ["dead"], predicate = true, thrown-exception = true, short-circuit = true },
        ]
    "#;
    let folder = Folder::new(flow, ORDERS);
    folder.run(&Registry::default()).await.unwrap();
    assert_eq!(folder.lines("out.jsonl"), r#"{"cents":10} {"cents":100}"#);
    assert_has(
        folder.lines("dead.jsonl"),
        &[r#""tap: it is free" {"error":"it is no `Order`: item: invalid type"#, r#""segment":{"item":7}}"#],
    );
}

struct Prefix(&'static str);

#[step]
impl Prefix {
    fn prefixed(&self, #[input] order: &Order, #[context("suffix")] suffix: &str) -> Order {
        Order { item: format!("{}{}{suffix}", self.0, order.item), cents: order.cents }
    }
}

struct Suffix;

impl Lifecycle for Suffix {
    async fn before_task_start(&self, context: &mut Context) -> Result<(), Error> {
        context.insert("suffix", "!");
        Ok(())
    }
}

#[tokio::test]
async fn what_main_registers_is_found_by_name() {
    let flow = r#"
        workflow = [["in", "prefix"], ["prefix", "tax"], ["tax", "batches"], ["batches", "out"]]
        catalog = [
            { name = "in", type = "input", plugin = "menu", items = ["tea", "jam", "toast"], query = ".select(item: _, cents: 1)" },
            { name = "prefix", type = "function", fn = "prefix", group-by-fn = "initial" },
            { name = "tax", type = "function", fn = "taxing" },
            { name = "batches", type = "function", fn = "keep", bulk = true, batch-size = 2 },
            { name = "out", type = "output", plugin = "discard" },
        ]
        lifecycles = [{ name = "suffix", task = "all", calls = "suffix" }]
        windows = [{ id = "w", task = "prefix", type = "global", aggregation = ["joined", "item"], init = ">" }]
        triggers = [{ window-id = "w", on = "punctuation", pred = "item = 'a jam!'", refinement = "discarding", sync = "keep" }]
    "#;
    let log = Log::<String>::default();
    let registry = Registry::default()
        .state(log.clone())
        .component(Prefix("a ").with_id("prefix"))
        .pipeline::<Order>(Pipeline::<Order>::builder("taxing").step(taxed).build().unwrap())
        .lifecycle("suffix", Suffix)
        .input("menu", |settings| settings.required::<Vec<Value>>("items").map(from_iter))
        .aggregation("joined", |arguments| {
            let field = arguments.field.ok_or("no field")?.to_owned();
            Ok(fold(arguments.init.ok_or("no init")?.text().into_owned(), move |text: &mut String, segment: &Value| {
                *text += &segment[&*field].text()
            }))
        });
    Folder::new(flow, "").run(&registry).await.unwrap();
    let mut log = log.all();
    log.sort();
    let expected = [
        r#"[{"item":"a tea!","cents":2},{"item":"a jam!","cents":2}]"#,
        r#"[{"item":"a toast!","cents":2}]"#,
        r#"{"window":"w","group":"j","lower":null,"upper":null,"value":">a jam!"}"#,
        r#"{"window":"w","group":"t","lower":null,"upper":null,"value":">a tea!a toast!"}"#,
    ];
    assert_eq!(log, expected);
}

#[tokio::test]
async fn a_join_merges_two_inputs_and_dead_letters_say_what_where_and_why() {
    let tasks = r#"
        [[catalog]]
        name = "prices"
        type = "input"
        plugin = "file"
        path = "prices.csv"

        [[catalog]]
        name = "join"
        type = "function"
        join = { by = "item" }
    "#;
    let edges = r#"workflow = [["in", "join"], ["prices", "join"], ["join", "out"]]"#;
    let folder = Folder::new(
        &format!("{edges}\ndead-letter = 'dead'{IN_AND_OUT}{DEAD}{tasks}"),
        r#"{"item":"tea","cents":5,"n":1} {"n":2} {"item":"jam"}"#,
    );
    folder.write("prices.csv", "item;cents\ntea;6,5\nbroken\n");
    let summary = folder.run(&Registry::default()).await.unwrap();
    assert_eq!(folder.lines("out.jsonl"), r#"{"item":"tea","cents":6.5,"n":1}"#);
    let dead = values(&folder.text("dead.jsonl"));
    let brief = dead.iter().map(|dead| format!("{} {} {}", dead["task"], dead["at"]["line"], dead["segment"]));
    assert_eq!(
        Vec::from_iter(brief),
        [r#""join" 2 {"n":2}"#, r#""prices" 3 "broken""#, r#""join" null {"item":"jam"}"#]
    );
    assert_has(summary.to_string(), &["2 read, 1 unreadable", "4 received, 1 pairs joined, 2 rejected, 1 emitted"]);
}

#[tokio::test]
async fn fields_match_a_tables_columns_and_missing_ones_and_doubtful_times_are_reported() {
    let flow = |window: &str| {
        let tables = "[[triggers]]\nwindow-id = 'w'\non = 'watermark'\nrefinement = 'discarding'\nsync = 'out'\n[[windows]]\nid = 'w'\ntask = 'in'\ntype = 'fixed'\nrange = '1d'\nwindow-key = 'day'";
        let folder = Folder::new(&format!("{}{tables}\n{window}", IN_AND_OUT.replace("in.jsonl", "in.csv")), "");
        folder.write("in.csv", &format!("Report\n\nDay,Cost,Note\n{}", "02/01/1970,2,x\n".repeat(20_000)));
        folder
    };
    let error = flow("aggregation = 'count'").run(&Registry::default()).await.unwrap_err().to_string();
    assert_has(error, &["line 4 of", "in.csv", "field \"day\"", "`time-format`", "dead-letter"]);
    let folder = flow("aggregation = ['sum', 'cost']\ntime-format = '%d/%m/%Y'");
    folder.run(&Registry::default()).await.unwrap();
    assert_eq!(
        folder.lines("out.jsonl"),
        r#"{"window":"w","group":null,"lower":86400000,"upper":172800000,"value":40000}"#
    );
    let summary =
        flow("aggregation = ['sum', 'cots']\ntime-format = '%d/%m/%Y'").run(&Registry::default()).await.unwrap();
    assert_has(
        summary.warnings.concat(),
        &["line 3 is taken as the header", "no record has the field \"cots\"; the nearest is \"Cost\""],
    );
}

#[tokio::test]
async fn an_input_reads_all_that_later_tasks_can_see() {
    for (query, last) in
        [(".where(a > 0)", r#"{"a":1,"b":2,"c":3}"#), (".select(b)", r#"{"b":2}"#), (".dissoc(a)", r#"{"b":2,"c":3}"#)]
    {
        let flow = format!(
            "workflow = [['in', 'task'], ['task', 'out']]{IN_AND_OUT}[[catalog]]\nname = 'task'\ntype = 'function'\nquery = '{query}'"
        );
        let folder = Folder::new(&flow, &r#"{"a":1,"b":2,"c":3}"#.repeat(10_000));
        folder.run(&Registry::default()).await.unwrap();
        assert_eq!(folder.text("out.jsonl").lines().last(), Some(last));
    }
}

#[tokio::test]
async fn the_jobs_plugin_saves_each_segment_as_a_job() {
    let flow = IN_AND_OUT
        .replace("plugin = \"file\"\npath = \"out.jsonl\"", "plugin = 'jobs'\njob-type = 'order'\nstore = 'jobs.db'");
    let folder = Folder::new(&format!("workflow = [['in', 'out']]{flow}"), ORDERS);
    folder.run(&Registry::default().with_jobs()).await.unwrap();
    let queue = pipeline::jobs::Queue::open(folder.path("jobs.db")).await.unwrap();
    assert_eq!(queue.counts().await.unwrap().unfinished(), 4);
}
