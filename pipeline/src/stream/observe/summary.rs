//! What a run has done.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::listed;
use crate::records::Time;
use crate::stream::model::{Distance, Point};

macro_rules! counts {
    (totals { $($(#[$doc:meta])* $total:ident: $said:literal,)* } others { $($(#[$other_doc:meta])* $other:ident: $other_said:literal,)* }) => {
        /// What became of a task's segments, since the run first started.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $total: u64,)*
            $($(#[$other_doc])* #[serde(skip)] pub $other: u64,)*
            /// The least of its windows' watermarks.
            #[serde(skip)]
            pub watermark: Option<Point>,
            /// For each of its windows that has had late segments, the `delay` with which none would have been late.
            #[serde(skip)]
            pub covering_delays: BTreeMap<String, Distance>,
        }

        impl Counts {
            pub(crate) fn add(&mut self, more: &Self) {
                $(self.$total += more.$total;)*
            }

            /// Adds another partition's.
            pub(crate) fn merge(&mut self, more: &Self) {
                self.add(more);
                $(self.$other += more.$other;)*
                self.watermark = self.watermark.into_iter().chain(more.watermark).min();
                for (window, &delay) in &more.covering_delays {
                    let longest = self.covering_delays.entry(window.clone()).or_insert(delay);
                    if delay.length() > longest.length() {
                        *longest = delay;
                    }
                }
            }

            /// Each count by the name of its field.
            #[cfg(feature = "admin")]
            pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((stringify!($total), self.$total),)* $((stringify!($other), self.$other),)*].into_iter()
            }

            fn worded(&self) -> impl Iterator<Item = (u64, &'static str)> {
                let mut all = [$((self.$other, $other_said),)* $((self.$total, $said),)*];
                all.sort_by_key(|(_, said)| said.ends_with("held"));
                all.into_iter()
            }
        }
    };
}

counts! {
    totals {
        /// Segments that came to it.
        received: "received",
        /// Pairs that its join made of them.
        joined: "pairs joined",
        /// Those for which its function gave nothing.
        filtered: "filtered",
        /// Those for which it failed, and that an error condition took.
        errors: "errors routed",
        /// Segments and outputs that went to the dead letters.
        rejected: "rejected",
        /// Outputs that it did not reject.
        emitted: "emitted",
        /// Outputs that its flow conditions sent nowhere.
        unrouted: "unrouted",
        /// Segments that its plugin or sink took.
        written: "written",
        /// Outputs that skipped its windows because their id had been seen.
        duplicates: "duplicates",
        /// How often a window skipped an output whose amount was null.
        nulls: "nulls skipped",
        /// How often an output entered a window after the watermark had passed.
        late: "late",
        /// How often an output entered a window with a time too far ahead of the wall clock to move the watermark.
        ahead: "ahead of the clock",
        /// How often a late output entered some of its sliding extents, and one other had been freed.
        missed: "freed extents missed",
        /// Firings of its triggers.
        fired: "fired",
        /// How often a segment went to the back of its queue.
        requeued: "requeues",
        /// How often a segment was replayed.
        replayed: "replays",
        /// How often a peer failed and the task went on.
        lost_peers: "peers lost",
    }
    others {
        /// Records that its input plugin read.
        read: "read",
        /// Those of them that went to the dead letters, because they were no segments.
        unreadable: "unreadable",
        /// Segments that wait for it.
        queued: "queued",
        /// Segments that its join holds.
        unmatched: "unmatched held",
        /// Ids that it holds.
        ids: "ids held",
        /// Groups that its windows hold.
        groups: "groups held",
    }
}

/// How a run ended, if it did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Its saved state says that it had completed, so nothing was done.
    AlreadyCompleted,
    /// Its inputs were drained, and all that came of them was written.
    Completed,
    /// It was stopped, and all that it had read was dealt with and checkpointed.
    Stopped,
    /// It was stopped while a task could not go on. A resumed run reads again what came after the last checkpoint. If that
    /// would lose segments of an input that cannot be read again, the run fails with [`Undrained`](crate::stream::StreamError::Undrained).
    Interrupted,
}

/// A run's counts. It displays as a line for each task, and one for each window that has had late segments.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Summary {
    /// `None` while it runs, and if it failed.
    pub ending: Option<Ending>,
    /// Why it failed.
    pub error: Option<String>,
    /// Each task's name and counts.
    pub tasks: Vec<(String, Counts)>,
    /// The last hundred things that were odd, such as a field that no record has.
    pub warnings: Vec<String>,
    /// How many there have been in all.
    pub warning_count: usize,
    /// Which segment went to the dead letters last, and why.
    pub last_rejection: Option<String>,
    /// When the state was last saved.
    pub checkpoint: Option<Time>,
    /// If its inputs have any. The counts are then the sums over those that this process has.
    pub partitions: Vec<Partition>,
}

/// One partition of a workflow's inputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Partition {
    /// From 0.
    pub number: u32,
    /// The process that runs it, as `HOST:PID`.
    pub owner: Option<String>,
    /// Whether that is this one.
    pub is_own: bool,
    /// How many of its records have not been read, if that is known.
    pub lag: Option<u64>,
}

/// The counts of the task of this name.
///
/// # Panics
///
/// If there is none.
impl std::ops::Index<&str> for Summary {
    type Output = Counts;

    fn index(&self, task: &str) -> &Counts {
        self.tasks
            .iter()
            .find(|(name, _)| name == task)
            .map_or_else(|| panic!("there is no task `{task}`"), |(_, counts)| counts)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.tasks.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        for (index, (name, counts)) in self.tasks.iter().enumerate() {
            // An input receives what it reads, and an output emits what it writes.
            let is_told = |&(count, said): &(u64, &str)| match said {
                "received" => counts.read == 0,
                "emitted" => count > 0 && count != counts.written,
                _ => count > 0,
            };
            let told = listed(counts.worded().filter(is_told).map(|(count, said)| format!("{count} {said}")));
            write!(f, "{}{name:width$}  {told}", if index > 0 { "\n" } else { "" })?;
        }
        for (window, delay) in self.tasks.iter().flat_map(|(_, counts)| &counts.covering_delays) {
            write!(f, "\nwindow `{window}` had keys out of order; a `delay` of {delay} would have covered them")?;
        }
        Ok(())
    }
}
