//! The REST API and the dashboard.
#![cfg(unix)]

#[macro_use]
extern crate tests;

mod access;
mod browser;
mod clients;
mod kue;
mod live;
mod openapi;
mod pages;
mod recording;
mod signals;
mod support;
