//! amdgpu's lines in dmesg, the journal or syslog, on Linux and FreeBSD.
//!
//! Lines are found by a phrase, wherever it stands. A page fault takes several lines, and those of two faults can
//! interleave, so the last few faults stay open.

use std::collections::VecDeque;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use wavetrap_model::{Access, Address, Event, EventKind, Fault, may_match};

use super::Reader;
use crate::collector::Collector;
use crate::fault_status;
use crate::scan::{after, between, decimal_after, hex_after, leading_decimal, leading_hex};

#[derive(Clone, Copy)]
enum Meaning {
    FaultStart,
    FaultAddress,
    FaultPageNumber,
    FaultStatus,
    FaultSummary,
    FaultClient,
    FaultDie,
    Timeout,
    /// The radeon driver's time-out, on gfx6 and gfx7.
    Lockup,
    WaveError,
    Logged(EventKind),
    Process,
    /// The driver's, and of no use here.
    Chatter,
}

/// If a line has several, the first in this list counts.
const PHRASES: &[(&str, Meaning)] = {
    use EventKind::*;
    use Meaning::*;
    &[
        ("page fault (src_id", FaultStart),
        ("GPU fault detected: ", FaultStart),
        ("in page starting at address", FaultAddress),
        ("at page 0x", FaultAddress),
        ("at address 0x", FaultAddress),
        ("VM_CONTEXT1_PROTECTION_FAULT_ADDR", FaultPageNumber),
        ("_PROTECTION_FAULT_STATUS", FaultStatus),
        ("VM fault (0x", FaultSummary),
        ("Faulty UTCL2 client ID", FaultClient),
        ("fault from die", FaultDie),
        ("GPU lockup (current fence id", Lockup),
        ("sq_intr: error", WaveError),
        ("Illegal register access in command stream", Logged(BadCommand)),
        ("Illegal instruction in command stream", Logged(BadCommand)),
        ("Illegal opcode in command stream", Logged(BadCommand)),
        ("Illegal instruction in SDMA command stream", Logged(BadCommand)),
        ("command in non-privilege command buffer", Logged(BadCommand)),
        ("MES failed to respon", Logged(FirmwareHang)),
        ("MES(0) failed to respon", Logged(FirmwareHang)),
        ("MES(1) failed to respon", Logged(FirmwareHang)),
        ("MES might be in unrecoverable state", Logged(FirmwareHang)),
        ("MES ring buffer is full", Logged(FirmwareHang)),
        ("SMU: I'm not done with your previous command", Logged(FirmwareHang)),
        ("qcm fence wait loop timeout expired", Logged(Hang)),
        ("Queue preemption failed", Logged(Hang)),
        ("Queue preemption time out", Logged(Hang)),
        ("cp queue preemption time out", Logged(Hang)),
        ("unsuccessful queues preemption", Logged(Hang)),
        ("uncorrectable hardware error(", Logged(HardwareError)),
        (" timeout", Timeout),
        (" test failed (-110)", Logged(Hang)),
        ("VRAM is lost", Logged(VramLost)),
        ("GPU Recovery Failed", Logged(ResetFailed)),
        ("ASIC reset failed", Logged(ResetFailed)),
        ("device lost from bus", Logged(HardwareError)),
        (" reset fail", Logged(ResetFailed)),
        ("GPU reset begin", Logged(Reset)),
        ("GPU reset(", Logged(Reset)),
        ("GPU reset succeeded", Logged(Reset)),
        (" reset succeeded", Logged(Reset)),
        ("MODE1 reset", Logged(Reset)),
        ("MODE2 reset", Logged(Reset)),
        ("BACO reset", Logged(Reset)),
        ("/devcoredump/data", Logged(CoreDump)),
        (" thread ", Process),
        ("MORE_FAULTS:", Chatter),
        ("WALKER_ERROR:", Chatter),
        ("PERMISSION_FAULTS:", Chatter),
        ("MAPPING_ERROR:", Chatter),
        ("CLIENT_ID: (", FaultClient),
        ("RW: ", Chatter),
        ("amdgpu 0000:", Chatter),
        ("amdgpu: ", Chatter),
        ("[amdgpu]", Chatter),
        ("[drm]", Chatter),
    ]
};

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::new(PHRASES.iter().map(|(phrase, _)| phrase)).expect("the phrases are few and short")
});

#[derive(Default)]
pub struct KernelLog {
    faults: VecDeque<Fault>,
    /// The time-out that the next line naming a process is about.
    timeout: Option<usize>,
    /// Mesa prints a fault's status in the kernel's words.
    is_mesa: bool,
    is_open: bool,
    /// A time-out or a reset has been logged.
    is_recovering: bool,
}

impl Reader for KernelLog {
    fn name(&self) -> &'static str {
        if self.is_mesa { "Mesa" } else { "kernel log" }
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some(address) = mesa_fault_address(line) {
            self.is_mesa = true;
            self.start(Fault { address: Some(Address(address)), ..Fault::default() }, out);
            return Some(());
        }
        let found = FINDER.find_overlapping_iter(line).min_by_key(|found| found.pattern())?;
        let (phrase, meaning) = PHRASES[found.pattern()];
        let is_drivers = ["amdgpu", "drm", "kfd"].iter().any(|name| line.contains(name));
        // Other drivers and programs use the commoner phrases too.
        let is_whole_timeout =
            phrase == " timeout" && ["signaled seq", "soft recovered"].iter().any(|end| line.contains(end));
        let is_common = phrase.starts_with([' ', '[']) && !is_whole_timeout || phrase.starts_with("at ");
        if is_common && !(is_drivers && (self.is_open || line.contains("amdgpu")))
            || phrase == "RW: " && self.faults.is_empty()
        {
            return None;
        }
        self.is_mesa &= !is_drivers;
        self.is_open = true;
        self.take_phrase(meaning, line, &line[found.start()..], out);
        Some(())
    }

    fn finish(&mut self, out: &mut Collector) {
        self.faults.drain(..).for_each(|fault| out.fault(fault));
    }
}

fn mesa_fault_address(line: &str) -> Option<u64> {
    if let Some(address) = line.strip_prefix("Failing VM page: ") {
        return Some(leading_hex(address)?.0);
    }
    let rest = line.contains("GPUVM").then(|| after(line, "GPUVM fault detected at address"))??;
    leading_hex(rest).filter(|(_, rest)| !rest.is_empty()).map(|(address, _)| address)
}

/// The card's PCI address, as in `amdgpu 0000:03:00.0: ...`.
fn device(line: &str) -> Option<&str> {
    between(line, "amdgpu ", ": ").filter(|address| address.len() == 12)
}

/// From `process NAME pid 12` or `Process NAME pid 12`. The name may be empty, or hold spaces.
fn process(line: &str) -> Option<(Option<String>, Option<u32>)> {
    let before_thread = line.rsplit_once(" thread ").map_or(line, |(before, _)| before);
    let (name, pid) = before_thread.rsplit_once("rocess ")?.1.rsplit_once("pid ")?;
    let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
    Some((name, leading_decimal(pid).map(|(pid, _)| pid).filter(|&pid| pid > 0)))
}

impl KernelLog {
    fn start(&mut self, fault: Fault, out: &mut Collector) {
        const MOST_OPEN: usize = 8;
        self.timeout = None;
        self.faults.push_back(fault);
        while self.faults.len() > MOST_OPEN {
            out.fault(self.faults.pop_front().unwrap_or_default());
        }
    }

    /// The latest open faults of the line's card, newest first.
    fn open<'a>(&'a mut self, line: &'a str) -> impl Iterator<Item = &'a mut Fault> {
        self.faults.iter_mut().rev().filter(move |fault| may_match(fault.device.as_deref(), device(line)))
    }

    fn set_address(&mut self, address: u64, line: &str, out: &mut Collector) {
        let address = Some(Address(address));
        // A status follows its address. So a fault that has only a status lost its address to the start of the paste,
        // unless no other is waiting, as when the newest line comes first.
        let waiting = self.open(line).take_while(|fault| fault.address.is_none());
        if let Some(fault) = waiting.max_by_key(|fault| fault.status.is_none()) {
            fault.address = address;
            return;
        }
        self.start(Fault { address, device: device(line).map(String::from), ..Fault::default() }, out);
    }

    fn time_out(&mut self, ring: &str, outcome: &str, outstanding: Option<u64>, out: &mut Collector) {
        let kind = EventKind::RingTimeout;
        let message = format!("ring {ring} timeout{outcome}");
        self.timeout =
            Some(out.event(Event { kind, message, ring: Some(ring.into()), outstanding, ..Event::default() }));
        self.is_recovering = true;
    }

    /// `rest` starts at the phrase. Gives `None` for a line that is cut, or that no open fault needs.
    fn take_phrase(&mut self, meaning: Meaning, line: &str, rest: &str, out: &mut Collector) -> Option<()> {
        // The kernel pads these numbers, so a short one was cut.
        let padded = |digits: usize| {
            leading_hex(&rest[rest.find("0x")?..])
                .filter(|(_, tail)| !tail.is_empty() || rest.len() - rest.find("0x").unwrap_or(0) >= 2 + digits)
                .map(|(value, _)| value)
        };
        match meaning {
            Meaning::FaultStart => {
                let (process, pid) = process(line).unwrap_or_default();
                let vmid = after(rest, "vmid")
                    .or(after(rest, "vm_id"))
                    .and_then(leading_decimal)
                    .filter(|(_, tail)| !tail.is_empty());
                let fault = Fault {
                    vmid: vmid.map(|(vmid, _)| vmid),
                    pasid: decimal_after(rest, "pasid").or(decimal_after(rest, "pas_id")),
                    hub: ["gfxhub", "mmhub"].into_iter().find(|hub| line.contains(hub)).map(String::from),
                    device: device(line).map(String::from),
                    process,
                    pid,
                    from_recovery: self.is_recovering && matches!(vmid, Some((0, _))),
                    ..Fault::default()
                };
                self.start(fault, out);
            }
            Meaning::FaultAddress if rest.starts_with("at ") && !rest.contains(" from ") => {}
            Meaning::FaultAddress => self.set_address(padded(16)?, line, out),
            Meaning::FaultPageNumber => self.set_address(padded(8)? << 12, line, out),
            Meaning::FaultStatus => {
                // Mesa does not pad, but its VMIDs are never 0.
                let status = padded(if self.is_mesa { 6 } else { 8 }).filter(|&status| status != 0)? as u32;
                let is_old = line.contains("VM_CONTEXT");
                let fits = |fault: &&mut Fault| {
                    fault.status.is_none() && (is_old || may_match(fault.vmid, Some(fault_status::vmid(status))))
                };
                if !self.open(line).take(2).any(|fault| fault.status.is_none()) {
                    self.start(Fault { device: device(line).map(String::from), ..Fault::default() }, out);
                }
                let fault = self.open(line).take(2).find(fits)?;
                fault_status::apply(fault, status, is_old);
                if line.contains("MMVM_") {
                    fault.hub = Some("mmhub".into());
                }
            }
            Meaning::FaultSummary => {
                let page: u64 =
                    after(rest, "at page").and_then(leading_decimal).filter(|(_, tail)| !tail.is_empty())?.0;
                if self.open(line).next().is_none_or(|fault| fault.address != Some(Address(page << 12))) {
                    self.set_address(page << 12, line, out);
                }
                let fault = self.open(line).next()?;
                fault.vmid = decimal_after(rest, "vmid");
                fault.pasid = decimal_after(rest, "pasid");
                fault.access = Some(if rest.contains("write from") { Access::Write } else { Access::Read });
                // gfx6 has no quotes round the name.
                let client = between(rest, "'", "'").or(between(rest, " from ", " ("));
                fault.client = client.filter(|name| !name.is_empty()).map(String::from);
            }
            Meaning::FaultClient => {
                let (name, id) = rest.split_once(':')?.1.trim().rsplit_once(' ')?;
                let name = name.strip_prefix('(').and_then(|name| name.strip_suffix(')')).unwrap_or(name);
                let id = hex_after(id, "0x")? as u32;
                // After a status of zero the kernel names client 0, which means nothing.
                // People who shorten a log often keep this line and drop the status.
                let fits = |fault: &&mut Fault| fault.client_id.map_or(id != 0, |own| own == id);
                let fault = self.open(line).take(2).min_by_key(|fault| fault.client_id != Some(id)).filter(fits)?;
                fault.client = Some(name.into());
                fault.client_id = Some(id);
            }
            Meaning::FaultDie => self.open(line).next()?.dies = vec![after(rest, "die")?.into()],
            Meaning::Timeout => {
                let (before, ring) = line[..line.len() - rest.len()].rsplit_once(' ')?;
                (before.ends_with("ring") && (rest == " timeout" || rest.starts_with(" timeout,"))).then_some(())?;
                let sequence = |key| decimal_after::<u64>(rest, key);
                let outstanding = sequence("emitted seq")
                    .zip(sequence("signaled seq"))
                    .and_then(|(sent, done)| sent.checked_sub(done));
                self.time_out(ring, if rest.contains("soft") { ", but soft recovered" } else { "" }, outstanding, out);
            }
            Meaning::Lockup => {
                // radeon numbers its rings.
                const RINGS: [&str; 8] = ["gfx", "comp1", "comp2", "dma", "dma1", "uvd", "vce1", "vce2"];
                let ring = RINGS.get(decimal_after::<usize>(rest, "on ring")?)?;
                let outstanding = hex_after(rest, "last fence id")?.checked_sub(hex_after(rest, "current fence id")?);
                self.time_out(ring, "", outstanding, out);
            }
            Meaning::Process => {
                let named = process(line)?;
                if let Some(event) = self.timeout.take().map(|index| &mut out.snapshot.events[index]) {
                    (event.process, event.pid) = named;
                } else {
                    let fault =
                        self.open(line).take_while(|fault| fault.pid.is_none() && fault.address.is_none()).last()?;
                    (fault.process, fault.pid) = named;
                }
            }
            Meaning::WaveError => {
                let (kind, what) = match decimal_after(rest, "type")? {
                    1 => (EventKind::IllegalInstruction, "an illegal instruction"),
                    2 => (EventKind::MemoryViolation, "a memory violation"),
                    _ => (EventKind::Other, "an uncorrectable memory error"),
                };
                out.simple_event(kind, &format!("a wave reported {what} (sq_intr)"));
            }
            Meaning::Logged(kind) => {
                let start = line[..line.len() - rest.len()].rfind([':', ']', '*']).map_or(0, |at| at + 1);
                let is_mid_sentence = rest.starts_with([' ', '/']) || rest.starts_with("command in");
                let message = if is_mid_sentence { &line[start..] } else { rest };
                self.is_recovering |= kind == EventKind::Reset;
                let has_failed = kind == EventKind::Reset && message.contains("fail");
                out.simple_event(if has_failed { EventKind::ResetFailed } else { kind }, message);
            }
            Meaning::Chatter => {}
        }
        Some(())
    }
}
