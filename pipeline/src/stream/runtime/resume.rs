//! Fits a saved state to a workflow that may have been edited since.
//!
//! State that still fits is kept. State that does not fit is dropped if it holds no data, or if the user has named it in
//! [`Workflow::discard_state`]. Otherwise the run is refused. The first checkpoint of the run saves all changes together.

use std::collections::{BTreeMap, BTreeSet};

use super::manifest::Manifest;
use crate::stream::builder::Workflow;
use crate::stream::checkpoint::{InputHistory, PendingWrite, Restored, Saving, Store};
use crate::stream::graph::{Graph, InputShape, Shape, WindowShape};
use crate::stream::model::StreamError;

impl Workflow {
    /// Lets a run drop the saved state of this name: a window's extents, a task's join or ids, or the position of an
    /// input or output. An input is then read from its start, and an output file is appended to.
    ///
    /// If some state of that name does not fit the workflow any more, only that state is dropped. State that fits is
    /// dropped at the first start with this setting, and kept at later ones, so the setting can stay in a service. A start
    /// without the setting makes it usable again.
    pub fn discard_state(self, name: impl Into<String>) -> Self {
        self.lock().discards.insert(name.into());
        self
    }
}

/// A piece of state that can be dropped alone.
enum Piece {
    Input(String),
    Output(String),
    Join(String),
    Ids(String),
    Window { id: String, task: String },
}

/// A piece of state that the workflow cannot carry on.
struct Misfit {
    piece: Piece,
    reason: String,
    /// Whether the piece needs the user's consent even if it is empty here, since other partitions may hold its data.
    spans_partitions: bool,
}

/// The state that a run starts from.
pub(crate) struct SavedState {
    pub manifest: Manifest,
    pub restored: Restored,
    /// What the last checkpoint holds for outputs, and may not have delivered.
    pub undelivered: Vec<PendingWrite>,
}

impl Piece {
    /// Returns the name by which the user discards it.
    fn name(&self) -> &str {
        let (Self::Input(name)
        | Self::Output(name)
        | Self::Join(name)
        | Self::Ids(name)
        | Self::Window { id: name, .. }) = self;
        name
    }

    fn label(&self) -> String {
        let kind = match self {
            Self::Input(_) => "input",
            Self::Output(_) => "output",
            Self::Join(_) => "the join of",
            Self::Ids(_) => "the uniqueness of",
            Self::Window { .. } => "window",
        };
        format!("{kind} `{}`", self.name())
    }
}

impl Misfit {
    fn new(piece: Piece, earlier: impl ToString, now: Option<impl ToString>) -> Self {
        let reason = match now {
            Some(now) => format!("{} was ({}) and is now ({})", piece.label(), earlier.to_string(), now.to_string()),
            None => format!("{} is gone", piece.label()),
        };
        Self { piece, reason, spans_partitions: false }
    }
}

impl SavedState {
    fn holds_data(&self, piece: &Piece) -> bool {
        match piece {
            Piece::Input(name) => self.manifest.progress.get(name).is_some_and(|progress| progress.read > 0),
            Piece::Output(name) => self.undelivered.iter().any(|parcel| parcel.task == *name),
            Piece::Join(task) => self.restored.has_entries(task, "join"),
            Piece::Ids(task) => self.restored.has_entries(task, "ids"),
            Piece::Window { id, task } => self.restored.has_entries(task, &format!("groups {id}")),
        }
    }

    fn discard(&mut self, piece: &Piece) {
        match piece {
            Piece::Input(name) => _ = self.manifest.progress.remove(name),
            Piece::Output(name) => {
                self.undelivered.retain(|parcel| parcel.task != *name);
                self.restored.discard(name, "output");
            }
            Piece::Join(task) => self.restored.discard_all(task, "join"),
            Piece::Ids(task) => self.restored.discard(task, "ids"),
            Piece::Window { id, task } => {
                self.restored.discard(task, &format!("window {id}"));
                self.restored.discard(task, &format!("groups {id}"));
            }
        }
    }
}

impl Graph {
    pub fn shape(&self, partitions: u32) -> Shape {
        let mut shape = Shape { partitions: Some(partitions), ..Shape::default() };
        for (_, input) in self.inputs() {
            let source = input.plugin.as_ref().map(|about| about.description.clone()).unwrap_or_default();
            shape.inputs.push(InputShape { name: input.name.clone(), source });
        }
        for task in &self.tasks {
            shape.joins.extend(task.join.clone().map(|key| (task.name.clone(), key)));
            shape.ids.extend(task.uniqueness.clone().map(|key| (task.name.clone(), key)));
            for window in &task.windows {
                shape
                    .windows
                    .insert(window.id.to_string(), WindowShape::new(window, &task.name, task.group.as_deref()));
            }
        }
        shape
    }

    /// Reads a partition's last checkpoint, and keeps what this workflow can carry on.
    pub(crate) async fn resume(
        &mut self,
        mut restored: Restored,
        store: Option<&mut Box<dyn Store>>,
        partitions: u32,
    ) -> Result<SavedState, StreamError> {
        let shape = self.shape(partitions);
        let (Some(mut manifest), Some(store)) = (Manifest::restore(&mut restored)?, store) else {
            let manifest = Manifest::new(shape, self.discards.clone());
            return Ok(SavedState { manifest, restored, undelivered: Vec::new() });
        };
        // This is saved at once, so that even a start that fails makes a name usable again.
        if !manifest.discarded.is_subset(&self.discards) {
            manifest.discarded.retain(|name| self.discards.contains(name));
            let mut saving = Saving::default();
            manifest.save(&mut saving)?;
            store.commit(saving.parts, Vec::new()).await?;
        }
        let undelivered = restored.value("outbox").map_err(|error| StreamError::State(error.to_string()))?;
        let earlier = std::mem::take(&mut manifest.workflow);
        let mut state = SavedState { manifest, restored, undelivered: undelivered.unwrap_or_default() };
        self.discard_misfits(&earlier, &shape, &mut state)?;
        self.note_edits(&earlier, &shape, &mut state);
        state.manifest.workflow = shape;
        state.manifest.discarded = self.discards.clone();
        Ok(state)
    }

    fn discard_misfits(&self, earlier: &Shape, shape: &Shape, state: &mut SavedState) -> Result<(), StreamError> {
        let mut misfits = misfits(earlier, shape);
        for name in state.restored.owners_of("output") {
            if !self.tasks.iter().any(|task| task.name == name && task.plugin.is_some()) {
                let reason = format!("output `{name}` is gone, and has segments to deliver");
                misfits.push(Misfit { piece: Piece::Output(name), reason, spans_partitions: false });
            }
        }
        let needs_consent = |misfit: &&Misfit| {
            !self.discards.contains(misfit.piece.name()) && (misfit.spans_partitions || state.holds_data(&misfit.piece))
        };
        let refused = Vec::from_iter(misfits.iter().filter(needs_consent));
        if !refused.is_empty() {
            return Err(refusal(&refused));
        }

        let mut pieces = Vec::from_iter(misfits.into_iter().map(|misfit| misfit.piece));
        for name in &self.discards {
            if pieces.iter().any(|piece| piece.name() == name) {
                continue;
            }
            let named = self.pieces_named(name, earlier);
            match (state.manifest.discarded.contains(name), named.is_empty()) {
                (true, true) => {}
                (true, false) => self.monitor.warn(format!(
                    "the state of `{name}` is kept, as an earlier start has discarded it; to discard it again, start \
                     once without `--discard-state {name}`"
                )),
                (false, true) => self.monitor.warn(format!("nothing named `{name}` has any state to discard")),
                (false, false) => pieces.extend(named),
            }
        }
        for piece in &pieces {
            if self.discards.contains(piece.name()) {
                self.monitor.warn(format!("the state of {} is discarded", piece.label()));
            }
            state.discard(piece);
        }
        Ok(())
    }

    /// Finds what a name stands for when all of its state fits. For an input or an output, that is only its position.
    fn pieces_named(&self, name: &str, earlier: &Shape) -> Vec<Piece> {
        let mut pieces = Vec::new();
        if let Some(window) = earlier.windows.get(name) {
            pieces.push(Piece::Window { id: name.into(), task: window.task.clone() });
        }
        if earlier.inputs.iter().any(|input| input.name == name) {
            pieces.push(Piece::Input(name.into()));
        } else if self.tasks.iter().any(|task| task.name == name && task.plugin.is_some()) {
            pieces.push(Piece::Output(name.into()));
        } else {
            pieces.extend(earlier.joins.contains_key(name).then(|| Piece::Join(name.into())));
            pieces.extend(earlier.ids.contains_key(name).then(|| Piece::Ids(name.into())));
        }
        pieces
    }

    /// Tells the windows how to read state that was saved under the earlier shape.
    fn note_edits(&self, earlier: &Shape, shape: &Shape, state: &mut SavedState) {
        for input in &shape.inputs {
            let progress = state.manifest.progress.get(&input.name);
            state.restored.inputs.push(InputHistory {
                earlier_index: progress.and(earlier.inputs.iter().position(|other| other.name == input.name)),
                is_drained: progress.is_some_and(|progress| progress.is_drained),
            });
        }
        let has_read = state.manifest.progress.values().any(|progress| progress.read > 0);
        for (id, window) in &shape.windows {
            match earlier.windows.get(id).and_then(|earlier| window.edit_of(earlier)) {
                Some(edit) => _ = state.restored.windows.insert(id.clone(), edit),
                None if has_read => self.monitor.warn(format!(
                    "window `{id}` starts now, so its first extents lack the segments that were read before"
                )),
                None => {}
            }
        }
    }
}

fn misfits(earlier: &Shape, shape: &Shape) -> Vec<Misfit> {
    let mut misfits = Vec::new();
    for InputShape { name, source } in &earlier.inputs {
        let now = shape.inputs.iter().find(|input| input.name == *name).map(|input| &input.source);
        if now != Some(source) {
            misfits.push(Misfit::new(Piece::Input(name.clone()), source, now));
        }
    }
    misfits.extend(changed_keys(&earlier.ids, &shape.ids, Piece::Ids));
    let window = |id: &String, window: &WindowShape| Piece::Window { id: id.clone(), task: window.task.clone() };

    if let Some((before, now)) = earlier.partitions.zip(shape.partitions).filter(|(before, now)| before != now) {
        let joins = earlier.joins.keys().cloned().map(Piece::Join);
        for piece in joins.chain(earlier.windows.iter().map(|(id, saved)| window(id, saved))) {
            let reason = format!("for {}, the number of partitions was ({before}) and is now ({now})", piece.label());
            misfits.push(Misfit { piece, reason, spans_partitions: true });
        }
        return misfits;
    }
    misfits.extend(changed_keys(&earlier.joins, &shape.joins, Piece::Join));
    for (id, saved) in &earlier.windows {
        let now = shape.windows.get(id);
        if now.and_then(|now| now.edit_of(saved)).is_none() {
            misfits.push(Misfit::new(window(id, saved), saved, now));
        }
    }
    misfits
}

/// Compares the keys of the tasks that join, or of those that keep ids.
fn changed_keys(
    earlier: &BTreeMap<String, String>,
    now: &BTreeMap<String, String>,
    piece: fn(String) -> Piece,
) -> Vec<Misfit> {
    let by = |key: &String| format!("by {key}");
    let changed = earlier.iter().filter(|&(task, key)| now.get(task) != Some(key));
    changed.map(|(task, key)| Misfit::new(piece(task.clone()), by(key), now.get(task).map(by))).collect()
}

fn refusal(misfits: &[&Misfit]) -> StreamError {
    let reasons = Vec::from_iter(misfits.iter().map(|misfit| misfit.reason.as_str()));
    let names = BTreeSet::from_iter(misfits.iter().map(|misfit| misfit.piece.name()));
    let options = Vec::from_iter(names.iter().map(|name| format!("--discard-state {name}")));
    StreamError::State(format!(
        "{}. Undo that change, or drop just that state with `{}` (in Rust, `Workflow::discard_state`). All other state \
         and all output are kept",
        reasons.join("; "),
        options.join(" ")
    ))
}
