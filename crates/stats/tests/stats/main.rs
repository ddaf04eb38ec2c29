//! Tests against clang's own figures, kernels whose answers are known, and saved files.

mod databases;
mod occupancy;
mod registers;
mod tables;

use std::path::PathBuf;

use wavetrap_stats::{Filter, KernelStats, Launch, Scan};

fn scan(path: PathBuf) -> Scan {
    let scan = Scan::of(&[path], &Filter::default(), Launch::default());
    assert!(scan.failures.is_empty() && scan.damage.is_empty(), "{:?} {:?}", scan.failures, scan.damage);
    scan
}

fn with_listings(path: PathBuf) -> Vec<KernelStats> {
    let mut scan = scan(path);
    scan.add_listings(usize::MAX);
    scan.kernels
}
