//! The stream engine, through the typed builder, workflow files and the command.

mod cases;
mod check;
mod closing;
mod command;
mod databases;
mod delivery;
mod editing;
mod files;
mod guarantees;
mod joins;
mod keys;
mod lifecycles;
mod model;
mod outputs;
mod pacing;
mod random_graphs;
mod replays;
mod resume;
mod rotation;
mod routes;
mod safety;
mod support;
mod tasks;
mod watermarks;
