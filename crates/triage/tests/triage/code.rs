use wavetrap_model::*;
use wavetrap_testkit::Build;
use wavetrap_triage::{CodeMap, Reach, Triage, add_code};

use crate::verdicts::COUNTING;
use crate::{BASE, Scene};

/// Replaces the code object with the bare bytes from `first`, which need not start an instruction.
fn keep_only_bytes(scene: &mut Scene, first: usize) {
    let words = scene.lines.iter().flat_map(|line| &line.words).skip(first);
    let address = scene.lines[0].address.plus(4 * first as u64);
    scene.snapshot.code =
        vec![CodeBytes { address, bytes: words.flat_map(|word| word.to_le_bytes()).collect(), ..CodeBytes::default() }];
    scene.snapshot.code_objects.clear();
}

#[test]
fn code_before_the_pc_starts_at_a_true_boundary() {
    for target in ["gfx900", "gfx1201"] {
        let mut scene = Scene::new(COUNTING, target);
        scene.wave(scene.pc("s_endpgm"), |_| {});
        for first in 0..16 {
            keep_only_bytes(&mut scene, first);
            let found = CodeMap::new(&scene.snapshot).around(&scene.snapshot.waves[0], Reach { before: 500, after: 0 });
            let truth = &scene.lines[scene.lines.len() - found.len()..];
            assert!(
                found.len() > 12 && found.iter().zip(truth).all(|(a, b)| (a.address, &a.text) == (b.address, &b.text)),
                "{target} {first}"
            );
        }
    }
}

#[test]
fn a_code_object_is_placed_by_whatever_the_dump_has() {
    let wrong_file = Build::opencl("kernel void k(global float *a) {\n\n\n\n\n\n\n a[0] = 2 * a[1]; }").bytes("gfx900");
    for evidence in ["bytes", "listing", "line", "nothing"] {
        let mut scene = Scene::new(COUNTING, "gfx900");
        scene.wave(scene.pc("global_store"), |_| {});
        let truth = Triage::of(&scene.snapshot).groups.remove(0).location;
        assert_eq!((truth.line, truth.function.as_deref(), truth.frames.len()), (Some(6), Some("k"), 0));
        keep_only_bytes(&mut scene, 0);
        let mut snapshot = scene.snapshot.clone();
        if evidence != "bytes" {
            snapshot.code.clear();
        }
        let Location { pc, symbol, offset, instruction, file, line, .. } = truth.clone();
        match evidence {
            "listing" => {
                snapshot.listing = vec![ListedInstruction {
                    address: pc.unwrap(),
                    text: instruction.unwrap(),
                    symbol,
                    offset,
                    ..Default::default()
                }]
            }
            "line" => snapshot.waves[0].stack = vec![Frame { file, line, ..Frame::default() }],
            _ => {}
        }
        add_code(&mut snapshot, "other", &wrong_file, None).unwrap();
        assert!(snapshot.code_objects.is_empty() && snapshot.notes[0].starts_with("other was not used"), "{evidence}");
        add_code(&mut snapshot, "own", &scene.object, None).unwrap();
        if evidence == "nothing" {
            assert!(snapshot.code_objects.is_empty());
            add_code(&mut snapshot, "own", &scene.object, Some(BASE)).unwrap();
        }
        assert_eq!(Triage::of(&snapshot).groups[0].location, truth, "{evidence}");
    }
}
