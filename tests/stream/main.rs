//! The stream engine, through the typed builder, workflow files and the command.

mod cases;
mod check;
mod command;
mod databases;
mod delivery;
mod files;
mod guarantees;
mod lifecycles;
mod model;
mod pacing;
mod resume;
mod routes;
mod safety;
mod support;
mod tasks;
