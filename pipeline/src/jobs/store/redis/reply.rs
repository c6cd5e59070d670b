//! Decodes the replies of the scripts that write.

use serde::Deserialize;

use crate::jobs::store::consumer::TypeHolder;
use crate::jobs::store::reply::{ChangeReply, ClaimedJob, LostLease};

/// A reply as a script gives it: an array of its name, some numbers, and perhaps some texts.
#[derive(Deserialize)]
pub(super) struct RawReply {
    name: String,
    numbers: Vec<u64>,
    #[serde(default)]
    texts: Vec<String>,
}

impl RawReply {
    /// Returns the reply in its typed form, or `None` if it has no known shape. A claim takes the definitions of its
    /// jobs from `definitions`, which all replies of one write share.
    pub fn into_reply(
        self,
        last_event: u64,
        definitions: &mut impl Iterator<Item = Option<String>>,
    ) -> Option<ChangeReply> {
        let reply = match (self.name.as_str(), &self.numbers[..]) {
            ("done", []) => ChangeReply::Done,
            ("not_found", []) => ChangeReply::NotFound,
            ("stale", []) => ChangeReply::Stale,
            ("saved", &[id]) => ChangeReply::Saved { id, last_event },
            ("claimed", [may_have_more, numbers @ ..]) => {
                let mut jobs = Vec::new();
                for (&[id, attempts, lost_leases], definition) in numbers.as_chunks().0.iter().zip(definitions) {
                    // A job of a resent claim has no definition if it was removed in between.
                    if let Some(definition) = definition {
                        jobs.push(ClaimedJob {
                            id,
                            attempts: attempts as u32,
                            lost_leases: lost_leases as u32,
                            definition,
                        });
                    }
                }
                ChangeReply::Claimed { jobs, may_have_more: *may_have_more > 0, last_event }
            }
            ("held", &[renewed_at]) => {
                ChangeReply::Held(TypeHolder { workflow: self.texts.into_iter().next(), renewed_at })
            }
            ("renewed", lost) => ChangeReply::Renewed { lost: lost.iter().map(|&index| index as usize).collect() },
            ("swept", &[now, next_due, has_due_schedule, ref numbers @ ..]) => {
                let mut lost = Vec::new();
                for (&[id, has_failed], job_type) in numbers.as_chunks().0.iter().zip(self.texts) {
                    lost.push(LostLease { id, job_type, has_failed: has_failed > 0 });
                }
                let next_due = (next_due > 0).then_some(next_due);
                ChangeReply::Swept { now, next_due, has_due_schedule: has_due_schedule > 0, lost }
            }
            // Any other name is the job's state, which did not allow the change.
            (state, _) => ChangeReply::WrongState(state.parse().ok()?),
        };
        Some(reply)
    }
}
