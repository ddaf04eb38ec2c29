//! `--schedules`: runs one launch under several seeds, to find one that fails or changes the result.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use wavetrap_machine::Allocation;
use wavetrap_model::{Finding, FindingKind, Location};
use wavetrap_system::{Console, Options, Outcome};

use crate::error::Error;
use crate::launch::name_of;
use crate::rehearsal::{self, Lesson, OnlyProgress};
use crate::subject::Subject;

/// Tries `count` seeds from that of `options` on. Gives the first that stands out, or else the first of all.
pub fn explore(
    subject: &Subject,
    options: &Options,
    count: u64,
    console: &mut dyn Console,
) -> Result<(u64, Lesson), Error> {
    let first = options.seed.unwrap_or(0);
    let mut expected = None;
    for index in 0..count {
        let seed = first.wrapping_add(index);
        let choose = |what: &str, findings| {
            let note = format!("schedule {} of {count} {what}; `--seed {seed}` repeats it", index + 1);
            Ok((seed, Lesson { note, findings }))
        };
        let device = rehearsal::new_device(options, seed);
        let prepared = subject.prepare(&device)?;
        match prepared.run(&device, &mut OnlyProgress(console))?.outcome {
            Outcome::Interrupted => return choose("was interrupted", Vec::new()),
            Outcome::Completed if device.system.findings.count() == 0 => {}
            _ => return choose("fails", Vec::new()),
        }
        let buffers = rehearsal::buffers(&device);
        let digests: Vec<u64> = buffers.iter().map(digest).collect();
        let expected = expected.get_or_insert_with(|| digests.clone());
        if let Some(changed) = expected.iter().zip(&digests).position(|(old, new)| old != new) {
            let name = name_of(&buffers[changed]);
            let kernel = prepared.dispatch.kernel.info().demangled_name();
            let finding = Finding {
                kind: FindingKind::Race,
                message: format!(
                    "{name} depends on the order of the waves: seeds {first} and {seed} give different results"
                ),
                location: Location { function: Some(kernel.into()), ..Location::default() },
                kernel: Some(kernel.into()),
                count: 1,
                notes: vec!["atomics on floats, and slots handed out by a counter, do that without being wrong".into()],
                ..Finding::default()
            };
            return choose("changes the result", vec![finding]);
        }
    }
    let note = format!("{count} schedules, from seed {first} on, had no findings and the same results");
    Ok((first, Lesson { note, findings: Vec::new() }))
}

fn digest(buffer: &Arc<Allocation>) -> u64 {
    let mut hasher = DefaultHasher::new();
    // SAFETY: the dispatch has ended, and the device is ours alone.
    unsafe { buffer.with_bytes(|bytes| hasher.write(bytes)) };
    hasher.finish()
}
