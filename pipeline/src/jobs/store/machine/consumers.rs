//! Grants a type to workers or to a reader, by the rules in `store/consumer.rs`.

use super::transaction::{Step, Transaction};
use crate::jobs::model::State;
use crate::jobs::store::consumer::{Consumer, ReaderRequest, TypeHolder, WORKERS_LEASE, WORKERS_TOKEN};
use crate::jobs::store::reply::ChangeReply;

impl Transaction<'_, '_> {
    /// Holds the type for workers. Returns the holder instead if a workflow reads the type.
    pub fn hold_for_workers(&mut self, job_type: &str) -> Step<Option<TypeHolder>> {
        let now = self.now;
        match self.current_consumer(job_type)? {
            Some(reader) if reader.token != WORKERS_TOKEN => return Ok(Some(reader.into())),
            // More than half of the workers' lease is left, so it is not written again.
            Some(workers) if workers.until > now + WORKERS_LEASE / 2 => {}
            _ => self.job_type(job_type)?.consumer = Some(Consumer::workers(now)),
        }
        Ok(None)
    }

    /// Grants or renews a reader's lease, unless another consumer holds the type.
    pub fn acquire_reader(&mut self, request: &ReaderRequest) -> Step<ChangeReply> {
        let has_active_jobs = self.job_type(&request.job_type)?.counts[State::Active as usize] > 0;
        match self.current_consumer(&request.job_type)? {
            Some(consumer) if consumer.excludes(request) => return Ok(ChangeReply::Held(consumer.into())),
            None if has_active_jobs => return Ok(ChangeReply::Held(Consumer::workers(self.now).into())),
            _ => {}
        }
        let reader = Consumer::reader(request, self.now);
        self.head.gaps.grant(self.now, reader.until);
        self.job_type(&request.job_type)?.consumer = Some(reader);
        Ok(ChangeReply::Done)
    }

    /// Ends the lease on the type, if it is held under that token.
    pub fn release_type(&mut self, job_type: &str, token: u64) -> Step {
        self.job_type(job_type)?.consumer.take_if(|consumer| consumer.token == token);
        Ok(())
    }

    /// Returns the type's consumer, if its lease has not ended or a gap has earned it a grace period.
    fn current_consumer(&mut self, job_type: &str) -> Step<Option<Consumer>> {
        let Some(mut consumer) = self.job_type(job_type)?.consumer.clone() else { return Ok(None) };
        if consumer.until <= self.now {
            self.head.gaps.observe(self.now);
            let Some(until) = self.head.gaps.extend(self.now, consumer.grace) else { return Ok(None) };
            consumer.until = until;
            // Each grace period without a renewal halves the next, so that a store with many gaps still frees the type.
            consumer.grace /= 2;
            self.job_type(job_type)?.consumer = Some(consumer.clone());
        }
        Ok(Some(consumer))
    }
}
