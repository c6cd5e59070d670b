//! What an evaluator decides after it has seen a result.

/// What an [evaluator](crate::IntoComponent::evaluate) decides about the rest of the run, from the mildest to the most
/// severe.
///
/// | Strategy | Keeps the result | Later steps | Pinned steps | Sinks |
/// |---|---|---|---|---|
/// | `Continue` | yes | yes | yes | yes |
/// | `Skip` | no | yes | yes | yes |
/// | `Discard` | yes | not for this object | yes | yes |
/// | `Stop` | yes | no | yes | yes |
/// | `Abort` | yes | no | no | yes |
/// | `Exit` | yes | no | no | no |
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
// As a whole word, it lets a call's `Result<Strategy, Error>` be returned in registers.
#[repr(usize)]
pub enum Strategy {
    /// Go on.
    #[default]
    Continue,
    /// Drop this result and go on. Only the step's undo still gets the result.
    Skip,
    /// Leave this object out of later steps and sinks. In a step that has no object, it means `Stop`.
    Discard,
    /// Run only the pinned steps and the sinks.
    Stop,
    /// Run only the sinks.
    Abort,
    /// End the run here.
    Exit,
}
