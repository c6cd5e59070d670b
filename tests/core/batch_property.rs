//! Random mixes of callers, failures and panics, in which every member must get its own answer exactly once.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use pipeline::prelude::*;
use proptest::prelude::{Strategy as Generator, prop, proptest};

use crate::support::*;

/// What the batched function does because of one member.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Effect {
    Succeed,
    FailMember,
    FailBatch,
    Panic,
    Miscount,
}

#[derive(Debug, Clone, Copy)]
struct Caller {
    id: u32,
    key: u8,
    effect: Effect,
    arrives_at: u64,
    leaves_after: Option<u64>,
}

/// The members of each call of the function, and the ids that the later step and the undo were given.
#[derive(Default)]
struct Record {
    batches: Vec<Vec<Caller>>,
    /// The ids of the members of the calls that were not cancelled.
    finished: Vec<u32>,
    delivered: Vec<u32>,
    undone: Vec<u32>,
}

type SharedRecord = Arc<Mutex<Record>>;

/// Returns the first effect that concerns the whole batch.
fn batch_effect(batch: &[Caller]) -> Option<(Effect, u32)> {
    let spoiler = batch.iter().find(|caller| !matches!(caller.effect, Effect::Succeed | Effect::FailMember))?;
    Some((spoiler.effect, spoiler.id))
}

#[step]
async fn serve(
    #[input] callers: Batch<'_, Caller>,
    #[state] record: &SharedRecord,
) -> Result<Vec<Result<Score, Boom>>, Boom> {
    let batch = Vec::from_iter(callers.into_iter().copied());
    record.lock().unwrap().batches.push(batch.clone());
    pause(u64::from(batch[0].id % 7)).await;
    record.lock().unwrap().finished.extend(batch.iter().map(|caller| caller.id));
    let answer =
        |caller: &Caller| if caller.effect == Effect::Succeed { Ok(Score(caller.id)) } else { Err(Boom(caller.id)) };
    match batch_effect(&batch) {
        None => Ok(batch.iter().map(answer).collect()),
        Some((Effect::Panic, _)) => panic_quietly("oops"),
        Some((Effect::Miscount, _)) => Ok(batch[1..].iter().map(answer).collect()),
        Some((_, id)) => Err(Boom(id)),
    }
}

#[step]
fn deliver(#[input] caller: &Caller, #[current] score: &Score, #[state] record: &SharedRecord) {
    assert_eq!(caller.id, score.0);
    record.lock().unwrap().delivered.push(score.0);
}

#[sink]
fn take_back(#[current] score: &Score, #[state] record: &SharedRecord) {
    record.lock().unwrap().undone.push(score.0);
}

fn callers() -> impl Generator<Value = Vec<Caller>> {
    let mut effects = vec![Effect::Succeed; 15];
    effects.extend([Effect::FailMember, Effect::FailMember, Effect::FailBatch, Effect::Panic, Effect::Miscount]);
    let caller = (0..3_u8, prop::sample::select(effects), 0..25_u64, prop::option::weighted(0.3, 0..12_u64));
    prop::collection::vec(caller, 1..40).prop_map(|drawn| {
        let numbered = (0..).zip(drawn);
        numbered
            .map(|(id, (key, effect, arrives_at, leaves_after))| Caller { id, key, effect, arrives_at, leaves_after })
            .collect()
    })
}

/// Returns what the caller must be told, given the batch that it was in.
fn expected_answer(caller: &Caller, batch: &[Caller]) -> String {
    match batch_effect(batch) {
        None if caller.effect == Effect::Succeed => caller.id.to_string(),
        None => format!("boom {}", caller.id),
        Some((Effect::Panic, _)) => "panicked: oops".to_owned(),
        Some((Effect::Miscount, _)) => {
            Fault::WrongAnswerCount { component: "serve".into(), members: batch.len(), answers: batch.len() - 1 }
                .to_string()
        }
        Some((_, id)) => format!("boom {id}"),
    }
}

async fn check(callers: Vec<Caller>, size: usize, timeout: u64, limit: usize, has_undo: bool) {
    let record = SharedRecord::default();
    let step = serve.batch_size(size).batch_timeout(ms(timeout)).batch_by(|caller: &Caller| caller.key);
    let step = step.wrap(ConcurrencyLimit::new(limit));
    let builder = builder::<Caller>().state(record.clone());
    let builder = if has_undo { builder.step(step.undo_with(take_back)) } else { builder.step(step) };
    let pipeline = &builder.step(deliver).returning::<Score>().build().unwrap();
    let call = |&caller: &Caller| async move {
        pause(caller.arrives_at).await;
        tokio::time::timeout(ms(caller.leaves_after.unwrap_or(10_000)), pipeline.invoke(caller)).await.ok()
    };
    let answers = join_all(callers.iter().map(call)).await;
    pipeline.close().await.unwrap();

    let record = record.lock().unwrap();
    for batch in &record.batches {
        assert!(batch.len() <= size && batch.iter().all(|member| member.key == batch[0].key), "{batch:?}");
    }
    for (caller, answer) in callers.iter().zip(answers) {
        let count = |ids: &[u32]| ids.iter().filter(|&&id| id == caller.id).count();
        let calls = record.batches.iter().flatten().filter(|member| member.id == caller.id).count();
        let batch = record.batches.iter().find(|batch| batch.iter().any(|member| member.id == caller.id));
        let expected = batch.map(|batch| expected_answer(caller, batch));
        let succeeded = usize::from(expected == Some(caller.id.to_string()) && count(&record.finished) == 1);
        let fates = (count(&record.delivered), count(&record.undone));
        if let Some(answer) = answer {
            assert_eq!((calls, Some(summary(vec![answer]))), (1, expected), "{caller:?}");
            assert_eq!(fates, (succeeded, 0), "{caller:?}");
        } else {
            assert!(caller.leaves_after.is_some() && calls <= 1, "{caller:?}");
            assert_eq!(fates, (0, if has_undo { succeeded } else { 0 }), "{caller:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_member_gets_its_own_answer_exactly_once(
        callers in callers(),
        size in 1..7_usize,
        timeout in 0..6_u64,
        limit in 1..4_usize,
        has_undo in proptest::bool::ANY,
    ) {
        paused_runtime().block_on(check(callers, size, timeout, limit, has_undo));
    }
}
