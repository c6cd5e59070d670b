//! The query language and the record reader, as a library and through the command.

mod cases;
mod cells;
mod command;
mod errors;
mod library;
mod model;
mod properties;
mod records;
mod serializer;
mod support;
mod tables;
mod times;
mod values;
