//! The commands for workflow files: `pipeline run`, `check`, `graph` and `schema`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::console::{is_broken_pipe, note, warn};
use super::dashboard::{self, AccessArgs};
use crate::admin::Admin;
use crate::stream::{Counts, Ending, Monitor, Registry, StreamError, Workflow, file};
use crate::{Error, stop_signal};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline check flow.toml
  pipeline run flow.toml --state flow.db
  pipeline run flow.toml --state flow.db --discard-state old-window
  pipeline run flow.toml --state redis://127.0.0.1 --listen 127.0.0.1:8080
  pipeline graph flow.toml > flow.mmd";

#[derive(Args)]
pub(super) struct WorkflowFileArgs {
    /// A workflow in TOML or JSON
    file: PathBuf,
}

#[derive(Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    file: WorkflowFileArgs,
    /// A SQLite file for checkpoints, from which the same command resumes. With a redis:// URL, processes share the partitions
    #[arg(long, value_name = "PATH_OR_URL", env = "PIPELINE_STATE", hide_env_values = true)]
    state: Option<PathBuf>,
    /// Drops the saved state of this window, task, input or output, and keeps the rest. Later starts with the same option keep state that fits
    #[arg(long, value_name = "NAME")]
    discard_state: Vec<String>,
    /// With the state in Redis, how long after this process dies its partitions go to others
    #[arg(long, default_value = "30s", value_parser = crate::records::parse_duration)]
    lease: Duration,
    /// The most threads that the workflow keeps busy [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Serves a dashboard of the run there, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    access: AccessArgs,
}

pub(super) fn check(WorkflowFileArgs { file }: WorkflowFileArgs, registry: &Registry) -> Result<(), Error> {
    Workflow::load(&file, registry)?.check()?.iter().for_each(warn);
    Ok(writeln!(io::stdout(), "{} has no mistakes", file.display())?)
}

pub(super) fn graph(WorkflowFileArgs { file }: WorkflowFileArgs, registry: &Registry) -> Result<(), Error> {
    Ok(writeln!(io::stdout(), "{}", Workflow::load(file, registry)?.mermaid())?)
}

pub(super) fn schema() -> Result<(), Error> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&file::schema())?)?)
}

/// Runs a workflow file until it ends or a signal stops it, and then prints its summary.
pub(super) async fn run(arguments: RunArgs, registry: &Registry) -> Result<(), Error> {
    let RunArgs { file, state, discard_state, lease, threads, listen, access } = arguments;
    let can_resume = state.is_some();
    let mut workflow = Workflow::load(file.file, registry)?;
    if let Some(state) = state {
        workflow = workflow.checkpoints(state);
    }
    workflow = workflow.lease(lease);
    if let Some(threads) = threads {
        workflow = workflow.threads(threads.get());
    }
    for name in discard_state {
        workflow = workflow.discard_state(name);
    }
    if let Some(address) = listen {
        let admin = Admin::new(access.into_access()).workflow(&workflow);
        tokio::spawn(dashboard::listen(admin, &address).await?.run());
    }

    let mut progress = ProgressDisplay::new(workflow.monitor())?;
    let mut running = pin!(workflow.run_until(stop_signal()?));
    let result = loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut running).await {
            Ok(result) => break result,
            Err(_) => progress.update(),
        }
    };
    progress.bar.finish_and_clear();
    progress.update();

    // A reader that leaves early, as `head` does, is no error unless the run has a state to resume from.
    if let Err(StreamError::Failed { error, .. }) = &result
        && is_broken_pipe(error)
        && !can_resume
    {
        return Ok(());
    }
    let summary = progress.monitor.summary();
    if result.is_ok() || summary.tasks.iter().any(|(_, counts)| counts.read > 0) {
        let _ = writeln!(io::stderr(), "{summary}");
    }
    match result?.ending {
        Some(Ending::AlreadyCompleted) => note(
            "the state says that this run has completed, so nothing was done; to read an input again and add to the outputs, use --discard-state INPUT",
        ),
        Some(Ending::Stopped | Ending::Interrupted) if can_resume => note("stopped; the same command resumes"),
        Some(Ending::Stopped | Ending::Interrupted) => {
            note("stopped; without --state, open windows and pending segments are not kept")
        }
        Some(Ending::Completed) | None => {}
    }
    Ok(())
}

/// Shows a running workflow's progress on a terminal, and prints its warnings as they come.
struct ProgressDisplay {
    monitor: Monitor,
    warnings_printed: usize,
    bar: ProgressBar,
}

impl ProgressDisplay {
    fn new(monitor: Monitor) -> Result<Self, Error> {
        monitor.note_displayed();
        let style = ProgressStyle::with_template("{spinner} {elapsed}: {human_pos} read, {per_sec:0}{msg}")?;
        Ok(Self { monitor, warnings_printed: 0, bar: ProgressBar::new_spinner().with_style(style) })
    }

    /// Prints the warnings that are new, and refreshes the counts unless the bar has finished.
    fn update(&mut self) {
        let summary = self.monitor.summary();
        // The summary counts all warnings, but may not keep them all.
        let new_warnings = summary.warning_count - self.warnings_printed;
        let first_new = summary.warnings.len().saturating_sub(new_warnings);
        self.bar.suspend(|| summary.warnings[first_new..].iter().for_each(warn));
        self.warnings_printed = summary.warning_count;
        if self.bar.is_finished() {
            return;
        }
        let total = |count: fn(&Counts) -> u64| summary.tasks.iter().map(|(_, counts)| count(counts)).sum::<u64>();
        let written = HumanCount(total(|counts| counts.written));
        let rejected = HumanCount(total(|counts| counts.rejected + counts.unreadable));
        self.bar.set_message(format!("; {written} written, {rejected} rejected"));
        self.bar.set_position(total(|counts| counts.read));
    }
}
