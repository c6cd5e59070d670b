//! Jobs: quick emails, and reports that take a while.

use std::time::Duration;

use pipeline::jobs::{Backoff, Job, JobError, Priority, Queue, Worker};
use serde_json::{Value, json};

use crate::{one_in, pause};

async fn email(data: Value, job: Job) -> Result<&'static str, pipeline::Error> {
    job.log(format!("connecting for {}", data["to"]));
    pause(100, 900).await;
    if one_in(6) { Err("the mail server is busy".into()) } else { Ok("sent") }
}

async fn report(_: Value, job: Job) -> Result<Value, pipeline::Error> {
    for page in 1..=20 {
        pause(200, 700).await;
        job.log(format!("page {page} is done"));
        job.progress(page, 20);
    }
    Ok(json!({"pages": 20}))
}

pub async fn work(queue: &Queue) -> Result<[Worker; 2], JobError> {
    Ok([queue.process_fn("email", 4, email).await?, queue.process_fn("report", 2, report).await?])
}

pub async fn traffic(queue: Queue) -> Result<(), JobError> {
    for number in 0.. {
        let job = match number % 25 {
            0 => queue.job("report", &json!({"month": number / 25 % 12 + 1})).priority(Priority::Low),
            _ => queue.job("email", &json!({"to": format!("customer{number}@example.com"), "template": "welcome"})),
        };
        job.attempts(2).backoff(Backoff::fixed(Duration::from_secs(3))).save().await?;
        pause(50, 400).await;
    }
    Ok(())
}
