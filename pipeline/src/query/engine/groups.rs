//! The stage behind `group-by`.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::OccupiedEntry;

use super::batch::{PeriodStart, ValueBatch};
use super::chain::OperatorChain;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageState};
use crate::query::Expression;
use crate::records::{Object, Text, Time, Value, bytes_equal};

/// Runs a clone of a branch for each key, and emits objects of the groups' results. A group is visited only for its own
/// messages and timers, so an idle one costs no time.
#[derive(Clone)]
pub struct GroupByStage {
    key: Expression,
    branches: Branches,
    timers: BranchTimers,
}

/// The time at which each branch with a timer is due, with its key.
type BranchTimers = BTreeSet<(Time, Text)>;

/// The branches that have state, by their keys. The distinct keys of the input bound their number.
#[derive(Clone)]
struct Branches {
    /// The chain that a new branch is cloned from.
    fresh: Arc<OperatorChain>,
    table: HashTable<Branch>,
    hasher: RandomState,
}

/// The running chain of one group.
#[derive(Clone)]
struct Branch {
    key: Text,
    chain: OperatorChain,
    /// The time under which the branch is listed in the timers.
    due: Option<Time>,
}

/// One result of each of several groups, which are emitted as one object.
#[derive(Default)]
struct ResultRow {
    results: Vec<(Text, Value)>,
    /// The latest start among the periods that the results come from. It lies within all of those periods.
    start: PeriodStart,
}

impl Branches {
    /// Returns the branch of this key, which is started if there is none.
    #[inline(always)]
    fn get_or_start(&mut self, key: &str) -> OccupiedEntry<'_, Branch> {
        let Self { fresh, table, hasher } = self;
        let hash = hasher.hash_one(key);
        table.find_entry(hash, |branch| bytes_equal(&branch.key, key)).unwrap_or_else(|absent| {
            let branch = Branch { key: key.into(), chain: OperatorChain::clone(fresh), due: None };
            absent.into_table().insert_unique(hash, branch, |branch| hasher.hash_one(branch.key.as_str()))
        })
    }
}

/// Passes the event through one group's branch, and hands the results to `emit`. It then updates the branch's timer,
/// and drops the branch if it has no state left.
#[inline(always)]
fn run_branch(
    mut entry: OccupiedEntry<'_, Branch>,
    timers: &mut BranchTimers,
    event: &mut QueryEvent<'_>,
    batch: &mut ValueBatch,
    emit: impl FnOnce(&Text, &mut ValueBatch),
) {
    let Branch { key, chain, due } = entry.get_mut();
    let outer = mem::replace(
        &mut event.activity,
        if batch.values.is_empty() { BranchActivity::Idle } else { BranchActivity::Active },
    );
    chain.handle(event, batch);
    event.activity = outer;
    emit(key, batch);

    let state = chain.state();
    if state.due() != *due {
        if let Some(old) = mem::replace(due, state.due()) {
            timers.remove(&(old, key.clone()));
        }
        if let Some(new) = *due {
            timers.insert((new, key.clone()));
        }
    }
    if state == StageState::Fresh || event.kind == QueryEventKind::End {
        entry.remove();
    }
}

impl GroupByStage {
    pub fn new(key: Expression, branch: OperatorChain) -> Self {
        let branches = Branches { fresh: branch.into(), table: HashTable::new(), hasher: RandomState::default() };
        Self { key, branches, timers: BranchTimers::new() }
    }

    /// Evaluates the key of a value. A failure is noted in the event.
    fn key_of(&self, value: &Value, event: &mut QueryEvent<'_>) -> Option<Text> {
        let key = self.key.evaluate(value, &event.now);
        event.check("group-by", key).map(|key| key.text().into())
    }

    /// Handles any event but a single message: it runs each branch that has input or is due, in the order of the keys.
    #[inline(never)]
    fn run_branches(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let mut inputs_by_key: BTreeMap<Text, ValueBatch> = match event.kind {
            QueryEventKind::End => {
                self.branches.table.iter().map(|branch| (branch.key.clone(), ValueBatch::default())).collect()
            }
            _ => {
                let due = self.timers.iter().take_while(|(due, _)| event.has_reached(Some(*due)));
                due.map(|(_, key)| (key.clone(), ValueBatch::default())).collect()
            }
        };
        for (value, start) in batch.drain() {
            if let Some(key) = self.key_of(&value, event) {
                inputs_by_key.entry(key).or_default().push(value, start);
            }
        }
        let mut rows: Vec<ResultRow> = Vec::new();
        for (key, mut inputs) in inputs_by_key {
            run_branch(self.branches.get_or_start(&key), &mut self.timers, event, &mut inputs, |key, results| {
                rows.resize_with(rows.len().max(results.values.len()), ResultRow::default);
                for (row, (result, start)) in rows.iter_mut().zip(results.drain()) {
                    row.results.push((key.clone(), result));
                    row.start = row.start.max(start);
                }
            });
        }
        for row in rows {
            batch.push(Object::from_distinct(row.results).into(), row.start);
        }
    }
}

impl ChainStage for GroupByStage {
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        // Most events are a single message, which needs only its own branch. The rest of this function handles those.
        let ([only], QueryEventKind::Message) = (&batch.values[..], event.kind) else {
            return self.run_branches(event, batch);
        };
        let branch = match self.key.lookup(only).and_then(Value::as_str) {
            Some(key) => self.branches.get_or_start(key),
            None => match self.key_of(only, event) {
                Some(key) => self.branches.get_or_start(&key),
                None => return batch.values.clear(),
            },
        };
        run_branch(branch, &mut self.timers, event, batch, |key, results| {
            for result in &mut results.values {
                *result = Object::from_distinct(vec![(key.clone(), mem::take(result))]).into();
            }
        });
    }

    fn state(&self) -> StageState {
        StageState::new(self.timers.first().map(|&(due, _)| due), !self.branches.table.is_empty())
    }

    fn clone_box(&self) -> Box<dyn ChainStage> {
        Box::new(self.clone())
    }
}
