//! Variations that the published dumps do not show, written after their producers' source.

use wavetrap_dumps::{Dumps, Error};
use wavetrap_model::*;
use wavetrap_report::{Format, View, write_waves};

use crate::{read, try_read};

pub const TABLE: &str = "\
SE SA WGP SIMD WAVE# WAVE_STATUS PC_HI PC_LO INST_DW0 EXEC_HI EXEC_LO HW_ID1 HW_ID2 GPRALLOC LDSALLOC TRAPSTS IBSTS1 IBSTS2 IB_DBG1 M0
 1  0   2    1     3    00012000 00008001 00004010 bf8a0000 12345678 000000ff 00040903 07000100 00000100 00000000 00000000 00000000 00000000 00000000 00000000
>SGPRS[0..3] = { 00000001, 00000002, 00000003, 00000004 }
>TTMP[0..3] = { 0000000a, 0000000b, 0000000c, 0000000d }
 * pgm[7@0x800100004000 + 0x10  ] = 0xbf8a0000\t\ts_barrier
";

pub const AGENT: &str = "\
OFFLOAD ERROR: memory access fault by GPU 4 (agent 0x5555) at virtual address 0x7f0000201000. Reasons: Write access to a read-only page
wave_8: pc=0x7f00000019c8 (kernel_code_entry=0x7f0000001900
  <void fill<128, 4>(float*)>, kernargs=0x7f0000300000) (stopped, reason: FP_INEXACT|MEMORY_VIOLATION)

scalar registers:
            s0: 00000005            s1: 00000006

general registers:
            pc: 00007f00000019c8
          exec: 0000ffff

Disassembly for function void fill<128, 4>(float*):
    code object: memory://41#offset=0x5000&size=9000
    loaded at: [0x7f0000000000-0x7f0000004000]
 => 0x7f00000019c8 <+200>:    s_delay_alu instid0(VALU_DEP_1)
End of disassembly.
wave_9: pc=0x7f0000001910 (kernel_code_entry=not available) (running)
";

pub const ROCGDB: &str = "\
* 1  A     AMDGPU Agent (GPUID 35090) gfx90a       AMD Instinct MI210 416   3328    0000:4a:00.0
Thread 7 \"app\" received signal SIGABRT, Aborted.
Thread 8 (AMDGPU Wave 1:1:?:2 (?,?,?)/?):
#0  spin<int, (char)3> (flag=0x10) at app.hip:12
Thread 7 (AMDGPU Wave 1:1:1:1 (5,1,0)/2 \"app\"):
#0  0x00007ffff5e01a00 in check (x=1) at util.h:85
#1  outer (x=1) at app.hip:30
#2  0x00007ffff5e01c04 in kernel (out=0x7ffff0000000,
    n=3) at app.hip:74
Thread 1 (Thread 0x7ffff6288180 (LWP 64) \"app\"):
#0  0x00007ffff207d586 in ?? () from /opt/rocm/lib/libhsa-runtime64.so.1
[Switching to thread 7, lane 0 (AMDGPU Lane 1:1:1:1/0 (5,1,0)[128,0,0])]
(gdb) info registers v0 exec
v0             {0x7, 0x0 <repeats 63 times>}
exec           0xff                255
";

pub const KERNEL_LOG: &str = "\
amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:3 pasid:32770, for process My Game.exe pid 10 thread dxvk pid 11)
amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:4 pasid:32771)
amdgpu 0000:03:00.0: amdgpu:   in page starting at address 0x0000800100001000 from client 0x1b (UTCL2)
usb 1-1: Port reset failed
amdgpu 0000:03:00.0: amdgpu:   in page starting at address 0x0000800200002000 from client 0x1b (UTCL2)
amdgpu 0000:03:00.0: amdgpu: GCVM_L2_PROTECTION_FAULT_STATUS:0x00341051
amdgpu 0000:03:00.0: amdgpu: GCVM_L2_PROTECTION_FAULT_STATUS:0x00000000
amdgpu 0000:03:00.0: amdgpu: \t Faulty UTCL2 client ID: CB/DB (0x0)
radv: GPUVM fault detected at address 0xffff800100001000.
";

pub const MESA: &str = "\
s_waitcnt vmcnt(0)    ; bf8c0f70 [PC=0x800000200a48, off=72, size=4]
          ^ SE1 SH0 CU2 SIMD3 WAVE4  EXEC=00000000000000ff  INST32=BF8C0F70
    SE0 SH0 CU0 SIMD0 WAVE1  EXEC=ffffffffffffffff  INST=BF8A0000 00000000  PC=800000300010
";

pub const DEVCOREDUMP: &str = "\
**** AMDGPU Device Coredump ****
process_name: game PID: 77
HWIP: GC[1][0]: v9.4.2.0.0
ME feature version: 1, fw version: 0x00000002
IP Type: 1 Ring Name: comp_1.0.0
[gfxhub] Page fault observed
Faulty page starting at address: 0x0000000000000000
Protection fault status register: 0x800630
ring name: comp_1.0.0
Rptr: 0x810 Wptr: 0x1900 RB mask: 7ff
0x0 \t 0xc0012800
";

#[test]
fn a_gfx10_table_is_read_by_its_header_or_without_it() {
    for text in [TABLE, TABLE.split_once('\n').unwrap().1] {
        let snapshot = read(text);
        let wave = &snapshot.waves[0];
        assert_eq!((wave.pc, wave.exec, wave.vmid), (Some(Address(0x8001_0000_4010)), Some(LaneMask(0xff)), Some(7)));
        assert_eq!(wave.slot.unwrap().name(snapshot.family().unwrap()), "se1.sa0.wgp2.simd1.wave3");
        assert_eq!((wave.sgpr(3), wave.gprs.as_ref().unwrap().ttmps[1]), (Some(4), Some(11)));
    }
}

#[test]
fn a_slot_that_comes_again_starts_a_new_sample() {
    let snapshot = read(&TABLE.repeat(3));
    assert_eq!((snapshot.waves.len(), snapshot.samples.len()), (3, 3));
}

#[test]
fn a_newer_umr_warns_of_taint_and_runs_its_lines_together() {
    let snapshot = read(
        "se0.sa0.wgp0.simd0.wave0
        [WARNING]: THIS WAVE DATA IS POSSIBLY TAINTED BY A RACE CONDITION
        Main Registers:
        ixSQ_WAVE_STATUS: 00012000 | ixSQ_WAVE_PC_LO: 00001000 | ixSQ_WAVE_PC_HI: 00000001 |
        PGM_MEM: (found shader at: 8@0x100001000 of 4 bytes) *  pgm[8@0x100001000 + 0x0   ] = 0xbfb00000  s_endpgm",
    );
    assert_eq!((snapshot.waves.len(), snapshot.waves[0].torn), (1, true));
    assert_eq!((snapshot.shaders[0].size, &*snapshot.listing[0].text), (4, "s_endpgm"));
}

#[test]
fn a_newer_debug_agent() {
    let snapshot = read(AGENT);
    let [stopped, running] = &snapshot.waves[..] else { panic!() };
    assert_eq!(
        (stopped.kernel.as_deref(), stopped.state),
        (Some("void fill<128, 4>(float*)"), Some(State::MemoryFault))
    );
    assert_eq!((stopped.wave_size, snapshot.family()), (Some(32), Some(Family::Gfx11)));
    assert_eq!((running.state, running.halted, running.exec), (None, Some(false), None));
    assert_eq!((snapshot.faults[0].address, snapshot.faults[0].node), (Some(Address(0x7f00_0020_1000)), Some(4)));
    assert_eq!(snapshot.parts[0].skipped_lines, 0);
}

#[test]
fn rocgdb_backtraces_and_registers() {
    let snapshot = read(ROCGDB);
    let [unplaced, aborted] = &snapshot.waves[..] else { panic!() };
    assert_eq!(
        (unplaced.pc, unplaced.workgroup, unplaced.stack[0].function.as_deref()),
        (None, None, Some("spin<int, (char)3>"))
    );
    let stack: Vec<_> = aborted.stack.iter().map(|frame| (frame.line.unwrap(), frame.inlined)).collect();
    assert_eq!(stack, [(85, false), (30, true), (74, false)]);
    assert_eq!(
        (aborted.state, aborted.workgroup, aborted.exec),
        (Some(State::Trapped), Some([5, 1, 0]), Some(LaneMask(0xff)))
    );
    assert_eq!(
        (aborted.gprs.as_ref().unwrap().vgprs.lane(0, 0), snapshot.target.as_deref()),
        (Some(7), Some("gfx90a"))
    );
}

#[test]
fn interleaved_faults_keep_their_own_lines() {
    let snapshot = read(KERNEL_LOG);
    let brief = |fault: &Fault| (fault.address.unwrap().0, fault.vmid.unwrap(), fault.client.clone(), fault.count);
    let faults: Vec<_> = snapshot.faults.iter().map(brief).collect();
    assert_eq!(faults, [(0x8001_0000_1000, 3, Some("TCP".into()), 2), (0x8002_0000_2000, 4, None, 1)]);
    assert_eq!(snapshot.faults[0].process.as_deref(), Some("My Game.exe"));
    assert_eq!((snapshot.events.len(), snapshot.parts[0].skipped_lines), (0, 1));
}

#[test]
fn mesas_annotated_shaders() {
    let waves: Vec<_> = read(MESA).waves.iter().map(|wave| (wave.pc.unwrap().0, wave.slot.unwrap().wave)).collect();
    assert_eq!(waves, [(0x8000_0020_0a48, 4), (0x8000_0030_0010, 1)]);
}

#[test]
fn a_devcoredump_with_a_true_null_fault_and_rings() {
    let snapshot = read(DEVCOREDUMP);
    let fault = &snapshot.faults[0];
    assert_eq!((fault.address, fault.vmid, fault.client.as_deref()), (Some(Address(0)), Some(8), Some("WD")));
    assert_eq!((snapshot.queues[0].read_pointer, snapshot.queues[0].write_pointer), (Some(0x10), Some(0x100)));
    assert_eq!((snapshot.events[0].pid, snapshot.parts[0].skipped_lines), (Some(77), 0));
}

#[test]
fn ranks_that_write_to_one_file_are_kept_apart() {
    let mixed: String =
        AGENT.lines().map(|line| format!("0: {line}\n1: {}\n", line.replace("00000005", "00000009"))).collect();
    let snapshot = read(&mixed);
    let first_sgprs =
        snapshot.waves.iter().filter_map(|wave| Some((snapshot.parts[wave.part as usize].rank?, wave.sgpr(0)?)));
    assert_eq!(first_sgprs.collect::<Vec<_>>(), [(0, 5), (1, 9)]);
}

#[test]
fn a_snapshot_merges_with_a_log() {
    let mut file = Vec::new();
    read(TABLE).write(&mut file).unwrap();
    assert_eq!(try_read(&file).unwrap(), read(TABLE));
    let mut dumps = Dumps::default();
    dumps.read("dmesg", KERNEL_LOG.as_bytes()).unwrap();
    dumps.read("saved", &file[..]).unwrap();
    let merged = dumps.finish(None).unwrap();
    assert_eq!((merged.faults.len(), merged.waves[0].part, merged.listing[0].part), (2, 1, 1));
}

#[test]
fn what_is_no_dump_is_named() {
    assert!(matches!(try_read(b""), Err(Error::Empty)));
    assert!(matches!(try_read(b"Dear all,\nmy GPU hangs: 12 times\n1 2 3 4 5\n"), Err(Error::NoDump(3))));
    assert!(try_read(b"\x7fELF\x02\x01").unwrap_err().to_string().contains("--code"));
    assert!(matches!(try_read(&vec![b'x'; 3 << 20]), Err(Error::NoDump(1))));
}

#[test]
fn umr_blocks_of_every_family_read_back_as_they_were_written() {
    for family in Family::ALL {
        let wave = |index: usize| {
            let slot = Slot::modelled(family, 0, index);
            let pc = Address(0x12_3456_7000 + 8 * index as u64);
            let facts =
                WaveFacts { slot, pc, wave_size: 64, exec: LaneMask(7 << 31), halted: true, ..WaveFacts::default() };
            Wave::from_registers(Registers::modelled(family, &facts))
        };
        let waves = (0..5).map(wave).collect();
        let written = Snapshot { source: Source::Live, family: Some(family), waves, ..Snapshot::default() };
        let mut text = Vec::new();
        write_waves(&mut text, &written, &View { format: Format::Umr, ..View::default() }).unwrap();
        let facts = |snapshot: &Snapshot| {
            Vec::from_iter(snapshot.waves.iter().map(|wave| (wave.pc, wave.exec, wave.vmid, wave.halted, wave.torn)))
        };
        assert_eq!(facts(&try_read(&text).unwrap()), facts(&written), "{family:?}");
    }
}

#[test]
fn rocgdb_gives_a_printed_pc_and_no_cluster_as_a_work_group() {
    let session = |flag: &str| {
        read(&format!(
            "  5 AMDGPU Wave 1:2:1:1 (3,0,0)/(1,0,0)/2 \"k\" 0x... in k (n=1) at k.hip:9\n\
             (gdb) thread apply all {flag}print $pc\n\
             Thread 5 (AMDGPU Wave 1:2:1:1 (3,0,0)/(1,0,0)/2 \"k\"):\n\
             $1 = (void (*)()) 0x7f0000001a00 <k(int)+12>\n"
        ))
    };
    let wave = &session("").waves[0];
    assert_eq!((wave.pc, wave.workgroup, wave.index), (Some(Address(0x7f00_0000_1a00)), None, Some(2)));
    assert_eq!(wave.stack[0].function.as_deref(), Some("k"));
    assert_eq!(session("-q ").waves[0].pc, None);
}
