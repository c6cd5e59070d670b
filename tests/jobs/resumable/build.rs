//! What `build()` and `process` refuse, and what a resumable pipeline does when it is called directly.

use std::borrow::Cow;

use pipeline::jobs::{Resumable, sleep, wait_for};
use pipeline::{BuildError, Problem};
use serde::{Deserialize, Serialize};
use tests::assert_has;

use super::*;

struct Connection;

#[derive(Serialize, Deserialize)]
struct Label {
    text: &'static str,
}

#[derive(Serialize, Deserialize)]
struct Borrowed<'a> {
    text: &'a str,
}

type Name = &'static str;

#[step]
fn connect() -> Connection {
    Connection
}

#[step]
fn word() -> &'static str {
    "word"
}

#[step]
fn label() -> Option<Label> {
    Some(Label { text: "label" })
}

#[step]
fn borrowed() -> Result<Borrowed<'static>, Error> {
    Ok(Borrowed { text: "borrowed" })
}

#[step]
fn aliased() -> Vec<Name> {
    vec!["name"]
}

#[step]
fn cow() -> Cow<'static, str> {
    "cow".into()
}

#[step]
fn default<T: Default>() -> Option<T> {
    Some(T::default())
}

#[step]
fn numbers() -> Many<u32> {
    Many(vec![1, 2])
}

fn unsavable_ids(error: &BuildError) -> Vec<&str> {
    let unsavable = error.mistakes().iter().filter(|mistake| matches!(mistake.problem, Problem::Unsavable { .. }));
    unsavable.filter_map(|mistake| mistake.component.as_deref()).collect()
}

#[test]
fn each_step_whose_result_cannot_be_saved_is_named() {
    let builder = || {
        let builder = Pipeline::<()>::builder("work").step(connect).step(word).step(label).step(borrowed).step(aliased);
        builder.step(cow).step(default::<u8>).step(step_fn("closure", |_| Ok(1)))
    };
    builder().build().unwrap();
    let error = builder().resumable().build().unwrap_err();
    assert_eq!(unsavable_ids(&error), ["connect", "word", "label", "borrowed", "aliased", "default", "closure"]);
    assert_has(
        error,
        &["`connect`", "makes a `Connection`, which a resumable run cannot save", ".rerun()", ".saved()"],
    );
}

#[test]
fn marked_steps_and_replacements_are_accepted() {
    let builder = Pipeline::<()>::builder("work").step(connect.rerun()).step(word.rerun()).step(default::<u8>.saved());
    let builder = builder.step(step_fn("closure", |_| Ok(Some(1))).flatten().saved()).step(step_fn("unit", |_| Ok(())));
    let builder = builder.step(cow).replace("cow", step_fn("fake", |_| Ok(Cow::<str>::from("fake"))));
    builder.resumable().build().unwrap();
}

#[test]
fn mistakes_inside_nested_and_recovery_pipelines_are_named() {
    let inner = Pipeline::<()>::builder("inner").step(connect).build().unwrap();
    let recovery = Pipeline::<RunError>::builder("recovery").step(word).build().unwrap();
    let error = Pipeline::<()>::builder("work").step(inner).recover_with(recovery).resumable().build().unwrap_err();
    assert_has(error, &["`inner`", "inside it", "`connect`", "`recovery`", "`word`"]);
}

#[test]
fn ids_that_could_change_or_be_confused_are_refused() {
    let refusal = |builder: pipeline::Builder<()>| builder.resumable().build().unwrap_err();
    let work = || Pipeline::<()>::builder("work");
    assert_has(refusal(work().step(cow).step(cow)), &["`cow-2`", "depends on its place", ".with_id("]);
    assert_has(refusal(work().step(cow).removed("cow")), &["`cow`", "declared removed"]);
    assert_has(refusal(work().step(cow).step(numbers.formerly("cow"))), &["`numbers`", "former id `cow`"]);
    assert_has(refusal(work().step(numbers.rerun()).for_each::<u32>()), &["`numbers`", "other objects"]);
    assert_has(refusal(work().sink(sink_fn("mail", |_| Ok(())).rerun())), &["`mail`", "makes a result"]);
    work().step(cow).step(cow.with_id("second")).resumable().build().unwrap();
}

#[tokio::test]
async fn a_handler_that_waits_must_be_resumable() {
    let harness = harness().await;
    let sleeping = Pipeline::<()>::builder("work").step(sleep("nap", HOUR)).build().unwrap();
    assert_has(harness.process("work", sleeping).await.unwrap_err(), &["its step `nap` waits", ".resumable()"]);

    let inner = Pipeline::<()>::builder("inner").step(cow).resumable().build().unwrap();
    let outer = Pipeline::<()>::builder("work").step(inner).build().unwrap();
    assert_has(harness.process("work", outer).await.unwrap_err(), &["the pipeline `inner` inside it is"]);
}

#[tokio::test(start_paused = true)]
async fn called_directly_it_sleeps_is_undone_and_cannot_wait_for_a_signal() {
    let log = Log::default();
    let builder = Pipeline::<()>::builder("work").step(logged(&log, "charge").undo_with(failing(&log, "refund", 0)));
    let pipeline = builder.step(sleep("nap", HOUR)).step(wait_for::<u32>("paid")).resumable().build().unwrap();
    let started = tokio::time::Instant::now();
    let error = pipeline.run(()).await.unwrap_err();
    assert_eq!(started.elapsed().as_secs(), 3600);
    assert_has(error, &["step `paid`", "waits for the signal `paid`, which needs a job"]);
    assert_eq!(log.lines(), ["charge", "refund"]);
}

#[test]
fn objects_that_a_closure_makes_must_be_savable() {
    #[step]
    fn query(#[object] _connection: &Connection) {}

    let builder = Pipeline::<()>::builder("work").index_with(|(): &()| vec![Connection]).step(query);
    assert_has(builder.resumable().build().unwrap_err(), &["`Connection` objects of `index_with` cannot be saved"]);
}
