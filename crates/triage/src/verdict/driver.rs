//! Causes outside the waves: the command stream, firmware, hardware and power.

use wavetrap_model::{Event, EventKind, Queue, RingJob, Source};

use super::{CAPTURE_WAVES, Case, Cause, Verdict};
use wavetrap_model::counted;

const WHOLE_LOG: &str = "give wavetrap all of `sudo dmesg`, from before the first error";

pub(super) fn describe_process(name: Option<&str>, pid: Option<u32>) -> Option<String> {
    match (name, pid) {
        (Some(name), Some(pid)) => Some(format!("process {name} (pid {pid})")),
        (name, pid) => name.map(|name| format!("process {name}")).or(pid.map(|pid| format!("pid {pid}"))),
    }
}

pub fn describe_event(event: &Event) -> String {
    let details = [
        event.outstanding.map(|jobs| format!("{} outstanding", counted(jobs, "job"))),
        describe_process(event.process.as_deref(), event.pid),
        (event.count > 1).then(|| format!("logged {} times", event.count)),
    ];
    let message = match event.kind {
        EventKind::FailedKernel => {
            format!("the runtime names the kernel `{}`", wavetrap_code::demangle(&event.message))
        }
        _ => event.message.clone(),
    };
    details.into_iter().flatten().fold(message, |text, detail| format!("{text}, {detail}"))
}

/// `None` for a queue with nothing to do.
pub fn describe_queue(queue: &Queue) -> Option<String> {
    let pointers = queue.read_pointer.zip(queue.write_pointer).filter(|_| queue.has_pending_work());
    let buffers: Vec<String> =
        (1..).zip(&queue.indirect_buffers).map(|(level, at)| format!("IB{level} {at}")).collect();
    (pointers.is_some() || !buffers.is_empty() || queue.job.is_some()).then_some(())?;
    let details = [
        queue.vmid.map(|vmid| format!("VMID {vmid}")),
        queue.job.as_ref().and_then(|job| job.pasid).map(|pasid| format!("PASID {pasid}")),
        (queue.aql == Some(true)).then(|| "AQL".into()),
        pointers.map(|(read, write)| format!("has work pending (read pointer {read:#x}, write pointer {write:#x})")),
        (!buffers.is_empty()).then(|| format!("is in {}", buffers.join(" and "))),
        queue.job.as_ref().and_then(describe_buffers),
    ];
    Some(details.into_iter().flatten().fold(queue.name.clone(), |text, detail| format!("{text}, {detail}")))
}

fn describe_buffers(job: &RingJob) -> Option<String> {
    const MOST_SHOWN: usize = 4;
    let shown = job.buffers.iter().take(MOST_SHOWN);
    let shown: Vec<_> = shown.map(|it| format!("{} ({})", it.address, counted(it.words.into(), "word"))).collect();
    let count = counted(job.buffers.len() as u64, "indirect buffer");
    let rest = if job.buffers.len() > MOST_SHOWN { ", ..." } else { "" };
    (!shown.is_empty()).then(|| format!("and its job has {count}: {}{rest}", shown.join(", ")))
}

pub(super) fn bad_command(case: &Case) -> Option<Verdict> {
    let event = case.event(EventKind::BadCommand)?;
    // The command processor also reads rubbish after it has faulted on its own buffer.
    let after_fault =
        case.snapshot.faults.iter().any(|fault| fault.client.as_deref().is_some_and(|client| client.starts_with("CP")));
    let verdict = Verdict::new(
        Cause::CommandStream,
        format!("the command processor refused the command stream: {}", event.message),
    );
    let timeout = case
        .event(EventKind::RingTimeout)
        .map(|event| format!("that stalls the ring, which explains: {}", describe_event(event)));
    let step = "no shader is at fault: run with the API's validation layers, look for a stray \
        write into a command buffer, and try another version of the user-space driver";
    (!after_fault).then(|| verdict.because(timeout).next(step))
}

pub(super) fn without_waves(case: &Case) -> Option<Verdict> {
    if !case.snapshot.waves.is_empty() {
        return None;
    }
    let snapshot = case.snapshot;
    let was_scanned = snapshot.source != Source::Dump || case.event(EventKind::NoWaves).is_some();
    // A reset after a time-out often fails in the firmware too, so it is the first that counts.
    let is_failure = |event: &&Event| {
        matches!(event.kind, EventKind::FirmwareHang | EventKind::RingTimeout | EventKind::HardwareError)
    };
    // A runtime knows less than the driver, and a reset says only that something went before.
    let vaguer = [EventKind::QueueError, EventKind::Hang, EventKind::ResetFailed, EventKind::Reset];
    let first = snapshot.events.iter().find(is_failure).or(vaguer.into_iter().find_map(|kind| case.event(kind)));
    Some(match first {
        Some(event) if event.kind == EventKind::FirmwareHang => firmware(event),
        Some(event) if event.kind == EventKind::HardwareError => hardware(event),
        Some(event) if event.kind == EventKind::QueueError => queue_error(event),
        _ if was_scanned => empty_scan(case),
        Some(event) if event.kind == EventKind::RingTimeout => timeout(case, event),
        Some(event) if event.kind == EventKind::Hang => hang(event),
        Some(event) => Verdict::new(Cause::CannotTell, "cannot tell: the GPU was reset, and this does not say why")
            .because([describe_event(event)])
            .next(WHOLE_LOG),
        None if case.event(EventKind::MissingPart).is_some() => {
            Verdict::new(Cause::CannotTell, "cannot tell: the part of the dump that has the waves is missing")
        }
        None => {
            let verdict =
                Verdict::new(Cause::CannotTell, "cannot tell: this lists no waves, and reports no fault or time-out");
            let pending = snapshot.queues.iter().filter(|queue| queue.has_pending_work()).count() as u64;
            let pending = (pending > 0)
                .then(|| format!("{} with work pending may be running or stuck", counted(pending, "queue")));
            verdict.because(pending).next(WHOLE_LOG).next(CAPTURE_WAVES)
        }
    })
}

fn firmware(event: &Event) -> Verdict {
    let verdict = Verdict::new(Cause::Firmware, format!("the GPU's firmware stopped answering: {}", event.message))
        .certain_if(false);
    let caveat = "MES schedules the queues; a wave that cannot be preempted also keeps it from answering".to_owned();
    verdict
        .because(["no fault and no ring time-out came before".to_owned()])
        .because(event.message.contains("MES").then_some(caveat))
        .next("try other versions of linux-firmware and the kernel, and report the versions in amdgpu_firmware_info")
        .next(CAPTURE_WAVES)
}

fn hardware(event: &Event) -> Verdict {
    Verdict::new(Cause::Hardware, format!("the card itself failed: {}", event.message))
        .certain_if(false)
        .because(["no fault and no ring time-out came before".to_owned()])
        .next(
            "check power, cooling, the slot and any overclock, and look for PCIe (AER) and RAS errors in `sudo dmesg`",
        )
}

fn queue_error(event: &Event) -> Verdict {
    let says = |words: &str| event.message.contains(words);
    let step = if says("OUT_OF_RESOURCES") {
        "there was no memory for the dispatch, often for its scratch: free some, or see `wavetrap stats` for the \
         kernel's scratch size"
    } else if says("INVALID_ALLOCATION") {
        "the dispatch probably asks for more LDS than a work-group can have: check its dynamic shared memory"
    } else if says("INVALID_ISA") || says("VGPRs") || says("OUT_OF_REGISTERS") {
        "the work-group probably needs more registers than a compute unit has: make it smaller, or set launch bounds"
    } else {
        "check the launch's sizes and arguments; AMD_LOG_LEVEL=3 with AMD_SERIALIZE_KERNEL=3 shows which launch it is"
    };
    Verdict::new(Cause::QueueError, format!("the runtime stopped a queue: {}", event.message)).next(step)
}

fn hang(event: &Event) -> Verdict {
    let message = "the GPU stopped answering, and no fault was recorded; without the waves, cannot tell a hung shader \
                   from stuck firmware";
    Verdict::new(Cause::Timeout, message).because([describe_event(event)]).next(WHOLE_LOG).next(CAPTURE_WAVES)
}

fn timeout(case: &Case, event: &Event) -> Verdict {
    let ring = event.ring.as_deref().unwrap_or_default();
    let runs_waves = ring.starts_with("gfx") || ring.starts_with("comp");
    let doubt = if runs_waves {
        "without the waves, cannot tell a hung shader from a long job"
    } else {
        "that engine runs no shaders, and the dump cannot tell why it stalled"
    };
    // Any other fault would have been the verdict.
    let later = case.snapshot.faults.first().map(|_| {
        "the fault in VMID 0, the driver's own, came afterwards: it is an effect of the reset and not the cause"
            .to_owned()
    });
    let faults = if later.is_some() { "no fault came before" } else { "no fault was recorded" };
    let verdict = Verdict::new(Cause::Timeout, format!("ring {ring} timed out, and {faults}; {doubt}"));
    let verdict = verdict.because(owner(case, event)).because(later);
    if !runs_waves {
        return verdict.next("report it to the kernel driver's tracker, with all of `sudo dmesg` and the devcoredump");
    }
    verdict.next("if the job may only be long, split it or raise amdgpu.lockup_timeout").next(CAPTURE_WAVES)
}

/// Whose job timed out.
fn owner(case: &Case, event: &Event) -> Option<String> {
    let process = describe_process(event.process.as_deref(), event.pid)?;
    let queue = case.snapshot.queues.iter().find(|queue| Some(&queue.name) == event.ring.as_ref());
    let space = queue.and_then(|queue| queue.vmid).map(|vmid| format!(", in VMID {vmid}"));
    Some(format!("the job is that of {process}{}", space.unwrap_or_default()))
}

fn empty_scan(case: &Case) -> Verdict {
    let snapshot = case.snapshot;
    let no_waves = |why: &str| Verdict::new(Cause::NoWaves, format!("no waves: {why}"));
    let stood_still = |queue: &&Queue| {
        let mut sightings =
            snapshot.samples.iter().flat_map(|sample| &sample.queues).filter(|seen| seen.name == queue.name);
        sightings.all(|seen| seen.read_pointer == queue.read_pointer)
    };
    let stalled = snapshot
        .queues
        .iter()
        .filter(|queue| queue.has_pending_work())
        .find(stood_still)
        .map(|queue| queue.name.as_str());
    let stalled = stalled.or(case.event(EventKind::RingTimeout).and_then(|event| event.ring.as_deref()));
    match (snapshot.source, stalled, snapshot.device.awake) {
        (Source::Emulator, ..) => no_waves("none is running"),
        (_, Some(ring), Some(true)) => {
            let step = "look for a fence that is never signalled, and give wavetrap the output of `sudo dmesg` too";
            let why = format!("{ring} has work pending, so it is stuck in the command stream or in firmware");
            no_waves(&why).certain_if(false).next(step)
        }
        (_, None, Some(true)) => no_waves("the graphics block is awake and idle")
            .next("check that this is the job's card")
            .next(CAPTURE_WAVES),
        (_, stalled, _) => {
            let why = "the graphics block may have been asleep (GFXOFF), idle or already reset, or stuck in firmware \
                       or the command stream";
            no_waves(why)
                .because(stalled.map(|ring| format!("{ring} has work pending, which points to the command stream")))
                .next("keep it awake during the scan: `wavetrap waves --live` does, and umr needs `-go 0`")
                .next(CAPTURE_WAVES)
        }
    }
}
