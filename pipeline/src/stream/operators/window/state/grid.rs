//! The bounds of fixed and sliding extents.

use crate::records::Calendar;
use crate::stream::model::Point;

/// Lays out extents that end one slide apart. An extent is known by its upper bound.
#[derive(Clone)]
pub enum Grid {
    /// Each slide has the same length.
    Uniform { origin: Point, range: Point, slide: Point },
    /// Each slide is one period of a calendar, and an extent covers `slides` of them.
    Calendar { calendar: Calendar, slides: usize },
}

/// The extents that the keys in `from..until` are in. `first` and `last` are upper bounds of extents.
#[derive(Clone, Copy, Default)]
pub struct GridSpan {
    pub from: Point,
    pub until: Point,
    pub first: Point,
    pub last: Point,
}

impl GridSpan {
    #[inline(always)]
    pub fn contains(&self, key: Point) -> bool {
        self.from <= key && key < self.until
    }
}

impl Grid {
    /// Returns the extents that a key is in.
    #[inline(never)]
    pub fn span(&self, key: Point) -> GridSpan {
        match *self {
            Self::Uniform { origin, range, slide } => {
                let first = origin + (key - origin).floor(slide) + slide;
                let last = if range == slide { first } else { origin + (key - origin + range).floor(slide) };
                GridSpan {
                    from: (first - slide).max(last - range),
                    until: first.min(last - range + slide),
                    first,
                    last,
                }
            }
            Self::Calendar { ref calendar, slides } => {
                let from = Point::of_time(calendar.floor(key.time()));
                let first = self.next(from);
                let last = (1..slides).fold(first, |upper, _| self.next(upper));
                GridSpan { from, until: first, first, last }
            }
        }
    }

    /// Returns the upper bound of the extent after the one that ends at `upper`.
    #[inline]
    pub fn next(&self, upper: Point) -> Point {
        match self {
            Self::Uniform { slide, .. } => upper + *slide,
            Self::Calendar { calendar, .. } => Point::of_time(calendar.next(upper.time())),
        }
    }

    /// Returns where the extent that ends at `upper` would start if the window had no least key.
    #[inline]
    pub fn start(&self, upper: Point) -> Point {
        match self {
            Self::Uniform { range, .. } => upper - *range,
            Self::Calendar { calendar, slides } => {
                Point::of_time((0..*slides).fold(upper.time(), |bound, _| calendar.previous(bound)))
            }
        }
    }

    /// Whether a key can be in several extents.
    pub fn overlaps(&self) -> bool {
        match self {
            Self::Uniform { range, slide, .. } => range > slide,
            Self::Calendar { slides, .. } => *slides > 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::model::WindowKey;

    fn at(key: i64) -> Point {
        key.point().unwrap()
    }

    #[test]
    fn a_key_is_in_each_sliding_extent_that_covers_it() {
        let grid = Grid::Uniform { origin: Point::ZERO, range: at(15), slide: at(5) };
        for (key, first, last) in [(12, 15, 25), (14, 15, 25), (15, 20, 30), (-1, 0, 10)] {
            let span = grid.span(at(key));
            assert_eq!((span.first, span.last), (at(first), at(last)));
        }
    }
}
