//! Decodes the replies of the scripts that write.

use serde::Deserialize;

use crate::jobs::store::consumer::TypeHolder;
use crate::jobs::store::reply::{ChangeReply, ClaimedJob, LostLease, RunFlags};

/// A reply as the general script gives it: an array of its name, some numbers, and perhaps some texts.
#[derive(Deserialize)]
pub(super) struct RawReply {
    name: String,
    numbers: Vec<u64>,
    #[serde(default)]
    texts: Vec<String>,
}

/// Returns a reply for each of `count` changes, or `None` if one has no known shape. The script gives each reply with
/// the index of its change, and leaves out those that are [`ChangeReply::Done`]. All claims share `definitions`.
pub(super) fn decode_replies(
    count: usize,
    raw_replies: Vec<(usize, RawReply)>,
    last_event: u64,
    definitions: Vec<Option<String>>,
) -> Option<Vec<ChangeReply>> {
    let mut replies = vec![ChangeReply::Done; count];
    let mut definitions = definitions.into_iter();
    for (index, reply) in raw_replies {
        *replies.get_mut(index)? = reply.decode(last_event, &mut definitions)?;
    }
    Some(replies)
}

/// Decodes the reply of `save_one.lua`, which is a series of four MessagePack numbers.
pub(super) fn decode_single_save(mut record: &[u8]) -> Result<ChangeReply, rmp_serde::decode::Error> {
    let mut next = || rmp_serde::from_read::<_, u64>(&mut record);
    let (_request, _time, last_event, id) = (next()?, next()?, next()?, next()?);
    Ok(ChangeReply::Saved { id, last_event })
}

impl RawReply {
    fn decode(self, last_event: u64, definitions: &mut impl Iterator<Item = Option<String>>) -> Option<ChangeReply> {
        let reply = match (self.name.as_str(), &self.numbers[..]) {
            ("not_found", []) => ChangeReply::NotFound,
            ("stale", []) => ChangeReply::Stale,
            ("cancelling", []) => ChangeReply::Cancelling,
            ("too_many_signals", []) => ChangeReply::TooManySignals,
            ("saved", &[id]) => ChangeReply::Saved { id, last_event },
            ("claimed", &[may_have_more, rate_wait, now, ref histories @ ..]) => ChangeReply::Claimed {
                jobs: claimed_jobs(self.texts.first()?, histories, definitions)?,
                may_have_more: may_have_more > 0,
                rate_wait: (rate_wait > 0).then_some(rate_wait),
                last_event,
                now,
            },
            ("held", &[renewed_at]) => {
                ChangeReply::Held(TypeHolder { workflow: self.texts.into_iter().next(), renewed_at })
            }
            ("renewed", lost) => ChangeReply::Renewed { lost: lost.iter().map(|&index| index as usize).collect() },
            ("woken", []) => ChangeReply::Woken { last_key: self.texts.into_iter().next() },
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

/// Decodes the jobs of a claim, whose ids have spaces between them. For each job that has run before, `histories` has
/// its index, its attempts, its lost leases and its flags. From the lowest bit up, those are `is_failing` and the
/// fields of [`RunFlags`].
fn claimed_jobs(
    ids: &str,
    histories: &[u64],
    definitions: &mut impl Iterator<Item = Option<String>>,
) -> Option<Vec<ClaimedJob>> {
    let mut histories = histories.as_chunks().0.iter().peekable();
    let mut jobs = Vec::new();
    for (index, id) in (0..).zip(ids.split_ascii_whitespace()) {
        let history = histories.next_if(|history| history[0] == index);
        let [_, attempts, lost_leases, flags] = history.copied().unwrap_or([0; 4]);
        // A job has no definition if it has been removed since its claim, as it can be before a resend.
        if let Some(definition) = definitions.next()? {
            jobs.push(ClaimedJob {
                id: id.parse().ok()?,
                attempts: attempts as u32,
                lost_leases: lost_leases as u32,
                is_failing: flags & 1 > 0,
                run: RunFlags {
                    has_entries: flags & 2 > 0,
                    has_checkpoints: flags & 4 > 0,
                    is_cancelled: flags & 8 > 0,
                },
                definition,
            });
        }
    }
    Some(jobs)
}
