//! Decides which partitions a member should have. Each member works that out for itself, and all reach the same shares.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::membership::ClusterView;

/// The limits on the number of members, which come from the inputs' peers.
#[derive(Clone, Copy)]
pub(super) struct MemberLimits {
    /// How many members it takes to start.
    pub min: usize,
    /// How many members get partitions.
    pub max: usize,
}

impl ClusterView {
    /// Returns whether the workflow has yet to start, because too few members have joined.
    pub fn is_waiting(&self, limits: MemberLimits) -> bool {
        self.members.len() < limits.min && self.owners.is_empty()
    }

    fn owned_by(&self, member: &str) -> impl Iterator<Item = u32> {
        self.owners.iter().filter(move |(_, owner)| *owner == member).map(|(&partition, _)| partition)
    }

    /// Returns how many partitions a member should have. The members that own most get the larger shares, so that few
    /// partitions move.
    fn share_of(&self, member: &str, partitions: u32, limits: MemberLimits) -> usize {
        let mut ranked: Vec<_> =
            self.members.iter().map(|member| (Reverse(self.owned_by(member).count()), member)).collect();
        ranked.sort();
        ranked.truncate(if self.is_waiting(limits) { 0 } else { limits.max });
        let Some(rank) = ranked.iter().position(|(_, other)| *other == member) else { return 0 };
        partitions as usize / ranked.len() + usize::from(rank < partitions as usize % ranked.len())
    }

    /// Returns the partitions that a member should run: first those that it runs, then others that it owns, then free
    /// ones. `running` may be newer than the view. Partitions that the member has seen `completed` are left out.
    pub fn assigned_to(
        &self,
        member: &str,
        partitions: u32,
        limits: MemberLimits,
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

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: MemberLimits = MemberLimits { min: 1, max: usize::MAX };

    /// Builds a view of the members `a`, `b` and `c`, from the owners of the first partitions.
    fn view(owners: &[&str]) -> ClusterView {
        let owners = (0..).zip(owners.iter().map(|owner| owner.to_string())).collect();
        ClusterView { members: ["a", "b", "c"].map(String::from).into(), owners, ..ClusterView::default() }
    }

    fn shares(view: &ClusterView, partitions: u32, limits: MemberLimits) -> [usize; 3] {
        ["a", "b", "c"].map(|member| view.share_of(member, partitions, limits))
    }

    #[test]
    fn the_larger_shares_go_to_the_members_that_own_most() {
        assert_eq!(shares(&view(&[]), 4, ANY), [2, 1, 1]);
        assert_eq!(shares(&view(&["c", "c", "c", "b"]), 4, ANY), [1, 1, 2]);
    }

    #[test]
    fn the_limits_delay_the_start_and_keep_spare_members_idle() {
        let needs_four = MemberLimits { min: 4, ..ANY };
        assert_eq!(shares(&view(&[]), 3, needs_four), [0, 0, 0]);
        assert_eq!(shares(&view(&["a"]), 3, needs_four), [1, 1, 1]);
        assert_eq!(shares(&view(&["c"]), 4, MemberLimits { max: 2, ..ANY }), [2, 0, 2]);
    }

    #[test]
    fn a_member_prefers_running_partitions_then_its_own_then_free_ones() {
        let view = view(&["b", "a", "a", "a"]);
        let none = BTreeSet::new();
        assert_eq!(view.assigned_to("a", 6, ANY, &[3].into(), &none), [1, 3].into());
        assert_eq!(view.assigned_to("b", 6, ANY, &none, &none), [0, 4].into());
        assert_eq!(view.assigned_to("b", 6, ANY, &none, &[0].into()), [4, 5].into());
    }
}
