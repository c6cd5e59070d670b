//! What a checkpoint says of the whole run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::feed::Progress;
use crate::stream::checkpoint::{Restored, Saving};
use crate::stream::graph::Shape;
use crate::stream::model::StreamError;

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The workflow that the state belongs to.
    #[serde(default)]
    pub workflow: Shape,
    /// The same as version 1 saved it.
    #[serde(rename = "shape", default, skip_serializing)]
    workflow_as_text: Option<BTreeMap<String, String>>,
    pub position: u64,
    /// How far each input has been read, by its name.
    pub progress: BTreeMap<String, Progress>,
    /// The names whose state the last start was told to discard.
    #[serde(default)]
    pub discarded: BTreeSet<String>,
}

impl Manifest {
    pub fn new(workflow: Shape, discarded: BTreeSet<String>) -> Self {
        Self { workflow, workflow_as_text: None, position: 1, progress: BTreeMap::new(), discarded }
    }

    /// Returns `None` if there is no checkpoint yet.
    pub fn restore(restored: &mut Restored) -> Result<Option<Self>, StreamError> {
        let saved = restored.value::<Self>("manifest").map_err(|error| StreamError::State(error.to_string()))?;
        let Some(mut manifest) = saved else { return Ok(None) };
        if let Some(text) = manifest.workflow_as_text.take() {
            let unreadable = || StreamError::State(format!("its description of the workflow cannot be read: {text:?}"));
            manifest.workflow = Shape::of_version_1(&text).ok_or_else(unreadable)?;
        }
        Ok(Some(manifest))
    }

    pub fn save(&self, saving: &mut Saving) -> Result<(), StreamError> {
        saving.value("manifest", self).map_err(|error| StreamError::State(error.to_string()))
    }
}
