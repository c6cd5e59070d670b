//! A checkpoint as named parts, which is all that a store knows of it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

#[derive(Clone, PartialEq)]
pub struct Part {
    pub name: String,
    /// Whether these blocks replace the earlier ones, or follow them.
    pub is_whole: bool,
    pub blocks: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Saving {
    /// What the names of the parts start with.
    pub owner: String,
    pub parts: Vec<Part>,
}

/// With the names of fields, so that a user's type may gain one that has a default.
pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    rmp_serde::to_vec_named(value).map_err(|error| format!("its state cannot be saved: {error}").into())
}

impl Saving {
    pub fn of(owner: &str) -> Self {
        Self { owner: owner.into(), parts: Vec::new() }
    }

    pub fn value(&mut self, name: impl AsRef<str>, value: &impl Serialize) -> Result<(), Error> {
        self.blocks(name.as_ref(), true, vec![encode(value)?]);
        Ok(())
    }

    pub(super) fn blocks(&mut self, name: &str, is_whole: bool, blocks: Vec<Vec<u8>>) {
        self.parts.push(Part { name: format!("{:?} {name}", self.owner), is_whole, blocks });
    }
}

#[derive(Default)]
pub struct Restored {
    /// Whose parts are asked for.
    pub owner: String,
    parts: BTreeMap<String, Vec<Vec<u8>>>,
}

impl Restored {
    pub fn add(&mut self, part: String, block: Vec<u8>) {
        self.parts.entry(part).or_default().push(block);
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn value<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Error> {
        self.blocks(name).next().transpose()
    }

    pub(super) fn blocks<T: DeserializeOwned>(&mut self, name: &str) -> impl Iterator<Item = Result<T, Error>> {
        let blocks = self.parts.remove(&format!("{:?} {name}", self.owner)).unwrap_or_default();
        blocks.into_iter().map(move |block| {
            rmp_serde::from_slice(&block)
                .map_err(|error| format!("its saved {name} does not fit its types: {error}").into())
        })
    }
}
