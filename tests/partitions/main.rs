//! Workflows over partitions, on Redis Streams and in several processes.
#![cfg(unix)]

mod check;
mod full;
mod idle;
mod joins;
mod leases;
mod processes;
mod repartition;
mod sharing;
mod sizes;
mod streams;
mod support;
mod trimming;
mod upgrade;
