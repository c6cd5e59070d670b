//! The turns of a type's groups. Only a group's first ready job is in line, so a claim costs the same however many jobs
//! wait behind it, and a parked group costs nothing.

use super::indexes::GroupIndex;
use super::records::{Group, GroupId, index_of};
use super::transaction::{Step, Transaction};
use crate::jobs::model::{Priority, limits};
use crate::jobs::store::event::StoredEventKind;
use crate::jobs::store::reply::ChangeReply;

impl Transaction<'_, '_> {
    /// Returns a copy of a group, once its type is loaded too. A group that is not stored is empty.
    pub fn group(&mut self, id: &GroupId) -> Step<Group> {
        let group = self.groups.get(id)?.cloned().unwrap_or_default();
        self.job_type(&id.job_type)?;
        Ok(group)
    }

    /// Writes a group. One without a ready job is kept only while its starts count against the rate limit.
    pub fn put_group(&mut self, id: GroupId, mut group: Group) -> Step {
        let before = self.groups.get(&id)?.and_then(|group| Some((group.turn_priority()?, group.turn)));
        let now = self.now;
        let job_type = self.job_type(&id.job_type)?;
        if group.next.is_none() {
            group.turn = 0;
            group.due_at = job_type.limits.group_rate.and_then(|rate| group.starts.empties_at(rate, now)).unwrap_or(0);
        }
        if let Some((priority, turn)) = before.filter(|&(_, turn)| turn != group.turn) {
            job_type.turns[index_of(priority)].remove(turn);
        }
        if let Some(priority) = group.turn_priority() {
            job_type.turns[index_of(priority)].insert(group.turn);
        }
        self.note_due(group.due_at);
        let is_kept = group.next.is_some() || group.due_at > 0;
        self.groups.set(id, is_kept.then_some(group));
        Ok(())
    }

    /// Sends a group to the end of the line.
    pub fn give_turn(&mut self, group: &mut Group) {
        group.turn = self.next_number();
        group.due_at = 0;
    }

    /// Follows a job of the group that was ready at the priority `from`, and now is at `to`. The group goes to the end
    /// of the line if it had no ready job, or if it has a turn and the priority of its first job changes.
    pub fn move_in_group(&mut self, id: GroupId, job: u64, from: Option<Priority>, to: Option<Priority>) -> Step {
        let mut group = self.group(&id)?;
        let before = group.next;
        if let Some(priority) = from {
            group.ready[index_of(priority)] = group.ready[index_of(priority)].saturating_sub(1);
        }
        if let Some(priority) = to {
            group.ready[index_of(priority)] += 1;
        }
        let first_priority = Priority::ALL.into_iter().find(|&priority| group.ready[index_of(priority)] > 0);
        group.next = first_priority.map(|priority| {
            let floor = before.filter(|&(earlier, _)| earlier == priority).map(|(_, floor)| floor);
            match floor {
                Some(floor) if to == Some(priority) => (priority, floor.min(job)),
                None if to == Some(priority) && group.ready[index_of(priority)] == 1 => (priority, job),
                Some(floor) if from == Some(priority) && floor == job => (priority, job + 1),
                _ => (priority, floor.unwrap_or(0)),
            }
        });
        let priority_of = |next: Option<(Priority, u64)>| next.map(|(priority, _)| priority);
        if before.is_none() || (group.turn > 0 && priority_of(group.next) != priority_of(before)) {
            self.give_turn(&mut group);
        }
        self.put_group(id, group)
    }

    /// Gives a turn to a group whose job has stopped being active, if it is parked for its concurrency.
    pub fn free_slot_of_group(&mut self, id: GroupId) -> Step {
        if self.group(&id)?.due_at == 0 { self.unpark(id) } else { Ok(()) }
    }

    /// Gives a turn to a group that is parked. The next claim checks its limits again.
    pub fn unpark(&mut self, id: GroupId) -> Step {
        let mut group = self.group(&id)?;
        if group.turn > 0 || group.next.is_none() {
            return Ok(());
        }
        self.give_turn(&mut group);
        self.hint(StoredEventKind::Ready, &id.job_type);
        self.put_group(id, group)
    }

    /// Unparks a batch of a type's groups, in the order of their keys.
    pub fn wake_groups(&mut self, job_type: &str, after: &str) -> Step<ChangeReply> {
        let index = GroupIndex::All(job_type.to_owned());
        let mut last_key = after.to_owned();
        for _ in 0..limits::BATCH {
            // Keys have no control characters, so this is the lowest text that can follow the last key.
            let from = (0, GroupId { job_type: job_type.to_owned(), key: format!("{last_key}\u{1}") });
            let Some((_, id)) = self.groups.first(&index, &from, limits::BATCH)? else {
                return Ok(ChangeReply::Woken { last_key: None });
            };
            last_key.clone_from(&id.key);
            self.unpark(id)?;
        }
        Ok(ChangeReply::Woken { last_key: Some(last_key) })
    }
}
