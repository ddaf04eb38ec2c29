use wavetrap_model::*;
use wavetrap_triage::{Cause, Triage};

use crate::Scene;

const TARGETS: [&str; 3] = ["gfx900", "gfx1100", "gfx1201"];

pub const COUNTING: &str = "kernel void k(global int *a, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum = sum * 3 + a[i * get_local_id(0)];
    a[0] = sum;
    barrier(CLK_GLOBAL_MEM_FENCE);
    a[get_local_id(0)] += a[1];
}";

fn verdict(snapshot: &Snapshot) -> (Cause, bool) {
    let verdict = Triage::of(snapshot).verdict;
    assert!(verdict.kind == Cause::Busy || !verdict.next_steps.is_empty(), "{verdict:?}");
    (verdict.kind, verdict.certain)
}

fn sample_thrice(snapshot: &mut Snapshot, change: impl Fn(u64, &mut Sighting)) {
    for round in 0..3 {
        let mut sample = Sample::of(&snapshot.waves, Some(100 * round));
        sample.waves.iter_mut().for_each(|sighting| change(round, sighting));
        snapshot.samples.push(sample);
    }
}

#[test]
fn a_loop_is_endless_only_on_proof() {
    let endless = "kernel void k(global volatile int *a) { for (;;) a[0] = 1; }";
    let polling = "kernel void k(global volatile int *a) { while (a[get_local_id(0)] == 0) {} }";
    let locking = "kernel void k(global int *a) { while (atomic_cmpxchg(a, 0, 1) != 0) {} }";
    for target in TARGETS {
        for (source, start, expected) in [
            (endless, "global_store", (Cause::EndlessLoop, true)),
            (polling, "global_load", (Cause::EndlessLoop, false)),
            (locking, "global_atomic", (Cause::EndlessLoop, false)),
            (COUNTING, "s_cbranch_scc", (Cause::CannotTell, true)),
        ] {
            let mut scene = Scene::new(source, target);
            scene.wave(scene.pc(start), |_| {});
            let code = Vec::from_iter(scene.lines.iter().map(|line| line.display_text()));
            assert_eq!(verdict(&scene.snapshot), expected, "{target}: {code:#?}");
        }
    }
}

#[test]
fn a_branch_to_itself_holds_only_the_waves_whose_condition_is_true() {
    let mut scene = Scene::new(COUNTING, "gfx900");
    let spin = |facts: &mut WaveFacts| facts.instruction = [0xbf87_ffff, 0];
    scene.wave(Address(0x1000), spin);
    scene.wave(Address(0x1000), |facts| {
        *facts = WaveFacts { vcc: LaneMask::NONE, instruction: [0xbf87_ffff, 0], ..facts.clone() }
    });
    assert_eq!(Triage::of(&scene.snapshot).states, [State::Spinning, State::Running]);
}

#[test]
fn a_listing_without_machine_code_shows_a_loop_only_if_all_of_it_is_understood() {
    let state = |middle: &str| {
        let line = |(at, text): (u64, &str)| ListedInstruction {
            address: Address(at),
            text: text.into(),
            ..Default::default()
        };
        let lines = [(0x100, "ds_read_b32 v0, v1"), (0x108, middle), (0x10c, "s_cbranch_vccnz 65532")];
        let waves = vec![Wave { pc: Some(Address(0x100)), ..Wave::default() }];
        Triage::of(&Snapshot { listing: lines.map(line).into(), waves, ..Snapshot::default() }).states[0]
    };
    assert_eq!(state("s_sleep 1"), State::Spinning);
    for other in ["v_add_u32_e32 v1, 4, v1", "s_swappc_b64 s[30:31], s[4:5]", "s_sleep_somehow 1"] {
        assert_eq!(state(other), State::Running, "{other}");
    }
}

#[test]
fn a_barrier_names_the_wave_that_it_waits_for() {
    for target in TARGETS {
        let mut scene = Scene::new(COUNTING, target);
        (0..3).for_each(|_| scene.wave(scene.pc("s_barrier"), |_| {}));
        scene.wave(scene.pc("s_cbranch_scc"), |_| {});
        assert_eq!(verdict(&scene.snapshot), (Cause::Barrier, false), "{target}");
        assert_eq!(Triage::of(&scene.snapshot).verdict.groups, [2, 1]);
        sample_thrice(&mut scene.snapshot, |_, _| {});
        assert_eq!(verdict(&scene.snapshot), (Cause::Barrier, true), "{target}");
    }
}

#[test]
fn samples_tell_slow_progress_from_none() {
    let mut scene = Scene::new(COUNTING, "gfx900");
    (0..4).for_each(|_| scene.wave(scene.pc("s_waitcnt"), |_| {}));
    let judged = |change: fn(u64, &mut Sighting)| {
        let mut snapshot = scene.snapshot.clone();
        sample_thrice(&mut snapshot, change);
        verdict(&snapshot)
    };
    assert_eq!(verdict(&scene.snapshot).0, Cause::CannotTell);
    assert_eq!(judged(|_, _| {}), (Cause::WaitingOnMemory, true));
    assert_eq!(judged(|round, seen| seen.gpr_hash = Some(round)), (Cause::Busy, false));
    assert_eq!(judged(|round, seen| seen.slot.cu = round as u8), (Cause::Busy, true));
    assert_eq!(
        judged(|round, seen| (seen.pc, seen.gpr_hash) = (seen.pc.plus(4 * round), Some(1))),
        (Cause::EndlessLoop, false)
    );
}

#[test]
fn waves_that_wait_are_tied_to_a_fault_in_their_own_address_space() {
    let mut scene = Scene::new(COUNTING, "gfx900");
    scene.wave(scene.pc("s_waitcnt"), |facts| facts.waits.vm = 1);
    let fault = Fault { address: Some(Address(0x5000_0000)), client: Some("TCP".into()), ..Fault::default() };
    scene.snapshot.faults = vec![Fault { vmid: Some(5), ..fault.clone() }];
    assert_eq!(verdict(&scene.snapshot), (Cause::WaitingOnMemory, false));
    scene.snapshot.faults.push(Fault { vmid: Some(0), ..fault });
    let verdict = Triage::of(&scene.snapshot).verdict;
    assert!(
        verdict
            .message
            .starts_with("page fault: access at 0x50000000 by TCP; 1 wave is waiting on memory at kernel.cl:"),
        "{verdict:?}"
    );
    assert!(verdict.evidence.iter().any(|line| line.contains("`global_load_dword")), "{verdict:?}");
}

#[test]
fn the_hardwares_flags_come_first_and_a_torn_waves_never_count() {
    for target in TARGETS {
        let judged = |change: fn(&mut WaveFacts), torn| {
            let mut scene = Scene::new(COUNTING, target);
            (0..20).for_each(|_| scene.wave(scene.pc("s_endpgm"), |_| {}));
            scene.wave(scene.pc("global_store"), change);
            scene.snapshot.waves[20].torn = torn;
            verdict(&scene.snapshot).0
        };
        assert_eq!(judged(|facts| facts.illegal_instruction = true, false), Cause::IllegalInstruction);
        assert_eq!(judged(|facts| facts.memory_fault = true, false), Cause::MemoryFault);
        assert_eq!(judged(|facts| facts.trap = true, false), Cause::Trap);
        assert_eq!(judged(|facts| facts.illegal_instruction = true, true), Cause::CannotTell);
    }
}

#[test]
fn an_empty_scan_says_why_it_may_be_empty() {
    let mut snapshot = Snapshot { source: Source::Live, ..Snapshot::default() };
    let message = |snapshot: &Snapshot| Triage::of(snapshot).verdict.message;
    assert!(message(&snapshot).contains("GFXOFF"));
    snapshot.device.awake = Some(true);
    assert!(message(&snapshot).contains("idle") && !message(&snapshot).contains("GFXOFF"));
    snapshot.queues =
        vec![Queue { name: "gfx".into(), read_pointer: Some(1), write_pointer: Some(9), ..Queue::default() }];
    assert!(message(&snapshot).contains("gfx has work pending"));
}

#[test]
fn many_pcs_mean_busy_only_beyond_one_loop_and_within_one_rank() {
    let judged = |stride: u64, ranks: u32| {
        let wave = |index: u32| Wave {
            part: index % ranks,
            pc: Some(Address(0x1000 + stride * u64::from(index))),
            ..Wave::default()
        };
        verdict(&Snapshot { source: Source::Dump, waves: (0..16).map(wave).collect(), ..Snapshot::default() }).0
    };
    assert_eq!(
        [judged(0x100, 1), judged(8, 1), judged(0x1000, 16)],
        [Cause::Busy, Cause::CannotTell, Cause::CannotTell]
    );
}

#[test]
fn the_odd_rank_is_found_whatever_the_load_addresses() {
    let mut snapshot = Snapshot { source: Source::Dump, ..Snapshot::default() };
    for rank in 0..4 {
        snapshot.parts.push(Part { rank: Some(rank), ..Part::default() });
        let pc = Address(0x7f00_0000_0000 + 0x3_0000 * u64::from(rank) + if rank == 2 { 0x340 } else { 0x120 });
        snapshot.waves.extend(vec![Wave { part: rank, pc: Some(pc), ..Wave::default() }; 8 + rank as usize]);
    }
    let triage = Triage::of(&snapshot);
    assert_eq!(
        Vec::from_iter(triage.ranks.iter().map(|set| (&*set.name, set.differs))),
        [("ranks 0-1,3", false), ("rank 2", true)]
    );
    assert!(triage.verdict.message.starts_with("rank 2 differs from 3 others"));
    assert_eq!(triage.verdict.groups, [2]);
    snapshot.waves.retain(|wave| wave.part != 2);
    snapshot.parts[2].rank = None;
    assert_eq!(Triage::of(&snapshot).ranks.len(), 1);
}
