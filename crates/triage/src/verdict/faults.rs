//! Page faults, tied to the unit that made the access and to the waves that wait for it.

use wavetrap_isa::op::{Op, Space};
use wavetrap_isa::{Encoding, Listed};
use wavetrap_model::{Access, Address, EventKind, Fault, Source, State, Wave, may_match};

use super::pointers::{self, NULL_REGION};
use super::progress::Progress;
use super::strays::{self, Stray};
use super::{CAPTURE_WAVES, CAPTURE_WITH_AGENT, Case, Cause, Verdict, Waves, describe_event, hangs};
use crate::code::Reach;
use crate::words::file_name;

const WITHOUT_A_GPU: &str =
    "or run a small case with `wavetrap run -- PROGRAM`, which names the buffer too and needs no GPU";

/// Such as `write at 0x80011e079000 by TCP, VMID 3, process game (pid 12): page not present`.
pub fn describe_fault(fault: &Fault) -> String {
    let mut text = access(fault);
    let client = fault.client.clone().or(fault.client_id.map(|id| format!("client {id}")));
    text.extend(client.map(|client| format!(" by {client}")));
    let details = [
        fault.vmid.map(|vmid| format!("VMID {vmid}")),
        fault.node.map(|node| format!("GPU node {node}")),
        super::driver::describe_process(fault.process.as_deref(), fault.pid),
        (!fault.dies.is_empty()).then(|| format!("from {}", fault.dies.join(" and "))),
        fault.from_recovery.then(|| "during the driver's recovery".into()),
        (fault.count > 1).then(|| format!("reported {} times", fault.count)),
    ];
    text.extend(details.into_iter().flatten().map(|detail| format!(", {detail}")));
    text.extend(fault.reason.iter().map(|reason| format!(": {reason}")));
    text
}

fn access(fault: &Fault) -> String {
    let verb = match fault.access {
        Some(Access::Read) => "read",
        Some(Access::Write) => "write",
        Some(Access::Execute) => "instruction fetch",
        None => "access",
    };
    fault.address.map_or(format!("{verb} at an address that was not logged"), |address| format!("{verb} at {address}"))
}

/// What a client of the graphics hub does, and whether it acts for a wave.
fn role(client: &str) -> Option<(&'static str, bool)> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| client.starts_with(prefix));
    Some(match client {
        "SQC (inst)" => ("fetches instructions: a wild jump, or code that was freed while it ran", true),
        "SQC (data)" => ("serves scalar loads: kernel arguments, descriptors, constants and uniform pointers", true),
        _ if starts(&["TC"]) => ("serves the waves' vector loads, stores, atomics and textures", true),
        _ if starts(&["CP"]) => ("is the command processor: a command buffer, queue or fence was not mapped", false),
        _ if starts(&["GE", "IA", "WD"]) => {
            ("is the geometry front end, which reads index buffers and its own rings", false)
        }
        _ if starts(&["CB", "DB"]) => ("reads and writes colour and depth targets", false),
        _ if starts(&["SDMA"]) => ("is a copy engine", false),
        _ => return None,
    })
}

/// Some waves are flagged as having faulted.
pub(super) fn of_waves(case: &Case) -> Option<Verdict> {
    let waves = case.waves_in(State::MemoryFault)?;
    let mut message = format!("{} a memory fault {}", waves.with_verb("hit", "hit"), waves.whereabouts());
    if case.snapshot.source == Source::Emulator {
        return Some(Verdict::new(Cause::MemoryFault, message).about(&waves));
    }
    let stray = strays::find(case, &waves);
    let worked_out =
        stray.as_ref().map(|it| Fault { address: Some(it.address), access: Some(it.access), ..Fault::default() });
    // A log has only the page, so the registers' address is preferred unless it is on another.
    let page = |fault: &Fault| fault.address.map(|address| address.low_48_bits().0 >> 12);
    let logged = own_fault(case);
    let worked_out = worked_out.filter(|own| logged.is_none_or(|logged| may_match(page(own), page(logged))));
    let fault = worked_out.as_ref().or(logged);
    message.extend(fault.map(|fault| format!(": {}", access(fault))));
    let stray = stray.filter(|_| worked_out.is_some());
    let mut verdict = explain(case, Verdict::new(Cause::MemoryFault, message), fault, Some(&waves), stray.as_ref());
    if let Some(warning) = case.event(EventKind::ImprecisePlace) {
        verdict.evidence.push(format!("{}: the access may be on an earlier line, or in a caller", warning.message));
        verdict = verdict.next("run it again after `set amdgpu precise-memory on`, which stops at the very access");
    }
    if fault.is_none() {
        verdict = verdict.next("give wavetrap the output of `sudo dmesg` too, which has the address");
    }
    Some(verdict)
}

/// A log reports a fault, and any waves can only be seen to wait.
pub(super) fn reported(case: &Case) -> Option<Verdict> {
    let fault = own_fault(case)?;
    let victims = [State::Exception, State::WaitingOnMemory].into_iter().find_map(|state| case.waves_in(state));
    let mut message = format!("page fault: {}", access(fault));
    message.extend(fault.client.iter().map(|client| format!(" by {client}")));
    let mut verdict = explain(case, Verdict::new(Cause::MemoryFault, message), Some(fault), victims.as_ref(), None);
    let waiting = |waves: &Waves| format!("; {} {} {}", waves.with_verb("is", "are"), waves.state, waves.whereabouts());
    verdict.message.extend(victims.iter().map(waiting));
    Some(verdict)
}

/// A log reaches back to boot, so its fault need not be what holds waves that are proven to loop.
pub(super) fn beside_a_loop(case: &Case, progress: Option<&Progress>) -> Option<Verdict> {
    let fault = own_fault(case)
        .filter(|_| case.waves_in(State::WaitingOnMemory).or(case.waves_in(State::Exception)).is_none())?;
    let verdict = hangs::endless_loop(case, progress).filter(|verdict| verdict.certain)?;
    Some(verdict.because([format!(
        "a page fault was logged too ({}); a load that faults gives zero, which can keep a loop from ending",
        access(fault)
    )]))
}

/// The first fault in an address space that has waves, or the first of all if there are none.
fn own_fault<'a>(case: &Case<'a>) -> Option<&'a Fault> {
    let mut vmids: Vec<Option<u8>> = Vec::new();
    for (wave, _) in case.real_waves() {
        if !vmids.contains(&wave.vmid) {
            vmids.push(wave.vmid);
        }
    }
    let own = || {
        case.snapshot
            .faults
            .iter()
            .filter(|fault| !fault.from_recovery)
            .filter(|fault| vmids.is_empty() || vmids.iter().any(|&vmid| may_match(vmid, fault.vmid)))
    };
    own().find(|fault| fault.address.is_some()).or(own().next())
}

/// Adds to the message and the evidence which pointer the address came from. Says whether that is a null pointer.
fn blame(
    case: &Case,
    verdict: &mut Verdict,
    wave: Option<&Wave>,
    address: Option<Address>,
    base: Option<Address>,
) -> bool {
    let bearing = address.and_then(|address| pointers::bearing(case, wave, address, base));
    let (near, far) = (bearing.as_ref().filter(|it| it.is_near), bearing.as_ref().filter(|it| !it.is_near));
    let null = pointers::null_pointer(case, wave, address);
    verdict.message.extend(near.map(|near| format!(", {}", near.text)));
    if wave.is_none() && null.is_none() {
        verdict.message.extend(pointers::kernel_clause(case, near.and_then(|near| near.dispatch)));
    }
    verdict.message.extend(null.iter().map(|null| format!("; {null}")));
    verdict.evidence.extend(far.map(|far| format!("the address is near no argument: it lies {}", far.text)));
    if address.is_some_and(|address| address.0 < NULL_REGION) {
        verdict.evidence.push("an address so low is usually a null pointer plus an offset".into());
    }
    null.is_some()
}

fn describe_stray(case: &Case, Stray { wave, lane, line, .. }: &Stray) -> String {
    let place = line.source.as_ref().map(|(file, line)| format!(" at {}:{line}", file_name(file))).unwrap_or_default();
    let when = if Some(line.address) == case.snapshot.waves[*wave].pc { "at" } else { "before" };
    format!(
        "by the registers of wave #{wave}, lane {lane} makes this access in `{}`{place}, {when} the PC; \
         the core has no memory there",
        line.display_text()
    )
}

fn explain(
    case: &Case,
    mut verdict: Verdict,
    fault: Option<&Fault>,
    waves: Option<&Waves>,
    stray: Option<&Stray>,
) -> Verdict {
    let client = fault.and_then(|fault| fault.client.as_deref());
    let role = client.and_then(role);
    verdict.evidence.extend(client.zip(role).map(|(client, (role, _))| format!("{client} {role}")));
    let address = fault.and_then(|fault| fault.address).map(Address::low_48_bits);
    let index = stray.map(|stray| stray.wave).or(waves.map(|waves| faulting_example(case, waves)));
    let wave = index.map(|index| &case.snapshot.waves[index]);
    let is_by_shader = role.is_none_or(|(_, is_for_a_wave)| is_for_a_wave);
    let is_null = is_by_shader && blame(case, &mut verdict, wave, address, stray.and_then(|stray| stray.base));
    if !is_by_shader {
        verdict.message += "; no shader made this access";
    }
    verdict.culprit = stray.map(|stray| (stray.wave, stray.lane as u8));
    verdict.evidence.extend(stray.map(|stray| describe_stray(case, stray)));
    if let Some(waves) = waves {
        let is_shared = fault
            .and_then(|fault| fault.vmid)
            .filter(|&vmid| case.snapshot.waves[waves.largest.example].vmid == Some(vmid));
        verdict.evidence.extend(is_shared.map(|vmid| format!("the fault and the waves are both in VMID {vmid}")));
        let suspect = suspect(case, waves, client).filter(|_| stray.is_none());
        verdict.evidence.extend(suspect.iter().map(|(text, is_at_pc)| match is_at_pc {
            true => format!("the instruction at the PC is `{text}`"),
            false => format!("a wave runs on past a faulting access; the last before the PC is `{text}`"),
        }));
        verdict.evidence.extend(
            address
                .filter(|_| stray.is_none())
                .and_then(|page| holder(case, waves, page, suspect.map(|(text, _)| text).as_deref())),
        );
        verdict.next_steps.extend(case.source_step(waves));
        verdict = verdict.about(waves);
    }
    verdict.evidence.extend(
        case.event(EventKind::RingTimeout)
            .map(|event| format!("a fault stalls its job, which explains: {}", describe_event(event))),
    );
    let is_compute = fault.is_none_or(is_of_rocm);
    match (role, waves) {
        (Some((_, false)), _) if is_compute => verdict
            .next(
                "suspect the firmware and the driver, which manage a ROCm process's queues: try other versions of \
                 linux-firmware, the kernel's amdgpu and ROCm, and report the versions in amdgpu_firmware_info",
            )
            .next(
                "in the program, look for a stream, an event or a copy's buffer that is destroyed while work that uses \
                 it is queued; AMD_LOG_LEVEL=3 shows the last calls",
            ),
        (Some((_, false)), _) => verdict
            .next("look for a buffer that was freed or never bound, with the API's validation layers")
            .next("if they find nothing, try other versions of the user-space driver, linux-firmware and the kernel"),
        _ if is_null => verdict.next(
            "find where that pointer comes from: an allocation that failed, or an object that was never made on the \
             device or mapped to it",
        ),
        (_, None) if case.snapshot.dispatches.len() > 1 => verdict
            .next("run it again with AMD_SERIALIZE_KERNEL=3 too, so that the last kernel in the log is the one that faults")
            .next(WITHOUT_A_GPU),
        (None, None) if fault.is_some_and(|fault| fault.hub.as_deref() == Some("mmhub")) => verdict.next(
            "no shader made this access, as mmhub serves the video, display and copy engines and firmware: \
            report it to the driver's tracker, with all of `sudo dmesg`",
        ),
        (_, Some(_)) => verdict.next(
            "check the index, and that the buffer is still allocated; \
            `wavetrap run -- PROGRAM` names the buffer and the line, with no GPU",
        ),
        (_, None) if is_compute => verdict
            .next(CAPTURE_WITH_AGENT)
            .next(WITHOUT_A_GPU),
        (_, None) => verdict
            .next(
                "look for a buffer or descriptor that was freed, or is indexed past \
            its end; RADV_DEBUG=hang logs every buffer's range",
            )
            .next(CAPTURE_WAVES),
    }
}

/// ROCm shares addresses with its process, and has the upper VMIDs on most chips. Chips of several dies run nothing else.
fn is_of_rocm(fault: &Fault) -> bool {
    // Linux maps memory from 0x7f down, or under `ulimit -s unlimited` at 0x14 or 0x2a. The heap is at 0x55.
    let is_in_a_process = |address: Address| {
        matches!(address.low_48_bits().0 >> 40, 0x14 | 0x15 | 0x2a | 0x2b | 0x55 | 0x56 | 0x70..=0x7f)
    };
    fault.address.is_some_and(is_in_a_process)
        || fault.node.is_some()
        || !fault.dies.is_empty()
        || fault.vmid.is_none_or(|vmid| vmid >= 8)
}

/// A group can have waves that have faulted beside others that have only come to the same place.
fn faulting_example(case: &Case, waves: &Waves) -> usize {
    let in_state = waves.largest.waves.iter().copied().filter(|&wave| case.states[wave] == waves.state);
    in_state.min_by_key(|&wave| case.snapshot.waves[wave].pointers.is_empty()).unwrap_or(waves.largest.example)
}

/// The last access to memory through `client` at or before the PC, and whether it is at the PC.
fn suspect(case: &Case, waves: &Waves, client: Option<&str>) -> Option<(String, bool)> {
    let wants_scalar = match client {
        None => None,
        Some("SQC (data)") => Some(true),
        Some(client) if client.starts_with("TC") => Some(false),
        Some(_) => return None,
    };
    let is_suspect = |listed: Listed| match listed.op {
        Op::Memory(memory) => memory.space != Space::Lds && wants_scalar.is_none_or(|it| it == memory.is_scalar()),
        _ => listed.encoding == Encoding::Image && wants_scalar != Some(true),
    };
    let wave = &case.snapshot.waves[waves.largest.example];
    let lines = case.code.around(wave, Reach { before: 24, after: 0 });
    let line = lines.into_iter().rfind(|line| line.listed().is_some_and(is_suspect))?;
    Some((line.text?, Some(line.address) == wave.pc))
}

/// Looks for the faulting page in pairs of VGPRs, and first in those that the suspect names.
fn holder(case: &Case, waves: &Waves, page: Address, suspect: Option<&str>) -> Option<String> {
    const MOST_WAVES: usize = 256;
    let search = |index: usize, wave: &Wave| {
        let vgprs = &wave.gprs.as_ref()?.vgprs;
        let in_pair = |first: usize| {
            wave.exec?.lanes().find_map(|lane| {
                let address = Address::from_halves(vgprs.lane(first + 1, lane)?, vgprs.lane(first, lane)?);
                (address.0 >> 12 == page.0 >> 12).then(|| (format!("v[{first}:{}]", first + 1), lane, address))
            })
        };
        let pairs = (0..vgprs.len()).filter_map(in_pair);
        let (pair, lane, address) = pairs.min_by_key(|(pair, ..)| !suspect.is_some_and(|text| text.contains(pair)))?;
        Some(format!("{pair} of wave #{index}, lane {lane}, holds {address}, which is on the faulting page"))
    };
    // Any pair of small numbers is on page 0.
    let candidates = waves.largest.waves.iter().take(MOST_WAVES).filter(|_| page.0 >= 1 << 20);
    candidates.into_iter().find_map(|&index| search(index, &case.snapshot.waves[index]))
}
