//! Flow conditions, which decide which of a task's successors get each output.

use crate::stream::model::Item;
use crate::stream::observe::Counts;
use crate::{Context, Error, Location};

/// Where a flow condition sends what it matches.
#[derive(Debug, Clone)]
#[must_use]
pub struct Route {
    pub(crate) location: Location,
    pub(crate) to: RouteTarget,
    pub(crate) short_circuits: bool,
    pub(crate) is_for_errors: bool,
    pub(crate) replays: bool,
}

/// The successors that a [`Route`] names.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum RouteTarget {
    All,
    None,
    Tasks(Vec<String>),
}

impl Route {
    /// Sends matching outputs to the successors with these names. By default, later conditions are tested too.
    #[track_caller]
    pub fn to(tasks: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { short_circuits: false, ..Self::new(RouteTarget::Tasks(tasks.into_iter().map(Into::into).collect())) }
    }

    /// Sends matching outputs to every successor. The condition short-circuits, and must come first.
    #[track_caller]
    pub fn all() -> Self {
        Self::new(RouteTarget::All)
    }

    /// Drops matching outputs. The condition short-circuits, and must come first or straight after [`all`](Self::all).
    #[track_caller]
    pub fn none() -> Self {
        Self::new(RouteTarget::None)
    }

    /// Like [`none`](Self::none), but a match drops all outputs of the call, and replays the input segment.
    #[track_caller]
    pub fn replay() -> Self {
        Self { replays: true, ..Self::new(RouteTarget::None) }
    }

    #[track_caller]
    fn new(to: RouteTarget) -> Self {
        Self { location: Location::caller(), to, short_circuits: true, is_for_errors: false, replays: false }
    }

    /// Stops testing later conditions once this one matches. Such conditions must come before the others.
    pub fn short_circuit(self) -> Self {
        Self { short_circuits: true, ..self }
    }
}

/// What a flow condition is given to test one output.
#[derive(Debug)]
#[non_exhaustive]
pub struct Routing<'a, I, O> {
    /// The output that is being routed.
    pub output: &'a O,
    /// All outputs of the call.
    pub outputs: &'a [O],
    /// The segment that the function took.
    pub segment: &'a I,
    /// The context of the peer that made the call.
    pub context: &'a Context,
}

/// What an error condition is given to test one failed call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failing<'a, I> {
    /// The function's error, or its panic.
    pub error: &'a Error,
    /// The segment that the function took.
    pub segment: &'a I,
    /// The context of the peer that made the call.
    pub context: &'a Context,
}

/// Tests one output.
type OutputTest<I, O> = Box<dyn Fn(&Routing<'_, I, O>) -> Result<bool, Error> + Send + Sync>;
/// Tests a failure, or makes the outputs that replace it.
type FailureCallback<I, T> = Box<dyn Fn(&Failing<'_, I>) -> Result<T, Error> + Send + Sync>;
/// Changes an output that has matched, after the windows have seen it.
pub(crate) type OutputEdit<O> = Box<dyn Fn(&mut O) + Send + Sync>;

/// What a condition tests.
pub(crate) enum ConditionTest<I, O> {
    Output(OutputTest<I, O>),
    /// A test of a failure, and the function that makes the segments to send in place of the outputs.
    Error(FailureCallback<I, bool>, FailureCallback<I, Vec<O>>),
}

/// One flow condition of a task.
pub(crate) struct Condition<I, O> {
    pub route: Route,
    pub test: ConditionTest<I, O>,
    pub edit: Option<OutputEdit<O>>,
}

/// What the conditions decided for one output. The decision is carried out after the windows have seen the output.
#[derive(Clone, Copy, Default)]
pub(crate) struct RouteDecision {
    /// A bit for each edge that gets the output.
    to: u64,
    /// A bit for each condition that matched.
    matched: u64,
    /// Whether an error condition made the output.
    pub is_error: bool,
}

/// The result of routing one call.
pub(crate) enum Routed<O> {
    /// The outputs, each with its decision. There are no decisions if the task has no conditions.
    Outputs(Vec<(O, Option<RouteDecision>)>),
    /// A condition has asked for the input segment to be replayed.
    Replay,
}

/// Applies a task's flow conditions, in order.
pub(crate) struct Router<I, O> {
    /// Each condition, with a bit for each edge that it sends to.
    conditions: Vec<(Condition<I, O>, u64)>,
    /// The task at the end of each edge.
    targets: Vec<usize>,
    /// The edges that get every output, if the task's conditions only handle errors or ask for replays.
    default_edges: Option<u64>,
}

impl<I, O: Clone> Router<I, O> {
    /// Creates a router. `targets` has the index and the name of the task at the end of each edge.
    pub fn new(conditions: Vec<Condition<I, O>>, targets: Vec<(usize, &str)>) -> Self {
        let mut masked = Vec::with_capacity(conditions.len());
        let mut error_edges = 0;
        let mut routes_outputs = false;
        for condition in conditions {
            let route = &condition.route;
            let edges = edge_mask(&route.to, &targets);
            if route.is_for_errors && route.to != RouteTarget::All {
                error_edges |= edges;
            }
            routes_outputs |= !route.is_for_errors && !route.replays;
            masked.push((condition, edges));
        }
        let default_edges = (!routes_outputs).then(|| edge_mask(&RouteTarget::All, &targets) & !error_edges);
        Self { conditions: masked, targets: targets.iter().map(|&(task, _)| task).collect(), default_edges }
    }

    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// Decides where each output of one call goes.
    pub fn route(&self, context: &Context, segment: &I, outputs: Vec<O>) -> Result<Routed<O>, Error> {
        let mut decisions = Vec::new();
        for output in outputs.iter().take_while(|_| !self.is_empty()) {
            match self.decide(&Routing { output, outputs: &outputs, segment, context })? {
                Some(decision) => decisions.push(decision),
                None => return Ok(Routed::Replay),
            }
        }
        let mut decisions = decisions.into_iter();
        Ok(Routed::Outputs(outputs.into_iter().map(|output| (output, decisions.next())).collect()))
    }

    /// Decides where one output goes. Returns `None` if a condition asks for a replay.
    #[inline]
    pub fn decide(&self, routing: &Routing<'_, I, O>) -> Result<Option<RouteDecision>, Error> {
        let mut decision = RouteDecision { to: self.default_edges.unwrap_or(0), ..RouteDecision::default() };
        for (index, (Condition { route, test, .. }, edges)) in self.conditions.iter().enumerate() {
            let ConditionTest::Output(test) = test else { continue };
            if !test(routing)? {
                continue;
            }
            if route.replays {
                return Ok(None);
            }
            decision.to |= edges;
            decision.matched |= 1 << index;
            if route.short_circuits {
                break;
            }
        }
        Ok(Some(decision))
    }

    /// Whether any condition can ask for a replay.
    pub fn can_replay(&self) -> bool {
        self.conditions.iter().any(|(condition, _)| condition.route.replays)
    }

    /// Routes a failure by the first error condition that matches. Returns `None` if none does.
    pub fn route_error(&self, context: &Context, segment: &I, error: &Error) -> Result<Option<Routed<O>>, Error> {
        let failing = Failing { error, segment, context };
        for (index, (Condition { route, test, .. }, edges)) in self.conditions.iter().enumerate() {
            let ConditionTest::Error(test, transform) = test else { continue };
            if !test(&failing)? {
                continue;
            }
            if route.replays {
                return Ok(Some(Routed::Replay));
            }
            let decision = Some(RouteDecision { to: *edges, matched: 1 << index, is_error: true });
            return Ok(Some(Routed::Outputs(
                transform(&failing)?.into_iter().map(|output| (output, decision)).collect(),
            )));
        }
        Ok(None)
    }

    /// Applies the edits of the conditions that matched the output.
    fn edit(&self, output: &mut O, decision: RouteDecision) {
        for (index, (condition, _)) in self.conditions.iter().enumerate() {
            if has_bit(decision.matched, index)
                && let Some(edit) = &condition.edit
            {
                edit(output);
            }
        }
    }

    /// Carries out the decisions, and returns the outputs for each edge.
    pub fn distribute(
        &self,
        items: Vec<Item<O>>,
        decisions: &[RouteDecision],
        counts: &mut Counts,
    ) -> Vec<Vec<Item<O>>> {
        let mut parts = vec![Vec::new(); self.targets.len()];
        for (mut item, &decision) in items.into_iter().zip(decisions) {
            self.edit(&mut item.value, decision);
            counts.unrouted += u64::from(decision.to == 0 && (decision.is_error || self.default_edges.is_none()));
            // `repeat_n` moves the item into the last edge, so an output with one edge is not cloned.
            let copies = std::iter::repeat_n(item, decision.to.count_ones() as usize);
            let chosen = parts.iter_mut().enumerate().filter(|(index, _)| has_bit(decision.to, *index));
            for ((_, part), copy) in chosen.zip(copies) {
                part.push(copy);
            }
        }
        parts
    }

    /// Returns the output as the task `target` would get it, or `None` if that task would not get it.
    pub fn sent_to(&self, target: usize, mut output: O, decision: Option<RouteDecision>) -> Option<O> {
        let Some(decision) = decision else { return Some(output) };
        self.edit(&mut output, decision);
        let edge = self.targets.iter().position(|&task| task == target)?;
        has_bit(decision.to, edge).then_some(output)
    }
}

/// Returns a mask with a bit for each edge that leads to `to`.
fn edge_mask(to: &RouteTarget, targets: &[(usize, &str)]) -> u64 {
    let mut mask = 0;
    for (index, (_, name)) in targets.iter().enumerate().take(u64::BITS as usize) {
        let is_chosen = match to {
            RouteTarget::All => true,
            RouteTarget::None => false,
            RouteTarget::Tasks(names) => names.iter().any(|named| named == name),
        };
        if is_chosen {
            mask |= 1 << index;
        }
    }
    mask
}

#[inline]
fn has_bit(mask: u64, index: usize) -> bool {
    mask >> index & 1 == 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::model::SegmentOrigin;

    fn when(route: Route, test: fn(u32) -> bool) -> Condition<(), u32> {
        Condition { route, test: ConditionTest::Output(Box::new(move |routing| Ok(test(*routing.output)))), edit: None }
    }

    fn router(conditions: Vec<Condition<(), u32>>) -> Router<(), u32> {
        Router::new(conditions, vec![(1, "a"), (2, "b")])
    }

    /// Returns what the tasks `a` and `b` get, and how many outputs nobody gets.
    fn deliver(router: &Router<(), u32>, routed: Routed<u32>) -> (Vec<Vec<u32>>, u64) {
        let Routed::Outputs(outputs) = routed else { panic!("the segment is replayed") };
        let (items, decisions): (Vec<_>, Vec<_>) = outputs
            .into_iter()
            .map(|(value, decision)| (Item { origin: SegmentOrigin::default(), value }, decision.unwrap()))
            .unzip();
        let mut counts = Counts::default();
        let parts = router.distribute(items, &decisions, &mut counts);
        (parts.iter().map(|part| part.iter().map(|item| item.value).collect()).collect(), counts.unrouted)
    }

    #[test]
    fn an_output_goes_to_every_match_until_one_short_circuits() {
        let router = router(vec![
            when(Route::to(["b"]).short_circuit(), |n| n == 4),
            when(Route::to(["a"]), |n| n % 2 == 0),
            when(Route::to(["b"]), |n| n % 3 == 0),
        ]);
        let routed = router.route(&Context::new(), &(), vec![1, 2, 3, 4, 6]).unwrap();
        assert_eq!(deliver(&router, routed), (vec![vec![2, 6], vec![3, 4, 6]], 1));
    }

    #[test]
    fn one_output_can_replay_the_whole_call() {
        let router = router(vec![when(Route::replay(), |n| n == 0)]);
        assert!(matches!(router.route(&Context::new(), &(), vec![1, 0]), Ok(Routed::Replay)));
    }

    #[test]
    fn the_target_of_an_error_route_gets_only_errors() {
        let route = Route { is_for_errors: true, ..Route::to(["b"]) };
        let test = ConditionTest::Error(Box::new(|_| Ok(true)), Box::new(|_| Ok(vec![99])));
        let router = router(vec![Condition { route, test, edit: None }]);

        let outputs = router.route(&Context::new(), &(), vec![1]).unwrap();
        assert_eq!(deliver(&router, outputs), (vec![vec![1], vec![]], 0));
        let failure = router.route_error(&Context::new(), &(), &"broken".into()).unwrap().unwrap();
        assert_eq!(deliver(&router, failure), (vec![vec![], vec![99]], 0));
    }
}
