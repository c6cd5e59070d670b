//! Runs a workflow once for each partition, in one process or shared among several.

#[cfg(feature = "redis")]
mod balance;
#[cfg(feature = "redis")]
mod claim;
#[cfg(feature = "redis")]
mod layout;
#[cfg(feature = "redis")]
mod lease;
#[cfg(feature = "redis")]
mod member;
#[cfg(feature = "redis")]
mod membership;
mod partition_set;
mod start;

pub(crate) use start::run_workflow;
