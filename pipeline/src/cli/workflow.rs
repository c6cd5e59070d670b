//! `pipeline run`, `check`, `graph` and `schema`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::serve::Guard;
use super::{note, warn};
use crate::stream::{Ending, Monitor, Registry, StreamError, Workflow, file};
use crate::{Error, stop_signal};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline check flow.toml
  pipeline run flow.toml --state flow.db
  pipeline run flow.toml --state flow.db --discard-state old-window
  pipeline run flow.toml --state redis://127.0.0.1 --listen 127.0.0.1:8080
  pipeline graph flow.toml > flow.mmd";

#[derive(Args)]
pub(super) struct File {
    /// A workflow in TOML or JSON
    file: PathBuf,
}

#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    file: File,
    /// A SQLite file for checkpoints, from which the same command resumes. With a redis:// URL, processes share the partitions
    #[arg(long, value_name = "PATH_OR_URL", env = "PIPELINE_STATE", hide_env_values = true)]
    state: Option<PathBuf>,
    /// Drops the saved state of this window, task, input or output, and keeps the rest. Later starts with the same option keep state that fits
    #[arg(long, value_name = "NAME")]
    discard_state: Vec<String>,
    /// With the state in Redis, how long after this process dies its partitions go to others
    #[arg(long, default_value = "30s", value_parser = crate::records::parse_duration)]
    lease: Duration,
    /// Serves a dashboard of the run there, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    guard: Guard,
}

pub(super) fn check(File { file }: File, registry: &Registry) -> Result<(), Error> {
    Workflow::load(&file, registry)?.check()?.iter().for_each(warn);
    Ok(writeln!(io::stdout(), "{} has no mistakes", file.display())?)
}

pub(super) fn graph(File { file }: File, registry: &Registry) -> Result<(), Error> {
    Ok(writeln!(io::stdout(), "{}", Workflow::load(file, registry)?.mermaid())?)
}

pub(super) fn schema() -> Result<(), Error> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&file::schema())?)?)
}

pub(super) async fn run(arguments: Run, registry: &Registry) -> Result<(), Error> {
    let Run { file, state, discard_state, lease, listen, guard } = arguments;
    let resumes = state.is_some();
    let flow = state.into_iter().fold(Workflow::load(file.file, registry)?, Workflow::checkpoints).lease(lease);
    let flow = discard_state.into_iter().fold(flow, Workflow::discard_state);
    if let Some(address) = listen {
        tokio::spawn(super::serve::listen(guard.admin().workflow(&flow), &address).await?.run());
    }
    let mut watch = Watch { monitor: flow.monitor(), warned: 0, bar: ProgressBar::new_spinner() };
    watch.monitor.note_displayed();
    watch.bar.set_style(ProgressStyle::with_template("{spinner} {elapsed}: {human_pos} read, {per_sec:0}{msg}")?);
    let mut running = pin!(flow.run_until(stop_signal()?));
    let result = loop {
        match tokio::time::timeout(Duration::from_millis(250), &mut running).await {
            Ok(result) => break result,
            Err(_) => watch.show(),
        }
    };
    watch.bar.finish_and_clear();
    watch.show();
    let summary = watch.monitor.summary();
    match result {
        // Whoever reads the output has seen enough.
        Err(StreamError::Failed { error, .. })
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) && !resumes =>
        {
            return Ok(());
        }
        Err(_) if summary.tasks.iter().all(|(_, counts)| counts.read == 0) => {}
        _ => drop(writeln!(io::stderr(), "{summary}")),
    }
    match result?.ending {
        Some(Ending::AlreadyCompleted) => note(
            "the state says that this run has completed, so nothing was done; to read an input again and add to the outputs, use --discard-state INPUT",
        ),
        Some(Ending::Stopped | Ending::Interrupted) if resumes => note("stopped; the same command resumes"),
        Some(Ending::Stopped | Ending::Interrupted) => {
            note("stopped; without --state, open windows and pending segments are not kept")
        }
        Some(Ending::Completed) | None => {}
    }
    Ok(())
}

/// Progress on a terminal, and warnings as they come.
struct Watch {
    monitor: Monitor,
    warned: usize,
    bar: ProgressBar,
}

impl Watch {
    fn show(&mut self) {
        let summary = self.monitor.summary();
        let known = summary.warnings.len().saturating_sub(summary.warning_count - self.warned);
        self.bar.suspend(|| summary.warnings[known..].iter().for_each(warn));
        self.warned = summary.warning_count;
        let total =
            |of: fn(&crate::stream::Counts) -> u64| summary.tasks.iter().map(|(_, counts)| of(counts)).sum::<u64>();
        let (written, rejected) = (total(|counts| counts.written), total(|counts| counts.rejected + counts.unreadable));
        if !self.bar.is_finished() {
            self.bar.set_message(format!("; {} written, {} rejected", HumanCount(written), HumanCount(rejected)));
            self.bar.set_position(total(|counts| counts.read));
        }
    }
}
