//! Page walks and rings that umr recorded on real cards, and command streams that go wrong.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::process::Command;

use flate2::read::GzDecoder;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use wavetrap_amdgpu::{Awake, Commands, Memory, Options, ReadWords, Unreadable};
use wavetrap_model::{Address, CodeObject, Family, Register, Shader, Snapshot, Wave};
use wavetrap_simcard::{Chip, Driver, Gpu, example};
use wavetrap_testkit::{Build, output_of, shared};

use crate::{assert_note, example_driver, halting, open, scan};

#[test]
fn the_recorded_page_walks_give_their_bytes() {
    let Some(folder) = shared("samples/dumps/umr-vectors/vm") else { return };
    use Family::*;
    let walks: [(u32, Family, u32, u64); 18] = [
        (0, Gfx9, 0, 0x44_4000),
        (1, Gfx9, 3, 0x8001_0040_0800),
        (2, Gfx1010, 0, 0x44_6000),
        (3, Gfx1010, 3, 0x1560_0000),
        (5, Gfx1010, 3, 0x3_0380_f000),
        (6, Gfx1010, 3, 0x3_04a0_f000),
        (7, Gfx1010, 3, 0xff_0064_e000),
        (8, Gfx1010, 3, 0xff_0065_0000),
        (9, Gfx9, 8, 0x7fff_f676_8000),
        (10, Gfx9, 8, 0x7f3b_cca0_0000),
        (11, Gfx9, 8, 0x7f26_faa0_0000),
        (12, Gfx9, 8, 0x7f33_4f60_0000),
        (13, Gfx8, 0, 0xff_0040_2000),
        (14, Gfx8, 6, 0x23_3000),
        (15, Gfx1010, 0, 0x80_0000_1000),
        (16, Gfx1010, 0, 0xff_ffe1_1000),
        (17, Gfx11, 5, 0x2e0a_2000),
        (18, Gfx90a, 3, 0x7f80_47e0_0000),
    ];
    for (number, family, vmid, address) in walks {
        let text = fs::read_to_string(folder.join(format!("direct_vm_test{number}.envdef"))).unwrap();
        let card = open(&Driver::new(Gpu::from_test_vector(Chip::of(family), &text))).unwrap();
        let awake = Awake::new(&card, None).unwrap();
        match (number, Memory::new(&awake, 0).read_words(vmid, address, 2)) {
            (16, read) => assert!(matches!(read, Err(Unreadable::OutsideAddressSpace)), "{read:?}"),
            (_, read) => assert_eq!(read.map_err(|e| e.to_string()), Ok(vec![0x0302_0100, 0x0706_0504]), "{number}"),
        }
    }
}

/// The VMID, address and size in each of umr's lines `Shader from ... at 0x6@0x800000202000, type 1, size 320`.
fn shaders_in(listing: &str) -> Vec<(u32, u64, u64)> {
    let parse = |line: &str| {
        let (vmid, rest) = line.split_once("Shader from")?.1.split_once(" at 0x")?.1.split_once("@0x")?;
        let address = u64::from_str_radix(rest.split_once(',')?.0, 16).ok()?;
        Some((u32::from_str_radix(vmid, 16).ok()?, address, rest.split_once("size ")?.1.trim().parse().ok()?))
    };
    listing.lines().filter_map(parse).collect()
}

/// The values in umr's lines `... gfx930.mmCOMPUTE_PGM_LO=0x2002`.
fn low_halves_in(listing: &str) -> impl Iterator<Item = u32> {
    let parse = |line: &str| u32::from_str_radix(line.split_once("_PGM_LO")?.1.split_once("=0x")?.1.trim(), 16).ok();
    listing.lines().filter_map(parse)
}

fn moved(mut wave: Wave, vmid: u32, pc: u64) -> Wave {
    for register in [Register::HwId, Register::HwId2] {
        wave.registers.set_field(register, "VM_ID", vmid);
    }
    wave.registers.set(Register::PcLo, pc as u32);
    wave.registers.set(Register::PcHi, (pc >> 32) as u32);
    wave
}

#[test]
fn the_recorded_rings_give_the_shaders_that_umr_found() {
    let Some(folder) = shared("samples/dumps/umr-vectors") else { return };
    for (name, family, commands, count) in [
        ("cezanne_test1", Family::Gfx9, "gfx", 4),
        ("cezanne_test3", Family::Gfx9, "0@0x445000.c8", 26),
        ("navi10_test2", Family::Gfx1010, "gfx_0.0.0", 51),
        ("phoenix_test1", Family::Gfx11, "all", 11),
    ] {
        let listing = File::open(folder.join(format!("rs_kat_{name}.expected.txt.gz"))).unwrap();
        let listing = io::read_to_string(GzDecoder::new(listing)).unwrap();
        let expected = shaders_in(&listing);
        assert_eq!(expected.len(), count);
        let text = fs::read_to_string(folder.join(format!("rs_kat_{name}.txt"))).unwrap();
        let driver = Driver::new(Gpu::from_test_vector(Chip::of(family), &text));
        let commands: Commands = commands.parse().unwrap();

        let card = open(&driver).unwrap();
        let awake = Awake::new(&card, None).unwrap();
        let search = commands.search(&card, &mut Memory::new(&awake, 0), &[]).unwrap();
        let mut bound = search.shaders.iter().map(|shader| (shader.vmid, shader.address_near(0)));
        // umr lists a shader only if one packet sets both halves of its address. We follow every write of the low half.
        assert_eq!(
            Vec::from_iter(bound.clone().map(|(_, address)| (address >> 8) as u32)),
            Vec::from_iter(low_halves_in(&listing)),
            "{name}"
        );
        assert!(expected.iter().all(|&(vmid, address, _)| bound.any(|found| found == (vmid, address))), "{name}");
        drop(awake);

        // A wave in each shader makes the scan measure it. umr does not know gfx11's `s_endpgm`, and so counts one
        // word of padding there.
        let padding = if family == Family::Gfx11 { 4 } else { 0 };
        let expected = BTreeSet::from_iter(expected);
        for (wave, &(vmid, address, _)) in example(family, expected.len()).waves.into_iter().zip(&expected) {
            driver.state().gpu.add(moved(wave, vmid, address));
        }
        let facts = |shader: &Shader| (shader.vmid.unwrap().into(), shader.address.0, shader.size + padding);
        let snapshot = scan(&driver, &Options { commands, ..Options::default() });
        assert_eq!(BTreeSet::from_iter(snapshot.shaders.iter().map(facts)), expected, "{name}");
    }
}

#[test]
fn a_running_job_is_found_behind_the_read_pointer_and_across_the_end_of_the_ring() {
    let driver = example_driver(Family::Gfx9, 1);
    {
        let mut state = driver.state();
        let ring = state.gpu.rings.get_mut("gfx").unwrap();
        ring.words.rotate_left(2);
        ring.read_pointer = 100;
        ring.write_pointer = 100;
    }
    let scan = wavetrap_amdgpu::scan(&open(&driver).unwrap(), &halting()).unwrap();
    assert_eq!(scan.snapshot.shaders, example(Family::Gfx9, 1).shaders);
    assert!(scan.rings_not_halted);
}

#[test]
fn without_a_ring_the_code_round_the_pc_is_read() {
    let snapshot = scan(&example_driver(Family::Gfx12, 1), &Options { commands: Commands::None, ..halting() });
    let placed = &example(Family::Gfx12, 1).code[0];
    let read = &snapshot.code[0];
    assert!(snapshot.shaders.is_empty() && snapshot.notes.is_empty());
    assert!(read.bytes[(placed.address.0 - read.address.0) as usize..].starts_with(&placed.bytes));
}

#[test]
fn a_looping_indirect_buffer_is_named_even_without_waves() {
    let driver = example_driver(Family::Gfx9, 0);
    driver.state().gpu.submit(3, 0x5000, &[0xc002_3f00, 0x5000, 0, 4]);
    assert_note(&scan(&driver, &halting()), "3@0x5000.0x10 leads back to itself");
}

#[test]
fn code_that_cannot_be_read_does_not_cost_the_waves() {
    let driver = example_driver(Family::Gfx9, 2);
    let lost = example(Family::Gfx9, 1).waves.remove(0);
    driver.state().gpu.add(moved(lost, 9, 0xdead_0000));
    assert_note(&scan(&driver, &halting()), "the code at 0xdead0000 in VMID 9 cannot be read: it is not mapped");

    let refuse = |file: &str| if file == "amdgpu_iomem" { Err(libc::EPERM) } else { Ok(()) };
    driver.state().faults.before_call = Some(Box::new(move |_, file| refuse(file)));
    let snapshot = scan(&driver, &halting());
    assert_eq!((snapshot.waves.len(), snapshot.shaders.len(), snapshot.code.len()), (2, 0, 1));
}

const LOAD_BASE: u64 = 0x7f00_1234_5000;

/// A card with a wave in the second kernel of a loaded code object, and that kernel's place as `llvm-nm` gives it.
fn card_in_a_kernel() -> (Driver, u64, u64) {
    let source = "constant int table[3000] = {1, 2};
        kernel void first(global int *p) { *p = table[*p]; }
        kernel void second(global volatile int *p) { while (*p) {} }";
    let path = Build::opencl(source).compile("gfx942");
    let symbols = output_of(Command::new("llvm-nm-22").args(["--print-size", "--radix=d"]).arg(&path));
    let line = symbols.lines().find(|line| line.ends_with(" second")).unwrap();
    let [start, size] = [0, 1].map(|column| line.split(' ').nth(column).unwrap().parse::<u64>().unwrap());
    let object = CodeObject { load_base: Address(LOAD_BASE), bytes: fs::read(path).unwrap(), ..CodeObject::default() };
    let waves = vec![moved(example(Family::Gfx942, 1).waves.remove(0), 8, LOAD_BASE + start + 8)];
    let snapshot = Snapshot { family: Some(Family::Gfx942), waves, code_objects: vec![object], ..Snapshot::default() };
    (Driver::new(Gpu::from_snapshot(&snapshot)), LOAD_BASE + start, size)
}

#[test]
fn a_kernel_without_a_ring_is_found_from_the_symbols_in_memory() {
    let (driver, start, size) = card_in_a_kernel();
    let snapshot = scan(&driver, &halting());
    assert_eq!(snapshot.waves[0].kernel.as_deref(), Some("second"));
    assert!(matches!(&snapshot.shaders[..], [only] if (only.address.0, only.size) == (start, size)));
    assert!(matches!(&snapshot.code_objects[..], [only] if only.load_base.0 == LOAD_BASE));
}

#[test]
fn a_damaged_code_object_in_memory_still_leaves_the_code_at_the_pc() {
    let config =
        ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 60, failure_persistence: None, ..Default::default() };
    let (driver, start, _) = card_in_a_kernel();
    let card = open(&driver).unwrap();
    let read_image = || Memory::new(&Awake::new(&card, None).unwrap(), 0).read_words(8, LOAD_BASE, 1024).unwrap();
    let whole: Vec<u8> = read_image().into_iter().flat_map(u32::to_le_bytes).collect();
    let value = prop_oneof![Just(u64::MAX), Just(0), 0..20_000_u64, any::<u64>()];
    let damage = prop::collection::vec((prop_oneof![1..64_u64, 1..512_u64], value), 1..30);
    let outcome = TestRunner::new(config).run(&damage, |damage| {
        driver.state().gpu.map(8, LOAD_BASE, &whole);
        damage.iter().for_each(|(place, value)| driver.state().gpu.map(8, LOAD_BASE + place * 8, &value.to_le_bytes()));
        let code = wavetrap_amdgpu::scan(&card, &Options { xcc: Some(7), ..Options::default() }).unwrap().snapshot.code;
        prop_assert!(
            code.iter().any(|run| Address(start + 8).offset_in(run.address, run.bytes.len() as u64).is_some())
        );
        Ok(())
    });
    outcome.unwrap();
}
