//! amdgpu's devcoredump. It has no waves: it gives the chip, the ring that timed out, the last page fault, and where
//! the command processor stood. From Linux 7 it also has the job's address space and indirect buffers.

use std::collections::HashMap;

use wavetrap_model::{Address, Event, EventKind, Family, Fault, JobBuffer, Queue, RingJob, Word};

use super::Reader;
use crate::collector::Collector;
use crate::fault_status;
use crate::scan::{after, between, hex_after, leading_decimal, leading_hex};

#[derive(Default)]
pub struct Devcoredump {
    is_open: bool,
    process: (Option<String>, Option<u32>),
    timed_out: Option<String>,
    fault: Option<Fault>,
    status: Option<u32>,
    /// The first value of each register that places an indirect buffer. Later ones belong to other queues.
    registers: HashMap<String, u32>,
    rings: Vec<Queue>,
    vmid: Option<u8>,
    job: RingJob,
}

/// A job may have a few hundred.
const MOST_JOB_BUFFERS: usize = 4096;

const OPENINGS: [&str; 6] = [
    "**** AMDGPU Device Coredump",
    "Ring timed out details",
    "IP Type: ",
    "[gfxhub] Page fault observed",
    "[mmhub] Page fault observed",
    "Faulty page starting at address",
];

/// Lines that are the format's and say nothing of a hang.
#[rustfmt::skip]
const OTHER_STARTS: [&str; 25] = [
    "****", "version:", "kernel:", "module:", "time:", "SOC ", "real vram", "visible vram", "gtt size", "GDS Config",
    "gds: ", "HW IP Version", "HWIP: ", "IP Firmwares", "VBIOS Info", "vbios ", "IP Dump", "IP: ", "Ring timed",
    "Ring buffer", "Ring size", "Ring contents", "Offset", "num_", "VRAM lost",
];

impl Reader for Devcoredump {
    fn name(&self) -> &'static str {
        "devcoredump"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if line.starts_with(OPENINGS[0]) {
            self.finish(out);
        }
        self.is_open |= OPENINGS.iter().any(|opening| line.starts_with(opening));
        self.is_open.then_some(())?;
        if self.status.is_some() {
            self.close_fault(out);
        }
        let (name, value) =
            line.split_once([' ', '\t']).map_or((line, ""), |(name, value)| (name, value.trim_ascii_start()));
        if let Some(value) =
            value.strip_prefix("0x").filter(|_| ["0x", "mm", "reg"].iter().any(|start| name.starts_with(start)))
        {
            let name = name.trim_start_matches("mm").trim_start_matches("reg");
            if name.starts_with("CP_IB") && name.contains("_BASE_") && name.len() < 20 {
                self.registers.entry(name.into()).or_insert(crate::scan::word(value.as_bytes())?);
            }
            return Some(());
        }
        if let Some(buffer) = job_buffer(line).filter(|_| self.job.buffers.len() < MOST_JOB_BUFFERS) {
            self.job.buffers.push(buffer);
            return Some(());
        } else if !self.job.buffers.is_empty() && line.starts_with("0x") && value.is_empty() {
            return Some(());
        }
        self.take_field(line, out).or_else(|| {
            let is_known = OTHER_STARTS.iter().any(|start| line.starts_with(start))
                || line.contains("fw version")
                || line.contains(", pipe ")
                || line.starts_with("Instance");
            is_known.then_some(())
        })
    }

    fn finish(&mut self, out: &mut Collector) {
        // The status is not padded. On the last line, one too short to hold a VMID may have been cut.
        self.status = self.status.filter(|&status| status == 0 || status >> 20 != 0);
        self.close_fault(out);
        let Devcoredump { process: (process, pid), timed_out, registers, mut rings, vmid, job, .. } =
            std::mem::take(self);
        if let Some(ring) = timed_out {
            let half = |level, half| registers.get(&format!("CP_IB{level}_BASE_{half}")).copied();
            let buffers =
                (1..=2).filter_map(|level| Some(Address::from_halves(half(level, "HI")?, half(level, "LO")?)));
            // These registers are the graphics pipe's.
            let buffers: Vec<Address> = buffers.filter(|buffer| buffer.0 != 0 && ring.starts_with("gfx")).collect();
            let job = Some(job).filter(|job| *job != RingJob::default());
            let stalled = Queue { name: ring.clone(), vmid, indirect_buffers: buffers, job, ..Queue::default() };
            match rings.iter_mut().find(|queue| queue.name == ring) {
                Some(queue) => {
                    *queue = Queue { read_pointer: queue.read_pointer, write_pointer: queue.write_pointer, ..stalled }
                }
                None if stalled.indirect_buffers.is_empty() && stalled.job.is_none() => {}
                None => rings.push(stalled),
            }
            let message = format!("ring {ring} timeout");
            out.event(Event {
                kind: EventKind::RingTimeout,
                message,
                ring: Some(ring),
                process,
                pid,
                ..Event::default()
            });
        }
        out.snapshot.queues.append(&mut rings);
    }
}

/// `NAME PID: 12`, or from Linux 7 `NAME TGID: 12 thread: NAME PID: 13`, where the last number is the thread's.
fn process(text: &str) -> (Option<String>, Option<u32>) {
    let named = text.split_once(" TGID:").or(text.split_once(" PID:"));
    let (name, rest) = named.unwrap_or((text, ""));
    (Some(name.trim().into()), leading_decimal(rest.trim_start()).map(|(pid, _)| pid))
}

/// `IB #0 0x800100200000 4 dw`
fn job_buffer(line: &str) -> Option<JobBuffer> {
    let mut words = line.strip_prefix("IB #")?.strip_suffix("dw")?.split_ascii_whitespace().skip(1);
    Some(JobBuffer { address: Address(leading_hex(words.next()?)?.0), words: words.next()?.parse().ok()? })
}

impl Devcoredump {
    fn close_fault(&mut self, out: &mut Collector) {
        let status = self.status.take();
        let Some(mut fault) = self.fault.take() else { return };
        if fault.address.is_some_and(|address| address.0 != 0) || status.is_some_and(|status| status != 0) {
            let is_old =
                out.snapshot.family.is_some_and(|family| matches!(family, Family::Gfx6 | Family::Gfx7 | Family::Gfx8));
            fault_status::apply(&mut fault, status.unwrap_or(0), is_old);
            out.fault(fault);
            out.note("devcoredump gives the last fault since the driver loaded, which may be older than the time-out");
        } else if status.is_some() {
            out.note(
                "devcoredump always prints \"Page fault observed\". Here its status is 0: no fault was recorded, and \
                 address 0 is no null pointer",
            );
        }
    }

    fn take_field(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if line.ends_with("] Page fault observed") {
            self.fault = Some(Fault { hub: between(line, "[", "]").map(String::from), ..Fault::default() });
            return Some(());
        }
        let (key, value) = line.split_once(':').map(|(key, value)| (key, value.trim()))?;
        match key {
            "process_name" => self.process = process(value),
            "pasid" => self.job.pasid = Some(value.parse().ok()?),
            "vmid" => self.vmid = Some(value.parse().ok()?),
            "SOC Device id" => out.snapshot.device.pci_device_id = Some(Word(value.parse().ok()?)),
            "HWIP" => {
                let numbers = after(value.strip_prefix("GC[")?, ": v")?.split('.').map(|number| number.parse().ok());
                let [major, minor, revision, ..] = numbers.collect::<Option<Vec<u32>>>()?[..] else { return None };
                out.snapshot.device.gc_version = Some([major, minor, revision]);
                out.snapshot.family = Family::from_gc_version(major, minor, revision);
            }
            "IP" => {
                let (major, rest) = leading_decimal(value.strip_prefix("gfx_v")?)?;
                out.family_hint = Family::from_gc_version(
                    major,
                    if major == 10 {
                        3
                    } else if rest == "_4_3" {
                        4
                    } else {
                        0
                    },
                    3,
                );
            }
            "IP Type" => self.timed_out = Some(after(value, "Ring Name").filter(|name| !name.is_empty())?.into()),
            "Faulty page starting at address" if value.len() == 18 => {
                self.fault.get_or_insert_default().address = Some(Address(leading_hex(value)?.0));
            }
            "Protection fault status register" => self.status = Some(leading_hex(value)?.0 as u32),
            "ring name" => self.rings.push(Queue { name: value.into(), ..Queue::default() }),
            "Rptr" => {
                let ring = self.rings.last_mut()?;
                let mask = hex_after(value, "RB mask")?;
                ring.read_pointer = Some(leading_hex(value)?.0 & mask);
                ring.write_pointer = Some(hex_after(value, "Wptr")? & mask);
            }
            _ => return None,
        }
        Some(())
    }
}
