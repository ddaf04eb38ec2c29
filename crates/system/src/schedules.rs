//! Runs one launch under several schedules, to find one that fails or changes the result.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use wavetrap_checks::Cause;
use wavetrap_model::{Finding, FindingKind, Location, Snapshot};

use crate::launch::Prepared;
use crate::{Console, Device, Options, Outcome, Progress};

/// The seed to run in earnest, and what the others showed.
pub struct Choice {
    pub seed: u64,
    note: String,
    /// Set if the seed gives other results than the first one, and no check says why.
    finding: Option<Finding>,
}

impl Choice {
    /// Adds it to the report of the device that runs the seed.
    pub fn tell(self, device: &Device) {
        device.note(self.note);
        if let Some(finding) = self.finding {
            device.findings.record_alone(Cause { kind: finding.kind, pc: 0, detail: 0 }, || finding);
        }
    }
}

/// Passes on progress, and no stops.
pub(crate) struct Rehearsal<'a>(pub &'a mut dyn Console);

impl Console for Rehearsal<'_> {
    fn stopped(&mut self, _: &Snapshot) {}

    fn progress(&mut self, progress: Progress) -> bool {
        self.0.progress(progress)
    }
}

/// Tries `count` seeds from that of `options` on, each on a fresh device, and stops at the first that stands out.
pub fn explore<E: From<crate::Error>>(
    options: &Options,
    count: u64,
    console: &mut dyn Console,
    prepare: impl Fn(&Arc<Device>) -> Result<Prepared, E>,
) -> Result<Choice, E> {
    let (first, mut expected) = (options.seed.unwrap_or(0), None);
    for (tried, seed) in (0..count).map(|index| (index + 1, first.wrapping_add(index))) {
        let device = Device::new(Options { seed: Some(seed), ..options.for_rehearsal() });
        let prepared = prepare(&device)?;
        let kernel = prepared.dispatch.kernel.info().demangled_name().to_owned();
        let choice = |what: &str, finding| Choice {
            seed,
            note: format!("schedule {tried} of {count} {what}; `--seed {seed}` repeats it"),
            finding,
        };
        match prepared.run(&device, &mut Rehearsal(console))?.0 {
            Outcome::Interrupted => return Ok(choice("was interrupted", None)),
            Outcome::Completed if device.findings.count() == 0 => {}
            _ => return Ok(choice("fails", None)),
        }
        let digests = digests(&device);
        let changed =
            expected.get_or_insert_with(|| digests.clone()).iter().zip(&digests).find(|(old, new)| old != new);
        if let Some((_, (name, _))) = changed {
            let finding = Finding {
                kind: FindingKind::Race,
                message: format!(
                    "{name} depends on the order of the waves: seeds {first} and {seed} give different results"
                ),
                location: Location { function: Some(kernel.clone()), ..Location::default() },
                kernel: Some(kernel),
                count: 1,
                notes: vec!["atomics on floats, and slots handed out by a counter, do that without being wrong".into()],
                ..Finding::default()
            };
            return Ok(choice("changes the result", Some(finding)));
        }
    }
    let note = format!("{count} schedules, from seed {first} on, had no findings and the same results");
    Ok(Choice { seed: first, note, finding: None })
}

/// Of each buffer, with its name.
fn digests(device: &Device) -> Vec<(String, u64)> {
    let digest = |buffer: Arc<wavetrap_machine::Allocation>| {
        let mut hasher = DefaultHasher::new();
        // SAFETY: the dispatch has ended, and the device is ours alone.
        unsafe { buffer.with_bytes(|bytes| hasher.write(bytes)) };
        (crate::launch::name_of(&buffer), hasher.finish())
    };
    device.buffers().into_iter().map(digest).collect()
}
