//! The REST API and the dashboard.
#![cfg(unix)]

#[macro_use]
extern crate tests;

mod access;
mod browser;
mod clients;
mod kue;
mod live;
mod pages;
mod support;
mod watching;
