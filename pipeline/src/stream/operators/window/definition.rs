//! What a user says of a window and its triggers, and what they give back.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::records::{Text, format_duration};
use crate::stream::model::limits::{OVERLAP, TRIGGERS};
use crate::stream::model::{Distance, Item, Point, WindowKey};
use crate::stream::observe::Monitor;
use crate::{Context, Error, Location};

/// How far ahead of the wall clock a time may be and still move the watermark, unless its window says otherwise.
const DEFAULT_MAX_AHEAD: Duration = Duration::from_secs(3600);

pub(super) type KeyOf<T> = Box<dyn ReadKey<T>>;

pub(super) trait ReadKey<T>: Send {
    fn of(&self, segment: &T) -> Result<Point, String>;

    /// Checks that a segment's key is spelt like the greatest key so far, which is `Point::MIN` in an empty window.
    fn check_against(&self, _segment: &T, _greatest: Point) -> Result<(), String> {
        Ok(())
    }

    /// With `Point::MIN` for each that has none.
    fn of_all(&self, items: &[Item<T>], keys: &mut Vec<Point>) {
        keys.clear();
        keys.extend(items.iter().map(|item| self.of(&item.value).unwrap_or(Point::MIN)));
    }
}

impl<T, P: WindowKey, F: Fn(&T) -> P + Send> ReadKey<T> for F {
    #[inline]
    fn of(&self, segment: &T) -> Result<Point, String> {
        self(segment).point()
    }
}

struct CheckedKey<T, F> {
    key: KeyOf<T>,
    check: F,
}

impl<T, F: Fn(&T, Point) -> Result<(), String> + Send> ReadKey<T> for CheckedKey<T, F> {
    fn of(&self, segment: &T) -> Result<Point, String> {
        self.key.of(segment)
    }

    fn check_against(&self, segment: &T, greatest: Point) -> Result<(), String> {
        (self.check)(segment, greatest)
    }

    fn of_all(&self, items: &[Item<T>], keys: &mut Vec<Point>) {
        self.key.of_all(items, keys);
    }
}

type Punctuates<T> = Arc<dyn Fn(&Punctuation<'_, T>) -> Result<bool, Error> + Send + Sync>;

/// How a task's outputs are sorted into extents.
#[must_use]
pub struct Window<T> {
    pub(crate) outline: WindowSpec,
    pub(super) key: KeyOf<T>,
}

/// A window and its triggers without their functions.
#[derive(Clone)]
pub(crate) struct WindowSpec {
    pub id: Text,
    pub location: Location,
    pub kind: Kind,
    pub min_key: Option<Result<Point, String>>,
    pub allowed_lateness: Option<Distance>,
    /// What it reads and works out, as far as that can be put in words.
    pub purpose: String,
    /// The same in parts, if a workflow file names them.
    pub computation: Option<Computation>,
    /// Whether its keys are known to be times.
    pub has_times: bool,
    pub max_ahead: Option<Duration>,
    pub can_merge: bool,
    pub triggers: Vec<TriggerSpec>,
    /// Takes the window's warnings. It is set when the run is launched.
    pub monitor: Monitor,
}

/// What a window reads and works out. How a time is spelt is no part of that.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Computation {
    pub aggregation: String,
    pub key: Option<String>,
    pub init: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Sliding { range: Distance, slide: Distance },
    Global,
    Session { gap: Distance },
}

impl Kind {
    /// Returns the range or the gap.
    pub fn size(self) -> Option<Distance> {
        match self {
            Self::Sliding { range: size, .. } | Self::Session { gap: size } => Some(size),
            Self::Global => None,
        }
    }

    fn is_sized_by_durations(self) -> bool {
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

impl<T: 'static> Window<T> {
    /// Extents of this range, one after another.
    #[track_caller]
    pub fn fixed<P: WindowKey>(id: &str, key: impl Fn(&T) -> P + Send + 'static, range: impl Into<Distance>) -> Self {
        let range = range.into();
        Self::sliding(id, key, range, range)
    }

    /// Extents of this range, of which one ends after each slide.
    #[track_caller]
    pub fn sliding<P: WindowKey>(
        id: &str,
        key: impl Fn(&T) -> P + Send + 'static,
        range: impl Into<Distance>,
        slide: impl Into<Distance>,
    ) -> Self {
        Self::new(id, key, Kind::Sliding { range: range.into(), slide: slide.into() })
    }

    /// One extent without bounds.
    #[track_caller]
    pub fn global(id: &str) -> Self {
        Self::new(id, |_| Point::ZERO, Kind::Global)
    }

    /// An extent for each run of keys that are at most the gap apart.
    #[track_caller]
    pub fn session<P: WindowKey>(id: &str, key: impl Fn(&T) -> P + Send + 'static, gap: impl Into<Distance>) -> Self {
        Self::new(id, key, Kind::Session { gap: gap.into() })
    }

    #[track_caller]
    fn new<P: WindowKey>(id: &str, key: impl Fn(&T) -> P + Send + 'static, kind: Kind) -> Self {
        let outline = WindowSpec {
            id: id.into(),
            location: Location::caller(),
            kind,
            min_key: None,
            allowed_lateness: None,
            purpose: String::new(),
            computation: None,
            has_times: P::IS_TIME || kind.is_sized_by_durations(),
            max_ahead: None,
            can_merge: false,
            triggers: Vec::new(),
            monitor: Monitor::default(),
        };
        Self { outline, key: Box::new(key) }
    }

    /// Where fixed and sliding extents start. A segment below it is rejected. By default, a window that is sized by
    /// numbers starts at 0, and one that is sized by durations has no lower bound.
    pub fn min_key(mut self, key: impl WindowKey) -> Self {
        self.outline.min_key = Some(key.point());
        self
    }

    /// How far ahead of the wall clock a key may be and still move the watermark. A segment beyond that enters its
    /// extents, and is counted as [`ahead`](crate::stream::Counts::ahead).
    ///
    /// The default is an hour if the keys are times or the sizes are durations. Other keys have no bound by default, and
    /// with this setting count as epoch milliseconds. `Duration::MAX` lifts the bound.
    pub fn max_ahead(mut self, bound: Duration) -> Self {
        self.outline.max_ahead = Some(bound);
        self
    }

    /// Rejects the segments that fail the check, which also gets the window's greatest key. It sees at least the first
    /// segments and the late ones.
    pub(crate) fn checking_keys(self, check: impl Fn(&T, Point) -> Result<(), String> + Send + 'static) -> Self {
        Self { key: Box::new(CheckedKey { key: self.key, check }), outline: self.outline }
    }

    /// Frees an extent once the watermark is this far past its end, and then rejects its segments.
    pub fn allowed_lateness(mut self, lateness: impl Into<Distance>) -> Self {
        self.outline.allowed_lateness = Some(lateness.into());
        self
    }
}

/// When a window's extents fire. They keep their state unless it is [discarding](Self::discarding).
#[must_use]
pub struct Trigger<T> {
    pub(crate) outline: TriggerSpec,
    pub(super) punctuates: Option<Punctuates<T>>,
    /// If not, one test serves all extents.
    pub(super) reads_bounds: bool,
}

#[derive(Clone)]
pub(crate) struct TriggerSpec {
    pub location: Location,
    pub on: On,
    pub delay: Option<Distance>,
    pub discards: bool,
    pub fires_all: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum On {
    Segment(u64),
    Timer(Duration),
    Punctuation,
    Watermark,
    Percentile(f64),
}

/// What a punctuation trigger decides by.
#[derive(Debug)]
#[non_exhaustive]
pub struct Punctuation<'a, T> {
    /// The segment that has just been added.
    pub segment: &'a T,
    /// The lower bound of one of its group's extents. A global window has none.
    pub lower: Option<Point>,
    /// Likewise the upper.
    pub upper: Option<Point>,
    /// What the task's lifecycles have set.
    pub context: &'a Context,
}

impl<T> Trigger<T> {
    /// Fires an extent with new data once the greatest key so far has reached its end.
    #[track_caller]
    pub fn watermark() -> Self {
        Self::new(On::Watermark)
    }

    /// Fires an extent with new data once that key is this share of the way through it.
    #[track_caller]
    pub fn percentile_watermark(share: f64) -> Self {
        Self::new(On::Percentile(share))
    }

    /// On each `threshold`-th segment of a group, fires the extents that it entered.
    #[track_caller]
    pub fn segment(threshold: u64) -> Self {
        Self::new(On::Segment(threshold))
    }

    /// Fires all extents by the wall clock, with or without input.
    #[track_caller]
    pub fn timer(period: Duration) -> Self {
        Self::new(On::Timer(period))
    }

    /// After each segment, fires the extents of its group for which the test holds.
    #[track_caller]
    pub fn punctuation(test: impl Fn(&Punctuation<'_, T>) -> bool + Send + Sync + 'static) -> Self {
        Self::try_punctuation(true, move |punctuation| Ok(test(punctuation)))
    }

    #[track_caller]
    pub(crate) fn try_punctuation(
        reads_bounds: bool,
        test: impl Fn(&Punctuation<'_, T>) -> Result<bool, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { punctuates: Some(Arc::new(test)), reads_bounds, ..Self::new(On::Punctuation) }
    }

    #[track_caller]
    fn new(on: On) -> Self {
        let outline = TriggerSpec { location: Location::caller(), on, delay: None, discards: false, fires_all: false };
        Self { outline, punctuates: None, reads_bounds: false }
    }

    /// Holds its watermark back by this much, to wait for stragglers.
    pub fn delay(mut self, delay: impl Into<Distance>) -> Self {
        self.outline.delay = Some(delay.into());
        self
    }

    /// Deletes each extent that it fires.
    pub fn discarding(mut self) -> Self {
        self.outline.discards = true;
        self
    }

    /// When it fires an extent, it fires all of that group.
    pub fn fire_all_extents(mut self) -> Self {
        self.outline.fires_all = true;
        self
    }
}

/// An extent's value at the time when a trigger fired it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Firing<K, V> {
    /// The window's id.
    pub window: Text,
    /// The key that the task groups by.
    pub group: K,
    /// The least key in the extent. A global window has none.
    pub lower: Option<Point>,
    /// The end of the extent, which only a session includes.
    pub upper: Option<Point>,
    /// What the aggregation made of its segments.
    pub value: V,
    /// Whether it is for a segment that came after the watermark had passed the extent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
}

impl WindowSpec {
    pub fn mistakes(&self) -> impl Iterator<Item = (Location, String)> {
        let sizes = match self.kind {
            Kind::Sliding { range, slide } => vec![range, slide],
            Kind::Session { gap } => vec![gap],
            Kind::Global => Vec::new(),
        };
        let waits =
            Vec::from_iter(self.triggers.iter().filter_map(|trigger| trigger.delay).chain(self.allowed_lateness));
        let is_mixed = |other: &Distance| other.length() != Point::ZERO && other.is_duration != sizes[0].is_duration;
        let own = match self.kind {
            _ if sizes.iter().any(|size| size.length() <= Point::ZERO) => Some("its sizes must be positive".into()),
            _ if waits.iter().any(|wait| wait.length() < Point::ZERO) => {
                Some("a delay or lateness cannot be negative".into())
            }
            Kind::Global => None,
            _ if sizes.iter().chain(&waits).any(is_mixed) => Some("it mixes durations and plain numbers".into()),
            Kind::Sliding { range, slide } if slide.length() > range.length() => {
                Some("its slide is greater than its range, so some keys would be in no extent".into())
            }
            Kind::Sliding { range, slide } if range.length().ratio(slide.length()) > OVERLAP => {
                Some(format!("its range is over the limit of {OVERLAP} slides"))
            }
            Kind::Session { .. } if !self.can_merge => Some("sessions need an aggregation that can merge".into()),
            _ => self.min_key.clone().and_then(Result::err),
        };
        let count = match self.triggers.len() {
            0 => Some("it has no trigger".into()),
            1..=TRIGGERS => None,
            _ => Some(format!("it is over the limit of {TRIGGERS} triggers")),
        };
        let of_triggers =
            self.triggers.iter().filter_map(|trigger| Some((trigger.location, trigger.mistake(self.kind)?.into())));
        let all = own.into_iter().chain(count).map(|problem| (self.location, problem)).chain(of_triggers);
        all.map(|(location, problem): (_, String)| (location, format!("window `{}`: {problem}", self.id)))
    }

    /// Returns the key from which fixed and sliding extents are laid out.
    pub fn origin(&self) -> Point {
        self.min_key.clone().and_then(Result::ok).unwrap_or_default()
    }

    /// Returns the least key that fixed and sliding extents take.
    pub(super) fn lower_bound(&self) -> Point {
        if self.min_key.is_none() && self.kind.is_sized_by_durations() { Point::MIN } else { self.origin() }
    }

    /// Returns how far ahead of the wall clock a key may be and still move the watermark, if that has a bound.
    pub(super) fn bound_ahead(&self) -> Option<Duration> {
        self.max_ahead.or(self.has_times.then_some(DEFAULT_MAX_AHEAD)).filter(|&bound| bound != Duration::MAX)
    }

    /// Whether it can keep extents for ever.
    pub fn only_grows(&self) -> bool {
        !matches!(self.kind, Kind::Global)
            && self.allowed_lateness.is_none()
            && !self.triggers.iter().any(|trigger| trigger.discards)
    }
}

impl TriggerSpec {
    fn mistake(&self, kind: Kind) -> Option<&'static str> {
        Some(match (self.on, kind) {
            (On::Segment(0), _) => "a trigger's threshold must be positive",
            (On::Timer(Duration::ZERO), _) => "a trigger's period must be positive",
            (On::Percentile(share), Kind::Sliding { .. }) if share > 0.0 && share < 1.0 => return None,
            (On::Percentile(_), Kind::Sliding { .. }) => "a watermark's percentage must be strictly between 0 and 1",
            (On::Percentile(_), _) => "only fixed and sliding windows can have a percentile watermark",
            _ => return None,
        })
    }
}

impl fmt::Display for Kind {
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
        self.allowed_lateness.iter().try_for_each(|lateness| write!(f, ", lateness {lateness}"))?;
        write!(f, ", {}", self.purpose)
    }
}

impl fmt::Display for On {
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
        self.delay.iter().try_for_each(|delay| write!(f, " after {delay}"))?;
        f.write_str(if self.discards { ", discarding" } else { ", accumulating" })?;
        f.write_str(if self.fires_all { ", all extents" } else { "" })
    }
}
