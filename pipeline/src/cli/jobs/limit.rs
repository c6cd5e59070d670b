//! `pipeline jobs limit`: sets and prints the limits of a job type.

use clap::Args;

use crate::Error;
use crate::cli::console::print_json;
use crate::jobs::{Queue, Rate};

pub(super) const EXAMPLES: &str = "\
The limits are kept in the store, and hold across all workers. An option that is left out keeps its limit, and the value
`none` removes one. The type's limits are then printed as JSON.

Examples:
  pipeline jobs limit email --concurrency 20 --rate 100/min
  pipeline jobs limit export --group-concurrency 2 --group-rate 5/30s
  pipeline jobs limit email --rate none
  pipeline jobs limit email";

#[derive(Args)]
pub(super) struct LimitArgs {
    #[arg(value_name = "TYPE")]
    job_type: String,
    /// The most jobs that run at a time
    #[arg(long, value_parser = parse_concurrency, value_name = "N")]
    concurrency: Option<NewLimit<u32>>,
    /// The most jobs that start in a period, such as 10/s, 100/min, 5/30s or 1000/hour
    #[arg(long, value_parser = parse_rate, value_name = "N/PERIOD")]
    rate: Option<NewLimit<Rate>>,
    /// The most jobs of each group that run at a time
    #[arg(long, value_parser = parse_concurrency, value_name = "N")]
    group_concurrency: Option<NewLimit<u32>>,
    /// The most jobs of each group that start in a period
    #[arg(long, value_parser = parse_rate, value_name = "N/PERIOD")]
    group_rate: Option<NewLimit<Rate>>,
}

/// The value of an option: a limit, or `None` to remove the limit.
#[derive(Clone, Copy)]
struct NewLimit<T>(Option<T>);

impl LimitArgs {
    /// Returns whether any option is given, so that the command changes the limits.
    pub fn changes_limits(&self) -> bool {
        self.concurrency.or(self.group_concurrency).is_some() || self.rate.or(self.group_rate).is_some()
    }
}

/// Changes the limits that the options name, and prints all limits of the type.
pub(super) async fn run(queue: &Queue, arguments: LimitArgs) -> Result<(), Error> {
    let mut limits = queue.limits(&arguments.job_type).await?;
    if arguments.changes_limits() {
        limits.concurrency = arguments.concurrency.map_or(limits.concurrency, |new| new.0);
        limits.rate = arguments.rate.map_or(limits.rate, |new| new.0);
        limits.group_concurrency = arguments.group_concurrency.map_or(limits.group_concurrency, |new| new.0);
        limits.group_rate = arguments.group_rate.map_or(limits.group_rate, |new| new.0);
        queue.set_limits(&arguments.job_type, limits).await?;
    }
    print_json(&limits)
}

fn parse_concurrency(text: &str) -> Result<NewLimit<u32>, String> {
    if text == "none" {
        return Ok(NewLimit(None));
    }
    match text.parse() {
        Ok(0) => Err("a limit must allow at least 1 job; give `none` to remove it, or pause the type".into()),
        Ok(jobs) => Ok(NewLimit(Some(jobs))),
        Err(_) => Err(format!("expected a whole number from 1 to {}, or `none`", u32::MAX)),
    }
}

fn parse_rate(text: &str) -> Result<NewLimit<Rate>, String> {
    if text == "none" {
        return Ok(NewLimit(None));
    }
    match text.parse() {
        Ok(rate) => Ok(NewLimit(Some(rate))),
        Err(error) => Err(format!("{error}, or `none`")),
    }
}
