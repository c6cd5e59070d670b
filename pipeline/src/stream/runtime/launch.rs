//! Turns a checked workflow and its saved state into a run.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Once, OnceLock};

use futures_util::future::{Either, maybe_done, select};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::crew::{Policy, WorkerPool};
use super::draft::Launched;
use super::feed::{Progress, Sequence};
use super::idle::IdleInputs;
use super::ledger::{Account, AckTracker};
use super::resume::SavedState;
use super::supervisor::{GRACE, Jobs, Supervisor};
use super::task::GroupOf;
use super::{InputInfo, Shared};
use crate::records::Value;
use crate::stream::checkpoint::{Outbox, Restored, Store};
use crate::stream::connectors::{About, Activity, Assignment, Placement};
use crate::stream::graph::{EdgeKind, Graph, Link, TaskSpec};
use crate::stream::model::{Rejected, Segment, StreamError};
use crate::stream::observe::{Counts, Ending};
use crate::stream::operators::{Outlet, Port, Source};

/// One run's place among those of its workflow.
pub struct PartitionContext {
    pub partition: u32,
    pub partitions: u32,
    /// Whether other runs write to its outputs, or may do so in its place.
    pub is_shared: bool,
    pub state: Option<(Box<dyn Store>, Restored)>,
    /// By task, its peers, which the runs of one process take turns with. Empty if it has the process to itself.
    pub peers: Vec<Arc<Semaphore>>,
    /// Whether its inputs have to wait, because the process may have lost the partition.
    pub is_paused: watch::Sender<bool>,
}

pub struct Launching<'a> {
    pub graph: &'a Graph,
    pub seat: &'a PartitionContext,
    pub shared: Arc<Shared>,
    pub crews: Vec<Arc<WorkerPool>>,
    /// The most segments in one message. Two can wait on an edge.
    pub parcel: usize,
    pub position: u64,
    /// By task, whether a replay can run it again, or start at it and run those before it.
    pub is_replayed: Vec<bool>,
    /// These by input.
    pub progress: Vec<Progress>,
    reach: Vec<Vec<bool>>,
}

impl Launching<'_> {
    pub fn inputs_of(&self, task: usize) -> Vec<usize> {
        (0..self.reach.len()).filter(|&input| self.reach[input][task]).collect()
    }

    /// Each input is a source, but those that reach the task only as the firings of one window are one together.
    pub fn sources_of(&self, task: usize) -> Vec<Source> {
        let mut sources = Vec::from_iter(self.inputs_of(task).into_iter().map(|input| vec![input]));
        let (before, direct) = (self.graph.upstream([task]), self.direct_inputs_of(task));
        for link in self.graph.links.iter().filter(|link| link.is_firings() && before[link.to]) {
            let is_behind = |&input: &usize| self.reach[input][link.from] && !direct.contains(&input);
            let joined = Vec::from_iter(sources.extract_if(.., |source| source.iter().any(is_behind)).flatten());
            sources.extend((!joined.is_empty()).then_some(joined));
        }
        sources
    }

    pub fn assignment(&self, task: usize) -> Assignment {
        let &PartitionContext { partition, partitions, is_shared, .. } = self.seat;
        let activity = match self.graph.inputs().position(|(input, _)| input == task) {
            Some(input) => self.shared.inputs[input].activity.clone(),
            None => Arc::new(Activity::new(None, self.graph.tasks[task].idle_timeout)),
        };
        let has_dead_letters = self.shared.has_dead_letters[task];
        let (workflow, task, outbox) =
            (self.graph.name.clone(), self.graph.tasks[task].name.clone(), self.shared.outbox.clone());
        Assignment {
            workflow,
            task,
            partition,
            partitions,
            is_shared,
            outbox,
            monitor: self.shared.monitor.clone(),
            lacks_keys: Once::new().into(),
            lag: Arc::default(),
            activity,
            stopping: self.shared.stopping.clone(),
            before: Arc::default(),
            has_dead_letters,
            left_out: Arc::default(),
        }
    }

    /// The key by which a task with groups in its state can see that a segment is in the right partition.
    pub fn placing_key<I: Segment>(&self, task: usize, group: Option<GroupOf<I>>) -> Option<GroupOf<I>> {
        let outline =
            Some(&self.graph.tasks[task]).filter(|task| self.seat.partitions > 1 && task.has_groups_in_state())?;
        let mut inputs = self.graph.inputs().zip(&self.reach).filter(|(_, reach)| reach[task]);
        let field = inputs.find_map(|((_, input), _)| match &input.partitioning()?.placement {
            Placement::Hashed(field) => Some(field.clone()),
            _ => None,
        })?;
        match field.filter(|_| outline.group_fields.is_some()) {
            None => group,
            Some(_) if self.direct_inputs_of(task).is_empty() => None,
            Some(field) => {
                Some(Arc::new(move |segment| Some((segment as &dyn Any).downcast_ref::<Value>()?.at(&field).clone())))
            }
        }
    }

    /// The inputs whose own segments reach the task, and not only firings.
    pub fn direct_inputs_of(&self, task: usize) -> Vec<usize> {
        let before = self.graph.upstream_of_segments(task);
        self.graph.inputs().enumerate().filter(|(_, (input, _))| before[*input]).map(|(index, _)| index).collect()
    }

    pub fn rejects_of(&self, task: usize) -> Outlet<Rejected> {
        let port = Port::default();
        self.graph
            .dead_letter_tasks
            .iter()
            .filter(|_| self.shared.has_dead_letters[task])
            .for_each(|(_, edge)| port.add(edge()));
        port.open(self.parcel)
    }
}

impl Graph {
    pub fn begin(&self) {
        self.monitor.begin(self.tasks.iter().map(|task| (task.name.clone(), task.queued.clone())), self.diagram());
        self.warnings().into_iter().for_each(|warning| self.monitor.warn(warning));
    }

    /// It has been checked.
    pub async fn run(
        mut self,
        mut seat: PartitionContext,
        stop: impl Future<Output = ()>,
    ) -> Result<Ending, StreamError> {
        self.begin();
        let (mut store, restored) = seat.state.take().unzip();
        let restored = restored.unwrap_or_default();
        let is_resumed = !restored.is_empty();
        // An output that follows a consumed input is appended to, so a crash must find where this run began to write.
        let mut plugins = self.tasks.iter().filter_map(|task| task.plugin.as_ref());
        let is_marked_first = plugins.any(|about| about.is_marked_first || about.is_consumed);
        let SavedState { manifest, mut restored, undelivered } =
            self.resume(restored, store.as_mut(), seat.partitions).await?;
        let progress = Vec::from_iter(
            self.inputs().map(|(_, input)| manifest.progress.get(&input.name).cloned().unwrap_or_default()),
        );
        let inputs = Vec::from_iter(self.inputs().map(|(task, _)| task).zip(progress.clone()));
        inputs.iter().for_each(|(task, progress)| self.monitor.note_read(*task, progress.read, progress.unreadable));
        let failed = |task: &TaskSpec, error| StreamError::Failed { task: task.name.clone(), at: None, error };
        for (index, task) in self.tasks.iter().enumerate() {
            restored.owner.clone_from(&task.name);
            let counts: Option<Counts> = restored.value("counts").map_err(|error| failed(task, error))?;
            self.monitor.count(index, |own| own.add(&counts.unwrap_or_default()));
        }

        let (crews, mut launched) = self.launch(&seat, progress, manifest.position, store.as_deref(), is_resumed);
        let input_to_drain = self.input_to_drain();
        let (tasks, shared) = (self.tasks, crews[0].shared.clone());
        for (task, progress) in &inputs {
            launched[*task].open_input(progress).await.map_err(|error| failed(&tasks[*task], error))?;
        }
        let (is_complete, mut stop) = (inputs.iter().all(|(_, progress)| progress.is_drained), pin!(maybe_done(stop)));
        if is_complete && Vec::is_empty(&undelivered) {
            return Ok(Ending::AlreadyCompleted);
        }
        let opening = async {
            for (task, launched) in tasks.iter().zip(&mut launched) {
                restored.owner.clone_from(&task.name);
                launched.restore(&mut restored).await.map_err(|error| failed(task, error))?;
            }
            shared.outbox.deliver(&undelivered).await
        };
        match (select(pin!(opening), &mut stop).await, input_to_drain) {
            (Either::Left((opened, _)), _) => opened?,
            (Either::Right((_, opening)), Some(input)) => {
                timeout(GRACE, opening).await.map_err(|_| StreamError::Undrained { input })??
            }
            (Either::Right(_), None) => return Ok(Ending::Interrupted),
        }
        let (mut jobs, progress) = (Jobs::default(), BTreeMap::from_iter(inputs));
        let mouths = launched
            .into_iter()
            .enumerate()
            .filter_map(|(task, launched)| launched.start(progress.get(&task), &mut jobs));
        let mouths = mouths.collect();
        shared.sequence.lock().await.mouths = mouths;
        let cuts_first = is_resumed || is_marked_first && store.is_some();
        let discarded = std::mem::take(&mut restored.discarded);
        drop(restored);
        Supervisor { shared, crews, store, manifest, cuts_first, saved: None, discarded }.run(jobs, stop).await
    }

    fn launch(
        &mut self,
        seat: &PartitionContext,
        progress: Vec<Progress>,
        position: u64,
        store: Option<&dyn Store>,
        is_resumed: bool,
    ) -> (Vec<Arc<WorkerPool>>, Vec<Box<dyn Launched>>) {
        let has_dead_letters = self.has_dead_letters();
        for from in (0..self.tasks.len()).filter(|&task| has_dead_letters[task]) {
            self.links.extend(self.dead_letter_tasks.iter().map(|&(to, _)| Link {
                from,
                to,
                cargo: EdgeKind::Rejects,
            }));
        }
        for window in self.tasks.iter_mut().flat_map(|task| &mut task.windows) {
            window.monitor = self.monitor.clone();
        }
        let reach = Vec::from_iter(self.inputs().map(|(task, _)| self.downstream([task])));
        let parcel = self.config.inbox_capacity.midpoint(self.config.outbox_capacity);
        let accounts = Vec::from_iter(self.inputs().zip(&progress).map(|((_, input), progress)| Account {
            max_pending: input.delivery.unwrap_or_default().max_pending.saturating_mul(input.peers()[1]),
            chunk: parcel,
            is_stored: input.plugin.as_ref().is_some_and(|about| about.is_stored),
            is_drained: progress.is_drained,
            read: progress.read,
            stalled_at: None,
            pending: VecDeque::new(),
        }));

        let inputs = self.inputs().map(|(_, input)| {
            let path = input.plugin.as_ref().and_then(|about| about.path.as_ref());
            let name = if seat.partitions > 1 {
                format!("partition {} of {}", seat.partition, input.name)
            } else {
                input.name.clone()
            };
            let label = path.map_or(name, |path| path.display().to_string());
            InputInfo {
                name: input.name.clone(),
                label,
                rules: input.delivery.unwrap_or_default(),
                crew: OnceLock::new(),
                activity: Arc::new(Activity::new(input.plugin.as_ref(), input.idle_timeout)),
                needs_draining: input.plugin.as_ref().is_some_and(About::needs_draining),
                end: u64::MAX.into(),
            }
        });
        let most_peers = self.tasks.iter().map(|task| task.peers()[1]).max().unwrap_or(1);
        let shared = Arc::new(Shared {
            config: self.config,
            inputs: inputs.collect(),
            has_dead_letters,
            is_resumed,
            ledger: AckTracker::new(accounts, self.tasks.len(), most_peers),
            sequence: Sequence {
                position,
                progress: progress.clone(),
                mouths: Vec::new(),
                on_saved: store.map(|_| Vec::new()),
                idle: IdleInputs::new(self.inputs_that_share_windows(&reach)),
            }
            .into(),
            stopping: Arc::default(),
            is_paused: seat.is_paused.clone(),
            outbox: Outbox::new(store.is_some(), store.and_then(Store::scope)).into(),
            monitor: self.monitor.clone(),
        });
        let crews = Vec::from_iter(self.tasks.iter().enumerate().map(|(index, task)| {
            let policy =
                Policy { flux: task.group.as_ref().map(|_| task.flux.unwrap_or_default()), ..task.policy.clone() };
            Arc::new(WorkerPool::new(index, task.name.as_str().into(), task.peers(), policy, shared.clone()))
        }));
        for (input, (task, _)) in shared.inputs.iter().zip(self.inputs()) {
            input.crew.get_or_init(|| Arc::downgrade(&crews[task]));
        }
        let is_replayed = self.replayed();
        let launching = Launching { graph: self, seat, shared, crews, parcel, position, is_replayed, progress, reach };
        let launched =
            self.drafts.iter().enumerate().filter_map(|(task, draft)| draft.launch(task, &launching)).collect();
        (launching.crews, launched)
    }

    /// A replay starts at the input, unless state lies between that and the task that asks for it.
    fn replayed(&self) -> Vec<bool> {
        let after_state = self
            .links
            .iter()
            .filter(|link| link.cargo != EdgeKind::Outputs || !self.tasks[link.from].windows.is_empty());
        let joins = (0..self.tasks.len()).filter(|&task| self.tasks[task].join.is_some());
        let follows_state = self.downstream(after_state.map(|link| link.to).chain(joins));
        let asks = |&task: &usize| !follows_state[task] && self.tasks[task].routes.iter().any(|route| route.replays);
        self.upstream((0..self.tasks.len()).filter(asks))
    }
}
