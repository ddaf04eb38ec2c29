//! Published dumps, against the readings that their sources give.

use wavetrap_model::*;

fn sample(name: &str) -> Option<Snapshot> {
    let path = wavetrap_testkit::shared(&format!("samples/dumps/{name}.txt"))?;
    Some(crate::try_read(&std::fs::read(path).unwrap()).unwrap())
}

fn text_at_pc(snapshot: &Snapshot) -> &ListedInstruction {
    snapshot.listing.iter().find(|entry| Some(entry.address) == snapshot.waves[0].pc).unwrap()
}

#[test]
fn single_waves_in_every_layout() {
    for (name, pc, vmid, halted, sgprs, instruction) in [
        ("umr-block-bits-gfx9-doc", 0x8000_0020_0a48, 2, true, 16, "s_waitcnt vmcnt(0)"),
        ("umr-block-gfx12-userqueue-spin", 0x7a09_44aa_5604, 8, true, 108, "s_cbranch_vccnz"),
        ("umr-table-gfx9-halted", 0x1_000e_10cc, 5, true, 32, "exp pos0"),
        ("umr-oldbits-gfx9-halted", 0x1_0058_09c8, 5, true, 48, "image_sample_d"),
        ("umr-table-2018-unhalted", 0x1_0004_0a30, 4, false, 0, ""),
        ("gputool-gfx8-polaris-wave", 0x1_01ef_136c, 1, false, 0, ""),
    ] {
        let Some(snapshot) = sample(name) else { return };
        let [wave] = &snapshot.waves[..] else { panic!("{name} has one wave") };
        assert_eq!(
            (wave.pc, wave.vmid, wave.halted, wave.torn),
            (Some(Address(pc)), Some(vmid), Some(halted), false),
            "{name}"
        );
        assert_eq!(wave.gprs.as_ref().map_or(0, |gprs| gprs.sgprs.len()), sgprs, "{name}");
        assert!(instruction.is_empty() || text_at_pc(&snapshot).text.starts_with(instruction), "{name}");
        assert_eq!(snapshot.parts[0].skipped_lines, 0, "{name}");
    }
}

#[test]
fn the_cezanne_recording() {
    let Some(snapshot) = sample("umr-block-bits-gfx9-cezanne-42waves") else { return };
    let count = |test: fn(&Wave) -> bool| snapshot.waves.iter().filter(|wave| test(wave)).count();
    assert_eq!(count(|wave| wave.vmid == Some(6) && !wave.torn), 42);
    assert_eq!(count(|wave| wave.pc == Some(Address(0x8000_0020_09dc))), 39);
    assert_eq!(
        count(|wave| wave.halted == Some(true) && wave.gprs.as_ref().is_some_and(|gprs| gprs.vgprs.len() == 20)),
        21
    );
    assert_eq!((snapshot.shaders[0].address, snapshot.shaders[0].size), (Address(0x8000_0020_0900), 232));
    assert!(snapshot.samples.is_empty() && snapshot.notes.is_empty());
}

#[test]
fn torn_waves_are_marked_and_not_decoded() {
    for (name, waves, torn) in
        [("umr-block-gfx11-navi31-unhalted", 12, &[10, 11][..]), ("umr-table-gfx9-cezanne-torn", 9, &[5, 7, 8])]
    {
        let Some(snapshot) = sample(name) else { return };
        assert_eq!(snapshot.waves.len(), waves);
        for (index, wave) in snapshot.waves.iter().enumerate() {
            assert_eq!(
                (wave.torn, wave.vmid.is_none()),
                (torn.contains(&index), torn.contains(&index)),
                "{name} {index}"
            );
        }
        assert!(snapshot.samples.is_empty(), "a torn slot is no second scan");
    }
}

#[test]
fn waves_of_32_lanes_lose_umrs_padding() {
    let (Some(navi31), Some(gfx12)) =
        (sample("umr-block-gfx11-navi31-unhalted"), sample("umr-block-gfx12-userqueue-spin"))
    else {
        return;
    };
    assert_eq!((navi31.family(), navi31.waves[0].wave_size), (Some(Family::Gfx11), Some(32)));
    assert_eq!(navi31.waves[0].registers.queue(), Some([1, 0, 2]));
    let wave = &gfx12.waves[0];
    assert_eq!((wave.exec, wave.vcc()), (Some(LaneMask(1)), Some(LaneMask(1))));
    assert_eq!((wave.gprs.as_ref().unwrap().vgprs.lanes, gfx12.target.as_deref()), (32, Some("gfx1201")));
}

#[test]
fn both_debug_agents() {
    let (Some(new), Some(old)) = (sample("rocr-agent-v2-gfx9-assert-trap"), sample("rocr-agent-v1-gfx900-memfault"))
    else {
        return;
    };
    let wave = &new.waves[0];
    let listed = text_at_pc(&new);
    let gprs = wave.gprs.as_ref().unwrap();
    assert_eq!((wave.id, wave.state, wave.exec), (Some(1), Some(State::Trapped), Some(LaneMask(1))));
    assert_eq!((gprs.sgprs.len(), gprs.vgprs.len(), gprs.lds.len(), gprs.ttmps[11]), (26, 8, 128, Some(0xc0)));
    assert_eq!((&*listed.text, listed.offset, listed.line), ("s_trap 2", Some(232), Some(53)));
    assert_eq!(new.code_objects[0].load_base, Address(0x7fd4_f100_c000));

    let vgprs = &old.waves[0].gprs.as_ref().unwrap().vgprs;
    assert_eq!((old.wave_count(), old.waves[0].pc), (64, Some(Address(0x11_00e0_1310))));
    assert_eq!((vgprs.lane(0, 63), vgprs.lane(0, 4)), (Some(0x22), None));
    assert_eq!(text_at_pc(&old).text, "flat_store_dword v[2:3], v0");
}

#[test]
fn rocgdb_sessions() {
    let (Some(listing), Some(stop)) = (sample("rocgdb-info-threads-4waves"), sample("rocgdb-gfx1101-segv")) else {
        return;
    };
    let place = |wave: &Wave| {
        (wave.workgroup.unwrap()[0], wave.index.unwrap(), wave.pc.unwrap().0, wave.stack[0].line.unwrap())
    };
    let expected = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(group, index)| (group, index, 0x1555_4a00_1094, 57));
    assert_eq!(listing.waves.iter().map(place).collect::<Vec<_>>(), expected);
    assert_eq!(stop.waves.iter().map(place).collect::<Vec<_>>(), [(31, 1, 0x7fff_ed2b_8b18, 7)]);
    assert_eq!(stop.waves[0].state, Some(State::MemoryFault));
    assert_eq!(listing.parts[0].skipped_lines + stop.parts[0].skipped_lines, 0);
}

#[test]
fn faults() {
    use Access::*;
    for (name, address, vmid, access, client) in [
        ("devcoredump-gfx10-ipdump", 0xf000, Some(6), Some(Read), Some("GE2")),
        ("dmesg-gfx8-polaris-vmfault", 0x5_0840_0000, Some(8), Some(Write), Some("TC6")),
        ("dmesg-gfx9-freebsd-retry-fault", 0x8001_1e07_9000, Some(3), Some(Write), Some("TCP")),
        ("dmesg-gfx9.4.3-multi-xcc", 0x7fa6_3437_2000, Some(4), None, None),
        ("dmesg-gfx12-sqc-fault-timeout", 0x8000_4083_e000, Some(5), Some(Read), Some("SQC (data)")),
        ("radv-gpuvm-fault-gfx11", 0x8000_2dcd_f000, Some(4), Some(Read), Some("SQC (data)")),
        ("rocr-agent-v1-gfx900-memfault", 0x18db_4000, None, Some(Write), None),
        ("rocr-memfault-gfx8-polaris", 0x5_0840_0000, None, None, None),
        ("rocr-memfault-gpucore", 0x7faf_d220_3000, None, Some(Write), None),
        ("rocr-memfault-nil", 0, None, None, None),
    ] {
        let Some(snapshot) = sample(name) else { return };
        let [fault] = &snapshot.faults[..] else { panic!("{name} has one fault") };
        assert_eq!(
            (fault.address, fault.vmid, fault.access, fault.client.as_deref()),
            (Some(Address(address)), vmid, access, client),
            "{name}"
        );
    }
}

#[test]
fn time_outs_without_a_fault() {
    for (name, ring, outstanding, process) in [
        ("devcoredump-gfx12-no-real-fault", "sdma0", None, None),
        ("dmesg-gfx10.3-illegal-reg-timeout", "gfx_0.0.0", Some(2), Some("physics")),
        ("dmesg-localised-ring-timeout", "gfx_0.0.0", Some(2), Some("llama-server")),
    ] {
        let Some(snapshot) = sample(name) else { return };
        let event = snapshot.events.iter().find(|event| event.kind == EventKind::RingTimeout).unwrap();
        assert_eq!(
            (event.ring.as_deref(), event.outstanding, event.process.as_deref()),
            (Some(ring), outstanding, process)
        );
        assert_eq!(snapshot.faults, []);
    }
}

#[test]
fn one_paste_of_everything_loses_nothing() {
    let dumps = crate::published();
    let parts: Vec<Snapshot> = dumps.iter().map(|(_, text)| crate::read(text)).collect();
    let Ok(whole) =
        crate::try_read(dumps.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\nAnd then:\n").as_bytes())
    else {
        return assert!(dumps.is_empty());
    };
    let brief = |wave: &Wave| (wave.pc, wave.exec, wave.vmid, wave.torn);
    // The two rocgdb sessions both have a wave 1, which in one paste is one wave.
    let expected = parts.iter().flat_map(|part| &part.waves).filter(|wave| wave.exec.is_some()).map(brief);
    assert_eq!(
        Vec::from_iter(whole.waves.iter().filter(|wave| wave.exec.is_some()).map(brief)),
        Vec::from_iter(expected)
    );
    // The kernel and ROCr report the Polaris fault each in its own way.
    let addresses =
        |faults: Vec<&Fault>| faults.iter().map(|fault| fault.address).collect::<std::collections::BTreeSet<_>>();
    let expected = addresses(parts.iter().flat_map(|part| &part.faults).collect());
    assert_eq!((addresses(whole.faults.iter().collect()), whole.faults.len()), (expected.clone(), expected.len()));
}
