//! Logs of failures that have no waves, from the text to the verdict.

use wavetrap_model::*;
use wavetrap_triage::{Cause, Triage};

use crate::{assert_reading, our_logs, read, try_read};

const START: &str = "[gfxhub] page fault (src_id:0 ring:24 vmid:3 pasid:40)";
const PAGE: &str = "  in page starting at address 0x0000800000aa1000 from client 10";
const TIMEOUT: &str = "ring comp_1.2.0 timeout, signaled seq=7, emitted seq=9";

fn dmesg(lines: &[&str]) -> Snapshot {
    read(&lines.iter().map(|line| format!("amdgpu 0000:0a:00.0: amdgpu: {line}\n")).collect::<String>())
}

fn cause(snapshot: &Snapshot) -> Cause {
    Triage::of(snapshot).verdict.kind
}

fn pages(snapshot: &Snapshot) -> Vec<(Option<u64>, Option<u8>)> {
    snapshot.faults.iter().map(|fault| (fault.address.map(|address| address.0), fault.vmid)).collect()
}

#[test]
fn each_logged_failure_has_its_cause() {
    for (line, expected) in [
        ("HW Exception by GPU node-3 (Agent handle: 0x1000) reason :GPU Hang", Cause::Timeout),
        ("HW Exception by GPU node-3 (Agent handle: 0x1000) reason :ECC", Cause::Hardware),
        ("Queue 0x1000 aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: x. Code: 0x1008", Cause::QueueError),
        ("Queue error state in GPU agent: AMD gfx900\nQueue ID: 5 (Out of VGPRs;)", Cause::QueueError),
        ("radv: The CS has been cancelled because of x. This context is guilty of a hard recovery.", Cause::Timeout),
        ("radv: The CS has been cancelled because of x. This context is innocent.", Cause::CannotTell),
        ("amdgpu: qcm fence wait loop timeout expired", Cause::Timeout),
        ("amdgpu: doorbell is not 0, Queue preemption time out", Cause::Timeout),
        ("amdgpu: ring kiq_1 test failed (-110)", Cause::Timeout),
        ("amdgpu: ring gfx timeout", Cause::Timeout),
        ("amdgpu: flip timeout", Cause::CannotTell),
        ("amdgpu: device lost from bus!", Cause::Hardware),
        ("amdgpu: ring gfx timeout\namdgpu: device lost from bus!", Cause::Timeout),
        ("amdgpu: SDMA gets a write command in non-privilege command buffer", Cause::CommandStream),
        ("radeon 0000:02:00.0: GPU lockup (current fence id 0x0a last fence id 0x0c on ring 0)", Cause::Timeout),
    ] {
        assert_eq!(cause(&read(line)), expected, "{line}");
    }
    assert!(
        try_read(b"nvme0: ring 3 timeout\nKernel Name: add\nI get a Memory access fault by GPU at times\n").is_err()
    );
}

#[test]
fn a_fault_that_the_reset_caused_is_not_blamed_for_the_timeout() {
    let own = START.replace("vmid:3", "vmid:0");
    let after = dmesg(&[TIMEOUT, &own, PAGE]);
    assert_eq!((cause(&after), after.faults[0].from_recovery), (Cause::Timeout, true));
    assert_eq!(cause(&dmesg(&[&own, PAGE, TIMEOUT])), Cause::MemoryFault);
    assert_eq!(cause(&dmesg(&[TIMEOUT, START, PAGE])), Cause::MemoryFault);
}

#[test]
fn a_log_that_is_cut_shortened_or_reversed_keeps_its_faults_apart() {
    let whole = (Some(0x8000_00aa_1000), Some(3));
    let status = |vmid: u8| format!("GCVM_L2_PROTECTION_FAULT_STATUS:0x00{vmid}01031");
    assert_eq!(pages(&dmesg(&[&status(6), START, PAGE])), [whole, (None, Some(6))]);
    assert_eq!(pages(&dmesg(&[&status(3), PAGE, START])), [whole]);
    assert_eq!(pages(&dmesg(&[START, PAGE, &status(3), START])), [whole]);
    let client = |line| dmesg(&[START, PAGE, line]).faults[0].client.clone();
    assert_eq!(client("Faulty UTCL2 client ID: SQC (data) (0xa)").as_deref(), Some("SQC (data)"));
    assert_eq!(client("Faulty UTCL2 client ID: CB/DB (0x0)"), None);
}

#[test]
fn the_runtimes_fault_line_can_be_wrapped_or_end_at_its_address() {
    let line = "Memory access fault by GPU node-5 (Agent handle: 0x1000) on address 0x7f1122334000. Reason: Unknown.";
    let spaces = line.match_indices(' ').map(|(at, _)| at).filter(|&at| at > line.find("node").unwrap());
    let wrapped = spaces.map(|at| format!("{}\n{}", &line[..at], &line[at + 1..]));
    let short = line.split_once('.').unwrap().0;
    for text in wrapped.chain([short.into(), format!("{short}\nAborted")]) {
        assert_eq!(pages(&read(&text)), [(Some(0x7f11_2233_4000), None)], "{text}");
    }
    assert_eq!(pages(&read(&short[..short.len() - 2])), [(None, None)]);
}

#[test]
fn the_kernel_that_hip_names_is_in_the_evidence() {
    for text in [
        "Kernel Name: _Z5scalePf\nVGPU=0x10 SWq=0x20, HWq=0x30, id=1\nQueue aborting: HSA_STATUS_ERROR_EXCEPTION",
        "Memory Fault Error [host: a, GPU index: 1, faulting addr: 0x7f0000001000, kernel: _Z5scalePf]",
    ] {
        let verdict = Triage::of(&read(text)).verdict;
        assert_ne!(verdict.kind, Cause::CannotTell);
        assert!(verdict.evidence.iter().any(|line| line.contains("`scale(float*)`")), "{verdict:?}");
    }
}

/// For each file of `tests/logs`, what the verdict must say. It must not say what follows a `!`.
const READINGS: [(&str, &[&str]); 15] = [
    ("agent_with_a_fault_address", &["4096 bytes from the start of argument 1", "argument 2 = 512"]),
    ("agent_with_arguments", &["`k(float*, int)`: argument 0 = 0x7f0000200000, argument 1 = 64"]),
    ("command_processor_compute_fault", &["by CPC; no shader made this access", "!null pointer"]),
    ("command_processor_fault", &["no shader made this access", "the firmware and the driver", "!RADV"]),
    ("devcoredump_linux_7", &["process game (pid 4100), in VMID 3"]),
    ("devcoredump_of_a_compute_ring", &["read at 0x800104a00000 by TCP", "process upscaler (pid 2290)"]),
    ("hip_5_underrun", &["4096 bytes before `rows` (argument 0, 262144 bytes)", "64,4,1 work-groups of 256,1,1"]),
    ("hip_7_null", &["argument 1 of `void add_bias<float>(float*, float const*, int)` is a null pointer"]),
    ("hip_freed", &["8192 bytes into the allocation at 0x7fb0a1000000 (8388608 bytes), which was freed"]),
    ("hip_hang_of_two_streams", &["in flight: `await_partners(unsigned int*)`", "!pack_halos"]),
    ("hip_level_4", &["0 bytes past argument 1", "`_gather_pages_kernel`, with a grid of 96,8,1"]),
    ("hip_log", &["`void app::burn_cells<256>(unsigned long)`, with a grid of 4,1,1", "!init_cells"]),
    ("hip_overrun", &["12288 bytes past argument 1 (2097152 bytes), in `blur_tiles(float const*, float*, int)`"]),
    ("rocgdb_null_argument", &["`weights` is a null pointer", "!imprecise"]),
    ("rocgdb_null_this", &["`this` is 0xe8, a null pointer plus an offset", "the place is imprecise"]),
];

#[test]
fn each_log_has_its_reading() {
    let logs = our_logs();
    assert_eq!(logs.len(), READINGS.len());
    for ((file, text), (name, phrases)) in logs.iter().zip(READINGS) {
        assert_eq!(*file, format!("{name}.txt"));
        assert_reading(text, phrases);
    }
}

#[test]
fn a_devcoredump_gives_the_buffers_of_the_job() {
    let (_, text) = our_logs().into_iter().find(|(name, _)| name.contains("compute_ring")).unwrap();
    let queue = read(&text).queues.remove(0);
    let buffers: Vec<_> = queue.job.unwrap().buffers.iter().map(|buffer| (buffer.address.0, buffer.words)).collect();
    assert_eq!((queue.vmid, buffers), (Some(5), vec![(0x8001_0003_1000, 2), (0x8001_0004_4000, 5)]));
}

#[test]
fn a_streams_block_is_freed_only_for_kernels_that_come_after_the_free() {
    let allocate = "hipMallocAsync ( 0x7ffd40a1c5e8, 8192, 0x55aa00 )
        Pool AllocMem: 0x7fb0a1000000, 0x55bb00
        hipMallocAsync: Returned hipSuccess :";
    let free = "hipFreeAsync ( 0x7fb0a1000000, 0x55aa00 )\nhipFreeAsync: Returned hipSuccess :";
    let launch = "hipLaunchKernel ( 0x2051a0, {64,1,1}, {64,1,1}, 0x7ffd40a1c560, 0, stream:0x55aa00 )
        hipLaunchKernel: Returned hipSuccess :";
    let log = |calls: &[&str]| {
        let lines = calls.iter().flat_map(|call| call.lines());
        let lines: String = lines.map(|line| format!(":3:hip_module.cpp :1 : 7 us: {}\n", line.trim())).collect();
        lines + "Memory access fault by GPU node-1 (Agent handle: 0x8a61f0) on address 0x7fb0a1003000. Reason: Unknown."
    };
    let past = "4096 bytes past the allocation at 0x7fb0a1000000 (8192 bytes)";
    assert_reading(&log(&[allocate, launch, free]), &[past, "!freed"]);
    assert_reading(&log(&[allocate, free, launch]), &[past, "which was freed"]);
    assert_reading(&log(&[allocate, free, allocate, launch]), &[past, "!freed"]);
}
