//! What a user says of a window and its triggers, and what they give back.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Distance, Point, WindowKey};
use crate::records::{Text, format_duration};
use crate::stream::Place;
use crate::stream::item::Item;
use crate::stream::limits::{OVERLAP, TRIGGERS};
use crate::{Context, Error};

pub(super) type KeyOf<T> = Box<dyn ReadKey<T>>;

pub(super) trait ReadKey<T>: Send {
    fn of(&self, segment: &T) -> Result<Point, String>;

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

type Punctuates<T> = Arc<dyn Fn(&Punctuation<'_, T>) -> Result<bool, Error> + Send + Sync>;

/// How a task's outputs are sorted into extents.
#[must_use]
pub struct Window<T> {
    pub(in crate::stream) outline: WindowOutline,
    pub(super) key: KeyOf<T>,
}

/// A window and its triggers without their functions.
#[derive(Clone)]
pub(in crate::stream) struct WindowOutline {
    pub id: Text,
    pub place: Place,
    pub kind: Kind,
    pub min_key: Result<Point, String>,
    pub allowed_lateness: Option<Distance>,
    /// What it reads and works out, as far as that can be put in words.
    pub purpose: String,
    pub can_merge: bool,
    pub triggers: Vec<TriggerOutline>,
}

#[derive(Clone, Copy)]
pub(in crate::stream) enum Kind {
    Sliding { range: Distance, slide: Distance },
    Global,
    Session { gap: Distance },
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
        let (purpose, triggers) = Default::default();
        let (id, place, min_key) = (id.into(), Place::caller(), Ok(Point::ZERO));
        let outline =
            WindowOutline { id, place, kind, min_key, allowed_lateness: None, purpose, can_merge: false, triggers };
        Self { outline, key: Box::new(key) }
    }

    /// Where fixed and sliding extents start, which by default is 0. A segment below it is rejected.
    pub fn min_key(mut self, key: impl WindowKey) -> Self {
        self.outline.min_key = key.point();
        self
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
    pub(in crate::stream) outline: TriggerOutline,
    pub(super) punctuates: Option<Punctuates<T>>,
    /// If not, one test serves all extents.
    pub(super) reads_bounds: bool,
}

#[derive(Clone)]
pub(in crate::stream) struct TriggerOutline {
    pub place: Place,
    pub on: On,
    pub delay: Option<Distance>,
    pub discards: bool,
    pub fires_all: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::stream) enum On {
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
    pub(in crate::stream) fn try_punctuation(
        reads_bounds: bool,
        test: impl Fn(&Punctuation<'_, T>) -> Result<bool, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { punctuates: Some(Arc::new(test)), reads_bounds, ..Self::new(On::Punctuation) }
    }

    #[track_caller]
    fn new(on: On) -> Self {
        let outline = TriggerOutline { place: Place::caller(), on, delay: None, discards: false, fires_all: false };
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

impl WindowOutline {
    pub fn mistakes(&self) -> impl Iterator<Item = (Place, String)> {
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
            _ => self.min_key.clone().err(),
        };
        let count = match self.triggers.len() {
            0 => Some("it has no trigger".into()),
            1..=TRIGGERS => None,
            _ => Some(format!("it is over the limit of {TRIGGERS} triggers")),
        };
        let of_triggers =
            self.triggers.iter().filter_map(|trigger| Some((&trigger.place, trigger.mistake(self.kind)?.into())));
        let all = own.into_iter().chain(count).map(|problem| (&self.place, problem)).chain(of_triggers);
        all.map(|(place, problem): (_, String)| (place.clone(), format!("window `{}`: {problem}", self.id)))
    }

    /// Whether it can keep extents for ever.
    pub fn only_grows(&self) -> bool {
        !matches!(self.kind, Kind::Global)
            && self.allowed_lateness.is_none()
            && !self.triggers.iter().any(|trigger| trigger.discards)
    }
}

impl TriggerOutline {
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

/// A checkpoint is refused if this differs, so the wording is part of its format.
impl fmt::Display for WindowOutline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Sliding { range, slide } if range == slide => write!(f, "fixed {range}"),
            Kind::Sliding { range, slide } => write!(f, "sliding {range} by {slide}"),
            Kind::Global => write!(f, "global"),
            Kind::Session { gap } => write!(f, "session with gap {gap}"),
        }?;
        self.min_key.iter().filter(|&&key| key != Point::ZERO).try_for_each(|key| write!(f, " from {key}"))?;
        self.allowed_lateness.iter().try_for_each(|lateness| write!(f, ", lateness {lateness}"))?;
        write!(f, ", {}", self.purpose)
    }
}

/// Likewise.
impl fmt::Display for TriggerOutline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.on {
            On::Segment(threshold) => write!(f, "every {threshold} segments"),
            On::Timer(period) => write!(f, "every {}", format_duration(period)),
            On::Punctuation => write!(f, "on punctuation"),
            On::Watermark => write!(f, "on watermark"),
            On::Percentile(share) => write!(f, "on watermark at {share}"),
        }?;
        self.delay.iter().try_for_each(|delay| write!(f, " after {delay}"))?;
        f.write_str(if self.discards { ", discarding" } else { ", accumulating" })?;
        f.write_str(if self.fires_all { ", all extents" } else { "" })
    }
}
