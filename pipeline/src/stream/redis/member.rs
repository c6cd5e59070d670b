//! One process among those that share a workflow: it keeps its lease, and runs its share of the partitions.

use std::collections::BTreeSet;
use std::future::{pending, ready};
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};

use super::balance::Limits;
use super::roster::{Roster, View};
use crate::store::redis::Address;
use crate::store::{StoreError, lease};
use crate::stream::build::Graph;
use crate::stream::fleet::Fleet;

use crate::stream::{Ending, FluxPolicy, Monitor, Partition, StreamError};

/// How often a member looks for partitions that are free, whatever its lease.
const POLL: Duration = Duration::from_millis(200);

/// What the renewals have found.
#[derive(Clone, Default)]
struct Standing {
    /// `None` while Redis does not answer.
    view: Option<View>,
    /// How often the lease has ended.
    lapses: u64,
    is_refused: bool,
}

struct Member {
    fleet: Fleet,
    roster: Roster,
    partitions: u32,
    limits: Limits,
    /// A task that cannot bear the loss of a process, and how many had been lost before this one joined.
    fragile: Option<(String, u64)>,
    founder: String,
    lapses: u64,
    completed: BTreeSet<u32>,
}

pub(in crate::stream) async fn take_part(
    graph: Graph,
    address: Address,
    partitions: u32,
    stop: impl Future<Output = ()>,
) -> Result<Ending, StreamError> {
    let (fleet, roster) = (Fleet::of(&graph, partitions)?, Roster::new(address, &graph.name));
    let keeper = Keeper {
        roster: roster.sibling().await,
        lease: graph.lease,
        shape: format!(
            "{partitions} {:?} {:?}",
            graph.shape(partitions),
            Vec::from_iter(graph.tasks.iter().filter_map(|task| Some(&task.plugin.as_ref()?.description)))
        ),
        monitor: fleet.monitor.clone(),
    };
    let first = roster.beat(keeper.lease, &keeper.shape, &[]).await?.ok_or_else(other_shape)?;
    let limits = limits(&graph);
    if first.is_waiting(limits) {
        fleet.monitor.warn(format!("it waits until {} processes have joined, as the input's peers ask", limits.least));
    }
    let fragile =
        graph.tasks.iter().find(|task| task.flux == Some(FluxPolicy::Kill)).map(|task| (task.name.clone(), first.lost));
    let mut member = Member {
        fleet,
        roster,
        partitions,
        limits,
        fragile,
        founder: first.founder.clone(),
        lapses: 0,
        completed: BTreeSet::new(),
    };

    let ((told, mut standing), (leave, leaving)) =
        (watch::channel(Standing { view: Some(first), ..Standing::default() }), oneshot::channel::<()>());
    lease::renew_apart(keeper.keep(told, leaving));
    let served = member.serve(&mut standing, stop).await;
    let stopped = member.fleet.run_until(ready(())).await;
    drop(leave);
    drop(timeout(Duration::from_secs(2), standing.wait_for(|_| false).map(drop)).await);
    Ok(served?.max(stopped?))
}

/// Across processes, an input's peers are the processes.
fn limits(graph: &Graph) -> Limits {
    let inputs = || graph.inputs().map(|(_, input)| input);
    let (least, most) =
        (inputs().filter_map(|input| input.min_peers).max(), inputs().filter_map(|input| input.max_peers).min());
    Limits { least: least.unwrap_or(1), most: most.unwrap_or(usize::MAX) }
}

fn other_shape() -> StreamError {
    let problem = "other processes are running a workflow of this name with other inputs, outputs or windows; stop them, or \
                   give this one another `name`";
    StreamError::State(problem.into())
}

impl Member {
    async fn serve(
        &mut self,
        standing: &mut watch::Receiver<Standing>,
        stop: impl Future<Output = ()>,
    ) -> Result<Ending, StreamError> {
        let mut stop = pin!(stop);
        while self.completed.len() < self.partitions as usize {
            let round = async {
                let now = standing.borrow_and_update().clone();
                self.adjust(now).await?;
                let ended = async { if let Some(ended) = self.fleet.next().await { ended } else { pending().await } };
                let ended = match select(pin!(ended), pin!(standing.changed())).await {
                    Either::Left((ended, _)) => ended,
                    Either::Right((changed, _)) => {
                        return changed.map_err(|_| StreamError::State("its lease cannot be renewed".into()));
                    }
                };
                match ended {
                    (partition, Ok(Ending::Completed | Ending::AlreadyCompleted)) => {
                        _ = self.completed.insert(partition)
                    }
                    (partition, ended) => ended.map(|_| self.fleet.monitor.remove_part(partition))?,
                }
                Ok(())
            };
            match select(&mut stop, pin!(round)).await {
                Either::Left(_) => return Ok(Ending::Stopped),
                Either::Right((result, _)) => result?,
            }
        }
        Ok(Ending::Completed)
    }

    async fn adjust(&mut self, Standing { view, lapses, is_refused }: Standing) -> Result<(), StreamError> {
        if view.as_ref().is_some_and(|view| view.founder != self.founder) {
            return Err(StreamError::State("it has vanished from Redis; a new run would start from nothing".into()));
        }
        if is_refused {
            return Err(other_shape());
        }
        if std::mem::replace(&mut self.lapses, lapses) != lapses {
            self.fleet
                .monitor
                .warn("this process's lease has ended, so its partitions start again from their checkpoints".into());
            self.fleet.stop(|_| true);
        }
        let Some(view) = view else { return Ok(()) };
        if let Some((task, _)) = self.fragile.take_if(|(_, lost)| view.lost > *lost) {
            return Err(StreamError::Failed {
                task,
                at: None,
                error: "a process was lost, and its flux policy is `kill`".into(),
            });
        }
        if !view.is_waiting(self.limits) {
            self.limits.least = 1;
        }
        self.show(&view);
        let running = BTreeSet::from_iter(self.fleet.running());
        let due = view.due_to(&self.roster.member, self.partitions, self.limits, &running, &self.completed);
        self.fleet.stop(|partition| !due.contains(&partition));
        for partition in (0..self.partitions).filter(|partition| !running.contains(partition)) {
            let changed = match due.contains(&partition) {
                true => self.take_on(partition).await,
                false if view.owners.get(&partition) == Some(&self.roster.member) => {
                    self.roster.release(partition).await
                }
                false => Ok(()),
            };
            match changed {
                // The keeper tells of it, and the next view brings another try.
                Err(StoreError::Unavailable { .. }) => break,
                changed => changed?,
            }
        }
        Ok(())
    }

    async fn take_on(&mut self, partition: u32) -> Result<(), StoreError> {
        if let Some(claim) = self.roster.claim(partition).await? {
            self.fleet.start(partition, async {
                Ok(Some(claim.restore().await.map(|restored| (Box::new(claim) as _, restored))?))
            });
        }
        Ok(())
    }

    fn show(&self, View { owners, lags, .. }: &View) {
        let partition = |number| Partition {
            number,
            owner: owners.get(&number).and_then(|owner| Some(owner.rsplit_once('/')?.0.into())),
            is_own: owners.get(&number) == Some(&self.roster.member),
            lag: lags.get(&number).filter(|_| owners.contains_key(&number)).and_then(|lag| lag.parse().ok()),
        };
        self.fleet.monitor.note_owners((0..self.partitions).map(partition).collect());
    }
}

struct Keeper {
    roster: Roster,
    lease: Duration,
    shape: String,
    monitor: Monitor,
}

impl Keeper {
    /// It leaves too, so that no renewal can come after that.
    async fn keep(self, told: watch::Sender<Standing>, mut leaving: oneshot::Receiver<()>) {
        let mut renewed = Some(Instant::now());
        while timeout(POLL.min(self.lease / 3), &mut leaving).await.is_err() {
            let (sent, beat) = (Instant::now(), self.roster.beat(self.lease, &self.shape, &self.monitor.lags()).await);
            told.send_modify(|standing| {
                let has_lapsed = match &beat {
                    Ok(view) => renewed.replace(sent).is_some() && view.as_ref().is_none_or(|view| view.is_new),
                    Err(_) => renewed.take_if(|renewed| renewed.elapsed() > self.lease).is_some(),
                };
                if let (Err(error), Some(_)) = (&beat, &standing.view) {
                    self.monitor.warn(format!("{error}; it is tried again"));
                }
                (standing.lapses, standing.is_refused) =
                    (standing.lapses + u64::from(has_lapsed), matches!(beat, Ok(None)));
                standing.view = beat.ok().flatten();
            });
        }
        // If this fails, the others wait for the lease.
        drop(self.roster.leave().await);
    }
}
