//! Random resumable pipelines. Their results depend only on their seed, and each of their calls is reported.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use pipeline::jobs::{Child, Job, JobError, Queue, Resumable, Saved, StepStatus, sleep, wait_for, wait_for_child};
use pipeline::prelude::*;
use pipeline::{Builder, Error};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Takes a line for each call: `do JOB ID UID`, `undo JOB ID UID` with the step's uid, or `AGAIN JOB ID` if the call
/// had been recorded.
pub type Reporter = Arc<dyn Fn(String) + Send + Sync>;

/// The result of most steps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Number {
    value: u64,
    uid: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item(u64);

/// A result that cannot be saved.
struct Scratch(u64);

fn mix(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() % 1_000_000
}

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    Never,
    OnFirstAttempt,
    /// The call fails for good if its value is a multiple of this.
    Multiples(u64),
}

/// What every component does: it reports its call, and may fail.
#[derive(Clone)]
struct Effect {
    reporter: Reporter,
    failure: Failure,
}

impl Effect {
    async fn make(&self, job: &Job, tag: &ComponentTag, seen: impl Hash) -> Result<Number, Error> {
        let (id, uid, value) = (tag.id(), tag.uid(), mix((tag.id(), seen)));
        let is_recorded = job.queue().steps(job.id()).await?.iter().any(|step| {
            let is_same_call =
                step.objects.is_empty() || step.result.as_ref().is_some_and(|json| json.get().contains(uid));
            step.id.rsplit('/').next() == Some(id) && is_same_call && step.status != StepStatus::Failed
        });
        // An attempt that has lost its job may read what the next attempt has recorded.
        if is_recorded && job.log("again").await.is_ok() {
            (self.reporter)(format!("AGAIN {} {id}", job.id()));
        }
        match self.failure {
            Failure::OnFirstAttempt if job.attempt() == 1 => Err("the first attempt fails".into()),
            Failure::Multiples(factor) if value.is_multiple_of(factor) => Err(Error::permanent("it is refused")),
            _ => {
                (self.reporter)(format!("do {} {id} {uid}", job.id()));
                Ok(Number { value, uid: uid.to_owned() })
            }
        }
    }
}

/// A step that takes all earlier results.
struct Summing(Effect);

#[step]
impl Summing {
    async fn run(&self, #[current] earlier: All<'_, Number>, job: &Job, tag: &ComponentTag) -> Result<Number, Error> {
        self.0.make(job, tag, earlier.map(|number| number.value).collect::<Vec<_>>()).await
    }
}

/// A step that takes no result, and so overlaps others in a group.
struct Independent(Effect);

#[step]
impl Independent {
    async fn run(&self, #[input] input: &Item, job: &Job, tag: &ComponentTag) -> Result<Option<Number>, Error> {
        Ok(Some(self.0.make(job, tag, input.0).await?).filter(|number| number.value % 4 > 0))
    }
}

struct PerItem(Effect);

#[step]
impl PerItem {
    async fn run(&self, #[object] item: &Item, job: &Job, tag: &ComponentTag) -> Result<Number, Error> {
        self.0.make(job, tag, item.0).await
    }
}

struct Batched(Effect);

#[step]
impl Batched {
    async fn run(
        &self,
        #[object] items: Batch<'_, Item>,
        jobs: Batch<'_, Job>,
        tags: Batch<'_, ComponentTag>,
    ) -> Vec<Result<Number, Error>> {
        let mut numbers = Vec::new();
        for ((item, job), tag) in items.iter().zip(jobs.iter()).zip(tags.iter()) {
            numbers.push(self.0.make(job, tag, item.0).await);
        }
        numbers
    }
}

struct FromScratch(Effect);

#[step]
impl FromScratch {
    async fn run(&self, #[current] scratch: &Scratch, job: &Job, tag: &ComponentTag) -> Result<Number, Error> {
        self.0.make(job, tag, scratch.0).await
    }
}

struct Notify(Effect);

#[sink]
impl Notify {
    async fn run(&self, job: &Job, tag: &ComponentTag) -> Result<(), Error> {
        self.0.make(job, tag, ()).await.map(drop)
    }
}

struct TakeBack(Reporter);

#[sink]
impl TakeBack {
    fn run(&self, #[current] number: &Number, job: &Job, tag: &ComponentTag) {
        (self.0)(format!("undo {} {} {}", job.id(), tag.id().trim_start_matches("undo-"), number.uid));
    }
}

#[initializer]
fn list_items(#[input] input: &Item) -> Vec<Item> {
    (0..3).map(|number| Item(input.0 + number)).collect()
}

#[step]
fn make_items(#[current] earlier: All<'_, Number>) -> Many<Item> {
    (0..3).map(|number| Item(earlier.len() as u64 + number)).collect()
}

#[step]
fn scratch(#[current] earlier: All<'_, Number>) -> Scratch {
    Scratch(earlier.map(|number| number.value).sum())
}

#[step]
fn describe_child(#[input] input: &Item, job: &Job) -> Result<Child<Number>, JobError> {
    job.queue().job(CHILD_TYPE, input).into_child()
}

#[step]
fn total(#[current] numbers: All<'_, Number>) -> Vec<u64> {
    numbers.map(|number| number.value).collect()
}

/// The type of the jobs that random pipelines start as children.
pub const CHILD_TYPE: &str = "child";

/// Returns the handler for those children.
pub fn child_pipeline(reporter: Reporter) -> Pipeline<Item, Number> {
    let step = Summing(Effect { reporter, failure: Failure::Never });
    Pipeline::builder("child").step(step).returning::<Number>().resumable().build().unwrap()
}

/// Makes the choices for one pipeline.
struct Generator {
    seed: u64,
    draws: u64,
    reporter: Reporter,
}

/// Adds a step with a new id and an undo.
macro_rules! undoable {
    ($generator:ident, $step:expr) => {{
        let (step, id) = ($step, $generator.id());
        let undo = TakeBack($generator.reporter.clone()).with_id(format!("undo-{id}"));
        step.with_id(id).undo_with(undo)
    }};
}

impl Generator {
    fn below(&mut self, bound: u64) -> u64 {
        self.draws += 1;
        mix((self.seed, self.draws)) % bound
    }

    fn id(&mut self) -> String {
        self.draws += 1;
        format!("s{}", self.draws)
    }

    fn effect(&self, failure: Failure) -> Effect {
        Effect { reporter: self.reporter.clone(), failure }
    }

    /// Returns an effect that succeeds in the end.
    fn reliable(&mut self) -> Effect {
        let failure = if self.below(5) == 0 { Failure::OnFirstAttempt } else { Failure::Never };
        self.effect(failure)
    }

    fn add_step(&mut self, builder: Builder<Item>, depth: u32) -> Builder<Item> {
        let fallback = |_| Ok(Number { value: 7, uid: String::new() });
        let sleep_time = Duration::from_millis(20);
        match self.below(12) {
            0 => builder.step(Summing(self.reliable()).with_id(self.id())).step(
                undoable!(self, Summing(self.reliable())).when_result(|number: &Number| number.value.is_multiple_of(2)),
            ),
            1 => builder.step(undoable!(self, Summing(self.effect(Failure::Multiples(1)))).on_error(fallback)),
            2 => {
                let strategy =
                    [Strategy::Skip, Strategy::Skip, Strategy::Stop, Strategy::Abort][self.below(4) as usize];
                let evaluator =
                    move |number: &Number| if number.value.is_multiple_of(3) { strategy } else { Strategy::Continue };
                builder.step(undoable!(self, Summing(self.reliable())).evaluate(evaluator))
            }
            3 => builder.step(scratch.with_id(self.id()).rerun()).step(undoable!(self, FromScratch(self.reliable()))),
            4 => builder.concurrently(|group| {
                let group = group.step(undoable!(self, Independent(self.reliable())));
                let group =
                    group.step(sleep(self.id(), sleep_time)).step(Independent(self.reliable()).with_id(self.id()));
                group.step(undoable!(self, Summing(self.reliable())))
            }),
            5 => builder.step(Summing(self.reliable()).with_id(self.id())).switch(|switch| {
                let is_even = |number: &Number| number.value.is_multiple_of(2);
                let switch =
                    switch.with_id(self.id()).case(is_even, |arm| arm.step(undoable!(self, Summing(self.reliable()))));
                switch.otherwise(|arm| arm.sink(Notify(self.reliable()).with_id(self.id())))
            }),
            6 => builder.step(wait_for::<Number>("go").with_id(self.id())),
            7 => builder.step(describe_child.with_id(self.id())).step(wait_for_child::<Number>(self.id())),
            8 | 9 if depth < 2 => match self.below(4) {
                0 => builder.step(self.builder(depth + 1, true).build().unwrap().on_error(|_| Ok(()))),
                1 => builder.step(self.builder(depth + 1, true).on_error(|_| Ok(())).build().unwrap()),
                2 => builder.step(self.builder(depth + 1, true).recover_with(self.recovery()).build().unwrap()),
                _ => builder.step(self.builder(depth + 1, false).build().unwrap()),
            },
            _ => builder.step(undoable!(self, Summing(self.reliable()))),
        }
    }

    fn add_object_steps(&mut self, builder: Builder<Item>) -> Builder<Item> {
        let builder = builder.step(undoable!(self, PerItem(self.effect(Failure::Multiples(3)))).discard_on_error());
        match self.below(3) {
            0 => builder.step(undoable!(self, PerItem(self.reliable())).side_by_side(3)),
            1 => builder.step(undoable!(self, Batched(self.reliable()))),
            _ => builder.step(self.builder(2, false).build().unwrap().fed_by_object().side_by_side(2)),
        }
    }

    fn recovery(&mut self) -> Pipeline<RunError> {
        let constant = step_fn(self.id(), |_| Ok(Number { value: 9, uid: String::new() })).saved();
        let recovery = Pipeline::builder(self.id()).step(undoable!(self, Summing(self.effect(Failure::Never))));
        recovery.step(constant).build().unwrap()
    }

    fn builder(&mut self, depth: u32, fails: bool) -> Builder<Item> {
        let mut builder = Pipeline::<Item>::builder(self.id());
        for _ in 0..=self.below(if depth == 0 { 4 } else { 2 }) {
            builder = self.add_step(builder, depth);
        }
        builder = match self.below(if depth == 0 { 5 } else { 12 }) {
            0 => self.add_object_steps(builder.initializer(list_items).index(|items: &Vec<Item>| items)),
            1 => self.add_object_steps(builder.index_with(|input: &Item| vec![Item(input.0), Item(4), Item(5)])),
            2 if depth == 0 => self.add_object_steps(builder.step(make_items).for_each::<Item>()),
            _ => builder,
        };
        if self.below(3) == 0 {
            builder = builder.sink(Notify(self.effect(Failure::Never)).with_id(self.id()).background());
        }
        let last = if fails { self.effect(Failure::Multiples(1)) } else { self.reliable() };
        builder.sink(Notify(last).with_id(self.id()))
    }
}

/// Returns the pipeline for a seed. One in three fails for good.
pub fn random_pipeline(seed: u64, reporter: Reporter) -> Pipeline<Item, Vec<u64>> {
    let mut generator = Generator { seed, draws: 0, reporter };
    let builder = generator.builder(0, seed % 3 == 2);
    builder.step(total.pinned()).resumable().build().unwrap().returning()
}

/// Saves a job for a random pipeline, and sends it the signal that its waits take.
pub async fn save_job(queue: &Queue, job_type: &str) -> Job {
    queue.pause(job_type).await.unwrap();
    let job = queue.job(job_type, &Item(1)).attempts(2).save().await.unwrap();
    queue.signal(job.id(), "go", &Number { value: 5, uid: String::new() }).await.unwrap();
    queue.resume(job_type).await.unwrap();
    job
}

/// Describes all that must not depend on crashes: how the job has ended, its steps, and the effects that still stand.
pub async fn ending(job: &Job, reports: &[String]) -> Value {
    let record = job.record().await.unwrap();
    let mut steps = BTreeMap::new();
    for step in job.queue().steps(job.id()).await.unwrap() {
        let result: Value = step.result.map_or(Value::Null, |json| serde_json::from_str(json.get()).unwrap());
        steps.insert(format!("{} {:?}", step.id, step.objects), json!([step.status, result["value"]]));
    }
    // Like a provider, this takes calls with the same uid as one.
    let mut effects = BTreeMap::<&str, (BTreeSet<&str>, BTreeSet<&str>)>::new();
    for line in reports {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["AGAIN", ..] => panic!("a recorded call was made again: {line}"),
            [_, id, ..] if id != job.id().to_string() => {}
            ["do", _, step, uid] => drop(effects.entry(step).or_default().0.insert(uid)),
            ["undo", _, step, uid] => drop(effects.entry(step).or_default().1.insert(uid)),
            _ => panic!("{line}"),
        }
    }
    let counts = effects.iter().map(|(step, (done, undone))| (step, [done.len(), done.difference(undone).count()]));
    let effects: BTreeMap<_, _> = counts.collect();
    json!({ "state": record.state, "result": record.result, "error": record.error, "steps": steps, "effects": effects })
}
