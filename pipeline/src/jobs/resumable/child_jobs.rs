//! Starts, retries and cancels the children of a run, and collects their results.

use std::collections::{HashMap, HashSet};

use serde::de::DeserializeOwned;

use super::activity::Wait;
use super::journal::Journal;
use super::recorder::RunRecorder;
use crate::core::lock;
use crate::jobs::client::JobSpec;
use crate::jobs::model::{ChildGroup, JobError, StartedChild, child_entry, decode, fingerprint, limits};
use crate::{Call, Error};

/// What an attempt has done about a child, after an operator's retry of the parent.
enum Renewal {
    /// The child had failed, and runs again.
    Retried,
    /// The child is gone, or the step now asks for another job in its place.
    Replaced,
}

impl RunRecorder {
    /// Returns the children's results if all have ended. Otherwise the call starts the unsaved children, and waits.
    pub(super) async fn results_of_children<R: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        children: Vec<&JobSpec>,
    ) -> Result<Vec<R>, Error> {
        if children.len() > limits::CHILDREN {
            let problem = format!("it has {} children, and the limit is {}", children.len(), limits::CHILDREN);
            return Err(Error::permanent(JobError::Invalid(problem)));
        }
        let mut wait = Wait { reason: format!("the children of `{}`", call.id()), ..Wait::default() };
        let saved = self.begin_wait(call, |_| Ok(None))?;
        let number = saved.children.as_ref().map_or(saved.number, |group| group.number);
        let mut renewals = HashMap::new();
        if saved.children.as_ref().is_none_or(|group| group.awaits_retry) {
            let fingerprints: Vec<u64> = children.iter().map(|child| fingerprint_of(child)).collect();
            if let Some(earlier) = &saved.children {
                match self.journal.renew_children(earlier, &fingerprints).await {
                    Ok(renewed) => renewals = renewed,
                    // The store has failed, so the job comes back at once to try again.
                    Err(_) => return self.wait(call, Wait { until: Some(0), ..wait }).await,
                }
            }
            let group = ChildGroup { number, fingerprints, awaits_retry: false };
            self.journal.note(&self.key_of(call), |checkpoint| checkpoint.children = Some(Box::new(group)));
        }

        let mut outcomes = Vec::new();
        for (index, &child) in children.iter().enumerate() {
            let entry = child_entry(number, index);
            match (self.journal.inbox.children.get(&entry), renewals.get(&index)) {
                (None, _) | (_, Some(Renewal::Replaced)) => wait.children.push((entry, child.clone().into_insert())),
                (Some(StartedChild { id, outcome: Some(outcome), .. }), None) => outcomes.push((*id, outcome)),
                (Some(_), _) => {}
            }
        }
        if outcomes.len() < children.len() {
            wait.wake_after = (children.len() - outcomes.len()) as u32;
            return self.wait(call, wait).await;
        }
        self.decode_results(call, outcomes).await
    }

    /// Returns the results of children that have all ended, or the error of the first that has failed.
    async fn decode_results<R: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        outcomes: Vec<(u64, &Result<String, String>)>,
    ) -> Result<Vec<R>, Error> {
        if let Some((id, Err(error))) = outcomes.iter().find(|(_, outcome)| outcome.is_err()) {
            return Err(Error::permanent(JobError::Failed { id: *id, error: error.clone() }));
        }
        let mut results = Vec::new();
        for (id, json) in outcomes.into_iter().filter_map(|(id, outcome)| Some((id, outcome.as_ref().ok()?))) {
            match decode("the result", json) {
                Ok(result) => results.push(result),
                Err(error) => {
                    let _paused = self.journal.activity.pause_work();
                    return self.get_stuck(call, format!("waits for job {id}, of which {error}")).await;
                }
            }
        }
        Ok(results)
    }
}

fn fingerprint_of(child: &JobSpec) -> u64 {
    fingerprint(&format!("{} {}", child.job_type, child.definition.data))
}

impl Journal {
    /// Retries the failed children of a group in place, so that those that are resumable keep their checkpoints. The
    /// fingerprints are those of the children that the step asks for now. Returns what it has done, by index.
    async fn renew_children(
        &self,
        group: &ChildGroup,
        fingerprints: &[u64],
    ) -> Result<HashMap<usize, Renewal>, JobError> {
        let (mut renewals, mut failed) = (HashMap::new(), Vec::new());
        for (index, earlier) in group.fingerprints.iter().enumerate() {
            match self.inbox.children.get(&child_entry(group.number, index)) {
                Some(_) if fingerprints.get(index) != Some(earlier) => drop(renewals.insert(index, Renewal::Replaced)),
                Some(StartedChild { id, outcome: Some(Err(_)), .. }) => failed.push((index, *id)),
                _ => {}
            }
        }
        for chunk in failed.chunks(limits::BATCH) {
            let ids: Vec<u64> = chunk.iter().map(|&(_, id)| id).collect();
            for (&(index, _), exists) in chunk.iter().zip(self.job.queue().retry_each(&ids).await?) {
                renewals.insert(index, if exists { Renewal::Retried } else { Renewal::Replaced });
            }
        }
        for (&index, _) in renewals.iter().filter(|(_, renewal)| matches!(renewal, Renewal::Replaced)) {
            lock(&self.state).set_entry(child_entry(group.number, index), String::new());
        }
        Ok(renewals)
    }

    /// Cancels the children that have not ended, and keeps the run from going on until they have.
    pub(super) async fn end_children(&self) {
        let count = self.inbox.running_children().count();
        if count == 0 {
            return;
        }
        let working = self.activity.start_work();
        let is_cancelled = self.before_call().await.is_ok() && self.cancel_children().await.is_ok();
        drop(working);
        // If the store has failed, the job comes back at once to try again.
        let until = (!is_cancelled).then_some(0);
        let reason = "its cancelled children to end".to_owned();
        self.activity.wait(Wait { reason, until, wake_after: count as u32, ..Wait::default() }).await
    }

    /// Cancels the children that had not ended when the attempt began.
    pub async fn cancel_children(&self) -> Result<(), JobError> {
        self.cancel_each(self.inbox.running_children().map(|child| child.id).collect()).await
    }

    /// Cancels the children that no call waits for any more, because their step is repeated or has been removed.
    pub async fn cancel_abandoned_children(&self) -> Result<(), JobError> {
        if self.inbox.children.is_empty() {
            return Ok(());
        }
        let awaited: HashSet<u64> = {
            let state = lock(&self.state);
            state.checkpoints.values().filter_map(|stored| Some(stored.checkpoint.children.as_ref()?.number)).collect()
        };
        let abandoned = self.inbox.running_children().filter(|child| !awaited.contains(&child.group));
        self.cancel_each(abandoned.map(|child| child.id).collect()).await
    }

    async fn cancel_each(&self, children: Vec<u64>) -> Result<(), JobError> {
        for ids in children.chunks(limits::BATCH) {
            self.job.queue().cancel_each(ids).await?;
        }
        Ok(())
    }
}
