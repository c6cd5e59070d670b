//! The REST API and the dashboard.
#![cfg(unix)]

#[macro_use]
extern crate tests;

mod access;
mod browser;
mod clients;
mod guards;
mod kue;
mod live;
mod openapi;
mod operating;
mod outages;
mod pages;
mod proxy;
mod recording;
mod signals;
mod support;
mod truth;
