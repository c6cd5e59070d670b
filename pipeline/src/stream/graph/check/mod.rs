//! Finds a workflow's mistakes, without reading or writing anything.

mod files;
mod joins;
mod partitions;

use std::collections::BTreeSet;
use std::time::Duration;

use super::spec::{EdgeKind, Graph, Role, TaskSpec};
use crate::core::misspelt;
use crate::stream::model::limits::{BRANCHES, INPUTS, PEERS, TASKS};
use crate::stream::operators::{Route, To};
use crate::{BuildError, Location, Mistake};

impl Graph {
    pub fn check(&self) -> Result<(), BuildError> {
        let mut found = self.mistakes.clone();
        let mut note = |location: &Location, problem: String| found.push(Mistake::in_workflow(*location, problem));
        self.mistake_of_the_whole().into_iter().for_each(|problem| note(&self.location, problem));
        let (mut names, mut ids) = (BTreeSet::new(), BTreeSet::new());
        for (index, task) in self.tasks.iter().enumerate().filter(|_| self.tasks.len() <= TASKS) {
            let is_repeat = !names.insert(&task.name);
            let own = is_repeat.then(|| "another task has this name".into()).into_iter().chain(task.mistakes());
            for problem in own
                .chain(self.mistake_in_links(index))
                .chain(self.mistake_in_join(index))
                .chain(self.mistake_in_plugin(index))
                .chain(self.mistake_in_partitions(index))
            {
                note(&task.location, format!("task `{}`: {problem}", task.name));
            }
            for (position, route) in task.routes.iter().enumerate() {
                let problem = self.mistake_in_route(index, route, &task.routes[..position]);
                problem.inspect(|problem| {
                    note(&route.location, format!("a flow condition of `{}`: {problem}", task.name))
                });
            }
            for (window, outline) in task.windows.iter().enumerate() {
                outline.mistakes().for_each(|(location, problem)| note(&location, problem));
                if !ids.insert(&outline.id) {
                    note(&outline.location, format!("window `{}`: another window has this id", outline.id));
                }
                let is_unheard = |&trigger: &usize| {
                    self.links_from(index).all(|link| link.cargo != EdgeKind::Firings { window, trigger })
                };
                for trigger in (0..outline.triggers.len()).filter(is_unheard) {
                    note(
                        &outline.triggers[trigger].location,
                        format!("window `{}`: nothing takes this trigger's firings", outline.id),
                    );
                }
            }
        }
        if found.is_empty() { Ok(()) } else { Err(BuildError::of_workflow(found)) }
    }

    /// Likewise just before it runs, since a workflow file is checked before it is given its state.
    pub fn check_to_run(&self) -> Result<(), BuildError> {
        self.check()?;
        let holds_segments =
            |(task, is_reached): (&TaskSpec, bool)| is_reached && (!task.windows.is_empty() || task.join.is_some());
        let losses = self.inputs().filter(|_| self.store.is_none()).filter_map(|(index, input)| {
            let about = input.plugin.as_ref().filter(|about| about.is_consumed)?;
            let problem = format!(
                "task `{}`: {} are read only once, so a stop would lose those in a window or join; give the workflow checkpoints",
                input.name, about.description
            );
            let is_held = self.tasks.iter().zip(self.downstream([index])).any(holds_segments);
            is_held.then(|| Mistake::in_workflow(input.location, problem))
        });
        let losses = Vec::from_iter(losses);
        if losses.is_empty() { Ok(()) } else { Err(BuildError::of_workflow(losses)) }
    }

    /// What is no mistake, and yet may not be wanted.
    pub fn warnings(&self) -> Vec<String> {
        let endless = self.inputs().filter(|(_, input)| input.plugin.as_ref().is_some_and(|about| !about.is_stored));
        let is_endless = self.downstream(endless.map(|(index, _)| index));
        let windows =
            self.tasks.iter().zip(is_endless).filter(|(_, is_endless)| *is_endless).flat_map(|(task, _)| &task.windows);
        let advice = "keeps every extent of an endless input; give it an allowed lateness, or a discarding trigger";
        let growing =
            windows.filter(|window| window.only_grows()).map(|window| format!("window `{}` {advice}", window.id));
        let doubts = (0..self.tasks.len()).flat_map(|task| self.doubts_of(task));
        self.doubts.iter().cloned().chain(growing).chain(doubts).collect()
    }

    fn doubts_of(&self, index: usize) -> impl Iterator<Item = String> {
        let TaskSpec { name, routes, uniqueness, windows, .. } = &self.tasks[index];
        let is_routed = routes.iter().any(|route| !route.is_for_errors && !route.replays);
        let is_named = |next: &String| {
            routes.iter().any(|route| route.to == To::All || matches!(&route.to, To::Tasks(to) if to.contains(next)))
        };
        let starved =
            self.successors(index).map(|next| &self.tasks[next].name).filter(move |next| is_routed && !is_named(next));
        starved
            .map(move |next| format!("no flow condition of `{name}` names `{next}`, so that gets nothing from it"))
            .chain(
                (uniqueness.is_some() && windows.is_empty())
                    .then(|| format!("task `{name}` has no window, so its uniqueness drops nothing")),
            )
    }

    /// A run reports these itself, and they may be there by then.
    pub fn missing_files(&self) -> impl Iterator<Item = String> {
        let paths = self.inputs().filter_map(|(_, input)| input.plugin.as_ref()?.path.as_ref());
        paths.filter(|path| !path.exists()).map(|path| format!("{} does not exist", path.display()))
    }

    fn mistake_of_the_whole(&self) -> Option<String> {
        Some(match self.inputs().count() {
            _ if self.tasks.len() > TASKS => format!("it is over the limit of {TASKS} tasks"),
            0 if self.mistakes.is_empty() => "it has no input".into(),
            inputs if inputs > INPUTS => format!("it is over the limit of {INPUTS} inputs"),
            _ if self.lease < crate::store::lease::SHORTEST => "a lease is at least 100 ms".into(),
            _ if self.config.inbox_capacity.min(self.config.outbox_capacity) == 0 => {
                "a queue's capacity must be positive".into()
            }
            _ => return None,
        })
    }

    fn mistake_in_links(&self, index: usize) -> Option<String> {
        let (task, successors) = (&self.tasks[index], Vec::from_iter(self.successors(index)));
        let is_fed = self.links_to(index).next().is_some()
            || self.dead_letter_tasks.iter().any(|(undertaker, _)| *undertaker == index);
        let only_for_errors = |&next: &usize| {
            let names =
                |route: &&Route| matches!(&route.to, To::Tasks(names) if names.contains(&self.tasks[next].name));
            task.routes.iter().any(|route| names(&route))
                && task.routes.iter().filter(names).all(|route| route.is_for_errors)
        };
        let is_used = task.role == Role::Output
            || task.has_effects
            || !task.windows.is_empty()
            || task.is_excused && !self.mistakes.is_empty();
        Some(match task.role {
            _ if self.downstream(self.links_from(index).map(|link| link.to))[index] => "it is in a cycle".into(),
            Role::Input if is_fed => "an input cannot take segments from another task".into(),
            Role::Function | Role::Output if !is_fed && !task.is_excused => "nothing leads to it".into(),
            Role::Output if !successors.iter().all(only_for_errors) => {
                "an output can have a successor only for its errors".into()
            }
            _ if !is_used && successors.iter().all(only_for_errors) => {
                "nothing takes its outputs; to drop them, use the discard output".into()
            }
            _ if successors.len() > BRANCHES => format!("it is over the limit of {BRANCHES} successors"),
            _ if BTreeSet::from_iter(&successors).len() < successors.len() => "it leads to the same task twice".into(),
            _ => return None,
        })
    }

    fn mistake_in_route(&self, task: usize, route: &Route, earlier: &[Route]) -> Option<String> {
        let peers = Vec::from_iter(earlier.iter().filter(|other| other.is_for_errors == route.is_for_errors));
        Some(match &route.to {
            _ if earlier.len() == BRANCHES => format!("the task is over the limit of {BRANCHES} of them"),
            To::All | To::None if !route.short_circuits => "one to `all` or `none` must short-circuit".into(),
            _ if route.is_for_errors && !route.short_circuits => "one for errors must short-circuit".into(),
            to if route.replays && *to != To::None => "one that retries must go to `none`".into(),
            To::All if !peers.is_empty() => "one to `all` must come first".into(),
            To::None if peers.iter().any(|other| other.to != To::All) => {
                "one to `none` must come first, or straight after `all`".into()
            }
            _ if route.short_circuits && peers.iter().any(|other| !other.short_circuits) => {
                "those that short-circuit must come before the others".into()
            }
            To::Tasks(names) if names.is_empty() => {
                "it names no task; to drop what it matches, send that to `none`".into()
            }
            To::Tasks(names) => {
                let successors = || self.successors(task).map(|next| self.tasks[next].name.as_str());
                let strangers = names.iter().filter(|name| successors().all(|next| next != *name)).map(|stranger| {
                    let hint = misspelt(stranger, successors()).map(|meant| format!("; did you mean `{meant}`?"));
                    format!("`{stranger}` is not a direct successor{}", hint.unwrap_or_default())
                });
                strangers.reduce(|all, next| format!("{all}, and {next}"))?
            }
            _ => return None,
        })
    }
}

impl TaskSpec {
    fn mistakes(&self) -> impl Iterator<Item = String> {
        let (least, delivery) = (self.min_peers.unwrap_or(1), self.delivery.unwrap_or_default());
        let most = self.max_peers.unwrap_or(least);
        let durations = [self.batch_timeout, self.policy.tick.as_ref().map(|tick| tick.0)];
        let mut durations =
            durations.into_iter().flatten().chain([delivery.pending_timeout, delivery.input_retry_timeout]);
        let rules = [
            (["", "all", "none"].contains(&&*self.name), "a task cannot have this name".into()),
            (least.min(most) == 0, "the number of peers must be positive".into()),
            (most > 0 && least > most, "its least number of peers is above its most".into()),
            (most > PEERS, format!("it is over the limit of {PEERS} peers")),
            (
                self.batch_size == Some(0) || delivery.max_pending == 0,
                "a batch size or pending limit must be positive".into(),
            ),
            (durations.any(|duration| duration == Duration::ZERO), "a timeout or interval must be positive".into()),
            (
                self.delivery.is_some() && self.role != Role::Input,
                "only an input has settings for pending segments".into(),
            ),
            (self.flux.is_some() && self.group.is_none(), "a flux policy needs a grouping".into()),
            (self.join_ttl.is_some() && self.join.is_none(), "only a join has a `join_ttl`".into()),
            (self.uniqueness_ttl.is_some() && self.uniqueness.is_none(), "a `uniqueness_ttl` needs an id".into()),
            (
                self.is_bulk && self.requeues.is_some(),
                "a bulk function's errors fail the peer, so it cannot be retried".into(),
            ),
            (
                self.plugin.is_some() && self.role == Role::Output && !self.routes.is_empty(),
                "an output with a plugin cannot have flow conditions".into(),
            ),
        ];
        rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, problem)| problem)
    }
}
