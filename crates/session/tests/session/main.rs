//! Launches and the system under them, driven through their functions.

mod embedding;
mod parsers;
mod random_code;
mod saving;
mod stepping;

use proptest::test_runner::{Config, RngSeed};
use wavetrap_code::CodeObject;
use wavetrap_machine::Dispatch;
use wavetrap_session::launch::{Grid, Launch};
use wavetrap_system::Device;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Of the object's first kernel.
fn dispatch(device: &Device, code: Vec<u8>, groups: u32, block: u32, arguments: &[&str]) -> Dispatch {
    let arguments = arguments.iter().map(|argument| argument.parse().unwrap()).collect();
    let launch = Launch::new(Grid::Groups([groups, 1, 1]), [block, 1, 1], arguments);
    launch.prepare(device, "test", CodeObject::parse(code).unwrap(), 0).unwrap().dispatch
}
