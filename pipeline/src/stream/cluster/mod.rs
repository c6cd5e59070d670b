//! Runs a workflow once for each partition, in one process or shared among several.
//!
//! [`run_workflow`] counts the partitions and opens the checkpoint store. A `PartitionSet` holds the runs of this
//! process. With a SQLite file or no store, that is all of them.
//!
//! With a Redis store, the process is a member of the workflow (`member`). Its `lease` is renewed through `membership`,
//! and each renewal returns a view of all members and owners. From that view `balance` works out which partitions this
//! member should have. The member claims those, and runs each with a store from `redis_checkpoints`. Both kinds of
//! request go through `redis_state`.
//!
//! Terms:
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs.
//! - A *member* is a process that holds a *lease* in Redis, which ends unless it is renewed. A member whose lease ends
//!   while it owns partitions is *lost*.
//! - A workflow's *shape* describes what its saved state depends on. All members must have the same one.
//! - A *gap* is a pause in the requests of all members, from which Redis concludes that it was down or stalled itself.
//! - A *fencing token* identifies one claim of a partition, so that Redis can refuse the writes of earlier owners.
//! - A partition's *lag* is the number of its records that have not been read.
//! - A *peer* is one concurrent instance of a task's function. An input's limits on peers also limit the number of
//!   members.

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
