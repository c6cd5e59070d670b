//! `group-by`.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::chain::{Chain, Event, Machine, Occasion, Presence};
use crate::query::Expression;
use crate::records::{Object, Text, Time, Value};

/// A group is visited only for its own messages and timers, so an idle one costs no time.
#[derive(Clone)]
pub struct Groups {
    key: Expression,
    fresh: Arc<Chain>,
    branches: HashMap<Text, Branch>,
    timers: BTreeSet<(Time, Text)>,
}

#[derive(Clone)]
struct Branch {
    chain: Chain,
    /// Its entry in `timers`.
    due: Option<Time>,
}

impl Groups {
    pub fn new(key: Expression, branch: Chain) -> Self {
        Self { key, fresh: branch.into(), branches: HashMap::default(), timers: BTreeSet::new() }
    }

    fn key_of(&self, value: &Value, event: &mut Event<'_>) -> Option<Text> {
        let key = self.key.evaluate(value, &event.now);
        event.check("group-by", key).map(|key| match &*key {
            Value::String(text) => text.clone(),
            key => key.text().into(),
        })
    }

    /// Passes the event through one group's branch.
    fn visit(&mut self, key: &Text, event: &mut Event<'_>, values: &mut Vec<Value>) {
        let branch = match self.branches.get_mut(key) {
            Some(branch) => branch,
            None => self.branches.entry(key.clone()).or_insert(Branch { chain: Chain::clone(&self.fresh), due: None }),
        };
        let outer = mem::replace(&mut event.presence, if values.is_empty() { Presence::Idle } else { Presence::Now });
        branch.chain.handle(event, values);
        event.presence = outer;

        let due = branch.chain.due();
        if due != branch.due {
            if let Some(old) = mem::replace(&mut branch.due, due) {
                self.timers.remove(&(old, key.clone()));
            }
            self.timers.extend(due.map(|due| (due, key.clone())));
        }
        if event.occasion == Occasion::End || due.is_none() && branch.chain.is_blank() {
            self.branches.remove(key);
        }
    }
}

impl Machine for Groups {
    fn handle(&mut self, event: &mut Event<'_>, values: &mut Vec<Value>) {
        if let ([only], Occasion::Message) = (&values[..], event.occasion) {
            let Some(key) = self.key_of(only, event) else { return values.clear() };
            self.visit(&key, event, values);
            for value in values {
                *value = Object::from_distinct(vec![(key.clone(), mem::take(value))]).into();
            }
            return;
        }

        let mut visits: BTreeMap<Text, Vec<Value>> = match event.occasion {
            Occasion::End => self.branches.keys().map(|key| (key.clone(), Vec::new())).collect(),
            _ => {
                let due = self.timers.iter().take_while(|(due, _)| event.has_reached(Some(*due)));
                due.map(|(_, key)| (key.clone(), Vec::new())).collect()
            }
        };
        for value in values.drain(..) {
            if let Some(key) = self.key_of(&value, event) {
                visits.entry(key).or_default().push(value);
            }
        }
        let mut rows: Vec<Vec<(Text, Value)>> = Vec::new();
        for (key, mut results) in visits {
            self.visit(&key, event, &mut results);
            rows.resize_with(rows.len().max(results.len()), Vec::new);
            rows.iter_mut().zip(results).for_each(|(row, result)| row.push((key.clone(), result)));
        }
        values.extend(rows.into_iter().map(|row| Object::from_distinct(row).into()));
    }

    fn due(&self) -> Option<Time> {
        self.timers.first().map(|&(due, _)| due)
    }

    fn is_blank(&self) -> bool {
        self.branches.is_empty()
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}
