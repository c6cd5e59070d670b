//! Indexes the files of a folder, as durable jobs: `cargo run --example documents FOLDER [STORE]`.
//!
//! Kill it at any point and start it again, and it finishes the rest. `pipeline jobs list --store documents.db` shows
//! each job's progress meanwhile.

use std::collections::HashMap;
use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context as _;
use pipeline::jobs::{Backoff, Durable, DurableOptions, Job, JobError, Queue};
use pipeline::prelude::*;
use serde::{Deserialize, Serialize};

/// Short, so that a restart need not wait long for the jobs that were running.
const LEASE: Duration = Duration::from_secs(2);

struct Words(HashMap<String, u64>);

#[derive(Serialize, Deserialize)]
struct Summary {
    words: u64,
    commonest: Vec<String>,
}

/// Where the summaries go.
struct Index(PathBuf);

#[step(blocking)]
fn count(#[input] path: &Path, job: &Job) -> Result<Words, pipeline::Error> {
    let file = File::open(path)?;
    let (size, mut done, mut words) = (file.metadata()?.len(), 0, HashMap::new());
    for line in BufReader::new(file).split(b'\n') {
        let line = String::from_utf8(line?).map_err(|_| pipeline::Error::permanent("it is not UTF-8 text"))?;
        for word in line.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()) {
            *words.entry(word.to_lowercase()).or_default() += 1;
        }
        done += line.len() as u64 + 1;
        job.progress(done, size);
    }
    Ok(Words(words))
}

#[step]
fn summarize(#[current] Words(words): &Words) -> Summary {
    let mut ranked = Vec::from_iter(words);
    ranked.sort_by(|a, b| b.1.cmp(a.1).then(a.0.cmp(b.0)));
    Summary {
        words: words.values().sum(),
        commonest: ranked.iter().take(5).map(|(word, _)| word.to_string()).collect(),
    }
}

/// A durable sink can be called twice, so it writes in a way that is safe to repeat.
#[sink]
fn publish(#[input] path: &Path, #[current] summary: &Summary, #[state] index: &Index) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    fs::write(index.0.join(format!("{name}.json")), serde_json::to_string(summary)?)?;
    println!("indexed {name}: {} words", summary.words);
    Ok(())
}

/// One job for each version of each file. The key makes it harmless to do this again after a restart.
async fn enqueue(queue: &Queue, folder: &Path) -> anyhow::Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_file() {
            let modified = path.metadata()?.modified()?.duration_since(UNIX_EPOCH)?;
            let job = queue.job("document", &path).idempotency_key(format!("{path:?} {modified:?}"));
            jobs.push(job.attempts(3).backoff(Backoff::exponential(Duration::from_millis(200))));
        }
    }
    Ok(queue.save_all(jobs).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let folder = env::args().nth(1).context("usage: documents FOLDER [STORE]")?;
    let folder = fs::canonicalize(&folder).with_context(|| format!("cannot read {folder}"))?;
    let queue = Queue::open(env::args().nth(2).unwrap_or("documents.db".into())).await?;
    let index = PathBuf::from("documents-index");
    fs::create_dir_all(&index)?;
    let jobs = enqueue(&queue, &folder).await?;

    let pipeline = Pipeline::<PathBuf>::builder("documents")
        .state(Index(index.clone()))
        .step(count)
        .step(summarize)
        .sink(publish.durable_with(&queue, DurableOptions::new().lease(LEASE)))
        .build()?;
    let worker = queue.process("document", 4, pipeline).lease(LEASE).await?;

    let mut failed = 0;
    for job in &jobs {
        match job.result().await {
            Ok(()) => {}
            Err(JobError::Failed { error, .. }) => {
                eprintln!("{}: {error}", job.record().await?.data::<String>()?);
                failed += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    while queue.counts_of("documents/publish").await?.unfinished() > 0 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    worker.close().await?;

    println!("{} documents are in {}, and {failed} failed", jobs.len() - failed, index.display());
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
