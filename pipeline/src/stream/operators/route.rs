//! Flow conditions: which of a task's successors get each output.

use crate::stream::model::Item;
use crate::stream::observe::Counts;
use crate::{Context, Error, Location};

/// Where a flow condition sends what it matches.
#[derive(Debug, Clone)]
#[must_use]
pub struct Route {
    pub(crate) location: Location,
    pub(crate) to: To,
    pub(crate) short_circuits: bool,
    pub(crate) is_for_errors: bool,
    pub(crate) replays: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum To {
    All,
    None,
    Tasks(Vec<String>),
}

impl Route {
    /// To these successors, by name.
    #[track_caller]
    pub fn to(tasks: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { short_circuits: false, ..Self::new(To::Tasks(tasks.into_iter().map(Into::into).collect())) }
    }

    /// To every successor. It short-circuits, and must come first.
    #[track_caller]
    pub fn all() -> Self {
        Self::new(To::All)
    }

    /// To nobody. It short-circuits, and must come first or straight after [`all`](Self::all).
    #[track_caller]
    pub fn none() -> Self {
        Self::new(To::None)
    }

    /// Like [`none`](Self::none), but it drops all outputs of the call, and replays the input segment.
    #[track_caller]
    pub fn replay() -> Self {
        Self { replays: true, ..Self::new(To::None) }
    }

    #[track_caller]
    fn new(to: To) -> Self {
        Self { location: Location::caller(), to, short_circuits: true, is_for_errors: false, replays: false }
    }

    /// If it matches, no later condition is tested. Such conditions must come before the others.
    pub fn short_circuit(self) -> Self {
        Self { short_circuits: true, ..self }
    }
}

/// What a flow condition decides by.
#[derive(Debug)]
#[non_exhaustive]
pub struct Routing<'a, I, O> {
    /// The output in question.
    pub output: &'a O,
    /// All outputs of the call.
    pub outputs: &'a [O],
    /// The segment that the function took.
    pub segment: &'a I,
    /// The peer's.
    pub context: &'a Context,
}

/// What an error condition decides by.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failing<'a, I> {
    /// The function's error, or its panic.
    pub error: &'a Error,
    /// The segment that it took.
    pub segment: &'a I,
    /// The peer's.
    pub context: &'a Context,
}

type OfOutput<I, O> = Box<dyn Fn(&Routing<'_, I, O>) -> Result<bool, Error> + Send + Sync>;
type OfError<I, T> = Box<dyn Fn(&Failing<'_, I>) -> Result<T, Error> + Send + Sync>;
pub(crate) type Edit<O> = Box<dyn Fn(&mut O) + Send + Sync>;

pub(crate) enum Test<I, O> {
    Output(OfOutput<I, O>),
    /// With what to send in place of the outputs.
    Error(OfError<I, bool>, OfError<I, Vec<O>>),
}

pub(crate) struct Condition<I, O> {
    pub route: Route,
    pub test: Test<I, O>,
    pub edit: Option<Edit<O>>,
}

/// What the conditions decided for one output. It is carried out after the windows have seen the output.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    /// A bit for each edge.
    to: u64,
    /// A bit for each condition that matched.
    matched: u64,
    pub is_error: bool,
}

pub(crate) enum Routed<O> {
    /// Without verdicts if the task has no conditions.
    Outputs(Vec<(O, Option<Verdict>)>),
    Replay,
}

pub(crate) struct Router<I, O> {
    /// Each with the edges that it sends to.
    conditions: Vec<(Condition<I, O>, u64)>,
    /// The task at the end of each edge.
    targets: Vec<usize>,
    /// Where an output goes that matches nothing, if no condition says where outputs go.
    otherwise: Option<u64>,
}

impl<I, O: Clone> Router<I, O> {
    pub fn new(conditions: Vec<Condition<I, O>>, targets: Vec<(usize, &str)>) -> Self {
        let edges = |to: &To| {
            let is_named = |name: &str| matches!(to, To::Tasks(names) if names.iter().any(|named| named == name));
            let edges = targets.iter().zip(0..u64::BITS).filter(|((_, name), _)| *to == To::All || is_named(name));
            edges.map(|(_, index)| 1 << index).sum::<u64>()
        };
        let routes = || conditions.iter().map(|condition| &condition.route);
        let for_errors = routes()
            .filter(|route| route.is_for_errors && route.to != To::All)
            .fold(0, |all, route| all | edges(&route.to));
        let otherwise =
            routes().all(|route| route.is_for_errors || route.replays).then(|| edges(&To::All) & !for_errors);
        let masks = Vec::from_iter(routes().map(|route| edges(&route.to)));
        Self {
            conditions: conditions.into_iter().zip(masks).collect(),
            targets: targets.iter().map(|target| target.0).collect(),
            otherwise,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    pub fn route(&self, context: &Context, segment: &I, outputs: Vec<O>) -> Result<Routed<O>, Error> {
        let mut verdicts = Vec::new();
        for output in outputs.iter().take_while(|_| !self.is_empty()) {
            let mut verdict = Verdict { to: self.otherwise.unwrap_or(0), ..Verdict::default() };
            for (index, (Condition { route, test, .. }, edges)) in self.conditions.iter().enumerate() {
                let Test::Output(test) = test else { continue };
                if !test(&Routing { output, outputs: &outputs, segment, context })? {
                    continue;
                } else if route.replays {
                    return Ok(Routed::Replay);
                }
                verdict = Verdict { to: verdict.to | edges, matched: verdict.matched | 1 << index, is_error: false };
                if route.short_circuits {
                    break;
                }
            }
            verdicts.push(verdict);
        }
        let mut verdicts = verdicts.into_iter();
        Ok(Routed::Outputs(outputs.into_iter().map(|output| (output, verdicts.next())).collect()))
    }

    /// `None` if no condition takes the error.
    pub fn route_error(&self, context: &Context, segment: &I, error: &Error) -> Result<Option<Routed<O>>, Error> {
        let failing = Failing { error, segment, context };
        for (index, (Condition { route, test, .. }, edges)) in self.conditions.iter().enumerate() {
            let Test::Error(test, transform) = test else { continue };
            if !test(&failing)? {
                continue;
            } else if route.replays {
                return Ok(Some(Routed::Replay));
            }
            let verdict = Some(Verdict { to: *edges, matched: 1 << index, is_error: true });
            return Ok(Some(Routed::Outputs(
                transform(&failing)?.into_iter().map(|output| (output, verdict)).collect(),
            )));
        }
        Ok(None)
    }

    fn edit(&self, output: &mut O, verdict: Verdict) {
        let matched = self.conditions.iter().enumerate().filter(|(index, _)| verdict.matched >> index & 1 == 1);
        matched.filter_map(|(_, (condition, _))| condition.edit.as_ref()).for_each(|edit| edit(output));
    }

    /// What goes along each edge.
    pub fn distribute(&self, items: Vec<Item<O>>, verdicts: &[Verdict], counts: &mut Counts) -> Vec<Vec<Item<O>>> {
        let mut parts = vec![Vec::new(); self.targets.len()];
        for (mut item, &verdict) in items.into_iter().zip(verdicts) {
            self.edit(&mut item.value, verdict);
            counts.unrouted += u64::from(verdict.to == 0 && (verdict.is_error || self.otherwise.is_none()));
            let chosen = parts.iter_mut().enumerate().filter(|(index, _)| verdict.to >> index & 1 == 1);
            chosen
                .zip(std::iter::repeat_n(item, verdict.to.count_ones() as usize))
                .for_each(|((_, part), item)| part.push(item));
        }
        parts
    }

    /// The output as that task would get it.
    pub fn sent_to(&self, target: usize, mut output: O, verdict: Option<Verdict>) -> Option<O> {
        let Some(verdict) = verdict else { return Some(output) };
        self.edit(&mut output, verdict);
        self.targets.iter().position(|&task| task == target).filter(|edge| verdict.to >> edge & 1 == 1).map(|_| output)
    }
}
