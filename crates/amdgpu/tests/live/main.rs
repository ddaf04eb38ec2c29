//! Scans of a simulated card. The driver is called directly, so these need no FUSE.

mod memory;
mod release;
mod simulated;
mod timing;
mod waves;

use std::rc::Rc;

use wavetrap_amdgpu::{Card, Options, Result};
use wavetrap_model::{Family, Snapshot};
use wavetrap_simcard::{Driver, Gpu, example};

fn example_driver(family: Family, waves: usize) -> Driver {
    Driver::new(Gpu::from_snapshot(&example(family, waves)))
}

fn open(driver: &Driver) -> Result<Card> {
    simulated::open(driver, Rc::new(|_| {}))
}

fn halting() -> Options {
    Options { halt: true, ..Options::default() }
}

/// A scan that must succeed and leave the card as it was.
fn scan(driver: &Driver, options: &Options) -> Snapshot {
    let snapshot = wavetrap_amdgpu::scan(&open(driver).unwrap(), options).unwrap().snapshot;
    driver.assert_restored("after a scan");
    snapshot
}

#[track_caller]
fn assert_note(snapshot: &Snapshot, words: &str) {
    assert!(snapshot.notes.iter().any(|note| note.contains(words)), "no `{words}` in {:?}", snapshot.notes);
}
