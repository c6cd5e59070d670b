//! `pipeline jobs retry`, `cancel` and `remove`: change the jobs that have given ids, or all that match a filter.

use std::time::Duration;

use clap::{ArgGroup, Args};

use crate::Error;
use crate::cli::console::print_json;
use crate::core::join_with_commas;
use crate::jobs::{Queue, Selection, State};
use crate::records::parse_duration;

pub(super) const RETRY_EXAMPLES: &str = "\
A filter without --state means the failed jobs, and leaves out cancelled jobs unless it has --cancelled. \
With a filter, the number of jobs that were changed is printed.

Examples:
  pipeline jobs retry 7 8
  pipeline jobs retry 7 --from charge
  pipeline jobs retry --type email --error 'timed out'";

pub(super) const CANCEL_EXAMPLES: &str = "\
With a filter, the number of jobs that were changed is printed.

Examples:
  pipeline jobs cancel 7 --if-state inactive,delayed
  pipeline jobs cancel --type export --group acme";

pub(super) const REMOVE_EXAMPLES: &str = "\
With a filter, the number of jobs that were removed is printed.

Examples:
  pipeline jobs remove 7
  pipeline jobs remove --state failed --older-than 30d";

/// The options of a filter, by the names of their fields.
const FILTERS: [&str; 8] = ["job_type", "state", "group", "sequence", "error", "older_than", "cancelled", "all"];

/// What is done to each job.
#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    /// Retries the job, from this step if one is given.
    Retry(Option<&'a str>),
    Cancel,
    Remove,
}

#[derive(Args)]
#[command(group = ArgGroup::new("jobs").arg("ids").args(FILTERS).required(true).multiple(true))]
pub(super) struct ChangeArgs {
    /// The ids of the jobs, unless a filter is given
    #[arg(value_name = "ID", conflicts_with_all = FILTERS)]
    ids: Vec<u64>,
    /// Fail for each ID whose job is in none of these states
    #[arg(long, value_name = "STATES", value_delimiter = ',', conflicts_with_all = FILTERS)]
    if_state: Vec<State>,
    /// Only jobs of this type
    #[arg(long = "type", value_name = "TYPE", help_heading = "Filter")]
    job_type: Option<String>,
    /// Only jobs in this state: inactive, delayed, active, complete or failed
    #[arg(long, help_heading = "Filter")]
    state: Option<State>,
    /// Only jobs in this group
    #[arg(long, value_name = "KEY", help_heading = "Filter")]
    group: Option<String>,
    /// Only jobs in this sequence
    #[arg(long, value_name = "KEY", help_heading = "Filter")]
    sequence: Option<String>,
    /// Only jobs whose last error contains this text
    #[arg(long, value_name = "TEXT", help_heading = "Filter")]
    error: Option<String>,
    /// Only jobs that were saved at least this long ago
    #[arg(long, value_parser = parse_duration, value_name = "DURATION", help_heading = "Filter")]
    older_than: Option<Duration>,
    /// Only jobs that were cancelled
    #[arg(long, help_heading = "Filter")]
    cancelled: bool,
    /// All jobs, if there is no other filter
    #[arg(long, help_heading = "Filter")]
    all: bool,
}

#[derive(Args)]
pub(super) struct RetryArgs {
    /// Repeat this step of a resumable run and all after it, with new uids
    #[arg(long, value_name = "STEP", requires = "ids", conflicts_with_all = FILTERS)]
    from: Option<String>,
    #[command(flatten)]
    jobs: ChangeArgs,
}

impl ChangeArgs {
    fn into_selection(self) -> Selection {
        let mut selection = Selection::all();
        if let Some(job_type) = self.job_type {
            selection = selection.of_type(job_type);
        }
        if let Some(state) = self.state {
            selection = selection.in_state(state);
        }
        if let Some(key) = self.group {
            selection = selection.in_group(key);
        }
        if let Some(key) = self.sequence {
            selection = selection.in_sequence(key);
        }
        if let Some(text) = self.error {
            selection = selection.with_error(text);
        }
        if let Some(age) = self.older_than {
            selection = selection.older_than(age);
        }
        if self.cancelled {
            selection = selection.cancelled();
        }
        selection
    }
}

pub(super) async fn retry(queue: &Queue, arguments: RetryArgs) -> Result<(), Error> {
    run(queue, Action::Retry(arguments.from.as_deref()), arguments.jobs).await
}

pub(super) async fn run(queue: &Queue, action: Action<'_>, arguments: ChangeArgs) -> Result<(), Error> {
    if !arguments.ids.is_empty() {
        return change_by_id(queue, action, arguments).await;
    }
    let selection = arguments.into_selection();
    let count = match action {
        Action::Retry(_) => queue.retry_all(selection).await?,
        Action::Cancel => queue.cancel_all(selection).await?,
        Action::Remove => queue.remove_all(selection).await?,
    };
    print_json(&count)
}

/// Applies the action to every id, even after it has failed for one, and reports all errors together.
async fn change_by_id(queue: &Queue, action: Action<'_>, arguments: ChangeArgs) -> Result<(), Error> {
    let states = if arguments.if_state.is_empty() { State::ALL.into() } else { arguments.if_state };
    let change = queue.if_in(states);
    let mut errors = Vec::new();
    for id in arguments.ids {
        let result = match action {
            Action::Retry(None) => change.retry(id).await,
            Action::Retry(Some(step)) => change.retry_from(id, step).await,
            Action::Cancel => change.cancel(id).await,
            Action::Remove => change.remove(id).await,
        };
        errors.extend(result.err());
    }
    if errors.is_empty() { Ok(()) } else { Err(join_with_commas(errors).into()) }
}
