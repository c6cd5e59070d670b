//! Writes that reach the bounds on the work of one write, which the small random workloads never do.

use super::workload::TYPES;
use crate::jobs::model::{Priority, QueueingKeys, State, limits};
use crate::jobs::store::{Change, Guard, JobInsert, LeaseTerms, StoredLimits, Transition};

/// There are more groups than one claim parks, or one change wakes.
const GROUPS: usize = limits::BATCH + 50;

/// Returns the writes for an empty store. Its clock should move by 400 ms before each.
pub(super) fn large_writes() -> Vec<Vec<Change>> {
    let [plain, grouped] = TYPES;
    let group_key = |number: usize| format!("{:04}", number % GROUPS);
    let set_limits = |group_concurrency| Change::SetLimits {
        job_type: grouped.into(),
        limits: StoredLimits { group_concurrency, ..StoredLimits::default() },
    };
    let wake_groups = |after| Change::WakeGroups { job_type: grouped.into(), after };
    let complete = |id| {
        let transition = Transition::new(id, Guard::Token(1), State::Complete);
        Change::Transition(Transition { wait: Some(100), ..transition })
    };
    let sweep = || Change::Sweep { limit: limits::BATCH };
    vec![
        (0..300).map(|_| save(plain, None, 2)).collect(),
        // These are more claims than Redis keeps as recent ones.
        (1..=40).map(|token| claim(plain, if token == 1 { 150 } else { 2 }, token)).collect(),
        (1..=200).map(complete).collect(),
        // The definitions of these jobs do not fit in one reply.
        (0..160).map(|number| save(plain, None, [200, 60_000][number % 2])).chain([claim(plain, 500, 48)]).collect(),
        (0..3).map(|_| save(plain, None, limits::TRANSFER_BYTES / 3)).chain([claim(plain, 100, 41)]).collect(),
        (0..2 * GROUPS).map(|number| save(grouped, Some(group_key(number)), 2)).collect(),
        vec![set_limits(Some(1)), claim(grouped, limits::BATCH, 42)],
        vec![claim(grouped, limits::BATCH, 43), claim(grouped, limits::BATCH, 44)],
        vec![set_limits(None), wake_groups(String::new()), wake_groups(group_key(limits::BATCH - 1))],
        vec![claim(grouped, limits::BATCH, 45), sweep()],
        vec![sweep(), claim(grouped, limits::BATCH, 46), claim(plain, limits::BATCH, 47)],
    ]
}

fn save(job_type: &str, group: Option<String>, bytes: usize) -> Change {
    Change::Save(JobInsert {
        job_type: job_type.into(),
        priority: Priority::Normal,
        key: None,
        delay: 0,
        keys: QueueingKeys { group, ..QueueingKeys::default() },
        definition: "1".repeat(bytes),
    })
}

fn claim(job_type: &str, limit: usize, token: u64) -> Change {
    Change::Claim { job_type: job_type.into(), limit, token, lease: LeaseTerms { length: 1000, grace: 100 } }
}
