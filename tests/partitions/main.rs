//! Workflows over partitions, on Redis Streams and in several processes.
#![cfg(unix)]

mod check;
mod processes;
mod repartition;
mod sharing;
mod streams;
mod support;
mod upgrade;
