//! The state machine of a lookup join: a table with the newest record of each key.

use serde::de::DeserializeOwned;

use super::definition::LookupJoin;
use super::output::{Found, JoinOutput, as_json};
use super::stage::{JoinSetup, JoinStage, Sided, Stage, TwoSidedJoin};
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, StateTable};
use crate::stream::model::{Key, Segment};
use crate::stream::observe::Counts;
use crate::stream::operators::edge::JoinSide;
use crate::stream::operators::inbox::Inbox;
use crate::stream::operators::part_names::JOIN_PART;

impl<T: Segment, R: Segment + DeserializeOwned, K: Key, O: Segment> LookupJoin<T, R, K, O> {
    /// Starts the join on an inbox, whose segments `split` converts to the types of their sides.
    pub(crate) fn start<S: Segment>(
        self,
        inbox: Inbox<S>,
        split: fn(S, JoinSide) -> Sided<T, R>,
        setup: JoinSetup,
    ) -> Box<dyn JoinStage<O>> {
        let start = |setup| LookupState { definition: self, records: StateTable::default(), setup };
        Box::new(Stage::new(inbox, split, setup, start))
    }
}

struct LookupState<T, R, K, O> {
    definition: LookupJoin<T, R, K, O>,
    /// The newest record of each key. The number of keys in the user's data bounds the table.
    records: StateTable<K, R>,
    setup: JoinSetup,
}

impl<T: Segment, R: Segment, K: Key, O> LookupState<T, R, K, O> {
    /// Merges a segment with the record of its key.
    fn look_up(&self, segment: T, output: &mut JoinOutput<O>) {
        let LookupJoin { key, merge, unmatched, .. } = &self.definition;
        let key = match key(&segment) {
            Ok(key) => key,
            Err(reason) => return output.push_unmatched(segment, unmatched, Found::OnArrival, || reason),
        };
        if let Some((_, record)) = self.records.find(&key).and_then(|slot| self.records.get(slot)) {
            output.push_pair(merge(segment, record));
        } else if let Some(reason) = self.setup.misplacement_of(&key) {
            output.reject(&segment, reason);
        } else {
            let reason = || format!("no lookup record has its key {}", as_json(&key).excerpt());
            output.push_unmatched(segment, unmatched, Found::OnArrival, reason);
        }
    }

    /// Makes a record the newest of its key.
    fn keep(&mut self, record: R, output: &mut JoinOutput<O>) {
        let key = match (self.definition.lookup_key)(&record) {
            Ok(key) => key,
            Err(reason) => return output.reject(&record, reason),
        };
        if let Some((_, kept)) = self.records.find(&key).and_then(|slot| self.records.get_mut(slot)) {
            *kept = record;
        } else if let Some(reason) = self.setup.misplacement_of(&key) {
            output.reject(&record, reason);
        } else {
            self.records.insert(key, record);
        }
    }
}

impl<T: Segment, R: Segment + DeserializeOwned, K: Key, O: Segment> TwoSidedJoin<T, R, O> for LookupState<T, R, K, O> {
    fn take(&mut self, segment: Sided<T, R>, output: &mut JoinOutput<O>) {
        match segment {
            Sided::First(segment) => self.look_up(segment, output),
            Sided::Second(record) => self.keep(record, output),
        }
    }

    fn count_held(&self, counts: &mut Counts) {
        counts.lookup_keys = self.records.len() as u64;
    }

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.records.save(JOIN_PART.into(), saving)
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.records.restore(JOIN_PART, restored)
    }
}
