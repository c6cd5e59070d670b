//! The part of a checkpoint that describes the whole run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::graph::WorkflowShape;
use crate::stream::model::StreamError;
use crate::stream::runtime::sources::InputProgress;

const MANIFEST_PART: &str = "manifest";

/// Which workflow a checkpoint belongs to, and how far its inputs had been read.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The workflow that the state belongs to.
    #[serde(default)]
    pub workflow: WorkflowShape,
    /// The workflow as version 1 saved it.
    #[serde(rename = "shape", default, skip_serializing)]
    workflow_as_text: Option<BTreeMap<String, String>>,
    /// The position of the next segment.
    pub position: u64,
    /// How far each input has been read, by its name.
    pub progress: BTreeMap<String, InputProgress>,
    /// The names whose state the last start was told to discard.
    #[serde(default)]
    pub discarded: BTreeSet<String>,
}

impl Manifest {
    /// Creates the manifest of a run that has read nothing.
    pub fn new(workflow: WorkflowShape, discarded: BTreeSet<String>) -> Self {
        Self { workflow, workflow_as_text: None, position: 1, progress: BTreeMap::new(), discarded }
    }

    /// Reads the manifest of a checkpoint. Returns `None` if there is no checkpoint yet.
    pub fn restore(restored: &mut CheckpointReader) -> Result<Option<Self>, StreamError> {
        let Some(mut manifest) = restored.value::<Self>(MANIFEST_PART).map_err(state_error)? else { return Ok(None) };
        if let Some(text) = manifest.workflow_as_text.take() {
            let unreadable = || StreamError::State(format!("its description of the workflow cannot be read: {text:?}"));
            manifest.workflow = WorkflowShape::of_version_1(&text).ok_or_else(unreadable)?;
        }
        Ok(Some(manifest))
    }

    pub fn save(&self, saving: &mut CheckpointWriter) -> Result<(), StreamError> {
        saving.value(MANIFEST_PART, self).map_err(state_error)
    }
}

/// Converts a failure to encode or decode state that belongs to no task.
pub fn state_error(error: Error) -> StreamError {
    StreamError::State(error.to_string())
}
