//! The register tables, and the stored formats against a sample of each version.

use std::io::Write;

use proptest::prelude::*;
use wavetrap_model::*;

const SNAPSHOT_V1: &[u8] = include_bytes!("samples/version-1.snapshot");
const REPORT_V1: &str = include_str!("samples/report-version-1.json");

fn text(words: &str) -> Option<String> {
    Some(words.to_owned())
}

fn facts() -> WaveFacts {
    WaveFacts {
        slot: Slot { xcc: None, se: 1, sh: 1, cu: 5, simd: 2, wave: 7 },
        pc: Address(0x7f00_0000_11a4),
        wave_size: 64,
        exec: LaneMask(!0xff),
        scc: true,
        halted: true,
        waits: WaitCounts { vm: 9, vs: 0, lgkm: 3, exp: 1 },
        sgprs: 32,
        vgprs: 24,
        lds_bytes: 1024,
        ..WaveFacts::default()
    }
}

fn finding() -> Finding {
    let caller = Frame { function: text("tile"), line: Some(20), inlined: true, ..Frame::default() };
    let location = Location {
        file: text("tile.cl"),
        line: Some(10),
        column: Some(3),
        function: text("load"),
        pc: Some(facts().pc),
        symbol: text("tile"),
        offset: Some(0x1a4),
        instruction: text("global_load_dword v18, v[2:3], off"),
        source: text("sum += matrix[i];"),
        frames: vec![caller.clone()],
        library: None,
    };
    Finding {
        other_kernels: Vec::new(),
        device: None,
        program: None,
        kind: FindingKind::UseAfterFree,
        message: "read of 4 bytes".into(),
        kernel: text("tile"),
        count: 224,
        wave_count: 1,
        workgroup: Some([1, 2, 3]),
        wave: Some(0),
        lanes: Some(facts().exec),
        address: Some(Address(0x4000)),
        related: vec![Related { message: "written here".into(), location: location.clone(), ..Related::default() }],
        location,
        notes: vec!["a note".into()],
        host_stacks: vec![HostStack { message: "freed".into(), frames: vec![caller] }],
    }
}

fn dispatch() -> Dispatch {
    Dispatch { kernel: "tile".into(), grid: [2, 3, 4], block: [64, 1, 1], instructions: 99, ..Dispatch::default() }
}

/// What the stored sample holds.
fn snapshot() -> Snapshot {
    let mut wave = Wave::from_registers(Registers::modelled(Family::Gfx942, &facts()));
    wave.state = Some(State::MemoryFault);
    wave.workgroup = Some([1, 2, 3]);
    wave.stack = vec![Frame { pc: wave.pc, ..Frame::default() }];
    wave.gprs_mut().sgprs = (0..32).collect();
    wave.gprs_mut().ttmps = vec![None, Some(7)];
    wave.gprs_mut().vgprs = VectorRegisters::new(64, (0..128).collect());
    Snapshot {
        target: text("gfx942"),
        device: Device { shape: Some(ChipShape { xccs: 8, ses: 4, shs: 1, cus: 10 }), ..Device::default() },
        stop: Some(Stop { reason: StopReason::Fault, detail: None, wave: Some(0), lane: None }),
        samples: vec![Sample::of(std::slice::from_ref(&wave), Some(100))],
        waves: vec![wave],
        faults: vec![Fault { address: Some(Address(0x4000)), access: Some(Access::Write), ..Fault::default() }],
        events: vec![Event { kind: EventKind::RingTimeout, ring: text("gfx"), ..Event::default() }],
        queues: vec![Queue { name: "gfx".into(), read_pointer: Some(4), ..Queue::default() }],
        dispatches: vec![dispatch()],
        findings: vec![finding()],
        allocations: vec![Allocation { address: Address(0x3000), size: 16, freed: true, ..Allocation::default() }],
        code_objects: vec![CodeObject { name: "tile.hsaco".into(), load_base: Address(0x1000), bytes: vec![1, 2] }],
        code: vec![CodeBytes { address: facts().pc, bytes: vec![0, 0, 0x81, 0xbf], ..CodeBytes::default() }],
        shaders: vec![Shader { size: 4, registers: vec![("RSRC1".into(), Word(5))], ..Shader::default() }],
        listing: vec![ListedInstruction { text: "s_endpgm".into(), ..ListedInstruction::default() }],
        source_lines: vec![SourceLine { file: "tile.cl".into(), line: 10, text: "sum += matrix[i];".into() }],
        parts: vec![Part { name: "rank0.log".into(), rank: Some(0), ..Part::default() }],
        notes: vec!["a note".into()],
        ..Snapshot::default()
    }
}

fn report() -> Report {
    Report {
        findings: vec![finding()],
        dispatches: vec![dispatch()],
        checks: vec!["bounds".into()],
        approximate_instructions: vec!["v_rcp_f32".into()],
        ..Report::default()
    }
}

/// A file with a sound header and this MessagePack in it.
fn file_with(body: &[u8]) -> Vec<u8> {
    let mut file = flate2::write::ZlibEncoder::new(SNAPSHOT_V1[..17].to_vec(), flate2::Compression::fast());
    file.write_all(body).unwrap();
    file.finish().unwrap()
}

#[test]
fn fields_are_in_order_and_never_overlap() {
    for family in Family::ALL {
        assert!(family.record().is_sorted());
        for register in Register::ALL {
            let fields: Vec<_> = register.fields(family).collect();
            assert!(fields.windows(2).all(|pair| pair[0].high_bit < pair[1].low_bit), "{family} {register:?}");
        }
    }
}

#[test]
fn modelled_registers_give_their_facts_back() {
    let facts = facts();
    for family in Family::ALL {
        let registers = Registers::modelled(family, &facts);
        assert_eq!(registers.iter().count(), family.record().len());
        assert_eq!(registers.scc(), Some(true), "{family}");
        assert_eq!(registers.is_vcc_zero(), Some(true));
        assert_eq!(registers.wait_counts(), Some(facts.waits));
        assert_eq!((registers.vgpr_count(), registers.lds_bytes()), (Some(24), Some(1024)));
        assert!(!registers.met_memory_fault());
        let wave = Wave::from_registers(registers);
        assert_eq!((wave.slot, wave.pc, wave.exec), (Some(facts.slot), Some(facts.pc), Some(facts.exec)));
        assert_eq!((wave.halted, wave.wave_size, wave.torn), (Some(true), Some(64), false));
        let faulted = Registers::modelled(family, &WaveFacts { memory_fault: true, ..facts.clone() });
        assert_eq!(faulted.met_memory_fault(), family != Family::Gfx6);
    }
}

#[test]
fn a_torn_wave_is_not_decoded() {
    let mut registers = Registers::modelled(Family::Gfx12, &facts());
    registers.set(Register::DvgprAllocLo, 0xbebe_beef);
    assert!(!registers.is_torn());
    registers.set(Register::Mode, 0xbebe_beef);
    let wave = Wave::from_registers(registers);
    assert_eq!((wave.torn, wave.vmid, wave.halted), (true, None, None));
}

#[test]
fn a_version_1_snapshot_still_reads() {
    assert_eq!(Snapshot::read(SNAPSHOT_V1).unwrap(), snapshot());
}

#[test]
fn a_snapshot_reads_back() {
    let mut file = Vec::new();
    snapshot().write(&mut file).unwrap();
    assert_eq!(Snapshot::read(&file).unwrap(), snapshot());
}

#[test]
fn a_cut_newer_or_foreign_snapshot_is_refused() {
    for length in 9..SNAPSHOT_V1.len() {
        assert!(matches!(Snapshot::read(&SNAPSHOT_V1[..length]), Err(PackedError::Damaged(..))), "{length}");
    }
    let mut newer = SNAPSHOT_V1.to_vec();
    newer[13] = 2;
    assert!(matches!(Snapshot::read(&newer), Err(PackedError::UnknownVersion(_, 2))));
    assert!(matches!(Snapshot::read(b"\x7fELF"), Err(PackedError::OtherFormat(_))));
}

#[test]
fn unknown_fields_are_skipped_and_deep_nesting_is_refused() {
    assert_eq!(Snapshot::read(&file_with(b"\x81\xa5later\x91\x01")).unwrap(), Snapshot::default());
    let nested = [b"\x81\xa5later".as_slice(), &[0x91; 100_000], &[1]].concat();
    assert!(Snapshot::read(&file_with(&nested)).unwrap_err().to_string().contains("depth"));
}

#[test]
fn a_version_1_report_still_reads() {
    assert_eq!(Report::from_json(REPORT_V1.as_bytes()).unwrap(), report());
    let newer = REPORT_V1.replace("\"version\": 1", "\"version\": 2");
    assert!(matches!(Report::from_json(newer.as_bytes()), Err(ReportError::UnknownVersion(2))));
    assert!(Report::from_json(br#"{"version": 1, "kernels": []}"#).is_err());
}

#[test]
fn a_report_has_the_documented_fields_and_reads_back() {
    let mut bytes = Vec::new();
    report().write_json(&mut bytes).unwrap();
    assert_eq!(Report::from_json(&bytes).unwrap(), report());
    let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(json["version"], 1);
    assert_eq!(json["findings"][0]["location"]["pc"], "0x7f00000011a4");
    assert_eq!(json["dispatches"][0].get("lds_bytes"), Some(&serde_json::Value::Null));
    for kind in FindingKind::ALL {
        assert_eq!(serde_json::to_value(kind).unwrap(), kind.name());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_changed_body_reads_or_is_called_damaged(changes in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut body = rmp_serde::to_vec_named(&snapshot()).unwrap();
        let length = body.len();
        changes.into_iter().for_each(|(at, byte)| body[at % length] = byte);
        prop_assert!(matches!(Snapshot::read(&file_with(&body)), Ok(_) | Err(PackedError::Damaged(..))));
    }
}
