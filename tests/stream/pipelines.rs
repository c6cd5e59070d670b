//! Typed results, switches, undo and `Spread` in the functions of tasks.

use pipeline::Builder;
use pipeline::prelude::*;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Registry, Workflow};

use crate::support::*;

#[step]
fn in_digits(#[input] number: &u32) -> String {
    number.to_string()
}

#[step]
fn as_many() -> String {
    "many".into()
}

#[step]
fn text_length(#[current] text: &String) -> usize {
    text.len()
}

#[tokio::test]
async fn a_typed_pipeline_sends_its_result_and_not_that_of_its_last_step() {
    let flow = Workflow::new("typed");
    let typed = Pipeline::builder("typed").step(in_digits).step(text_length).returning::<String>().build().unwrap();
    // The closure compiles only because the type of the task's output is inferred.
    let out = collect("out", &flow.input("in", from_iter([7u32, 42])).pipeline(typed).map("bytes", |s| s.into_bytes()));
    flow.run().await.unwrap();
    assert_eq!(out.all(), [b"7".to_vec(), b"42".to_vec()]);
}

fn counting() -> Builder<u32> {
    Pipeline::builder("counting").switch(|switch| {
        switch.case(|number: &u32| *number < 3, |arm| arm.step(in_digits)).otherwise(|arm| arm.step(as_many))
    })
}

#[tokio::test]
async fn a_typed_pipeline_sends_the_result_of_the_arm_that_ran() {
    let flow = Workflow::new("switch");
    let typed = counting().returning::<String>().build().unwrap();
    let out = collect("out", &flow.input("in", from_iter([1u32, 9, 2])).pipeline(typed));
    flow.run().await.unwrap();
    assert_eq!(out.all(), ["1", "many", "2"]);
}

#[tokio::test]
async fn a_workflow_file_can_name_a_typed_pipeline() {
    let task = "[[catalog]]\nname = \"task\"\ntype = \"function\"\nfn = \"counting\"";
    let folder = Folder::new(&format!("workflow = [[\"in\", \"task\"], [\"task\", \"out\"]]{IN_AND_OUT}{task}"), "1 9");
    folder.run(&Registry::default().pipeline(counting().returning::<String>().build().unwrap())).await.unwrap();
    assert_eq!(folder.lines("out.jsonl"), r#""1" "many""#);
}

#[test]
fn an_untyped_pipeline_that_ends_in_a_switch_is_a_mistake() {
    let flow = Workflow::new("untyped");
    flow.input("in", from_iter([1u32])).pipeline::<String>(counting().build().unwrap()).output("out", discard());
    assert_has(flow.check().unwrap_err(), &["ends in a switch", "`.returning::<String>()`"]);
}

#[tokio::test]
async fn a_run_that_a_strategy_ends_without_its_result_fails_its_segment() {
    let flow = Workflow::new("exit");
    let step = in_digits.evaluate(|text| if text == "0" { Strategy::Exit } else { Strategy::Continue });
    let typed = Pipeline::builder("typed").step(step).step(text_length).returning::<usize>().build().unwrap();
    let out = collect("out", &flow.input("in", from_iter([10u32, 0, 100])).pipeline(typed).reject_failures());
    let dead = collect("dead", &flow.dead_letters().map("text", |dead| dead.to_string()));
    flow.run().await.unwrap();
    assert_eq!((out.all(), dead.all().len()), (vec![2, 3], 1));
    assert_has(&dead.all()[0], &["segment 2 of in", "`Strategy::Exit`", "no `usize` to return"]);
}

struct Hold(u32);

#[step]
fn place_hold(#[input] number: &u32, #[state] log: &Log<String>) -> Hold {
    log.push(format!("hold {number}"));
    Hold(*number)
}

#[sink]
async fn lift_hold(#[current] hold: &Hold, #[state] log: &Log<String>) {
    tokio::time::sleep(ms(10)).await;
    log.push(format!("lift {}", hold.0));
}

#[step]
fn ship_odd(#[current] hold: &Hold) -> Result<u32, &'static str> {
    if hold.0.is_multiple_of(2) { Err("even") } else { Ok(hold.0) }
}

#[tokio::test(start_paused = true)]
async fn each_failed_run_is_undone_before_its_segment_is_tried_again() {
    let flow = Workflow::new("undo");
    let log = Log::<String>::default();
    let builder = Pipeline::builder("ship").state(log.clone()).step(place_hold.undo_with(lift_hold)).step(ship_odd);
    let ship = builder.returning::<u32>().build().unwrap();
    let out = collect("out", &flow.input("in", from_iter([1u32, 2, 3])).pipeline(ship).requeue(1).batch_size(3));
    flow.dead_letters().output("dead", discard());
    assert_eq!(flow.run().await.unwrap()["ship"].rejected, 1);
    assert_eq!(out.all(), [1, 3]);
    assert_eq!(log.all(), ["hold 1", "hold 2", "lift 2", "hold 3", "hold 2", "lift 2"]);
}

#[step]
fn number_and_text(#[input] number: &u32) -> Spread<(u32, String)> {
    Spread((*number, number.to_string()))
}

#[test]
fn a_step_that_returns_a_spread_cannot_be_a_task() {
    let flow = Workflow::new("spread");
    flow.input("in", from_iter([1u32])).step(number_and_text).output("out", discard());
    assert_has(flow.check().unwrap_err(), &["`number_and_text` returns a `Spread`", "return the plain tuple"]);
}
