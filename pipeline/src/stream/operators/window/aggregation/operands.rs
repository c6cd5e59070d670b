//! Splits the adding of a segment in two, so that another thread can do the second half.
//!
//! An aggregation holds the user's closures, which need not be `Sync`. So the window's thread reads an *operand*, such
//! as the amount of a sum, from each segment of a batch. [`Operands`] are plain data that any thread can add to states.
//!
//! The window does not wait for that thread, so adding an operand cannot fail and cannot reject its segment. A segment
//! for which either might happen, such as one with a currency, has no operand.

/// How many operands a state is sure to take, once [`OperandColumn::accepts`] has passed it.
pub(crate) const MAX_OPERANDS: u32 = 1 << 29;
/// The operands of a sum are below this bound, and the totals that accept them are below [`TOTAL_BOUND`]. So no total
/// overflows an `i64` within [`MAX_OPERANDS`].
pub(crate) const AMOUNT_BOUND: u64 = 1 << 33;
/// A total accepts operands only while it is below this bound.
pub(crate) const TOTAL_BOUND: u64 = 1 << 62;

/// What an aggregation has read from one segment. For several aggregations together, the greatest reading counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reading<V> {
    /// The aggregation skips the segment.
    Skipped,
    Operand(V),
    /// Only [`Aggregation::add`](super::Aggregation::add) can deal with the segment.
    Unsuitable,
    /// The aggregation rejects the segment, whatever the state.
    Rejected,
}

impl<V> Reading<V> {
    /// Converts a value that was read, skipped or rejected. `operand` returns `None` for a value that is unsuitable.
    #[inline(always)]
    pub fn of<R>(read: Result<Option<R>, String>, operand: impl FnOnce(R) -> Option<V>) -> Self {
        match read {
            Ok(Some(value)) => operand(value).map_or(Self::Unsuitable, Self::Operand),
            Ok(None) => Self::Skipped,
            Err(_) => Self::Rejected,
        }
    }
}

/// The operands of a batch's segments, for an aggregation with states `S`.
pub struct Operands<S> {
    pub(crate) readings: Vec<Reading<()>>,
    pub(crate) column: Box<dyn OperandColumn<S>>,
    /// Whether adding an operand takes much longer than handing it to another thread.
    pub(crate) is_slow_to_add: bool,
}

/// Merges what several aggregations have read of one batch.
pub(crate) struct MemberOperands {
    readings: Vec<Reading<()>>,
    is_slow_to_add: bool,
}

/// Holds an operand for some segments of a batch, and adds those to states.
pub(crate) trait OperandColumn<S>: Send + Sync {
    /// Returns the state of a new extent.
    fn start(&self) -> S;

    /// Whether the operands of this batch and of any later one can be added to the state.
    fn accepts(&self, state: &S) -> bool;

    /// Adds the operand of the segment at this index, if it has one.
    fn add(&self, state: &mut S, index: usize);
}

/// The methods of an [`OperandColumn`] whose operands are in a list.
pub(super) struct OperandFns<Start, Accepts, Add> {
    pub start: Start,
    pub accepts: Accepts,
    pub add: Add,
}

impl<S, V, Start, Accepts, Add> OperandColumn<S> for (Vec<Option<V>>, OperandFns<Start, Accepts, Add>)
where
    V: Send + Sync,
    Start: Fn() -> S + Send + Sync,
    Accepts: Fn(&S) -> bool + Send + Sync,
    Add: Fn(&mut S, &V) + Send + Sync,
{
    fn start(&self) -> S {
        (self.1.start)()
    }

    fn accepts(&self, state: &S) -> bool {
        (self.1.accepts)(state)
    }

    fn add(&self, state: &mut S, index: usize) {
        let (operands, functions) = self;
        if let Some(operand) = &operands[index] {
            (functions.add)(state, operand);
        }
    }
}

impl<S> Operands<S> {
    /// Reads the operand of each segment that is given. The others count as skipped.
    #[inline]
    pub(super) fn read<T, V: Send + Sync + 'static>(
        segments: &[Option<&T>],
        read: impl Fn(&T) -> Reading<V>,
        functions: OperandFns<
            impl Fn() -> S + Send + Sync + 'static,
            impl Fn(&S) -> bool + Send + Sync + 'static,
            impl Fn(&mut S, &V) + Send + Sync + 'static,
        >,
    ) -> Self {
        let mut readings = vec![Reading::Operand(()); segments.len()];
        let operands = segments.iter().zip(&mut readings).map(|(segment, reading)| {
            *reading = match segment.map_or(Reading::Skipped, &read) {
                Reading::Operand(operand) => return Some(operand),
                Reading::Skipped => Reading::Skipped,
                Reading::Unsuitable => Reading::Unsuitable,
                Reading::Rejected => Reading::Rejected,
            };
            None
        });
        let column = Box::new((operands.collect::<Vec<_>>(), functions));
        Self { readings, column, is_slow_to_add: false }
    }

    /// Marks the operands as [slow to add](Self::is_slow_to_add).
    pub(crate) fn slow_to_add(self) -> Self {
        Self { is_slow_to_add: true, ..self }
    }

    /// Whether the segment at this index has an operand.
    #[inline]
    pub(crate) fn has_operand(&self, index: usize) -> bool {
        self.readings[index] == Reading::Operand(())
    }

    /// Whether each segment that the aggregation takes has an operand.
    pub(crate) fn are_complete(&self) -> bool {
        !self.readings.contains(&Reading::Unsuitable)
    }
}

impl MemberOperands {
    /// Starts on a batch of this many segments.
    pub fn new(segments: usize) -> Self {
        Self { readings: vec![Reading::Skipped; segments], is_slow_to_add: false }
    }

    /// Takes in one member's operands, and returns their column.
    pub fn merge<S>(&mut self, member: Operands<S>) -> Box<dyn OperandColumn<S>> {
        for (reading, own) in self.readings.iter_mut().zip(member.readings) {
            *reading = own.max(*reading);
        }
        self.is_slow_to_add |= member.is_slow_to_add;
        member.column
    }

    /// Returns the operands of all members, given a column that is made of theirs.
    pub fn finish<S>(self, column: impl OperandColumn<S> + 'static) -> Operands<S> {
        Operands { readings: self.readings, column: Box::new(column), is_slow_to_add: self.is_slow_to_add }
    }
}
