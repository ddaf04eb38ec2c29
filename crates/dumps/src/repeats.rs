//! People run umr several times into one file, to see whether the waves move. A slot that comes again starts a scan.

use std::collections::HashSet;

use wavetrap_model::{Family, Sample, Snapshot};

/// Fills in the snapshot's samples if one file holds several scans, and gives their number.
pub fn count_scans(snapshot: &mut Snapshot) -> Option<usize> {
    const MOST_SAMPLES: usize = 32;
    let waves = &snapshot.waves;
    if waves.iter().any(|wave| wave.part != waves[0].part) {
        return None;
    }
    let mut seen = HashSet::new();
    let mut starts = vec![0];
    for (index, wave) in waves.iter().enumerate().filter(|(_, wave)| !wave.registers.is_empty()) {
        if wave.slot.is_some_and(|slot| !seen.insert(slot)) {
            seen.clear();
            seen.extend(wave.slot);
            starts.push(index);
        }
    }
    let ends = starts.iter().skip(1).copied().chain([waves.len()]);
    let scans: Vec<_> = starts.iter().zip(ends).map(|(&start, end)| &waves[start..end]).collect();
    let sizes = || scans.iter().map(|scan| scan.len());
    // A slot also repeats after a torn record, and with several XCCs, for which umr is run once each.
    let are_alike = sizes().max()? <= 2 * sizes().min()? && snapshot.family() != Some(Family::Gfx942);
    if (2..=MOST_SAMPLES).contains(&scans.len()) && are_alike {
        snapshot.samples = scans.iter().map(|scan| Sample::of(scan, None)).collect();
    }
    (scans.len() > 1).then_some(scans.len())
}
