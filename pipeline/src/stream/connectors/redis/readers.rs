//! Records how far an input has read beside its stream, so that an output that trims the stream keeps the rest.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::Script;
use tokio::sync::{SetOnce, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::fetch::{EntryId, format_id};
use super::keys::PartitionKeys;
use super::protocol::{COMMON_LUA, READERS_LUA};
use crate::core::{millis, random};
use crate::store::StoreError;
use crate::store::redis::Link;
use crate::stream::connectors::assignment::Assignment;

/// The least time between two records of a position.
const RECORD_PAUSE: Duration = Duration::from_millis(500);
/// A position that has not changed is recorded again after this long, in case it has failed, expired or been deleted.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// How long the position of a reader without a state counts. Such a reader never resumes, so it needs no entries once
/// it has gone.
const STATELESS_LIFETIME: Duration = Duration::from_secs(60);
/// How long a run that ends waits for its last position to be recorded.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

static RECORD: LazyLock<Script> =
    LazyLock::new(|| Script::new(&[COMMON_LUA, READERS_LUA, include_str!("record_position.lua")].concat()));

/// Keeps one input's field in the hash of a stream's readers up to date.
///
/// A failure never keeps the input from reading, since its user may have no right to write, and most streams are not
/// trimmed by an output. An output does not trim for a reader that it was told of and cannot find.
pub(super) struct PositionRecorder {
    field: Arc<ReaderField>,
    /// The id of the last entry that is checkpointed, or else acknowledged if the run has no state.
    position: watch::Sender<EntryId>,
    /// Is set once the first attempt to record the position has ended.
    has_tried: Arc<SetOnce<()>>,
    /// Runs [`keep_recording`] until it is dropped.
    recording: JoinSet<()>,
}

/// One reader's place in the hash.
struct ReaderField {
    link: Arc<Link>,
    key: String,
    /// `WORKFLOW/TASK`. A reader without a state adds a random part, since any number of those may run at once.
    name: String,
    has_state: bool,
}

impl PositionRecorder {
    /// Starts to record positions, beginning with the one from which the run resumes.
    pub fn start(link: Arc<Link>, keys: &PartitionKeys, assignment: &Assignment, position: EntryId) -> Self {
        let has_state = assignment.has_checkpoints();
        let mut name = format!("{}/{}", assignment.workflow, assignment.task);
        if !has_state {
            name += &format!("/{:016x}", random());
        }
        let field = Arc::new(ReaderField { link, key: keys.readers.clone(), name, has_state });
        let (position, positions) = watch::channel(position);
        let has_tried = Arc::new(SetOnce::new());
        let recording = JoinSet::from_iter([keep_recording(field.clone(), positions, has_tried.clone())]);
        Self { field, position, has_tried, recording }
    }

    /// Waits until the reader has tried to make itself known, so that nothing is trimmed while it reads its first
    /// entries.
    pub async fn until_started(&self) {
        self.has_tried.wait().await;
    }

    /// Returns a function that moves the position to this entry.
    pub fn advancing_to(&self, id: EntryId) -> impl FnOnce() + Send + use<> {
        let position = self.position.clone();
        move || position.send_modify(|position| *position = id)
    }

    /// Records the last position, or removes a reader that has no state.
    pub async fn close(&mut self) {
        self.recording.shutdown().await;
        let position = self.field.has_state.then(|| *self.position.borrow());
        drop(timeout(CLOSE_TIMEOUT, self.field.record(position)).await);
    }
}

impl ReaderField {
    /// Sets the field, or deletes it if there is no position.
    async fn record(&self, position: Option<EntryId>) -> Result<(), StoreError> {
        let lifetime = if self.has_state { 0 } else { millis(STATELESS_LIFETIME) };
        let mut request = RECORD.key(&self.key);
        request.arg(&self.name).arg(position.map(format_id).unwrap_or_default()).arg(lifetime);
        self.link.invoke(&request).await
    }
}

async fn keep_recording(field: Arc<ReaderField>, mut positions: watch::Receiver<EntryId>, has_tried: Arc<SetOnce<()>>) {
    loop {
        let position = *positions.borrow_and_update();
        if let Err(error) = field.record(Some(position)).await {
            tracing::debug!(target: "pipeline", "the position of `{}` is not recorded: {error}", field.name);
        }
        let _ = has_tried.set(());
        sleep(RECORD_PAUSE).await;
        drop(timeout(RENEWAL_INTERVAL, positions.changed()).await);
    }
}
