//! Tags hold nothing of their run's data, so keeping one keeps no result alive.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::UidGenerator;
use crate::core::component::Family;

/// Identifies one run of a pipeline. Cloning is cheap, and clones are equal.
#[derive(Clone)]
pub struct PipelineTag(Arc<RunIdentity>);

struct RunIdentity {
    pipeline: Arc<str>,
    author: Option<String>,
    started_at: SystemTime,
    uids: UidGenerator,
    uid: OnceLock<String>,
}

impl PipelineTag {
    pub(crate) fn new(pipeline: Arc<str>, author: Option<String>, started_at: SystemTime, uids: UidGenerator) -> Self {
        Self(Arc::new(RunIdentity { pipeline, author, started_at, uids, uid: OnceLock::new() }))
    }

    /// The run's unique id. It is made when first read, and carries the run's start time.
    pub fn uid(&self) -> &str {
        self.0.uid.get_or_init(|| self.new_uid())
    }

    /// The pipeline's name.
    pub fn pipeline(&self) -> &str {
        &self.0.pipeline
    }

    /// Who asked for the run: `anonymous`, unless the pipeline has an [author](crate::Builder::author) resolver.
    pub fn author(&self) -> &str {
        self.0.author.as_deref().unwrap_or("anonymous")
    }

    /// When the run started.
    pub fn started_at(&self) -> SystemTime {
        self.0.started_at
    }

    #[cfg(feature = "jobs")]
    pub(crate) fn preset_uid(&self, uid: String) {
        self.0.uid.get_or_init(|| uid);
    }

    fn new_uid(&self) -> String {
        self.0.uids.generate_at(self.0.started_at)
    }
}

/// Identifies one call of a component, through all its attempts. Cloning is cheap, and clones are equal.
#[derive(Clone)]
pub struct ComponentTag(Arc<CallIdentity>);

struct CallIdentity {
    id: Arc<str>,
    family: Family,
    pipeline: PipelineTag,
    uid: OnceLock<String>,
}

impl ComponentTag {
    pub(crate) fn new(id: Arc<str>, family: Family, pipeline: PipelineTag) -> Self {
        Self(Arc::new(CallIdentity { id, family, pipeline, uid: OnceLock::new() }))
    }

    /// The call's unique id. It is made when first read, and carries the run's start time.
    pub fn uid(&self) -> &str {
        self.0.uid.get_or_init(|| self.0.pipeline.new_uid())
    }

    #[cfg(feature = "jobs")]
    pub(crate) fn preset_uid(&self, uid: String) {
        self.0.uid.get_or_init(|| uid);
    }

    /// The component's id in its pipeline.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Whether the component is an initializer, a step or a sink.
    pub fn family(&self) -> Family {
        self.0.family
    }

    /// The run that the call belongs to.
    pub fn pipeline_tag(&self) -> &PipelineTag {
        &self.0.pipeline
    }
}

impl PartialEq for PipelineTag {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl PartialEq for ComponentTag {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for PipelineTag {}
impl Eq for ComponentTag {}

impl fmt::Debug for PipelineTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineTag")
            .field("uid", &self.uid())
            .field("pipeline", &self.pipeline())
            .field("author", &self.author())
            .finish()
    }
}

impl fmt::Debug for ComponentTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ComponentTag")
            .field("uid", &self.uid())
            .field("id", &self.id())
            .field("family", &self.family())
            .field("pipeline_tag", self.pipeline_tag())
            .finish()
    }
}
