//! A checkpoint as named parts, which is all that a store knows of it.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::Error;
use crate::stream::model::Point;

/// A named piece of a checkpoint, as a list of MessagePack blocks.
#[derive(Clone, PartialEq)]
pub struct CheckpointPart {
    pub name: String,
    /// Whether these blocks replace the earlier ones, or follow them.
    pub is_whole: bool,
    pub blocks: Vec<Vec<u8>>,
}

/// Collects the parts of a checkpoint that is being taken.
#[derive(Default)]
pub struct CheckpointWriter {
    /// The task whose parts these are. Its name starts the name of each part.
    pub owner: String,
    pub parts: Vec<CheckpointPart>,
}

/// Encodes a block. It includes the names of fields, so that a user's type may gain a field that has a default.
pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    rmp_serde::to_vec_named(value).map_err(|error| format!("its state cannot be saved: {error}").into())
}

fn part_name(owner: &str, name: &str) -> String {
    format!("{owner:?} {name}")
}

impl CheckpointWriter {
    /// Starts an empty collection for a task.
    pub fn of(owner: &str) -> Self {
        Self { owner: owner.into(), parts: Vec::new() }
    }

    /// Adds a part that holds one value, and replaces the earlier one.
    pub fn value(&mut self, name: impl AsRef<str>, value: &impl Serialize) -> Result<(), Error> {
        self.blocks(name.as_ref(), true, vec![encode(value)?]);
        Ok(())
    }

    /// Adds a part from encoded blocks, which replace the earlier ones if `is_whole`, and otherwise follow them.
    pub(crate) fn blocks(&mut self, name: &str, is_whole: bool, blocks: Vec<Vec<u8>>) {
        self.parts.push(CheckpointPart { name: part_name(&self.owner, name), is_whole, blocks });
    }
}

/// What a window has to know of its earlier definition when it restores its state.
pub(crate) struct WindowEdit {
    /// For each trigger, the index that it had. A new trigger has none.
    pub earlier_triggers: Vec<Option<usize>>,
    /// How long after their end extents were freed, if that has changed.
    pub earlier_freed_after: Option<Point>,
}

/// The parts of the last checkpoint. Each part is removed when its task reads it.
#[derive(Default)]
pub struct CheckpointReader {
    /// The task whose parts [`Self::value`] and [`Self::blocks`] read.
    pub owner: String,
    parts: BTreeMap<String, Vec<Vec<u8>>>,
    /// What the checkpoint says of each of the workflow's present inputs.
    pub inputs: Vec<InputHistory>,
    /// How each window that keeps its state has been edited, by its id.
    pub(crate) windows: BTreeMap<String, WindowEdit>,
    /// The names of the parts that the next checkpoint has to delete.
    pub discarded: Vec<String>,
}

/// What the last checkpoint says of one input.
pub struct InputHistory {
    /// The index that the input had. A new input has none.
    pub earlier_index: Option<usize>,
    pub is_drained: bool,
}

impl CheckpointReader {
    /// Appends a block that the store has loaded to its part.
    pub fn add(&mut self, part: String, block: Vec<u8>) {
        self.parts.entry(part).or_default().push(block);
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Drops a part, and has the next checkpoint delete it from the store.
    pub fn discard(&mut self, owner: &str, name: &str) {
        let part = part_name(owner, name);
        if self.parts.remove(&part).is_some() {
            self.discarded.push(part);
        }
    }

    /// Discards each of the owner's parts whose name starts with the prefix.
    pub fn discard_all(&mut self, owner: &str, prefix: &str) {
        let prefix = part_name(owner, prefix);
        self.discarded.extend(self.parts.keys().filter(|part| part.starts_with(&prefix)).cloned());
        self.parts.retain(|part, _| !part.starts_with(&prefix));
    }

    /// Lists the tasks that have saved a part of this name, apart from any whose own name needs escapes beyond JSON's.
    pub fn owners_of(&self, name: &str) -> Vec<String> {
        let quoted = self.parts.keys().filter_map(|part| part.strip_suffix(name)?.strip_suffix(' '));
        quoted.filter_map(|owner| serde_json::from_str(owner).ok()).collect()
    }

    /// Returns whether a part has any block.
    pub fn has_part(&self, owner: &str, name: &str) -> bool {
        self.parts.contains_key(&part_name(owner, name))
    }

    /// Returns whether a saved [`StateTable`](super::StateTable) has any entry. A table whose keys cannot be read without their
    /// type counts as having some.
    pub fn has_entries(&self, owner: &str, name: &str) -> bool {
        let mut keys = HashSet::new();
        for block in self.parts.get(&part_name(owner, name)).into_iter().flatten() {
            let Ok(changes) = rmp_serde::from_slice::<Vec<(serde_json::Value, Option<IgnoredAny>)>>(block) else {
                return true;
            };
            for (key, value) in changes {
                if value.is_some() {
                    keys.insert(key);
                } else {
                    keys.remove(&key);
                }
            }
        }
        !keys.is_empty()
    }

    /// Takes the value that [`CheckpointWriter::value`] saved under this name, if there is one.
    pub fn value<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Error> {
        self.blocks(name).next().transpose()
    }

    /// Takes the blocks of a part, and decodes each.
    pub(crate) fn blocks<T: DeserializeOwned>(&mut self, name: &str) -> impl Iterator<Item = Result<T, Error>> {
        let blocks = self.parts.remove(&part_name(&self.owner, name)).unwrap_or_default();
        blocks.into_iter().map(move |block| {
            rmp_serde::from_slice(&block)
                .map_err(|error| format!("its saved {name} does not fit its types: {error}").into())
        })
    }
}
