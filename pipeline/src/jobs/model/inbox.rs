//! What has come to a job from outside its run: signals, children's outcomes, and an operator's ending of sleeps.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;

use super::checkpoint::{CallKey, ChildGroup, SIGNAL_PREFIX};

const CHILD_PREFIX: &str = "child:";
/// The name of the entry that holds [`Inbox::woken`] as JSON.
pub(crate) const WOKEN_ENTRY: &str = "woken";

/// One signal that the job has received.
pub(crate) struct Signal {
    pub received_at: u64,
    pub name: String,
    pub value: Box<RawValue>,
}

/// One child that the job has started.
pub(crate) struct StartedChild {
    pub id: u64,
    /// The number of the child's group.
    pub group: u64,
    /// The child's result as JSON or else its error, once it has ended.
    pub outcome: Option<Result<String, String>>,
}

/// A job's signals and children.
#[derive(Default)]
pub(crate) struct Inbox {
    /// The signals, by their numbers from 1.
    pub signals: BTreeMap<usize, Signal>,
    /// The children, by the names of their entries.
    pub children: HashMap<String, StartedChild>,
    /// The waits during which an operator last woke the job. Each is a call's key, and the time when its wait began.
    pub woken: Vec<(CallKey, u64)>,
}

/// Returns the name of the entry for the child with that index in the group with that number.
pub(crate) fn child_entry(group: u64, index: usize) -> String {
    format!("{CHILD_PREFIX}{group}:{index}")
}

impl Inbox {
    /// Takes in an entry if it belongs in the inbox. Returns `None` if it is a damaged one.
    pub fn add(&mut self, name: &str, value: &str) -> Option<()> {
        if let Some(number) = name.strip_prefix(SIGNAL_PREFIX) {
            let (received_at, name, value) = serde_json::from_str(value).ok()?;
            self.signals.insert(number.parse().ok()?, Signal { received_at, name, value });
        } else if let Some(place) = name.strip_prefix(CHILD_PREFIX).filter(|_| !value.is_empty()) {
            let group = place.split_once(':')?.0.parse().ok()?;
            let mut words = value.splitn(3, ' ');
            let id = words.next()?.parse().ok()?;
            let outcome = match (words.next(), words.next()) {
                (Some("complete"), Some(result)) => Some(Ok(result.to_owned())),
                (Some(_), error) => Some(Err(error?.to_owned())),
                (None, _) => None,
            };
            self.children.insert(name.to_owned(), StartedChild { id, group, outcome });
        } else if name == WOKEN_ENTRY {
            self.woken = serde_json::from_str(value).ok()?;
        }
        Some(())
    }

    /// Returns the ids of a group's children, in the order in which their step listed them.
    pub fn child_ids(&self, group: &ChildGroup) -> Vec<u64> {
        let entries = (0..group.fingerprints.len()).map(|index| child_entry(group.number, index));
        entries.filter_map(|entry| Some(self.children.get(&entry)?.id)).collect()
    }

    /// Returns the children that have not ended.
    pub fn running_children(&self) -> impl Iterator<Item = &StartedChild> {
        self.children.values().filter(|child| child.outcome.is_none())
    }
}
