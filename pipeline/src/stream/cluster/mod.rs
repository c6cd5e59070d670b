//! Runs a workflow once for each partition, in one process or shared among several.
//!
//! [`run_workflow`] counts the partitions and opens the checkpoint store. A `PartitionSet` holds the runs of this
//! process. With a SQLite file or no store, that is all of them.
//!
//! With a Redis store, the process is a member of the workflow (`member`). Its `lease` is renewed through `membership`,
//! and each renewal returns a view of all members and owners. From that view `balance` works out which partitions this
//! member should have. The member claims those, and runs each with a store from `redis_checkpoints`. Both kinds of
//! request go through `redis_state`.

#[cfg(feature = "redis")]
mod balance;
#[cfg(feature = "redis")]
mod lease;
#[cfg(feature = "redis")]
mod member;
#[cfg(feature = "redis")]
mod membership;
mod partition_set;
#[cfg(feature = "redis")]
mod redis_checkpoints;
#[cfg(feature = "redis")]
mod redis_state;
mod start;

pub(crate) use start::run_workflow;
