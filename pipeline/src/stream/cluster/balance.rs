//! Which partitions a member should have. Each works that out for itself, and all come to the same.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::membership::View;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// How many members it takes to start.
    pub least: usize,
    /// How many get partitions.
    pub most: usize,
}

impl View {
    pub fn is_waiting(&self, Limits { least, .. }: Limits) -> bool {
        self.members.len() < least && self.owners.is_empty()
    }

    fn owned_by(&self, member: &str) -> impl Iterator<Item = u32> {
        self.owners.iter().filter(move |(_, owner)| *owner == member).map(|(&partition, _)| partition)
    }

    /// Those who have most get the larger shares, so that few partitions move.
    fn share_of(&self, member: &str, partitions: u32, limits: Limits) -> usize {
        let mut ranked =
            Vec::from_iter(self.members.iter().map(|member| (Reverse(self.owned_by(member).count()), member)));
        ranked.sort();
        ranked.truncate(if self.is_waiting(limits) { 0 } else { limits.most });
        let Some(rank) = ranked.iter().position(|(_, other)| *other == member) else { return 0 };
        partitions as usize / ranked.len() + usize::from(rank < partitions as usize % ranked.len())
    }

    /// `running` may be newer than the view. It has no use for those that it has seen `completed`.
    pub fn due_to(
        &self,
        member: &str,
        partitions: u32,
        limits: Limits,
        running: &BTreeSet<u32>,
        completed: &BTreeSet<u32>,
    ) -> BTreeSet<u32> {
        let idle = self.owned_by(member).filter(|partition| !running.contains(partition));
        let free =
            (0..partitions).filter(|partition| !self.owners.contains_key(partition) && !running.contains(partition));
        let wanted = running.iter().copied().chain(idle).chain(free).filter(|partition| !completed.contains(partition));
        wanted.take(self.share_of(member, partitions, limits)).collect()
    }
}
