//! Windows and triggers as plain data, with their checks and their descriptions.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Location;
use crate::records::{Calendar, Text, TimeZone, UnknownTimeZone, format_duration};
use crate::stream::model::limits::{OVERLAP, TRIGGERS};
use crate::stream::model::{Distance, Point};
use crate::stream::observe::Monitor;
use crate::stream::operators::watermark::DEFAULT_MAX_AHEAD;

/// A window and its triggers without their functions.
#[derive(Clone)]
pub(crate) struct WindowSpec {
    pub id: Text,
    pub location: Location,
    pub kind: WindowKind,
    pub min_key: Option<Result<Point, String>>,
    /// The zone whose clock the extents follow.
    pub time_zone: Option<Result<TimeZone, UnknownTimeZone>>,
    pub allowed_lateness: Option<Distance>,
    /// A description of what the window reads and computes.
    pub purpose: String,
    /// The parts of that description, if a workflow file names them.
    pub computation: Option<Computation>,
    /// Whether the window's keys are known to be times.
    pub has_times: bool,
    pub max_ahead: Option<Duration>,
    /// Whether the aggregation can merge two states, as sessions need.
    pub can_merge: bool,
    pub triggers: Vec<TriggerSpec>,
    /// Takes the window's warnings. It is set when the run is launched.
    pub monitor: Monitor,
}

/// What a window reads and computes. The spelling of its times is not part of this.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Computation {
    pub aggregation: String,
    pub key: Option<String>,
    pub init: Option<String>,
}

/// How a window's extents are laid out. A fixed window is a sliding one whose slide equals its range.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum WindowKind {
    Sliding { range: Distance, slide: Distance },
    Global,
    Session { gap: Distance },
}

impl WindowKind {
    /// Returns the range or the gap.
    pub fn size(self) -> Option<Distance> {
        match self {
            Self::Sliding { range: size, .. } | Self::Session { gap: size } => Some(size),
            Self::Global => None,
        }
    }

    pub fn is_sized_by_durations(self) -> bool {
        self.size().is_some_and(|size| size.is_duration)
    }

    /// Returns how long after it closes an extent is freed, given the allowed lateness and the triggers' delays.
    pub fn freed_after(
        self,
        lateness: Option<Distance>,
        delays: impl Iterator<Item = Option<Distance>>,
    ) -> Option<Point> {
        let longest_delay = delays.flatten().map(Distance::length).max().unwrap_or_default();
        lateness.filter(|_| self != Self::Global).map(|lateness| lateness.length() + longest_delay)
    }
}

/// A trigger without its function.
#[derive(Clone)]
pub(crate) struct TriggerSpec {
    pub location: Location,
    pub on: TriggerKind,
    pub delay: Option<Distance>,
    pub discards: bool,
    /// Whether firing one extent fires all of its group.
    pub fires_all: bool,
}

/// When a trigger fires. Each variant has a constructor on `Trigger`, which describes it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum TriggerKind {
    Segment(u64),
    Timer(Duration),
    Punctuation,
    Watermark,
    Percentile(f64),
}

impl WindowSpec {
    /// Returns the mistakes of the window and its triggers, each with its location.
    pub fn mistakes(&self) -> impl Iterator<Item = (Location, String)> {
        let mut mistakes = Vec::new();
        if let Some(problem) = self.extent_mistake().or_else(|| self.calendar_mistake()) {
            mistakes.push((self.location, problem));
        }
        if self.triggers.is_empty() {
            mistakes.push((self.location, "it has no trigger".into()));
        } else if self.triggers.len() > TRIGGERS {
            mistakes.push((self.location, format!("it is over the limit of {TRIGGERS} triggers")));
        }
        for trigger in &self.triggers {
            if let Some(problem) = trigger.mistake(self.kind) {
                mistakes.push((trigger.location, problem.into()));
            }
        }
        mistakes.into_iter().map(|(location, problem)| (location, format!("window `{}`: {problem}", self.id)))
    }

    /// Returns the first mistake in the window's sizes, delays, lateness or least key.
    fn extent_mistake(&self) -> Option<String> {
        let sizes = match self.kind {
            WindowKind::Sliding { range, slide } => vec![range, slide],
            WindowKind::Session { gap } => vec![gap],
            WindowKind::Global => Vec::new(),
        };
        let waits =
            self.triggers.iter().filter_map(|trigger| trigger.delay).chain(self.allowed_lateness).collect::<Vec<_>>();
        let is_mixed = |other: &Distance| other.length() != Point::ZERO && other.is_duration != sizes[0].is_duration;
        match self.kind {
            _ if sizes.iter().any(|size| size.length() <= Point::ZERO) => Some("its sizes must be positive".into()),
            _ if waits.iter().any(|wait| wait.length() < Point::ZERO) => {
                Some("a delay or lateness cannot be negative".into())
            }
            _ if waits.iter().any(|wait| wait.is_in_months()) => {
                Some("a delay or lateness cannot be in months, whose length varies; give it in days".into())
            }
            WindowKind::Global => None,
            _ if sizes.iter().chain(&waits).any(is_mixed) => Some("it mixes durations and plain numbers".into()),
            WindowKind::Sliding { range, slide } if slide.length() > range.length() => {
                Some("its slide is greater than its range, so some keys would be in no extent".into())
            }
            WindowKind::Sliding { range, slide } if range.length().ratio(slide.length()) > OVERLAP => {
                Some(format!("its range is over the limit of {OVERLAP} slides"))
            }
            WindowKind::Session { .. } if !self.can_merge => Some("sessions need an aggregation that can merge".into()),
            _ => self.min_key.clone().and_then(Result::err),
        }
    }

    /// Returns the first mistake in the window's time zone, weeks or months.
    fn calendar_mistake(&self) -> Option<String> {
        let problem = match self.kind {
            _ if matches!(self.time_zone, Some(Err(_))) => return Some(self.time_zone.clone()?.err()?.to_string()),
            WindowKind::Sliding { range, .. } if self.time_zone.is_some() && !range.is_duration => {
                "a time zone needs sizes with a unit, such as 1d"
            }
            WindowKind::Sliding { range, slide } if range.is_in_months() != slide.is_in_months() => {
                "its range and its slide must both be in months, or neither, because the length of a month varies"
            }
            WindowKind::Sliding { range, slide }
                if self.calendar().is_some() && range.length().floor(slide.length()) != range.length() =>
            {
                "with a time zone, or a slide in weeks or months, its range must be a whole number of slides"
            }
            WindowKind::Session { gap } if gap.is_in_months() => {
                "a gap cannot be in months, whose length varies; give it in days"
            }
            WindowKind::Global if self.time_zone.is_some() => "a global window has no time zone",
            _ => return None,
        };
        Some(problem.into())
    }

    /// Returns the window's time zone, if it has a valid one.
    pub fn zone(&self) -> Option<&TimeZone> {
        self.time_zone.as_ref()?.as_ref().ok()
    }

    /// Returns the calendar whose periods are the window's slides, and the number of slides in its range. Returns `None`
    /// if the slides all have the same length and start at the [origin](Self::origin).
    pub fn calendar(&self) -> Option<(Calendar, usize)> {
        let WindowKind::Sliding { range, slide } = self.kind else { return None };
        if self.zone().is_none() && slide.calendar_period.is_none() {
            return None;
        }
        let calendar = Calendar::new(slide.period(), self.zone().cloned().unwrap_or_default());
        Some((calendar, range.length().ratio(slide.length()) as usize))
    }

    /// Returns the key from which fixed and sliding extents are laid out.
    pub fn origin(&self) -> Point {
        self.min_key.clone().and_then(Result::ok).unwrap_or_default()
    }

    /// Returns the least key that fixed and sliding extents take.
    pub fn lower_bound(&self) -> Point {
        if self.min_key.is_none() && self.kind.is_sized_by_durations() { Point::MIN } else { self.origin() }
    }

    /// Returns how far ahead of the wall clock a key may be and still move the watermark, if that has a bound.
    pub fn effective_max_ahead(&self) -> Option<Duration> {
        self.max_ahead.or(self.has_times.then_some(DEFAULT_MAX_AHEAD)).filter(|&bound| bound != Duration::MAX)
    }

    /// Whether the window can keep its extents for ever, so that endless input would use up memory.
    pub fn only_grows(&self) -> bool {
        !matches!(self.kind, WindowKind::Global)
            && self.allowed_lateness.is_none()
            && !self.triggers.iter().any(|trigger| trigger.discards)
    }
}

impl TriggerSpec {
    /// Returns what is wrong with the trigger in a window of this kind.
    fn mistake(&self, kind: WindowKind) -> Option<&'static str> {
        Some(match (self.on, kind) {
            (TriggerKind::Segment(0), _) => "a trigger's threshold must be positive",
            (TriggerKind::Timer(Duration::ZERO), _) => "a trigger's period must be positive",
            (TriggerKind::Percentile(share), WindowKind::Sliding { .. }) if share > 0.0 && share < 1.0 => return None,
            (TriggerKind::Percentile(_), WindowKind::Sliding { .. }) => {
                "a watermark's percentage must be strictly between 0 and 1"
            }
            (TriggerKind::Percentile(_), _) => "only fixed and sliding windows can have a percentile watermark",
            _ => return None,
        })
    }
}

impl fmt::Display for WindowKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding { range, slide } if range == slide => write!(f, "fixed {range}"),
            Self::Sliding { range, slide } => write!(f, "sliding {range} by {slide}"),
            Self::Global => write!(f, "global"),
            Self::Session { gap } => write!(f, "session with gap {gap}"),
        }
    }
}

impl fmt::Display for WindowSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if self.origin() != Point::ZERO {
            write!(f, " from {}", self.origin())?;
        }
        if let Some(zone) = self.zone() {
            write!(f, " in {zone}")?;
        }
        if let Some(lateness) = self.allowed_lateness {
            write!(f, ", lateness {lateness}")?;
        }
        write!(f, ", {}", self.purpose)
    }
}

impl fmt::Display for TriggerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Segment(threshold) => write!(f, "every {threshold} segments"),
            Self::Timer(period) => write!(f, "every {}", format_duration(period)),
            Self::Punctuation => write!(f, "on punctuation"),
            Self::Watermark => write!(f, "on watermark"),
            Self::Percentile(share) => write!(f, "on watermark at {share}"),
        }
    }
}

impl fmt::Display for TriggerSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.on)?;
        if let Some(delay) = self.delay {
            write!(f, " after {delay}")?;
        }
        f.write_str(if self.discards { ", discarding" } else { ", accumulating" })?;
        f.write_str(if self.fires_all { ", all extents" } else { "" })
    }
}
