use std::fmt::Write;
use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use wavetrap_isa::{Target, WaveSize};
use wavetrap_stats::{Demand, Hardware, Limit};

use crate::scan;

const KERNELS_EACH: usize = 32;

fn hardware(name: &str) -> Hardware {
    Hardware::usual(Target::from_name(name).unwrap())
}

/// Empty assembly forces the register counts and keeps the LDS.
fn generated_source(target: Target, runner: &mut TestRunner) -> String {
    let size = prop_oneof![1..=1024u32, (1..=16u32).prop_map(|waves| 64 * waves)];
    let lds = prop_oneof![Just(0), 1..9000u32, 1..=target.max_lds_bytes()];
    let recipe = (size, 0..4, prop_oneof![1..70u32, 1..256u32], 0..100u32, prop::option::of(0..128u32), lds, 1..8u32);
    let mut source = String::new();
    for index in 0..KERNELS_EACH {
        let (size, kind, vgpr, sgpr, agpr, lds, waves) = recipe.new_tree(runner).unwrap().current();
        let attribute = match kind {
            0 => format!("amdgpu_flat_work_group_size(1, {size})"),
            1 if size <= 256 => format!("reqd_work_group_size({size}, 1, 1), amdgpu_waves_per_eu(1, {})", waves + 3),
            _ => format!("reqd_work_group_size({size}, 1, 1)"),
        };
        // A whole work-group must fit on one compute unit.
        let (vgpr, agpr) = if size > 256 { (vgpr % 60, agpr.map(|agpr| agpr % 60)) } else { (vgpr, agpr) };
        let agpr = agpr.filter(|_| target.has_agprs()).map_or(String::new(), |agpr| format!(", \"a{agpr}\""));
        let array = format!("local char tile[{lds}]; __asm volatile(\"\" :: \"v\"(tile));");
        let body =
            format!("{} __asm volatile(\"\" ::: \"v{vgpr}\", \"s{sgpr}\"{agpr});", if lds > 0 { &array } else { "" });
        writeln!(source, "__attribute__(({attribute})) kernel void k{index}(void) {{ {body} }}").unwrap();
    }
    source
}

#[test]
fn figures_equal_clangs_remarks() {
    let siblings = ["gfx1102", "gfx1150", "gfx1200", "gfx11-generic", "gfx12-generic"];
    let mut builds = Vec::new();
    for target in Target::all().chain(siblings.map(|name| hardware(name).target)) {
        builds.push((target, &[][..]));
        if target.pairs_compute_units() && !siblings.contains(&target.name()) {
            builds.extend(
                [&["-mwavefrontsize64"][..], &["-mcumode"], &["-mcumode", "-mwavefrontsize64"]]
                    .map(|flags| (target, flags)),
            );
        }
    }
    let (folder, mut runner, mut compared) = (tempfile::tempdir().unwrap(), TestRunner::deterministic(), 0);
    for (target, flags) in builds {
        let source = generated_source(target, &mut runner);
        std::fs::write(folder.path().join("k.cl"), &source).unwrap();
        let mut clang = Command::new("clang-22");
        clang
            .args("-target amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -O1 -w -c k.cl -fno-caret-diagnostics".split(' '));
        clang.args(["-mllvm", "-amdgpu-internalize-symbols", "-Rpass-analysis=kernel-resource-usage"]);
        let output = clang.arg(format!("-mcpu={target}")).args(flags).current_dir(&folder).output().unwrap();
        let remarks = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{remarks}");
        for (kernel, text) in scan(folder.path().join("k.o")).kernels.iter().zip(source.lines()) {
            let own = remarks.split_once(&format!("Function Name: {} ", kernel.name.symbol)).unwrap().1;
            let own = own.split("Function Name").next().unwrap();
            let stated = |label: &str| Some(own.split_once(label)?.1.split(' ').next()?.parse::<u32>().unwrap());
            let ours = [Some(kernel.occupancy.compiler), kernel.sgprs, kernel.agprs, Some(kernel.lds_bytes)];
            let labels = ["[waves/SIMD]: ", "TotalSGPRs: ", " AGPRs: ", "[bytes/block]: "];
            assert_eq!(ours, labels.map(stated), "{target} {flags:?}: {text}");
            let vgprs = stated(" VGPRs: ").unwrap();
            let expected = match kernel.agprs {
                None | Some(0) => vgprs,
                Some(_) if target.has_unified_vgprs() => vgprs.next_multiple_of(4),
                Some(agprs) => vgprs.max(agprs),
            };
            assert_eq!(kernel.vgprs, expected, "{target}: {text}");
            compared += 1;
        }
    }
    assert_eq!(compared, 1056);
}

#[test]
fn whole_groups_and_granules_are_counted() {
    let waves = |name, vector_registers, sgprs, lds_bytes, group_size| {
        let demand = Demand { vector_registers, sgprs, lds_bytes, group_size };
        let occupancy = hardware(name).occupancy(demand, demand, hardware(name).compiler_occupancy(demand, group_size));
        (occupancy.compiler, occupancy.waves_per_simd.get(), occupancy.limited_by)
    };
    // Five groups would fit but for the granule of 512 bytes.
    assert_eq!(waves("gfx900", 8, 16, 13_100, 64), (2, 1.0, Limit::Lds));
    // Seven waves on each SIMD, but groups come in four for each.
    assert_eq!(waves("gfx942", 72, 16, 0, 1024), (7, 4.0, Limit::Vgprs));
    assert_eq!(waves("gfx900", 8, 88, 0, 256), (9, 8.0, Limit::Sgprs));
    // Sixteen barriers.
    assert_eq!(waves("gfx900", 8, 16, 0, 128), (8, 8.0, Limit::GroupSize));
    assert_eq!(waves("gfx1100", 97, 0, 0, 160), (12, 11.25, Limit::Vgprs));
    assert_eq!(waves("gfx1100", 96, 0, 0, 256), (16, 16.0, Limit::WaveSlots));
    assert_eq!(waves("gfx1100", 8, 0, 65_537, 64).1, 0.0);
}

#[test]
fn the_saving_is_just_enough() {
    let targets = prop::sample::select(Target::all().collect::<Vec<_>>());
    let cases =
        (targets, any::<[bool; 2]>(), 1..=256u32, 1..=108u32, prop_oneof![0..5000u32, 0..70_000u32], 1..=1024u32);
    let outcome =
        TestRunner::deterministic().run(&cases, |(target, modes, vector_registers, sgprs, lds_bytes, group_size)| {
            let mut hardware = Hardware::usual(target);
            hardware.wgp_mode &= modes[0];
            hardware.wave_size = if modes[1] { WaveSize::Wave64 } else { hardware.wave_size };
            let demand = Demand { vector_registers, sgprs, lds_bytes, group_size };
            let now = hardware.occupancy(demand, demand, 1);
            let Some(step) = now.next_step else {
                prop_assert!(matches!(now.limited_by, Limit::WaveSlots | Limit::GroupSize));
                return Ok(());
            };
            let saved = step.applied_to(demand);
            prop_assert!(
                hardware.resident_waves(saved) == step.waves_per_simd && step.waves_per_simd > now.waves_per_simd
            );
            let one_short = [
                (step.save_vgprs, Demand { vector_registers: saved.vector_registers + 1, ..saved }),
                (step.save_sgprs, Demand { sgprs: saved.sgprs + 1, ..saved }),
                (step.save_lds_bytes, Demand { lds_bytes: saved.lds_bytes + 1, ..saved }),
            ];
            for (_, short) in one_short.into_iter().filter(|(saving, _)| *saving > 0) {
                prop_assert_eq!(hardware.resident_waves(short), now.waves_per_simd);
            }
            Ok(())
        });
    outcome.unwrap();
}
