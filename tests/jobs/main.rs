//! The job queue. What every store must do is written once, and run on each by `on_every_store!`.
#![cfg(unix)]

#[macro_use]
extern crate tests;

mod batches;
mod bulk;
mod cli;
mod cli_control;
mod commands;
mod consumers;
mod cron;
mod durable;
mod encoding;
mod events;
mod failure_hook;
mod faults;
mod groups;
mod isolation;
mod keys;
mod leases;
mod limits;
mod logging;
mod model;
mod monitoring;
mod outcomes;
mod pipelines;
mod postgres;
mod queue;
mod redis;
mod registry;
mod resumable;
mod schedules;
mod sequences;
mod sizes;
mod snooze;
mod sqlite;
mod streaming;
mod support;
mod traces;
mod undo;
mod upgrade;
mod workers;
