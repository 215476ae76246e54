//! What whole-program tests and benchmarks share.

pub mod endpoint;
pub mod gpus;
pub mod hosted;
pub mod machine;
pub mod proxy;
pub mod servers;
pub mod services;
pub mod studies;

use std::time::{Duration, Instant};

/// Far longer than anything should take. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(300);

pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
