//! What Triton's cache keeps beside a code object.

use std::path::Path;

use serde::Deserialize;
use wavetrap_files::Content;

use crate::kernel::{KernelStats, Launch};

#[derive(Deserialize)]
struct Metadata {
    name: String,
    /// Triton allocates all its LDS at launch.
    shared: u32,
    num_warps: u32,
    num_stages: Option<u32>,
    waves_per_eu: Option<u32>,
    matrix_instr_nonkdim: Option<u32>,
}

fn beside(path: &Path, extension: &str) -> Option<Content> {
    Content::of(&Some(path.with_extension(extension)).filter(|beside| beside.is_file())?).ok()
}

pub(crate) fn learn_from_cache(path: &Path, stats: &mut KernelStats) {
    let metadata = beside(path, "json").and_then(|text| serde_json::from_slice::<Metadata>(&text).ok());
    let Some(metadata) = metadata.filter(|metadata| metadata.name == stats.name.symbol) else { return };
    stats.learn(Launch {
        group_size: Some(metadata.num_warps.saturating_mul(stats.hardware.lanes())),
        dynamic_lds_bytes: Some(metadata.shared),
    });
    let options = [
        ("num_warps", Some(metadata.num_warps)),
        ("num_stages", metadata.num_stages),
        ("waves_per_eu", metadata.waves_per_eu),
        ("matrix_instr_nonkdim", metadata.matrix_instr_nonkdim),
    ];
    let options =
        options.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value.filter(|&it| it > 0)?)));
    let blocks = beside(path, "ttir").and_then(|text| block_shapes(&String::from_utf8_lossy(&text)));
    stats.configuration = Some(blocks.into_iter().chain(options).collect::<Vec<_>>().join(", ").into());
}

/// The cache has lost the constants' names, so the shapes that are loaded and stored stand in for them.
fn block_shapes(program: &str) -> Option<String> {
    const MOST_SHAPES: usize = 4;
    let accesses = program.lines().filter(|line| line.contains("tt.load ") || line.contains("tt.store "));
    let mut shapes = Vec::new();
    for shape in accesses.filter_map(|line| Some(line.split_once("x!tt.ptr")?.0.rsplit_once("tensor<")?.1)) {
        if shapes.len() < MOST_SHAPES && shape.len() < 32 && !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    (!shapes.is_empty()).then(|| format!("blocks {}", shapes.join(" ")))
}
