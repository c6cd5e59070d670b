//! The settings of an evaluation.

use std::time::Duration;

use crate::query::glob::Glob;
use crate::records::{Period, TimeSpelling, TimeZone};

/// What an evaluation needs to know about its query, besides the operators.
#[derive(Clone)]
pub struct EvaluationSettings {
    /// The glob that a message's topic must match.
    pub topic: Option<Glob>,
    pub periods: PeriodSettings,
    pub spelling: TimeSpelling,
    /// The shortest period of any operator, by which a jump of the clock is measured.
    pub shortest_period: Option<Duration>,
    /// How long messages wait for older ones. It is `None` if the query has no timers, so that their order does not
    /// matter.
    pub delay: Option<Duration>,
    /// Whether the query has a `limit` that can end it early.
    pub has_limit: bool,
}

/// What a query's options say about its periods.
#[derive(Clone)]
pub struct PeriodSettings {
    /// The period of the operators that name none.
    pub default: Option<Period>,
    pub zone: TimeZone,
}

impl PeriodSettings {
    pub const DEFAULT: Self = Self { default: None, zone: TimeZone::UTC };
}
