//! The emulator and the device, driven through their functions.

mod parsers;
mod random_code;
mod stepping;
mod updates;

use proptest::test_runner::{Config, RngSeed};
use wavetrap_code::CodeObject;
use wavetrap_machine::Dispatch;
use wavetrap_system::Device;
use wavetrap_system::launch::{Grid, Launch};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Of the object's first kernel.
fn dispatch(device: &Device, code: Vec<u8>, groups: u32, block: u32, arguments: &[&str]) -> Dispatch {
    let launch = Launch {
        grid: Grid::Groups([groups, 1, 1]),
        block: [block, 1, 1],
        dimensions: 1,
        dynamic_lds_bytes: 0,
        stack_bytes: None,
        arguments: arguments.iter().map(|argument| argument.parse().unwrap()).collect(),
        placed: Vec::new(),
    };
    launch.prepare(device, "test", CodeObject::parse(code).unwrap(), 0).unwrap().dispatch
}
