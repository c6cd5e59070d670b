//! The states that a call goes through.

/// What became of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// The run ended, or the call's object was discarded, before the call's turn.
    NotRun,
    /// A condition did not hold.
    Skipped,
    /// The call has started and not ended. In a returned output, only a background sink can be in this state.
    Running,
    /// The call succeeded.
    Done,
    /// The call failed, and a handler recovered.
    Recovered,
    /// The call failed.
    Failed,
    /// The call was started and then cancelled. It has no result, but its side effects may have happened.
    Cancelled,
}

impl Status {
    /// Every status in the order of the discriminants, so that a stored byte can be turned back into a status.
    pub(crate) const ALL: [Self; 7] =
        [Self::NotRun, Self::Skipped, Self::Running, Self::Done, Self::Recovered, Self::Failed, Self::Cancelled];
}
