//! What a scan finds, on every family, on old kernels, and on cards that misbehave.

use std::collections::HashSet;
use std::fs;

use wavetrap_amdgpu::{Commands, GprChoice, Options};
use wavetrap_model::{Family, Register, Wave};
use wavetrap_simcard::{Driver, Gpu, example, umr_listing};

use crate::{assert_note, example_driver, halting, open, scan};

const HALTABLE: &[Family] = Family::ALL.split_at(1).1;

#[test]
fn the_recorded_cezanne_waves_come_back_register_for_register() {
    let Some(path) = wavetrap_testkit::shared("samples/dumps/umr-block-bits-gfx9-cezanne-42waves.txt") else { return };
    let recorded = umr_listing(Family::Gfx9, &fs::read_to_string(path).unwrap());
    let snapshot = scan(&Driver::new(Gpu::from_snapshot(&recorded)), &halting());

    assert_eq!((snapshot.waves.len(), recorded.waves.len()), (42, 42));
    assert_eq!(snapshot.waves.iter().filter(|wave| wave.gprs.is_some()).count(), 21);
    for (read, recorded) in snapshot.waves.iter().zip(&recorded.waves) {
        assert_eq!((read.slot, &read.registers), (recorded.slot, &recorded.registers));
        assert_eq!(read.registers.iter().count(), 15);
        if let Some(recorded) = &recorded.gprs {
            let read = read.gprs.as_ref().unwrap();
            // umr printed only the first 16 of the 32.
            assert_eq!((read.sgprs.len(), &read.sgprs[..16]), (32, &recorded.sgprs[..]));
            assert_eq!(read.vgprs, recorded.vgprs);
        }
    }
    assert_eq!(snapshot.waves[0].gprs.as_ref().unwrap().vgprs.lane(19, 0), Some(0x3f3f_ad36));
    assert!(matches!(&snapshot.shaders[..], [only] if (only.address.0, only.size) == (0x8000_0020_0900, 232)));
    assert_note(&snapshot, "21 of 42 waves did not halt");
}

#[test]
fn every_family_gives_its_waves_and_their_shader() {
    for &family in HALTABLE {
        let placed = example(family, 12);
        let snapshot = scan(&example_driver(family, 12), &halting());
        assert_eq!(snapshot.waves, placed.waves, "{family}");
        assert_eq!((snapshot.family(), snapshot.device.awake), (Some(family), Some(true)));
        assert_eq!(snapshot.shaders, placed.shaders, "{family}");
        assert_eq!(snapshot.code[0].address, placed.code[0].address);
        assert!(snapshot.code[0].bytes.starts_with(&placed.code[0].bytes), "{family}");
        assert_eq!(snapshot.notes.len(), usize::from(family < Family::Gfx9), "{:?}", snapshot.notes);
    }
}

#[test]
fn without_halting_no_command_is_sent_and_no_gprs_are_read() {
    for (family, options) in [(Family::Gfx1030, Options::default()), (Family::Gfx6, halting())] {
        let driver = example_driver(family, 5);
        let snapshot = scan(&driver, &options);
        let place = |wave: &Wave| (wave.slot, wave.pc);
        assert!(snapshot.waves.iter().map(place).eq(example(family, 5).waves.iter().map(place)));
        assert!(snapshot.waves.iter().all(|wave| wave.halted == Some(false) && wave.gprs.is_none()));
        assert_eq!(snapshot.shaders.len(), 1);
        let state = driver.state();
        assert_eq!((state.gpu.halts, state.gpu.resumes), (0, 0));
    }
}

#[test]
fn every_kernel_interface_gives_the_same_waves_even_in_short_reads() {
    let oldest = vec!["amdgpu_regs2", "amdgpu_gprwave", "amdgpu_gfxoff", "ip_discovery"];
    for missing in [vec![], oldest, vec!["amdgpu_wave", "amdgpu_gpr", "amdgpu_regs"]] {
        for family in [Family::Gfx8, Family::Gfx90a, Family::Gfx1010, Family::Gfx12] {
            let driver = example_driver(family, 3);
            driver.state().faults.missing = missing.clone();
            driver.state().faults.short_reads = true;
            let snapshot = scan(&driver, &halting());
            let placed = example(family, 3);
            assert_eq!((snapshot.waves, snapshot.shaders), (placed.waves, placed.shaders), "{family}, no {missing:?}");
        }
    }
}

#[test]
fn a_record_without_mode_leaves_it_unknown() {
    let driver = example_driver(Family::Gfx9, 1);
    driver.state().faults.short_records = true;
    let registers = &scan(&driver, &halting()).waves[0].registers;
    assert_eq!((registers.get(Register::M0), registers.get(Register::Mode)), (Some(0), None));
}

#[test]
fn one_xcc_can_be_scanned_alone() {
    let driver = example_driver(Family::Gfx942, 16);
    let snapshot = scan(&driver, &Options { xcc: Some(5), ..halting() });
    let mut placed = example(Family::Gfx942, 16).waves;
    placed.retain(|wave| wave.slot.unwrap().xcc == Some(5));
    assert_eq!((snapshot.waves, placed.len(), snapshot.shaders.len()), (placed, 2, 1));
    assert_eq!(driver.state().gpu.resumes, 1);
}

#[test]
fn without_sysfs_the_other_xccs_are_read_but_not_halted() {
    let driver = example_driver(Family::Gfx942, 8);
    driver.state().faults.missing = vec!["ip_discovery"];
    let snapshot = scan(&driver, &halting());
    assert_eq!(snapshot.waves.len(), 8);
    assert_note(&snapshot, "only XCC 0 can be halted");
}

#[test]
fn fused_off_units_hold_no_waves_and_a_sleeping_chip_is_not_an_idle_one() {
    for asleep in [false, true] {
        let driver = example_driver(Family::Gfx1010, 0);
        driver.state().gpu.harvested = vec![[0, 0, 0], [1, 1, 4]];
        driver.state().faults.stays_asleep = asleep;
        let snapshot = scan(&driver, &halting());
        assert_eq!((snapshot.waves.len(), snapshot.device.awake), (0, Some(!asleep)));
    }
}

#[test]
fn halting_is_repeated_for_waves_that_miss_it() {
    let driver = example_driver(Family::Gfx9, 3);
    for (wave, misses) in driver.state().gpu.waves.values_mut().zip([0, 6, u32::MAX]) {
        wave.ignores_halts = misses;
    }
    let snapshot = scan(&driver, &halting());
    assert!(snapshot.waves.iter().map(|wave| wave.gprs.is_some()).eq([true, true, false]));
    assert_note(&snapshot, "1 of 3 waves did not halt");
}

#[test]
fn waves_that_a_debugger_halted_stay_halted() {
    let driver = example_driver(Family::Gfx11, 3);
    driver.state().gpu.waves.values_mut().for_each(|wave| wave.halted = true);
    let snapshot = wavetrap_amdgpu::scan(&open(&driver).unwrap(), &halting()).unwrap().snapshot;
    assert_eq!(snapshot.waves, example(Family::Gfx11, 3).waves);
    assert_eq!(driver.state().gpu.halted_count(), 3);

    driver.state().gpu.waves.first_entry().unwrap().get_mut().halted = false;
    assert_note(&scan(&driver, &halting()), "something else had halted 2");
}

#[test]
fn a_wave_that_vanishes_while_it_is_read_is_torn() {
    let driver = example_driver(Family::Gfx9, 3);
    let mut reads = 0;
    driver.state().faults.before_call = Some(Box::new(move |gpu, file| {
        reads += usize::from(file == "amdgpu_gpr");
        if reads == 10 {
            gpu.waves.pop_first();
        }
        Ok(())
    }));
    driver.state().gpu.waves.last_entry().unwrap().get_mut().wave.registers.set(Register::HwId, 0xbebe_beef);
    let snapshot = scan(&driver, &halting());
    let placed = example(Family::Gfx9, 3);
    assert_eq!(snapshot.waves[1], placed.waves[1]);
    for index in [0, 2] {
        let wave = &snapshot.waves[index];
        assert!(wave.torn && wave.gprs.is_none() && wave.vmid.is_none());
        assert_eq!(wave.slot, placed.waves[index].slot);
    }
}

#[test]
fn samples_tell_a_loop_that_counts_from_one_that_does_not() {
    let driver = example_driver(Family::Gfx9, 2);
    driver.state().faults.before_call = Some(Box::new(|gpu, _| {
        let counter = gpu.waves.values_mut().next().unwrap();
        counter.wave.gprs_mut().vgprs.words[77] += u32::from(!counter.halted);
        Ok(())
    }));
    let snapshot = scan(&driver, &Options { earlier_samples: 2, ..halting() });
    let states = |wave: usize| HashSet::<_>::from_iter(snapshot.samples.iter().map(|s| s.waves[wave].gpr_hash)).len();
    assert_eq!((snapshot.samples.len(), states(0), states(1)), (3, 3, 1));
    assert!(snapshot.samples[2].queues.iter().any(|queue| queue.name == "gfx" && queue.has_pending_work()));
}

#[test]
fn the_budget_for_vector_registers_reaches_a_lone_wave_at_another_pc() {
    let driver = example_driver(Family::Gfx9, 34);
    for wave in driver.state().gpu.waves.values_mut() {
        wave.wave.registers.set_field(Register::GprAlloc, "VGPR_SIZE", 63);
    }
    driver.state().gpu.waves.last_entry().unwrap().get_mut().wave.registers.set(Register::PcLo, 0x3456_7f00);
    let vgprs = |wave: &Wave| wave.gprs.as_ref().unwrap().vgprs.len();
    let snapshot = scan(&driver, &halting());
    assert!(snapshot.waves[30..].iter().map(vgprs).eq([256, 0, 0, 256]));
    assert_note(&snapshot, "2 of 34 halted waves were left out");
    assert!(scan(&driver, &Options { gprs: GprChoice::All, ..halting() }).waves.iter().all(|wave| vgprs(wave) == 256));
    assert!(scan(&driver, &Options { gprs: GprChoice::Scalar, ..halting() }).waves.iter().all(|wave| vgprs(wave) == 0));
}

#[test]
fn each_refusal_names_its_cause_and_the_way_out_and_touches_nothing() {
    type Arrange = fn(&mut wavetrap_simcard::State, &mut Options);
    let cases: [(Arrange, [&str; 2]); 6] = [
        (|card, _| card.faults.open_error = Some(libc::EACCES), ["only root", "sudo"]),
        (|card, _| card.faults.open_error = Some(libc::EPERM), ["lockdown", "Secure Boot"]),
        (|card, _| card.faults.missing = vec!["amdgpu_gca_config", "amdgpu_regs2"], ["lockdown", "Secure Boot"]),
        (|card, _| card.gpu.chip.version = [13, 0, 0], ["GC 13.0.0", "newer release"]),
        (|_, options| options.commands = Commands::Ring("gfx".into()), ["no ring `gfx`", "try `gfx_0.0.0`"]),
        (|_, options| options.xcc = Some(1), ["no XCC 1", "has 1"]),
    ];
    for (arrange, phrases) in cases {
        let driver = example_driver(Family::Gfx11, 1);
        let mut options = halting();
        arrange(&mut driver.state(), &mut options);
        let error = open(&driver).and_then(|card| wavetrap_amdgpu::scan(&card, &options)).err().unwrap().to_string();
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{error}");
        assert_eq!(driver.state().gpu.halts, 0);
        driver.assert_restored(&error);
    }
}
