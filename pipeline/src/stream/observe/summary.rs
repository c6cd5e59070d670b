//! The counts of a run's tasks, and how the run ended.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::join_with_commas;
use crate::records::Time;
use crate::stream::model::{Distance, Point};

/// Declares [`Counts`], given each field with its label in a printed summary. The `totals` are added up batch by batch,
/// and saved in checkpoints. The `gauges` and the sizes of what is `held` are set to their present value, and are
/// not saved.
macro_rules! counts {
    (
        totals { $($(#[$doc:meta])* $total:ident: $label:literal,)* }
        gauges { $($(#[$gauge_doc:meta])* $gauge:ident: $gauge_label:literal,)* }
        held { $($(#[$held_doc:meta])* $held:ident: $held_label:literal,)* }
    ) => {
        /// What became of a task's segments, since the run first started.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $total: u64,)*
            $($(#[$gauge_doc])* #[serde(skip)] pub $gauge: u64,)*
            $($(#[$held_doc])* #[serde(skip)] pub $held: u64,)*
            /// The least of the watermarks of the task's windows.
            #[serde(skip)]
            pub watermark: Option<Point>,
            /// For each of the task's windows that has had late segments, the `delay` with which none would have been late.
            #[serde(skip)]
            pub covering_delays: BTreeMap<String, Distance>,
            /// If the task's interval join has had late segments, the `delay` with which none would have been late.
            #[serde(skip)]
            pub covering_join_delay: Option<Distance>,
        }

        impl Counts {
            /// Adds the totals of a batch.
            pub(crate) fn add(&mut self, more: &Self) {
                $(self.$total += more.$total;)*
            }

            /// Adds the counts of the same task in another partition.
            pub(crate) fn merge(&mut self, more: &Self) {
                self.add(more);
                $(self.$gauge += more.$gauge;)*
                $(self.$held += more.$held;)*
                self.watermark = [self.watermark, more.watermark].into_iter().flatten().min();
                let join_delays = [self.covering_join_delay, more.covering_join_delay];
                self.covering_join_delay = join_delays.into_iter().flatten().max_by_key(|delay| delay.length());
                for (window, &delay) in &more.covering_delays {
                    let longest = self.covering_delays.entry(window.clone()).or_insert(delay);
                    if delay.length() > longest.length() {
                        *longest = delay;
                    }
                }
            }

            /// Returns each count with the name of its field.
            #[cfg(feature = "admin")]
            pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [
                    $((stringify!($total), self.$total),)*
                    $((stringify!($gauge), self.$gauge),)*
                    $((stringify!($held), self.$held),)*
                ]
                .into_iter()
            }

            /// Returns each count with its label, in the order in which they are printed.
            fn labelled(&self) -> impl Iterator<Item = (u64, &'static str)> {
                [$((self.$gauge, $gauge_label),)* $((self.$total, $label),)* $((self.$held, $held_label),)*].into_iter()
            }
        }
    };
}

counts! {
    totals {
        /// Segments that came to the task.
        received: "received",
        /// Pairs that the task's join made.
        joined: "pairs joined",
        /// Segments for which the task's lookup join or interval join found no match.
        without_match: "without a match",
        /// Segments without a match that the join was told to drop.
        dropped: "dropped",
        /// Segments for which the task's function gave nothing.
        filtered: "filtered",
        /// Segments for which the task's function failed, and that an error condition took.
        errors: "errors routed",
        /// Segments and outputs that went to the dead letters.
        rejected: "rejected",
        /// Outputs that the task did not reject.
        emitted: "emitted",
        /// Outputs that the task's flow conditions sent nowhere.
        unrouted: "unrouted",
        /// Segments that the task's plugin or sink took.
        written: "written",
        /// Outputs that skipped the task's windows because their id had been seen.
        duplicates: "duplicates",
        /// How often a window skipped an output whose amount was null.
        nulls: "nulls skipped",
        /// Outputs that were late for any of the task's windows, and segments that were late for its interval join.
        late: "late",
        /// How often a window or an interval join got a time too far ahead of the wall clock to move its watermark.
        ahead: "ahead of the clock",
        /// How often a late output entered some of its sliding extents, and one other had been freed.
        missed: "freed extents missed",
        /// Firings of the task's triggers.
        fired: "fired",
        /// How often a segment went to the back of its queue.
        requeued: "requeues",
        /// How often a segment was replayed.
        replayed: "replays",
        /// How often a peer failed and the task went on.
        lost_peers: "peers lost",
    }
    gauges {
        /// Records that the task's input plugin read.
        read: "read",
        /// Records that were read and went to the dead letters, because they were no segments.
        unreadable: "unreadable",
        /// Segments that wait for the task.
        queued: "queued",
    }
    held {
        /// Segments that the task's pair join or interval join holds while it waits for partners.
        unmatched: "segments held",
        /// Keys for which the task's lookup join holds a record.
        lookup_keys: "lookup keys held",
        /// Ids that the task remembers in order to skip repeats.
        ids: "ids held",
        /// Groups that the task's windows hold. A group can count once for each of its open extents.
        groups: "groups held",
    }
}

/// How a run ended, if it did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// The saved state says that the run had completed, so nothing was done.
    AlreadyCompleted,
    /// The inputs were drained, and all that came of them was written.
    Completed,
    /// The run was stopped, and all that it had read was dealt with and checkpointed.
    Stopped,
    /// The run was stopped while a task could not go on. A resumed run reads again what came after the last checkpoint.
    /// If that would lose segments of an input that cannot be read again, the run fails with
    /// [`Undrained`](crate::stream::StreamError::Undrained).
    Interrupted,
}

/// A run's counts. It displays as a line for each task, and one for each window or join that has had late segments.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How the run ended. This is `None` while it runs, and if it failed.
    pub ending: Option<Ending>,
    /// Why the run failed, if it did.
    pub error: Option<String>,
    /// Each task's name and counts.
    pub tasks: Vec<(String, Counts)>,
    /// The last hundred warnings, such as one about a field that no record has.
    pub warnings: Vec<String>,
    /// How many warnings there have been in all.
    pub warning_count: usize,
    /// Which segment went to the dead letters last, and why.
    pub last_rejection: Option<String>,
    /// When the state was last saved.
    pub checkpoint: Option<Time>,
    /// The partitions of the inputs, if they have any. The counts are then sums over the partitions of this process.
    pub partitions: Vec<Partition>,
}

/// One partition of a workflow's inputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Partition {
    /// The partition's number, from 0.
    pub number: u32,
    /// The process that runs the partition, as `HOST:PID`.
    pub owner: Option<String>,
    /// Whether this process runs the partition.
    pub is_own: bool,
    /// How many of the partition's records have not been read, if that is known.
    pub lag: Option<u64>,
}

/// Returns the counts of the task of this name.
///
/// # Panics
///
/// Panics if the workflow has no such task.
impl std::ops::Index<&str> for Summary {
    type Output = Counts;

    fn index(&self, task: &str) -> &Counts {
        match self.tasks.iter().find(|(name, _)| name == task) {
            Some((_, counts)) => counts,
            None => panic!("there is no task `{task}`"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.tasks.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        for (index, (name, counts)) in self.tasks.iter().enumerate() {
            // An input receives what it reads, and an output emits what it writes.
            let is_shown = |&(count, label): &(u64, &str)| match label {
                "received" => counts.read == 0,
                "emitted" => count > 0 && count != counts.written,
                _ => count > 0,
            };
            let shown =
                join_with_commas(counts.labelled().filter(is_shown).map(|(count, label)| format!("{count} {label}")));
            write!(f, "{}{name:width$}  {shown}", if index > 0 { "\n" } else { "" })?;
        }
        for (window, delay) in self.tasks.iter().flat_map(|(_, counts)| &counts.covering_delays) {
            write!(f, "\nwindow `{window}` had keys out of order; a `delay` of {delay} would have covered them")?;
        }
        for (task, counts) in &self.tasks {
            if let Some(delay) = counts.covering_join_delay {
                write!(f, "\nthe join of `{task}` had late segments; a `delay` of {delay} would have covered them")?;
            }
        }
        Ok(())
    }
}
