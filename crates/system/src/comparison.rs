//! `--against`: runs one launch with two builds of its kernel, and finds the store behind the first difference.
//!
//! All of these runs have one thread and one seed, so that a build always gives the same result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use wavetrap_checks::Cause;
use wavetrap_isa::WaveSize;
use wavetrap_isa::op::Action;
use wavetrap_machine::{Access, Allocation, At, Flow, Interest, Observer, lanes_of};
use wavetrap_model::{Address, Finding, FindingKind, LaneMask};

use crate::capture::{PIECE_BYTES, content_of};
use crate::launch::Prepared;
use crate::schedules::Rehearsal;
use crate::{Check, Console, Device, Error, Job, Options, Outcome};

/// Further buffers that differ are only counted.
const MOST_FINDINGS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Build {
    Own,
    Reference,
}

pub struct Comparison {
    note: String,
    findings: Vec<Finding>,
}

/// A buffer's pieces that are not all zeros, by offset.
type Content = BTreeMap<u64, Vec<u8>>;

struct Difference {
    /// Among the launch's buffers.
    buffer: usize,
    bytes: u64,
    first: u64,
    /// The aligned eight bytes round the first one: ours, and the reference's.
    words: [u64; 2],
}

impl Comparison {
    /// Adds it to the report of the device that runs the launch in earnest.
    pub fn tell(self, device: &Device) {
        device.note(self.note);
        for (detail, finding) in (0..).zip(self.findings) {
            device.findings.record_alone(Cause { kind: finding.kind, pc: 0, detail }, || finding);
        }
    }
}

/// `reference` names the other build, and `prepare` sets the launch up on a fresh device with either.
pub fn compare<E: From<Error>>(
    options: &Options,
    reference: &str,
    console: &mut dyn Console,
    prepare: impl Fn(&Arc<Device>, Build) -> Result<Prepared, E>,
) -> Result<Comparison, E> {
    let (checks, seed) = (options.checks.only(Check::Bounds), options.seed.or(Some(0)));
    let mut run = |build, watched: &[Difference]| -> Result<_, E> {
        let device = Device::new(Options { checks, seed, ..options.for_rehearsal() });
        device.printer.set_muted(true);
        let dispatch = prepare(&device, build)?.dispatch;
        let (buffers, kernel) = (device.buffers(), dispatch.kernel.info().demangled_name().to_owned());
        let describe = |difference: &Difference| difference.describe(&buffers[difference.buffer], reference, &kernel);
        let stores = Stores {
            device: device.clone(),
            wave_size: dispatch.kernel.descriptor().wave_size,
            findings: Arc::new(Mutex::new(watched.iter().map(describe).collect())),
        };
        let (findings, is_watching) = (stores.findings.clone(), !watched.is_empty());
        let observers = move |_| is_watching.then(|| Box::new(stores.clone()) as _).into_iter().collect();
        let outcome = Job::new(&device, dispatch, observers)?.run(&mut Rehearsal(console))?;
        let content = |buffer: &Arc<Allocation>| content_of(buffer).map(|piece| (piece.offset, piece.bytes)).collect();
        let results: Vec<Content> = buffers.iter().map(content).collect();
        let findings = std::mem::take(&mut *findings.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
        Ok(((outcome == Outcome::Completed).then_some(results), findings))
    };
    let unusable = |problem: &str| Error::Shape(format!("nothing can be compared with {reference}: {problem}"));
    let expected = run(Build::Reference, &[])?
        .0
        .ok_or_else(|| unusable("its kernel did not finish; launch it alone to see why"))?;
    if expected.is_empty() {
        return Err(unusable("the launch has no buffers").into());
    }
    let Some(results) = run(Build::Own, &[])?.0 else {
        let note = format!("nothing was compared with {reference}, since the kernel did not finish");
        return Ok(Comparison { note, findings: Vec::new() });
    };
    let pairs = results.iter().zip(&expected).enumerate();
    let mut differences: Vec<_> =
        pairs.filter_map(|(buffer, (own, other))| Difference::of(buffer, own, other)).collect();
    let (all, differing) = (expected.len(), differences.len());
    let note = format!("compared with {reference}: {differing} of {all} buffers differ");
    differences.truncate(MOST_FINDINGS);
    let findings = if differences.is_empty() { Vec::new() } else { run(Build::Own, &differences)?.1 };
    Ok(Comparison { note, findings })
}

impl Difference {
    fn of(buffer: usize, own: &Content, other: &Content) -> Option<Difference> {
        let byte = |content: &Content, at: u64| {
            let within = at % PIECE_BYTES as u64;
            content.get(&(at - within)).and_then(|piece| piece.get(within as usize)).map_or(0, |&byte| byte)
        };
        let pieces: BTreeSet<u64> = own.keys().chain(other.keys()).copied().collect();
        let unequal = pieces.into_iter().filter(|offset| own.get(offset) != other.get(offset));
        let mut offsets = unequal.flat_map(|offset| {
            let [ours, theirs] = [own, other].map(|content| content.get(&offset).map_or(&[][..], Vec::as_slice));
            let differs = move |&at: &usize| ours.get(at).unwrap_or(&0) != theirs.get(at).unwrap_or(&0);
            (0..PIECE_BYTES).filter(differs).map(move |at| offset + at as u64)
        });
        let first = offsets.next()?;
        let word =
            |content| u64::from_le_bytes(std::array::from_fn(|index| byte(content, first / 8 * 8 + index as u64)));
        Some(Difference { buffer, bytes: 1 + offsets.count() as u64, first, words: [own, other].map(word) })
    }

    fn describe(&self, buffer: &Allocation, reference: &str, kernel: &str) -> Finding {
        let Difference { bytes, first, words, .. } = *self;
        // Nothing says what type the buffer has.
        let [own, other] = words.map(|word| (word >> (first / 4 % 2 * 32)) as u32);
        let ([own_f32, other_f32], [own_f64, other_f64]) =
            ([own, other].map(f32::from_bits), words.map(f64::from_bits));
        Finding {
            kind: FindingKind::Mismatch,
            message: format!(
                "{} differs from the result of {reference} in {bytes} of {} bytes, from byte {first} on",
                crate::launch::name_of(buffer),
                buffer.size
            ),
            kernel: Some(kernel.into()),
            address: Some(Address(buffer.address + first)),
            notes: vec![
                "this build stores nothing to that byte".into(),
                format!("as i32, it leaves {} there in place of {}", own as i32, other as i32),
                format!("as f32, {own_f32:?} in place of {other_f32:?}; as f64, {own_f64:?} in place of {other_f64:?}"),
            ],
            ..Finding::default()
        }
    }
}

/// Gives each finding the place of the last store to its address.
#[derive(Clone)]
struct Stores {
    device: Arc<Device>,
    wave_size: WaveSize,
    findings: Arc<Mutex<Vec<Finding>>>,
}

impl Observer for Stores {
    fn interest(&self) -> Interest {
        Interest { accesses: true, ..Interest::default() }
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        if access.action == Action::Load || access.allocation.is_none() {
            return Flow::Continue;
        }
        for finding in self.findings.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).iter_mut() {
            let Address(address) = finding.address.unwrap_or_default();
            let hits = |&lane: &usize| address.wrapping_sub(access.address(lane)) < access.bytes.into();
            let Some(lane) = lanes_of(access.lanes).filter(hits).last() else { continue };
            finding.location = self.device.findings.locator.location(at.site.pc, &at.wave.calls, self.wave_size);
            (finding.workgroup, finding.wave) = (Some(at.group.id), Some(at.wave.id.index));
            finding.lanes = Some(LaneMask(1 << lane));
            finding.notes[0] = "this is the last store to that byte".into();
        }
        Flow::Continue
    }
}
