//! Which extents a key is in, and when they close, fire and expire. Each "when" is a value of the greatest key so far.

use std::ops::Range;

use super::definition::{Kind, On, WindowSpec};
use super::progress::Progress;
use crate::stream::model::{Distance, Point};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Grid { origin: Point, range: Point, slide: Point },
    Global,
    Sessions { gap: Point },
}

pub(super) struct Rules {
    pub layout: Layout,
    /// The least key that a grid takes.
    pub lower_bound: Point,
    pub triggers: Vec<Rule>,
    /// A bit for each trigger.
    pub all_dirty: u32,
    /// How long after an extent closes a segment for it is late, if extents close.
    pub late_after: Option<Point>,
    /// How long after it closes it is freed.
    pub freed_after: Option<Point>,
    /// The extents that closed up to here were freed under an earlier lateness. They stay freed, since their totals are gone.
    pub freed_through: Option<Point>,
    /// The greatest `fired_through` of the triggers.
    pub fired_through: Option<Point>,
    /// Whether any trigger looks at each segment.
    pub watches_segments: bool,
    /// Whether an extent's firing has no bearing on another's, so that they can fire in the order of their ends.
    pub fires_singly: bool,
}

pub(super) struct Rule {
    pub on: On,
    pub delay: Point,
    pub discards: bool,
    pub fires_all: bool,
    /// The extents that close up to here have fired already, under a shorter delay or when the inputs were drained.
    pub fired_through: Option<Point>,
}

/// What an extent waits for.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Trigger(u8),
    Expiry,
}

/// The extents of a grid that the keys in some interval are in, by their upper bounds.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    from: Point,
    until: Point,
    pub first: Point,
    pub last: Point,
}

impl Span {
    /// Dividing is slow, and most keys are near the one before.
    #[inline(always)]
    pub fn move_to(&mut self, key: Point, origin: Point, range: Point, slide: Point) {
        if key < self.from || self.until <= key {
            *self = Self::of(key, origin, range, slide);
        }
    }

    #[inline(never)]
    fn of(key: Point, origin: Point, range: Point, slide: Point) -> Self {
        let first = origin + (key - origin).floor(slide) + slide;
        let last = origin + (key - origin + range).floor(slide);
        Self { from: (first - slide).max(last - range), until: first.min(last - range + slide), first, last }
    }
}

impl Rules {
    pub fn of(outline: &WindowSpec) -> Self {
        let origin = outline.origin();
        let layout = match outline.kind {
            Kind::Sliding { range, slide } => Layout::Grid { origin, range: range.length(), slide: slide.length() },
            Kind::Global => Layout::Global,
            Kind::Session { gap } => Layout::Sessions { gap: gap.length() },
        };
        let triggers = Vec::from_iter(outline.triggers.iter().map(|trigger| Rule {
            on: trigger.on,
            delay: trigger.delay.map_or(Point::ZERO, Distance::length),
            discards: trigger.discards,
            fires_all: trigger.fires_all,
            fired_through: None,
        }));
        let by_watermark = triggers.iter().filter(|rule| matches!(rule.on, On::Watermark | On::Percentile(_)));
        let delays = outline.triggers.iter().map(|trigger| trigger.delay);
        Self {
            layout,
            lower_bound: outline.lower_bound(),
            all_dirty: u32::MAX >> (32 - triggers.len()),
            late_after: (layout != Layout::Global)
                .then(|| by_watermark.map(|rule| rule.delay).min().unwrap_or_default()),
            freed_after: outline.kind.freed_after(outline.allowed_lateness, delays),
            freed_through: None,
            fired_through: None,
            watches_segments: triggers.iter().any(|rule| matches!(rule.on, On::Segment(_) | On::Punctuation)),
            fires_singly: matches!(&triggers[..], [only] if !only.fires_all),
            triggers,
        }
    }

    /// Keys below the limit that are in just one extent and are not late, with that extent's id.
    #[inline]
    pub fn quiet_keys(&self, span: &Span, progress: &Progress, limit: Point) -> Option<(Point, Range<Point>)> {
        let is_one = match self.layout {
            _ if self.watches_segments || progress.has_several => false,
            Layout::Global => return Some((Point::ZERO, Point::ZERO..Point::MAX)),
            Layout::Grid { .. } => span.first == span.last,
            Layout::Sessions { .. } => false,
        };
        let is_open = || {
            [self.late_after, self.freed_after]
                .into_iter()
                .flatten()
                .all(|after| progress.greatest < span.first + after)
        };
        (is_one && is_open() && self.fired_through < Some(span.first))
            .then(|| (span.first, span.from..span.until.min(limit)))
    }

    /// The lower and the upper.
    #[inline]
    pub fn bounds(&self, id: Point, other_bound: Point) -> Option<[Point; 2]> {
        match self.layout {
            Layout::Grid { .. } => Some([other_bound, id]),
            Layout::Global => None,
            Layout::Sessions { .. } => Some([id, other_bound]),
        }
    }

    #[inline]
    pub fn closing(&self, upper: Point) -> Point {
        if let Layout::Sessions { gap } = self.layout { upper + gap + Point::LEAST_STEP } else { upper }
    }

    /// Whether any extent can have been freed.
    #[inline]
    pub fn frees(&self) -> bool {
        self.freed_after.is_some() || self.freed_through.is_some()
    }

    #[inline]
    pub fn is_freed(&self, upper: Point, greatest: Point) -> bool {
        self.freed_after.is_some_and(|after| self.closing(upper) + after <= greatest)
            || self.freed_through.is_some_and(|through| self.closing(upper) <= through)
    }

    #[inline]
    pub fn due(&self, wait: Wait, bounds: Option<[Point; 2]>) -> Option<Point> {
        let [lower, upper] = bounds?;
        let Wait::Trigger(index) = wait else { return Some(self.closing(upper) + self.freed_after?) };
        let rule = &self.triggers[usize::from(index)];
        match rule.on {
            On::Watermark => Some(self.closing(upper) + rule.delay),
            On::Percentile(share) => Some(lower + (upper - lower).share(share) + rule.delay),
            On::Segment(_) | On::Timer(_) | On::Punctuation => None,
        }
    }
}
