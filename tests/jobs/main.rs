//! The job queue. What every store must do is written once, and run on each by `on_every_store!`.
#![cfg(unix)]

#[macro_use]
extern crate tests;

mod batches;
mod cli;
mod commands;
mod consumers;
mod cron;
mod durable;
mod encoding;
mod events;
mod faults;
mod isolation;
mod leases;
mod logging;
mod model;
mod outcomes;
mod pipelines;
mod queue;
mod redis;
mod schedules;
mod sizes;
mod sqlite;
mod streaming;
mod support;
mod undo;
mod upgrade;
mod workers;
