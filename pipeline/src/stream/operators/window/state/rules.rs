//! Works out which extents a key is in, and when they close, fire and expire. Each of those moments is a value of the
//! watermark, which is the greatest key so far.

use super::grid::Grid;
use crate::stream::model::{Distance, Point};
use crate::stream::operators::window::definition::{TriggerKind, WindowKind, WindowSpec};

/// How a window's extents are laid out. Fixed and sliding extents form a grid.
pub enum ExtentLayout {
    Grid(Grid),
    Global,
    Sessions { gap: Point },
}

/// A window's spec in the form that the hot path reads.
pub struct WindowRules {
    pub layout: ExtentLayout,
    /// The least key that a grid takes.
    pub lower_bound: Point,
    pub triggers: Vec<TriggerRule>,
    /// A bit for each trigger.
    pub all_dirty: u32,
    /// How long after an extent closes a segment for it is late. It is `None` if extents never close.
    pub late_after: Option<Point>,
    /// How long after an extent closes it is freed. It is `None` if extents are never freed.
    pub freed_after: Option<Point>,
    /// The extents that closed up to here were freed under an earlier lateness. They stay freed, since their totals are gone.
    pub freed_through: Option<Point>,
    /// The greatest `fired_through` of the triggers.
    pub fired_through: Option<Point>,
    /// Whether any trigger looks at each segment.
    pub has_per_segment_trigger: bool,
    /// Whether an extent's firing has no bearing on another's, so that they can fire in the order of their ends.
    pub fires_singly: bool,
}

/// A trigger's spec in the form that the hot path reads.
pub struct TriggerRule {
    pub on: TriggerKind,
    pub delay: Point,
    pub discards: bool,
    pub fires_all: bool,
    /// The extents that close up to here have fired already, under a shorter delay or when the inputs were drained.
    pub fired_through: Option<Point>,
}

/// What an extent waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// The trigger with this index.
    Trigger(u8),
    Expiry,
}

impl TriggerRule {
    #[inline]
    pub fn goes_by_watermark(&self) -> bool {
        matches!(self.on, TriggerKind::Watermark | TriggerKind::Percentile(_))
    }
}

impl WindowRules {
    pub fn new(spec: &WindowSpec) -> Self {
        let layout = match spec.kind {
            WindowKind::Sliding { range, slide } => ExtentLayout::Grid(match spec.calendar() {
                Some((calendar, slides)) => Grid::Calendar { calendar, slides },
                None => Grid::Uniform { origin: spec.origin(), range: range.length(), slide: slide.length() },
            }),
            WindowKind::Global => ExtentLayout::Global,
            WindowKind::Session { gap } => ExtentLayout::Sessions { gap: gap.length() },
        };
        let triggers: Vec<_> = spec
            .triggers
            .iter()
            .map(|trigger| TriggerRule {
                on: trigger.on,
                delay: trigger.delay.map_or(Point::ZERO, Distance::length),
                discards: trigger.discards,
                fires_all: trigger.fires_all,
                fired_through: None,
            })
            .collect();
        let by_watermark = triggers.iter().filter(|rule| rule.goes_by_watermark());
        let delays = spec.triggers.iter().map(|trigger| trigger.delay);
        Self {
            layout,
            lower_bound: spec.lower_bound(),
            all_dirty: u32::MAX >> (32 - triggers.len()),
            late_after: (spec.kind != WindowKind::Global)
                .then(|| by_watermark.map(|rule| rule.delay).min().unwrap_or_default()),
            freed_after: spec.kind.freed_after(spec.allowed_lateness, delays),
            freed_through: None,
            fired_through: None,
            has_per_segment_trigger: triggers
                .iter()
                .any(|rule| matches!(rule.on, TriggerKind::Segment(_) | TriggerKind::Punctuation)),
            fires_singly: matches!(&triggers[..], [only] if !only.fires_all),
            triggers,
        }
    }

    /// Whether anything has to find all extents of one group.
    pub fn needs_extents_by_group(&self) -> bool {
        matches!(self.layout, ExtentLayout::Sessions { .. })
            || self.has_per_segment_trigger
            || self.triggers.iter().any(|rule| rule.fires_all)
    }

    #[inline]
    pub fn grid(&self) -> Option<&Grid> {
        if let ExtentLayout::Grid(grid) = &self.layout { Some(grid) } else { None }
    }

    /// Whether a key can be in several extents.
    pub fn extents_overlap(&self) -> bool {
        self.grid().is_some_and(Grid::overlaps)
    }

    /// Whether a segment for the grid's extent that ends at `upper` is in time when the watermark is at `greatest`.
    #[inline]
    pub fn is_open(&self, upper: Point, greatest: Point) -> bool {
        self.late_after.is_none_or(|after| greatest < upper + after)
            && !self.is_freed(upper, greatest)
            && self.fired_through < Some(upper)
    }

    /// Returns the lower bound of the grid's extent that ends at `upper`. A global extent has its id there.
    #[inline]
    pub fn lower_of(&self, upper: Point) -> Point {
        self.grid().map_or(upper, |grid| self.lower_bound.max(grid.start(upper)))
    }

    /// Returns the bounds of a fixed, sliding or global extent, given its id.
    pub fn bounds_of_table(&self, id: Point) -> Option<[Point; 2]> {
        self.bounds(id, self.lower_of(id))
    }

    /// Returns everything that an extent can wait for.
    pub fn events(&self) -> impl Iterator<Item = Awaited> {
        (0..self.triggers.len() as u8).map(Awaited::Trigger).chain([Awaited::Expiry])
    }

    /// Returns the least watermark at which anything happens to a fixed, sliding or global extent.
    pub fn first_due(&self, id: Point) -> Point {
        let bounds = self.bounds_of_table(id);
        self.events().filter_map(|awaited| self.due(awaited, bounds)).min().unwrap_or(Point::MAX)
    }

    /// Returns an extent's lower and upper bound. A global extent has none.
    #[inline]
    pub fn bounds(&self, id: Point, other_bound: Point) -> Option<[Point; 2]> {
        match self.layout {
            ExtentLayout::Grid(_) => Some([other_bound, id]),
            ExtentLayout::Global => None,
            ExtentLayout::Sessions { .. } => Some([id, other_bound]),
        }
    }

    /// Returns the watermark at which the extent with this upper bound closes.
    #[inline]
    pub fn closing(&self, upper: Point) -> Point {
        if let ExtentLayout::Sessions { gap } = self.layout { upper + gap + Point::LEAST_STEP } else { upper }
    }

    /// Whether any extent can have been freed.
    #[inline]
    pub fn frees(&self) -> bool {
        self.freed_after.is_some() || self.freed_through.is_some()
    }

    /// Whether the extent with this upper bound has been freed when the watermark is at `greatest`.
    #[inline]
    pub fn is_freed(&self, upper: Point, greatest: Point) -> bool {
        self.freed_after.is_some_and(|after| self.closing(upper) + after <= greatest)
            || self.freed_through.is_some_and(|through| self.closing(upper) <= through)
    }

    /// Returns the watermark at which the awaited event happens to an extent, if it goes by the watermark.
    #[inline]
    pub fn due(&self, awaited: Awaited, bounds: Option<[Point; 2]>) -> Option<Point> {
        let [lower, upper] = bounds?;
        let Awaited::Trigger(index) = awaited else { return Some(self.closing(upper) + self.freed_after?) };
        let rule = &self.triggers[usize::from(index)];
        match rule.on {
            TriggerKind::Watermark => Some(self.closing(upper) + rule.delay),
            TriggerKind::Percentile(share) => Some(lower + (upper - lower).share(share) + rule.delay),
            TriggerKind::Segment(_) | TriggerKind::Timer(_) | TriggerKind::Punctuation => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::model::WindowKey;
    use crate::stream::{Trigger, Window};

    fn at(key: i64) -> Point {
        key.point().unwrap()
    }

    #[test]
    fn an_extent_fires_after_the_delay_and_is_freed_after_the_lateness_too() {
        let mut spec = Window::fixed("w", |key: &i64| *key, 10).allowed_lateness(5).spec;
        spec.triggers.push(Trigger::<i64>::watermark().delay(2).spec);
        let rules = WindowRules::new(&spec);
        let bounds = Some([at(0), at(10)]);
        assert_eq!(rules.due(Awaited::Trigger(0), bounds), Some(at(12)));
        assert_eq!(rules.due(Awaited::Expiry, bounds), Some(at(17)));
        assert!(!rules.is_freed(at(10), at(16)));
        assert!(rules.is_freed(at(10), at(17)));
    }
}
