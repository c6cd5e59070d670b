//! Tracks what the calls of one attempt are doing, to tell when the run can only wait.

use std::collections::BTreeMap;
use std::future::pending;

use tokio::sync::watch;
use tokio::task::yield_now;

use crate::core::truncate;
use crate::jobs::model::{Waiting, limits};
use crate::jobs::store::{JobInsert, Suspension};

/// How many different reasons a waiting job shows.
const SHOWN_REASONS: usize = 3;

/// What one call waits for.
#[derive(Default)]
pub(super) struct Wait {
    pub reason: String,
    /// The time at which the call has to go on at the latest.
    pub until: Option<u64>,
    /// As in [`Waiting::wake_after`].
    pub wake_after: u32,
    /// The children to save, each with the name of its entry.
    pub children: Vec<(String, JobInsert)>,
}

/// The running and the waiting calls of one attempt. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Activity(watch::Sender<ActivityState>);

#[derive(Default)]
struct ActivityState {
    /// How many calls are working, rather than waiting for other calls or for something outside the run.
    working: isize,
    /// The waits, by the count of changes when each began.
    waits: BTreeMap<u64, Wait>,
    /// Whether some call has been refused, because the attempt is interrupted or stuck.
    has_refused_call: bool,
    changes: u64,
}

impl ActivityState {
    fn is_idle(&self) -> bool {
        self.working <= 0 && (self.has_refused_call || !self.waits.is_empty())
    }
}

/// Takes back a change of the number of working calls when it is dropped.
pub(super) struct WorkGuard {
    activity: Activity,
    count: isize,
}

/// Ends a wait when it is dropped, as it is if its call is cancelled.
struct WaitGuard<'a> {
    activity: &'a Activity,
    number: u64,
}

impl Activity {
    /// Makes a change, and wakes [`Self::until_idle`] only if the change concerns it.
    fn change(&self, change: impl FnOnce(&mut ActivityState)) {
        self.0.send_if_modified(|state| {
            state.changes += 1;
            change(state);
            state.is_idle()
        });
    }

    /// Counts a call as working.
    pub fn start_work(&self) -> WorkGuard {
        self.add_work(1)
    }

    /// Stops counting a working call.
    pub fn pause_work(&self) -> WorkGuard {
        self.add_work(-1)
    }

    fn add_work(&self, count: isize) -> WorkGuard {
        self.change(|state| state.working += count);
        WorkGuard { activity: self.clone(), count }
    }

    /// Keeps a part of a halted run from going on. The caller must not be counted as working.
    pub async fn refuse<T>(&self) -> T {
        self.change(|state| state.has_refused_call = true);
        pending().await
    }

    /// Waits for the rest of the attempt. The caller must not be counted as working.
    pub async fn wait<T>(&self, wait: Wait) -> T {
        let mut guard = WaitGuard { activity: self, number: 0 };
        self.change(|state| {
            guard.number = state.changes;
            state.waits.insert(state.changes, wait);
        });
        pending().await
    }

    /// Waits until no call works, and some call cannot go on in this attempt.
    pub async fn until_idle(&self) {
        let mut receiver = self.0.subscribe();
        loop {
            let changes = receiver.wait_for(ActivityState::is_idle).await.map_or(0, |state| state.changes);
            // The run may be about to start a call that another has just unblocked, so it gets one more poll.
            yield_now().await;
            if self.0.borrow().changes == changes {
                return;
            }
        }
    }

    /// Joins the waits into one, which ends as soon as any of them may.
    pub fn take_suspension(&self) -> Option<Suspension> {
        let mut waits = BTreeMap::new();
        self.change(|state| waits = std::mem::take(&mut state.waits));
        if waits.is_empty() {
            return None;
        }
        let mut until = waits.values().filter_map(|wait| wait.until).min();
        let wake_after = waits.values().map(|wait| wait.wake_after).filter(|&count| count > 0).min().unwrap_or(0);
        let (mut reasons, mut children, mut bytes) = (Vec::new(), Vec::new(), 0);
        for wait in waits.into_values() {
            if reasons.len() < SHOWN_REASONS && !reasons.contains(&wait.reason) {
                reasons.push(wait.reason);
            }
            if children.len() + wait.children.len() <= limits::CHILDREN && bytes <= limits::TRANSFER_BYTES {
                bytes += wait.children.iter().map(|(_, child)| child.definition.len()).sum::<usize>();
                children.extend(wait.children);
            } else if !wait.children.is_empty() {
                // These do not fit in the transaction, so the job comes back at once to save them.
                until = Some(0);
            }
        }
        let reason = truncate(&reasons.join("; "), limits::LINE_BYTES);
        Some(Suspension { waiting: Waiting { reason, is_stuck: false, wake_after }, until, children })
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        self.activity.change(|state| state.working -= self.count);
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.activity.change(|state| drop(state.waits.remove(&self.number)));
    }
}
