//! The tags that identify runs and calls. A tag holds none of its run's data, so keeping one keeps no result alive.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::seed::{CallCoordinates, UidSeed};
use super::uid::{Uid, UidGenerator};
use crate::core::signature::Family;

/// Identifies one run of a pipeline. Cloning is cheap, and clones are equal.
#[derive(Clone)]
pub struct PipelineTag(Arc<RunIdentity>);

/// What all clones of a [`PipelineTag`] share.
struct RunIdentity {
    pipeline: Arc<str>,
    author: OnceLock<String>,
    started_at: SystemTime,
    uids: UidGenerator,
    /// Only the runs of a job have a seed.
    seed: Option<UidSeed>,
    uid: OnceLock<Uid>,
}

impl PipelineTag {
    pub(crate) fn new(pipeline: Arc<str>, started_at: SystemTime, uids: UidGenerator, seed: Option<UidSeed>) -> Self {
        Self(Arc::new(RunIdentity { pipeline, author: OnceLock::new(), started_at, uids, seed, uid: OnceLock::new() }))
    }

    /// Returns the run's unique id. It is made when first read, and carries the run's start time.
    ///
    /// In a job it is the same on every attempt, and carries the time when the job was saved.
    pub fn uid(&self) -> &str {
        self.0.uid.get_or_init(|| self.make_uid(self.0.seed)).as_str()
    }

    /// Returns the pipeline's name.
    pub fn pipeline(&self) -> &str {
        &self.0.pipeline
    }

    /// Returns who asked for the run: `anonymous`, unless the pipeline has an [author](crate::Builder::author)
    /// resolver.
    pub fn author(&self) -> &str {
        self.0.author.get().map_or("anonymous", String::as_str)
    }

    /// Returns when the run started.
    pub fn started_at(&self) -> SystemTime {
        self.0.started_at
    }

    /// Sets the uid to that of an earlier run, whose work this run continues. It has no effect once the uid has been
    /// read.
    #[cfg(feature = "__queue")]
    pub(crate) fn preset_uid(&self, uid: String) {
        self.0.uid.get_or_init(|| Uid::Other(uid));
    }

    pub(crate) fn set_author(&self, author: String) {
        self.0.author.get_or_init(|| author);
    }

    /// Derives a uid from the seed, or generates a new one if there is no seed.
    fn make_uid(&self, seed: Option<UidSeed>) -> Uid {
        match seed {
            Some(seed) => self.0.uids.derive(seed),
            None => self.0.uids.new_uid(self.0.started_at),
        }
    }
}

/// Identifies one call of a component, through all its attempts. Cloning is cheap, and clones are equal.
#[derive(Clone)]
pub struct ComponentTag(Arc<CallIdentity>);

/// What all clones of a [`ComponentTag`] share.
struct CallIdentity {
    id: Arc<str>,
    family: Family,
    coordinates: CallCoordinates,
    pipeline: PipelineTag,
    uid: OnceLock<Uid>,
}

impl ComponentTag {
    pub(crate) fn new(id: Arc<str>, family: Family, coordinates: CallCoordinates, pipeline: PipelineTag) -> Self {
        Self(Arc::new(CallIdentity { id, family, coordinates, pipeline, uid: OnceLock::new() }))
    }

    /// Returns the call's unique id. It is made when first read, and carries the run's start time.
    ///
    /// In a job it is the same on every attempt, so it can serve as an idempotency key. It then depends on the job,
    /// the component's id and the object's index, and carries the time when the job was saved. A step that has been
    /// [undone](crate::IntoComponent::undo_with) gets a new uid.
    pub fn uid(&self) -> &str {
        let CallIdentity { id, coordinates, pipeline, uid, .. } = &*self.0;
        uid.get_or_init(|| pipeline.make_uid(pipeline.0.seed.map(|seed| seed.of_call(id, *coordinates)))).as_str()
    }

    #[cfg(feature = "__queue")]
    pub(crate) fn preset_uid(&self, uid: String) {
        self.0.uid.get_or_init(|| Uid::Other(uid));
    }

    /// Gives a call in a job the uid that it would have under that id, after that many more undos. This has no effect
    /// once the uid has been read.
    #[cfg(feature = "__queue")]
    pub(crate) fn derive_uid_from(&self, id: &str, repeats: u32) {
        let CallIdentity { coordinates, pipeline, uid, .. } = &*self.0;
        let coordinates = CallCoordinates { times_undone: coordinates.times_undone + repeats, ..*coordinates };
        uid.get_or_init(|| pipeline.make_uid(pipeline.0.seed.map(|seed| seed.of_call(id, coordinates))));
    }

    /// Returns the component's id in its pipeline.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Returns whether the component is an initializer, a step or a sink.
    pub fn family(&self) -> Family {
        self.0.family
    }

    /// Returns the run that the call belongs to.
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
