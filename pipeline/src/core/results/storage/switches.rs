//! The switches of a pipeline, and which components can run together because of them.
//!
//! A *switch* chooses one of its *arms*. A component's *path* lists the arms that enclose it, outermost first, and is
//! empty outside any switch.

use super::layout::Layout;

/// One arm of one switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ArmId {
    /// The switch's number. Switches are numbered in written order.
    pub switch: usize,
    /// The arm's number in its switch, in written order.
    pub index: usize,
}

/// One switch of a pipeline.
pub(crate) struct SwitchLayout {
    /// The position of the step that chooses the arm.
    pub position: usize,
    pub arm_count: usize,
    /// The number of the arm that runs if no case matches.
    pub otherwise: Option<usize>,
}

impl SwitchLayout {
    /// Returns the name by which messages and drawings know an arm.
    pub fn arm_name(&self, index: usize) -> String {
        match self.otherwise {
            Some(otherwise) if otherwise == index => "otherwise".to_owned(),
            Some(otherwise) if otherwise < index => format!("case {index}"),
            _ => format!("case {}", index + 1),
        }
    }
}

/// A way through the switches on which a result is not made.
pub(crate) enum CoverageGap {
    /// No step on the way makes the result, whichever arms are chosen.
    NoProducer,
    /// Other arms of the switch make the result, but this one does not.
    Arm(ArmId),
    /// The switch with this number makes the result, unless none of its cases matches.
    NoOtherwise(usize),
}

/// Returns whether components with these paths can both run in one run.
pub(super) fn can_run_together(a: &[ArmId], b: &[ArmId]) -> bool {
    a.iter().zip(b).all(|(a, b)| a.switch != b.switch || a.index == b.index)
}

impl Layout {
    /// Returns the number of the arm that encloses the component, in the switch that chooses at that position.
    #[cfg(feature = "__queue")]
    pub fn arm_of(&self, component: &super::ComponentLayout, switch_position: usize) -> Option<usize> {
        component.path.iter().find(|arm| self.switches[arm.switch].position == switch_position).map(|arm| arm.index)
    }

    /// Checks that one of the steps at the positions `producers` runs whenever the arms in `path` are chosen.
    pub fn check_coverage(&self, path: &[ArmId], producers: &[usize]) -> Result<(), CoverageGap> {
        let reachable = |&&at: &&usize| can_run_together(&self.components[at].path, path);
        let producers: Vec<usize> = producers.iter().filter(reachable).copied().collect();
        let mut gap = CoverageGap::NoProducer;
        for depth in 0..=path.len() {
            match self.check_level(&path[..depth], path.get(depth).map(|arm| arm.switch), &producers) {
                Ok(()) => return Ok(()),
                Err(CoverageGap::NoProducer) => {}
                Err(found) => gap = found,
            }
        }
        Err(gap)
    }

    /// Checks that a producer stands directly in the arm that `path` leads to, or that a switch there has one in each
    /// arm. The switch `entered` is left out, because the caller looks into one of its arms.
    fn check_level(&self, path: &[ArmId], entered: Option<usize>, producers: &[usize]) -> Result<(), CoverageGap> {
        let mut gap = CoverageGap::NoProducer;
        let mut checked = Vec::from_iter(entered);
        for &at in producers {
            match self.components[at].path.strip_prefix(path) {
                Some([]) => return Ok(()),
                Some([arm, ..]) if !checked.contains(&arm.switch) => {
                    checked.push(arm.switch);
                    match self.check_switch(path, arm.switch, producers) {
                        Ok(()) => return Ok(()),
                        Err(found) => gap = found,
                    }
                }
                _ => {}
            }
        }
        Err(gap)
    }

    /// Checks that the switch always chooses an arm, and that each arm has a producer.
    fn check_switch(&self, path: &[ArmId], switch: usize, producers: &[usize]) -> Result<(), CoverageGap> {
        for index in 0..self.switches[switch].arm_count {
            let arm = ArmId { switch, index };
            match self.check_level(&[path, &[arm]].concat(), None, producers) {
                Err(CoverageGap::NoProducer) => return Err(CoverageGap::Arm(arm)),
                checked => checked?,
            }
        }
        if self.switches[switch].otherwise.is_none() { Err(CoverageGap::NoOtherwise(switch)) } else { Ok(()) }
    }
}
