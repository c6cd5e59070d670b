//! The error of parsing a setting that has a fixed set of choices.

/// A word that names none of a setting's choices. Its message lists the choices.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected one of: {0}")]
pub struct UnknownChoice(
    /// The valid choices, separated by commas, as in `point, comma, plain`.
    pub(super) &'static str,
);
