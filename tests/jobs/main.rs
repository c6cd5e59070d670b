//! The job queue. What every store must do is written once, and run on each by `on_every_store!`.
#![cfg(unix)]

/// Makes a test for each store of functions that take a `Store`.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        on_every_store!(@ sqlite [] $($test)*);
        on_every_store!(@ redis [#[ignore = "needs redis-server"]] $($test)*);
    };
    (@ $store:ident $attributes:tt $($test:ident)*) => {
        mod $store {
            $(on_every_store!(@@ $store $attributes $test);)*
        }
    };
    (@@ $store:ident [$($attribute:tt)*] $test:ident) => {
        #[tokio::test]
        $($attribute)*
        async fn $test() {
            crate::support::within_time(super::$test(&crate::support::Store::$store())).await;
        }
    };
}

mod cli;
mod durable;
mod events;
mod faults;
mod model;
mod queue;
mod redis;
mod schedules;
mod servers;
mod sqlite;
mod support;
mod workers;
