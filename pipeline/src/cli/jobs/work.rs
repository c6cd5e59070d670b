//! `pipeline jobs work`: runs a program for each job, with the data on its stdin and the result on its stdout.

use std::ffi::OsString;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use futures_util::future::join3;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::launcher::CommandLauncher;
use crate::Error;
use crate::cli::console::json_on_one_line;
use crate::jobs::{Job, Queue, limits};
use crate::records::parse_duration;
use crate::signal::first_signal;

pub(super) const EXAMPLES: &str = "\
The command is started without a shell. It gets the job's data as one JSON line on stdin, and PIPELINE_JOB_ID and
PIPELINE_JOB_ATTEMPT in its environment. Exit status 0 completes the job, with stdout as its result: as JSON if it is
that, and otherwise as text. Each line of stderr goes to the job's log. If the worker is killed, so are its commands.

Examples:
  pipeline jobs work email --concurrency 4 -- ./send-email --verbose
  pipeline jobs work shout -- sh -c 'tr a-z A-Z'";

/// How long the pipes of a command that has ended are still read.
const PIPE_DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(super) struct WorkArgs {
    #[arg(value_name = "TYPE")]
    job_type: String,
    /// How many jobs to run at a time
    #[arg(long, default_value_t = 1, value_name = "N")]
    concurrency: usize,
    /// How long after this worker dies its jobs go to another
    #[arg(long, value_parser = parse_duration, default_value = "30s", value_name = "DURATION")]
    lease: Duration,
    /// How long to wait for running jobs when interrupted; the rest go back to the queue
    #[arg(long, value_parser = parse_duration, default_value = "15s", value_name = "DURATION")]
    close_timeout: Duration,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Runs a worker until a signal asks it to stop or it stops by itself, and then closes it.
pub(super) async fn run(queue: &Queue, arguments: WorkArgs) -> Result<(), Error> {
    let WorkArgs { job_type, concurrency, lease, close_timeout, command } = arguments;
    // Without this check, a mistyped program would fail every job in the queue.
    which::which(&command[0]).map_err(|_| format!("there is no program {:?} to run", command[0]))?;
    // A second Ctrl-C does not end the worker, which still has to give its jobs back.
    let stop = first_signal()?;
    let launcher = Arc::new(CommandLauncher::new(command));
    let worker = queue.process_fn(job_type, concurrency, move |data, job| execute(launcher.clone(), data, job));
    let mut worker = worker.lease(lease).close_timeout(close_timeout).await?;
    tokio::select! {
        _ = stop => {}
        () = worker.stopped() => {}
    }
    Ok(worker.close().await?)
}

/// Runs the command for one job, and returns the job's result.
async fn execute(
    launcher: Arc<CommandLauncher>,
    data: Box<RawValue>,
    job: Job,
) -> Result<Option<Box<RawValue>>, Error> {
    let mut running = launcher.start(&job).await;
    let child = &mut running.child;

    let (Some(mut stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err("the command has no pipes".into());
    };
    let mut output = Vec::new();
    let mut last_line = None;
    let status = {
        let write_data = async move {
            // A command need not read its input, so a failed write is no error.
            let _ = stdin.write_all((json_on_one_line(data.get()) + "\n").as_bytes()).await;
        };
        let mut pipes =
            pin!(join3(write_data, read_result(stdout, &mut output), log_lines(stderr, &job, &mut last_line)));
        tokio::select! {
            biased;
            ((), stdout_result, stderr_result) = &mut pipes => {
                let status = child.wait().await;
                stdout_result?;
                stderr_result?;
                status?
            }
            status = child.wait() => {
                // A process that the command left running may hold the pipes open forever.
                if let Ok(((), stdout_result, _)) = timeout(PIPE_DRAIN_TIMEOUT, pipes).await {
                    stdout_result?;
                }
                status?
            }
        }
    };
    if !status.success() {
        let reason = last_line.map(|line| format!(": {line}")).unwrap_or_default();
        return Err(format!("the command ended with {status}{reason}").into());
    }

    if output.len() > limits::DATA_BYTES {
        return Err(Error::permanent(format!(
            "the command succeeded, but its output is over the limit of {} bytes",
            limits::DATA_BYTES
        )));
    }
    let text = String::from_utf8_lossy(&output);
    let text = text.trim_end_matches(['\n', '\r']);
    if text.is_empty() {
        return Ok(None);
    }
    // Output that is not JSON becomes a JSON string.
    Ok(Some(serde_json::from_str(text).or_else(|_| to_raw_value(text))?))
}

/// Keeps stdout up to one byte past the limit of a result. The rest is read and dropped, so that the command can end.
async fn read_result(mut stdout: impl AsyncRead + Unpin, output: &mut Vec<u8>) -> io::Result<()> {
    (&mut stdout).take(limits::DATA_BYTES as u64 + 1).read_to_end(output).await?;
    io::copy(&mut stdout, &mut io::sink()).await.map(drop)
}

/// Copies each line of stderr to the job's log. The last line is also kept in `last`, as it most often says what went wrong.
async fn log_lines(stderr: impl AsyncRead + Unpin, job: &Job, last: &mut Option<String>) -> io::Result<()> {
    let mut stderr = BufReader::new(stderr);
    loop {
        let mut line = Vec::new();
        if (&mut stderr).take(limits::LINE_BYTES as u64).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let written = job.log(last.insert(String::from_utf8_lossy(&line).trim_end().to_owned()));
        // Waiting now and then keeps a talkative command from running ahead of the store.
        if stderr.buffer().is_empty() {
            let _ = written.await;
        }
    }
}
