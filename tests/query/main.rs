//! The query language and the record reader, as a library and through the command.

mod arithmetic;
mod cases;
mod cells;
mod command;
mod errors;
mod library;
mod model;
mod nested;
mod ordering;
mod own_operators;
mod periods;
mod properties;
mod records;
mod serializer;
mod support;
mod tables;
mod threads;
mod times;
mod values;
mod workflows;
