//! `--against`: runs one launch with two builds of its kernel, and finds the store behind the first difference.
//!
//! All of these runs have one thread and one seed, so that a build always gives the same result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_isa::WaveSize;
use wavetrap_isa::op::Action;
use wavetrap_machine::{Access, Allocation, At, Flow, Interest, Observer, lanes_of};
use wavetrap_model::{Address, Finding, FindingKind, LaneMask};
use wavetrap_system::{Check, Console, Device, Job, Options, Outcome, PIECE_BYTES, content_of};

use crate::code_file::CodeFile;
use crate::error::Error;
use crate::launch::name_of;
use crate::rehearsal::{self, Lesson, OnlyProgress};
use crate::subject::Subject;

/// Further buffers that differ are only counted.
const MOST_FINDINGS: usize = 4;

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

struct Run {
    /// `None` if the kernel did not finish.
    buffers: Option<Vec<Content>>,
    /// One for each difference that was watched.
    findings: Vec<Finding>,
}

/// Runs the reference, then our build, and then our build again to see the stores to the bytes that differ.
pub fn compare(
    subject: &Subject,
    options: &Options,
    reference: &CodeFile,
    console: &mut dyn Console,
) -> Result<Lesson, Error> {
    let options = Options { checks: options.checks.only(Check::Bounds), ..options.clone() };
    let name = &reference.name;
    let mut run = |build: Option<&CodeFile>, watched: &[Difference]| -> Result<Run, Error> {
        let device = rehearsal::new_device(&options, options.seed.unwrap_or(0));
        device.printer.set_muted(true);
        let dispatch = subject.prepare_build(&device, build)?.dispatch;
        let buffers = rehearsal::buffers(&device);
        let kernel = dispatch.kernel.info().demangled_name();
        let describe = |difference: &Difference| difference.describe(&buffers[difference.buffer], name, kernel);
        let findings = Arc::new(Mutex::new(watched.iter().map(describe).collect()));
        let wave_size = dispatch.kernel.descriptor().wave_size;
        let stores =
            (!watched.is_empty()).then(|| LastStores { device: device.clone(), wave_size, findings: findings.clone() });
        let observers = move |_| stores.iter().map(|stores| Box::new(stores.clone()) as _).collect();
        let outcome = Job::new(&device, dispatch, observers)?.run(&mut OnlyProgress(console))?;
        let content = |buffer: &Arc<Allocation>| content_of(buffer).map(|piece| (piece.offset, piece.bytes)).collect();
        let buffers = (outcome == Outcome::Completed).then(|| buffers.iter().map(content).collect());
        Ok(Run { buffers, findings: std::mem::take(&mut *findings.lock()) })
    };
    let unusable = |problem: &str| Err(Error::Refused(format!("nothing can be compared with {name}: {problem}")));
    let Some(expected) = run(Some(reference), &[])?.buffers else {
        return unusable("its kernel did not finish; launch it alone to see why");
    };
    if expected.is_empty() {
        return unusable("the launch has no buffers");
    }
    let Some(results) = run(None, &[])?.buffers else {
        let note = format!("nothing was compared with {name}, since the kernel did not finish");
        return Ok(Lesson { note, findings: Vec::new() });
    };
    let pairs = results.iter().zip(&expected).enumerate();
    let mut differences: Vec<_> =
        pairs.filter_map(|(buffer, (own, other))| Difference::of(buffer, own, other)).collect();
    let note = format!("compared with {name}: {} of {} buffers differ", differences.len(), expected.len());
    differences.truncate(MOST_FINDINGS);
    let findings = if differences.is_empty() { Vec::new() } else { run(None, &differences)?.findings };
    Ok(Lesson { note, findings })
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
        let [own_f32, other_f32] = [own, other].map(f32::from_bits);
        let [own_f64, other_f64] = words.map(f64::from_bits);
        Finding {
            kind: FindingKind::Mismatch,
            message: format!(
                "{} differs from the result of {reference} in {bytes} of {} bytes, from byte {first} on",
                name_of(buffer),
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
struct LastStores {
    device: Arc<Device>,
    wave_size: WaveSize,
    findings: Arc<Mutex<Vec<Finding>>>,
}

impl Observer for LastStores {
    fn interest(&self) -> Interest {
        Interest { accesses: true, ..Interest::default() }
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        if access.action == Action::Load || access.allocation.is_none() {
            return Flow::Continue;
        }
        for finding in self.findings.lock().iter_mut() {
            let Address(address) = finding.address.unwrap_or_default();
            let hits = |&lane: &usize| address.wrapping_sub(access.address(lane)) < access.bytes.into();
            let Some(lane) = lanes_of(access.lanes).filter(hits).last() else { continue };
            finding.location = self.device.system.findings.locator.location(at.site.pc, &at.wave.calls, self.wave_size);
            finding.workgroup = Some(at.group.id);
            finding.wave = Some(at.wave.id.index);
            finding.lanes = Some(LaneMask(1 << lane));
            finding.notes[0] = "this is the last store to that byte".into();
        }
        Flow::Continue
    }
}
