//! Ids are not in the order of commits, so nothing may pass over a job whose transaction commits late.

use pipeline::jobs::{EventKind, State};
use pipeline::stream::{Workflow, plugin};
use tokio::sync::mpsc;

use super::*;

with_postgres! {
    workers_and_events_do_not_skip_a_slow_commit,
    a_sequence_runs_in_the_order_in_which_its_jobs_became_visible,
    a_workflows_input_does_not_skip_a_slow_commit,
    a_delay_that_ended_before_the_commit_strands_no_job,
    no_job_is_missed_among_many_overlapping_transactions,
}

async fn workers_and_events_do_not_skip_a_slow_commit() {
    let (postgres, queue) = start().await;
    let mut events = queue.events().await.unwrap();
    let _worker = echo(&queue, 4).await;
    let mut client = begin(&postgres).await;
    let slow = queue.job("work", &7).save_in(&mut client).await.unwrap();
    let mut own_events = slow.events();
    let mut next_complete = async || loop {
        let event = events.next().await.unwrap();
        if event.kind == EventKind::Complete {
            return event.job_id.unwrap();
        }
    };
    save(&queue, 200).await;
    for _ in 0..200 {
        assert!(next_complete().await > slow.id());
    }

    commit(&client).await;
    assert_eq!((next_complete().await, slow.result().await), (slow.id(), Ok(7)));
    assert_eq!(own_events.next().await.unwrap().kind, EventKind::Start);
    assert_eq!(ids(&queue).await, Vec::from_iter(1..=201));
}

async fn a_sequence_runs_in_the_order_in_which_its_jobs_became_visible() {
    let (postgres, queue) = start().await;
    let job = || queue.job("work", &0).sequence("account");
    let mut client = begin(&postgres).await;
    job().save_in(&mut client).await.unwrap();
    job().save_in(&mut client).await.unwrap();
    job().save().await.unwrap();
    job().save().await.unwrap();
    assert_eq!(ids(&queue).await, [3, 4]);
    commit(&client).await;
    job().save().await.unwrap();

    let (_worker, log) = echo(&queue, 8).await;
    assert_eq!(log.reaches(5).await, ["3", "4", "1", "2", "5"]);
}

async fn a_workflows_input_does_not_skip_a_slow_commit() {
    let (postgres, queue) = start().await;
    let folder = tempfile::tempdir().unwrap();
    let spawn_reader = || {
        let (flow, (sender, numbers)) = (Workflow::new("reader"), mpsc::channel(100));
        let flow = flow.checkpoints(folder.path().join("state.db"));
        flow.input("jobs", queue.input::<u32>("work")).output("out", plugin::to_channel(sender));
        (flow.spawn().unwrap(), numbers)
    };
    let (mut slow, mut slower) = (begin(&postgres).await, begin(&postgres).await);
    queue.job("work", &200).save_in(&mut slower).await.unwrap();
    queue.job("work", &100).save_in(&mut slow).await.unwrap();
    let (reader, mut numbers) = spawn_reader();
    save(&queue, 3).await;
    for number in 0..3 {
        assert_eq!(numbers.recv().await, Some(number));
    }
    commit(&slow).await;
    assert_eq!(numbers.recv().await, Some(100));
    reader.close().await.unwrap();

    // This job has the lowest id of all, and appears after a checkpoint.
    commit(&slower).await;
    let (reader, mut numbers) = spawn_reader();
    assert_eq!(numbers.recv().await, Some(200));
    reader.close().await.unwrap();
    assert_eq!((numbers.recv().await, queue.counts().await.unwrap().complete), (None, 5));
}

async fn a_delay_that_ended_before_the_commit_strands_no_job() {
    let (postgres, clock) = (Postgres::start(), pipeline::jobs::ManualClock::new());
    let queue = Queue::open(postgres.url()).clock(&clock).await.unwrap();
    let mut client = begin(&postgres).await;
    let slow = queue.job("work", &0).delay(ms(100)).save_in(&mut client).await.unwrap();
    let later = queue.job("work", &1).delay(ms(1000)).save().await.unwrap();
    clock.advance(ms(3000)).await;
    assert_eq!(later.record().await.unwrap().state, State::Inactive);
    commit(&client).await;
    clock.advance(ms(1000)).await;
    assert_eq!(slow.record().await.unwrap().state, State::Inactive);
}

async fn no_job_is_missed_among_many_overlapping_transactions() {
    let (postgres, queue) = start().await;
    let other_queue = Queue::open(postgres.url()).await.unwrap();
    let workers = [echo(&queue, 4).await, echo(&other_queue, 4).await];
    let produce = async |producer: u64| {
        let (mut client, mut committed) = (connect(&postgres.url()).await, Vec::new());
        for round in 0..40 {
            let mut transaction = client.transaction().await.unwrap();
            let job = queue.job("work", &round).save_in(&mut transaction).await.unwrap();
            pause((round * 7 + producer * 13) % 11 * producer).await;
            if round % 5 != producer {
                transaction.commit().await.unwrap();
                committed.push(job.id());
            }
        }
        committed
    };
    let mut committed = futures_util::future::join_all((0..6).map(produce)).await.concat();
    drained(&queue).await;
    let mut run = Vec::from_iter(workers.iter().flat_map(|(_, log)| log.lines()).map(|id| id.parse::<u64>().unwrap()));
    committed.sort_unstable();
    run.sort_unstable();
    assert_eq!(run, committed);
}
