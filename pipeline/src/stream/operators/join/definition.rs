//! The definitions of lookup joins and interval joins, as users write them.

use std::fmt;
use std::time::Duration;

use crate::stream::model::{Distance, Point, WindowKey};
use crate::stream::operators::watermark::DEFAULT_MAX_AHEAD;

/// Returns a segment's key, or the reason why it has none.
pub(crate) type KeyFn<T, K> = Box<dyn Fn(&T) -> Result<K, String> + Send>;
/// Returns a segment's time, or the reason to reject the segment. The function also gets the greatest earlier time of
/// the segment's input, or `Point::MIN`, to check that both are spelt alike.
pub(crate) type TimeFn<T> = Box<dyn Fn(&T, Point) -> Result<Point, String> + Send>;

/// What becomes of a segment that has no match.
pub(crate) enum Unmatched<T, O> {
    Reject,
    Drop,
    /// The join sends on what the function makes of the segment.
    Pass(Box<dyn Fn(T) -> O + Send>),
}

/// Joins each `T` with the newest `R` that has the same key `K`, and gives an `O`. Add it to a workflow with
/// [`Segments::lookup_join`](crate::stream::Segments::lookup_join).
#[must_use = "a join does nothing until it is added to a workflow"]
pub struct LookupJoin<T, R, K, O> {
    pub(crate) key: KeyFn<T, K>,
    pub(crate) lookup_key: KeyFn<R, K>,
    pub(crate) merge: EnrichFn<T, R, O>,
    pub(crate) unmatched: Unmatched<T, O>,
}

/// Merges a segment with its lookup record.
type EnrichFn<T, R, O> = Box<dyn Fn(T, &R) -> O + Send>;

impl<T, R, K, O> LookupJoin<T, R, K, O> {
    /// Defines a join by the key of a segment, the key of a lookup record, and the function that merges the two.
    ///
    /// By default, a segment without a key or without a match is rejected. A lookup record without a key always is.
    pub fn new(
        key: impl Fn(&T) -> Option<K> + Send + 'static,
        lookup_key: impl Fn(&R) -> Option<K> + Send + 'static,
        merge: impl Fn(T, &R) -> O + Send + 'static,
    ) -> Self {
        Self { key: key_fn(key), lookup_key: key_fn(lookup_key), merge: Box::new(merge), unmatched: Unmatched::Reject }
    }

    /// Sends on what `convert` makes of each segment that has no match, as a left outer join does.
    pub fn pass_unmatched(self, convert: impl Fn(T) -> O + Send + 'static) -> Self {
        Self { unmatched: Unmatched::Pass(Box::new(convert)), ..self }
    }

    /// Counts and drops each segment that has no match, as an inner join does.
    pub fn drop_unmatched(self) -> Self {
        Self { unmatched: Unmatched::Drop, ..self }
    }
}

/// How one side of an interval join is read, and what becomes of its segments that find no partner.
pub(crate) struct SideRules<T, K, O> {
    pub key: KeyFn<T, K>,
    pub time: TimeFn<T>,
    pub unmatched: Unmatched<T, O>,
}

impl<T, K, O> SideRules<T, K, O> {
    fn new<P: WindowKey>(
        key: impl Fn(&T) -> Option<K> + Send + 'static,
        time: impl Fn(&T) -> P + Send + 'static,
    ) -> Self {
        let time =
            move |segment: &T, _| time(segment).point().map_err(|reason| format!("it has no usable time: {reason}"));
        Self { key: key_fn(key), time: Box::new(time), unmatched: Unmatched::Reject }
    }

    fn drop_instead_of_rejecting(&mut self) {
        if matches!(self.unmatched, Unmatched::Reject) {
            self.unmatched = Unmatched::Drop;
        }
    }
}

/// Joins each `A` with every `B` that has the same key `K` and is near it in event time, and gives an `O` for each
/// pair. Add it to a workflow with [`Segments::interval_join`](crate::stream::Segments::interval_join).
#[must_use = "a join does nothing until it is added to a workflow"]
pub struct IntervalJoin<A, B, K, O> {
    pub(crate) first: SideRules<A, K, O>,
    pub(crate) second: SideRules<B, K, O>,
    pub(crate) span: JoinSpan,
    pub(crate) merge: MergeFn<A, B, O>,
}

/// Merges a pair of an interval join.
type MergeFn<A, B, O> = Box<dyn Fn(&A, &B) -> O + Send>;

impl<A, B, K, O> IntervalJoin<A, B, K, O> {
    /// Defines a join of segments whose times are at most `within` apart. Each side is given as two functions, which
    /// read a segment's key and its time. A time is a [`WindowKey`], so it can also be a plain number.
    ///
    /// By default, the join has no [delay](Self::delay), and rejects each segment that finds no partner.
    pub fn new<P: WindowKey, Q: WindowKey>(
        first: (impl Fn(&A) -> Option<K> + Send + 'static, impl Fn(&A) -> P + Send + 'static),
        second: (impl Fn(&B) -> Option<K> + Send + 'static, impl Fn(&B) -> Q + Send + 'static),
        within: impl Into<Distance>,
        merge: impl Fn(&A, &B) -> O + Send + 'static,
    ) -> Self {
        let within = within.into();
        let has_times = P::IS_TIME || Q::IS_TIME;
        Self {
            first: SideRules::new(first.0, first.1),
            second: SideRules::new(second.0, second.1),
            span: JoinSpan { before: within, after: within, delay: None, max_ahead: None, has_times },
            merge: Box::new(merge),
        }
    }

    /// Sets how long before a segment of the first side its partner may be. The default is `within`.
    pub fn before(mut self, before: impl Into<Distance>) -> Self {
        self.span.before = before.into();
        self
    }

    /// Sets how long after a segment of the first side its partner may be. The default is `within`.
    pub fn after(mut self, after: impl Into<Distance>) -> Self {
        self.span.after = after.into();
        self
    }

    /// Sets how far the segments may be out of order. A segment that is further behind is late, and is rejected. The
    /// default is zero.
    pub fn delay(mut self, delay: impl Into<Distance>) -> Self {
        self.span.delay = Some(delay.into());
        self
    }

    /// Sets how far ahead of the wall clock a time may be and still move the watermark. The default is an hour for
    /// times, and no bound for plain numbers. `Duration::MAX` removes the bound.
    pub fn max_ahead(mut self, bound: Duration) -> Self {
        self.span.max_ahead = Some(bound);
        self
    }

    /// Counts and drops the segments of both sides that find no partner and are not passed on, as an inner join does.
    pub fn drop_unmatched(mut self) -> Self {
        self.first.drop_instead_of_rejecting();
        self.second.drop_instead_of_rejecting();
        self
    }

    /// Sends on what `convert` makes of each segment of the first side that finds no partner. Together with
    /// [`drop_unmatched`](Self::drop_unmatched), this gives a left outer join.
    pub fn pass_unmatched(mut self, convert: impl Fn(A) -> O + Send + 'static) -> Self {
        self.first.unmatched = Unmatched::Pass(Box::new(convert));
        self
    }

    /// Like [`pass_unmatched`](Self::pass_unmatched), for the second side.
    pub fn pass_unmatched_second(mut self, convert: impl Fn(B) -> O + Send + 'static) -> Self {
        self.second.unmatched = Unmatched::Pass(Box::new(convert));
        self
    }
}

fn key_fn<T, K>(key: impl Fn(&T) -> Option<K> + Send + 'static) -> KeyFn<T, K> {
    Box::new(move |segment| key(segment).ok_or_else(|| "it has no key to be joined by".into()))
}

/// The distances of an interval join.
#[derive(Clone, Copy)]
pub(crate) struct JoinSpan {
    /// How long before a segment of the first side its partner may be.
    pub before: Distance,
    /// How long after a segment of the first side its partner may be.
    pub after: Distance,
    pub delay: Option<Distance>,
    pub max_ahead: Option<Duration>,
    /// Whether the keys are known to be times, even if the distances are plain numbers.
    pub has_times: bool,
}

impl JoinSpan {
    /// Returns the longer of `before` and `after`. The other may be a zero without a unit.
    pub fn longer_side(&self) -> Distance {
        let rank = |distance: Distance| (distance.length(), distance.is_duration);
        if rank(self.before) > rank(self.after) { self.before } else { self.after }
    }

    /// Whether the join goes by times, rather than by plain numbers.
    pub fn is_by_time(&self) -> bool {
        self.has_times || self.longer_side().is_duration
    }

    pub fn delay_length(&self) -> Point {
        self.delay.map_or(Point::ZERO, Distance::length)
    }

    /// Returns how far the time of a result's side can be behind the greatest that the join has sent of that side.
    pub fn disorder(&self) -> Point {
        self.before.length() + self.after.length() + self.delay_length()
    }

    /// Returns how far ahead of the wall clock a time may be and still move the watermark, if that has a bound.
    pub fn effective_max_ahead(&self) -> Option<Duration> {
        self.max_ahead.or(self.is_by_time().then_some(DEFAULT_MAX_AHEAD)).filter(|&bound| bound != Duration::MAX)
    }

    /// Returns what is wrong with the distances.
    pub fn problem(&self) -> Option<&'static str> {
        let mut distances = [self.before, self.after].into_iter().chain(self.delay);
        let is_duration = self.longer_side().is_duration;
        if distances.clone().any(|distance| distance.length() < Point::ZERO) {
            Some("its join has a span or a delay that is negative or too large")
        } else if distances.any(|distance| distance.length() != Point::ZERO && distance.is_duration != is_duration) {
            Some("its join mixes durations and plain numbers")
        } else {
            None
        }
    }
}

/// Describes the span, on which the saved state depends.
impl fmt::Display for JoinSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A zero is the same with or without a unit.
        let describe = |side: Distance| if side.length() == Point::ZERO { "0".into() } else { side.to_string() };
        let [before, after] = [self.before, self.after].map(describe);
        if before == after { write!(f, "within {after}") } else { write!(f, "from {before} before to {after} after") }
    }
}
