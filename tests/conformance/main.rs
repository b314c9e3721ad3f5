//! One suite for every device. A check that needs a GPU says so when it is skipped, and fails
//! instead if `HEARTH_REQUIRE_GPU` is set.

// A panic is how a check fails.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod backend;
mod kernels;
mod service;

use libtest_mimic::Arguments;

/// Names each function after itself and its module.
#[macro_export]
macro_rules! checks {
    ($($check:ident),* $(,)?) => {
        &[$((concat!(module_path!(), "::", stringify!($check)), $check)),*]
    };
}

/// The same for async functions that take a server of their own.
#[macro_export]
macro_rules! service_checks {
    ($($check:ident),* $(,)?) => {
        &[$((concat!(module_path!(), "::", stringify!($check)), |backend| $crate::service::run(backend, $check))),*]
    };
}

fn main() {
    let trials = kernels::trials().into_iter().chain(service::trials()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
