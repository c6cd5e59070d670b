//! `group-by`.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::OccupiedEntry;

use super::batch::{Batch, PeriodStart};
use super::chain::{Chain, Event, Machine, Occasion, Presence, State};
use crate::query::Expression;
use crate::records::{Object, Text, Time, Value, is_same};

/// A group is visited only for its own messages and timers, so an idle one costs no time.
#[derive(Clone)]
pub struct Groups {
    key: Expression,
    branches: Branches,
    timers: Timers,
}

type Timers = BTreeSet<(Time, Text)>;

#[derive(Clone)]
struct Branches {
    fresh: Arc<Chain>,
    table: HashTable<Branch>,
    hasher: RandomState,
}

#[derive(Clone)]
struct Branch {
    key: Text,
    chain: Chain,
    /// Its entry in the timers.
    due: Option<Time>,
}

/// One result of each of several groups, which are emitted as one object.
#[derive(Default)]
struct Row {
    results: Vec<(Text, Value)>,
    /// The latest of the results' starts, as in `zip`.
    start: PeriodStart,
}

impl Branches {
    #[inline(always)]
    fn get_or_start(&mut self, key: &str) -> OccupiedEntry<'_, Branch> {
        let Self { fresh, table, hasher } = self;
        let hash = hasher.hash_one(key);
        table.find_entry(hash, |branch| is_same(&branch.key, key)).unwrap_or_else(|absent| {
            let branch = Branch { key: key.into(), chain: Chain::clone(fresh), due: None };
            absent.into_table().insert_unique(hash, branch, |branch| hasher.hash_one(branch.key.as_str()))
        })
    }
}

/// Passes the event through one group's branch, and has `emit` see to the results.
#[inline(always)]
fn visit(
    mut entry: OccupiedEntry<'_, Branch>,
    timers: &mut Timers,
    event: &mut Event<'_>,
    batch: &mut Batch,
    emit: impl FnOnce(&Text, &mut Batch),
) {
    let Branch { key, chain, due } = entry.get_mut();
    let outer = mem::replace(&mut event.presence, if batch.values.is_empty() { Presence::Idle } else { Presence::Now });
    chain.handle(event, batch);
    event.presence = outer;
    emit(key, batch);

    let state = chain.state();
    if state.due() != *due {
        if let Some(old) = mem::replace(due, state.due()) {
            timers.remove(&(old, key.clone()));
        }
        timers.extend(due.map(|due| (due, key.clone())));
    }
    if state == State::Blank || event.occasion == Occasion::End {
        entry.remove();
    }
}

impl Groups {
    pub fn new(key: Expression, branch: Chain) -> Self {
        let branches = Branches { fresh: branch.into(), table: HashTable::new(), hasher: RandomState::default() };
        Self { key, branches, timers: Timers::new() }
    }

    fn key_of(&self, value: &Value, event: &mut Event<'_>) -> Option<Text> {
        let key = self.key.evaluate(value, &event.now);
        event.check("group-by", key).map(|key| key.text().into())
    }

    #[inline(never)]
    fn visit_several(&mut self, event: &mut Event<'_>, batch: &mut Batch) {
        let mut visits: BTreeMap<Text, Batch> = match event.occasion {
            Occasion::End => self.branches.table.iter().map(|branch| (branch.key.clone(), Batch::default())).collect(),
            _ => {
                let due = self.timers.iter().take_while(|(due, _)| event.has_reached(Some(*due)));
                due.map(|(_, key)| (key.clone(), Batch::default())).collect()
            }
        };
        for (value, start) in batch.drain() {
            if let Some(key) = self.key_of(&value, event) {
                visits.entry(key).or_default().push(value, start);
            }
        }
        let mut rows: Vec<Row> = Vec::new();
        for (key, mut inputs) in visits {
            visit(self.branches.get_or_start(&key), &mut self.timers, event, &mut inputs, |key, results| {
                rows.resize_with(rows.len().max(results.values.len()), Row::default);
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

impl Machine for Groups {
    fn handle(&mut self, event: &mut Event<'_>, batch: &mut Batch) {
        let ([only], Occasion::Message) = (&batch.values[..], event.occasion) else {
            return self.visit_several(event, batch);
        };
        let branch = match self.key.lookup(only).and_then(Value::as_str) {
            Some(key) => self.branches.get_or_start(key),
            None => match self.key_of(only, event) {
                Some(key) => self.branches.get_or_start(&key),
                None => return batch.values.clear(),
            },
        };
        visit(branch, &mut self.timers, event, batch, |key, results| {
            for result in &mut results.values {
                *result = Object::from_distinct(vec![(key.clone(), mem::take(result))]).into();
            }
        });
    }

    fn state(&self) -> State {
        State::new(self.timers.first().map(|&(due, _)| due), !self.branches.table.is_empty())
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}
