//! Tracks what the calls of one attempt are doing, to tell when the run can only wait.

use std::collections::BTreeMap;
use std::future::pending;

use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::yield_now;

use crate::core::truncate;
use crate::jobs::model::{CallKey, Waiting, limits};
use crate::jobs::store::{JobInsert, Suspension};

/// How many different reasons a waiting job shows.
const SHOWN_REASONS: usize = 3;

/// What one call waits for.
#[derive(Default)]
pub(super) struct Wait {
    /// The call that waits, or the empty key if the run itself does.
    pub call: CallKey,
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
    /// Whether the waits have been taken, so that the job leaves its worker.
    is_suspended: bool,
    /// How many failures are held back until no call works.
    held_failures: usize,
    /// The permits of the calls inside which a wait may begin. A call that waits must not keep others from starting.
    permits: BTreeMap<CallKey, Vec<OwnedSemaphorePermit>>,
    changes: u64,
}

impl ActivityState {
    fn is_idle(&self) -> bool {
        self.working <= 0 && self.held_failures == 0 && (self.has_refused_call || !self.waits.is_empty())
    }

    fn can_report_failure(&self) -> bool {
        self.working <= 0 && self.held_failures > 0
    }
}

/// Takes back a change of the state when it is dropped.
struct ChangeGuard<F: FnMut(&mut ActivityState)> {
    activity: Activity,
    take_back: F,
}

impl<F: FnMut(&mut ActivityState)> Drop for ChangeGuard<F> {
    fn drop(&mut self) {
        self.activity.change(&mut self.take_back);
    }
}

impl Activity {
    /// Makes a change, and wakes those who wait for the state only if the change concerns them.
    fn change(&self, change: impl FnOnce(&mut ActivityState)) {
        self.0.send_if_modified(|state| {
            state.changes += 1;
            change(state);
            state.is_idle() || state.can_report_failure()
        });
    }

    fn on_drop<F: FnMut(&mut ActivityState)>(&self, take_back: F) -> ChangeGuard<F> {
        ChangeGuard { activity: self.clone(), take_back }
    }

    /// Counts a call as working.
    pub fn start_work(&self) -> impl Send + use<> {
        self.add_work(1)
    }

    /// Stops counting a working call.
    pub fn pause_work(&self) -> impl Send + use<> {
        self.add_work(-1)
    }

    fn add_work(&self, count: isize) -> impl Send + use<> {
        self.change(|state| state.working += count);
        self.on_drop(move |state| state.working -= count)
    }

    /// Keeps a call's permit until the returned guard is dropped, or until a wait begins inside the call.
    pub fn hold_permit(&self, call: CallKey, permit: OwnedSemaphorePermit) -> impl Send + use<> {
        self.change(|state| state.permits.entry(call.clone()).or_default().push(permit));
        self.on_drop(move |state| {
            if state.permits.get_mut(&call).is_some_and(|permits| permits.pop().is_none() || permits.is_empty()) {
                state.permits.remove(&call);
            }
        })
    }

    /// Keeps a part of a halted run from going on. The caller must not be counted as working.
    pub async fn refuse<T>(&self) -> T {
        self.change(|state| {
            state.has_refused_call = true;
            state.permits.clear();
        });
        pending().await
    }

    /// Waits for the rest of the attempt. The caller must not be counted as working.
    pub async fn wait<T>(&self, wait: Wait) -> T {
        let mut number = 0;
        self.change(|state| {
            for length in 1..=wait.call.0.len() {
                state.permits.remove(&CallKey(wait.call.0[..length].to_vec()));
            }
            number = state.changes;
            state.waits.insert(number, wait);
        });
        let _waiting = self.on_drop(move |state| drop(state.waits.remove(&number)));
        pending().await
    }

    /// Waits until no call works, and some call cannot go on in this attempt.
    pub async fn until_idle(&self) {
        self.until(ActivityState::is_idle).await;
    }

    /// Waits until no call works. The run does not count as idle meanwhile.
    pub async fn hold_failure(&self) {
        self.change(|state| state.held_failures += 1);
        let _held = self.on_drop(|state| state.held_failures -= 1);
        self.until(ActivityState::can_report_failure).await;
    }

    async fn until(&self, holds: fn(&ActivityState) -> bool) {
        let mut receiver = self.0.subscribe();
        loop {
            let changes = receiver.wait_for(holds).await.map_or(0, |state| state.changes);
            // The run may be about to start a call that another has just unblocked, so it gets one more poll.
            yield_now().await;
            if self.0.borrow().changes == changes {
                return;
            }
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.0.borrow().is_suspended
    }

    /// Joins the waits into one, which ends as soon as any of them may.
    pub fn take_suspension(&self) -> Option<Suspension> {
        let mut waits = BTreeMap::new();
        self.change(|state| {
            waits = std::mem::take(&mut state.waits);
            state.is_suspended = !waits.is_empty();
        });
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
