//! Producers and workers for tests to kill: `rig ROLE STORE`. Each prints a line for what it has done.
//!
//! The role `produce` saves jobs for ever, and `deliver` makes a durable call that never ends. `resumable` runs
//! random resumable pipelines, and `deadly STORE STEP` one whose step with that number kills the process. Every other
//! role is a worker for the types `work` and `other`. It prints `ID ATTEMPT` as each job starts, and the role says what
//! the handler does next.

use std::env;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use pipeline::jobs::{Backoff, Durable, DurableOptions, Job, Queue, Resumable};
use pipeline::prelude::*;
use tests::random_runs::{CHILD_TYPE, Reporter, child_pipeline, random_pipeline};

const LEASE: Duration = Duration::from_millis(500);

#[sink]
async fn deliver(#[input] order: &str, me: &ComponentTag) {
    println!("{order} {}", me.uid());
    pending().await
}

async fn run_random_pipelines(queue: &Queue) -> Result<(), pipeline::Error> {
    let reporter: Reporter = Arc::new(|line| println!("{line}"));
    let mut workers = vec![queue.process(CHILD_TYPE, 4, child_pipeline(reporter.clone())).lease(LEASE).await?];
    for seed in 0..12 {
        workers.push(
            queue.process(format!("random-{seed}"), 1, random_pipeline(seed, reporter.clone())).lease(LEASE).await?,
        );
    }
    pending().await
}

async fn run_deadly_pipeline(queue: &Queue, deadly_step: u32) -> Result<(), pipeline::Error> {
    let mut builder = Pipeline::<()>::builder("deadly").resumable();
    for number in 0..5 {
        let step = step_fn(number.to_string(), move |_| {
            println!("{number}");
            if number == deadly_step { std::process::exit(1) } else { Ok(()) }
        });
        let undo = sink_fn(format!("undo {number}"), |call| {
            println!("{}", call.id());
            Ok(())
        });
        builder = builder.step(step.undo_with(undo));
    }
    let _worker = queue.process("deadly", 1, builder.build()?).lease(LEASE).await?;
    pending().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), pipeline::Error> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [role, store, rest @ ..] = &arguments[..] else { return Err("usage: rig ROLE STORE".into()) };
    let queue = Queue::open(store).await?;
    let worker_role = match role.as_str() {
        "produce" => {
            for number in 0_u32.. {
                let job = queue.job("work", &number).attempts(2).backoff(Backoff::fixed(Duration::from_millis(5)));
                println!("{}", job.save().await?.id());
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            return Ok(());
        }
        "deliver" => {
            let sink = deliver.durable_with(&queue, DurableOptions::new().lease(LEASE));
            let pipeline = Pipeline::<String>::builder("orders").sink(sink).build()?;
            pipeline.run("order-1".into()).await?;
            pending().await
        }
        "resumable" => return run_random_pipelines(&queue).await,
        "deadly" => return run_deadly_pipeline(&queue, rest[0].parse()?).await,
        "poison-with-hook" => "poison".to_owned(),
        role => role.to_owned(),
    };
    let handle = move |number: u32, job: Job| {
        let role = worker_role.clone();
        async move {
            println!("{} {}", job.id(), job.attempt());
            match role.as_str() {
                "work" => tokio::time::sleep(Duration::from_millis((number % 8).into())).await,
                // The job with the number 0 kills the process, once the others have started too.
                "poison" if number == 0 => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    std::process::exit(1)
                }
                "poison" => tokio::time::sleep(Duration::from_millis(number.into())).await,
                // The job with the number 1 waits for a child, once any other job has been claimed.
                "parent" if number == 1 => {
                    while job.queue().counts().await?.active < 2 {
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                    job.queue().job("work", &2).save().await?.result::<String>().await?;
                }
                "parent" => {}
                "fail" => return Err("it always fails".into()),
                // Deaf to cancellation, as a process that was paused is.
                "block" => std::thread::sleep(Duration::from_millis(number.into())),
                _ => pending().await,
            }
            job.log("finished");
            if role == "work" && number.is_multiple_of(5) { Err("unlucky".into()) } else { Ok(role) }
        }
    };
    // A job that runs alone may keep the others waiting for two leases.
    let other_lease = if role == "parent" { Duration::from_secs(30) } else { LEASE };
    let _other_worker = queue.process_fn("other", 4, handle.clone()).lease(other_lease).await?;
    let mut worker = queue.process_fn("work", 4, handle).lease(LEASE);
    if role == "poison-with-hook" {
        worker = worker.on_final_failure(async |job: Job, error| {
            println!("hook {}: {error}", job.id());
            Ok(())
        });
    }
    let _worker = worker.await?;
    pending().await
}
