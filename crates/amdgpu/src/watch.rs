//! Waits for a ring to stall: to have work, and to finish none of it.
//!
//! It only reads what the driver keeps in memory, so the card is neither woken nor halted.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use crate::{Card, Commands, Error, Result, ring};

const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

pub struct Stall {
    /// Into the cards that were watched.
    pub card: usize,
    pub ring: String,
    pub duration: Duration,
}

/// How far a ring has come: its last finished job, by which the driver judges too, or else its read pointer.
type Progress = Option<u64>;

/// Returns once a ring has stood still on pending work for `patience`.
pub fn watch(cards: &[Card], commands: &Commands, patience: Duration) -> Result<Stall> {
    let rings = cards.iter().map(|card| commands.rings(card)).collect::<Result<Vec<_>>>()?;
    if rings.iter().all(Vec::is_empty) {
        return Err(Error::NothingToWatch);
    }
    let mut busy_since: HashMap<(usize, &str), (Progress, Instant)> = HashMap::new();
    loop {
        for (index, (card, names)) in cards.iter().zip(&rings).enumerate() {
            let fence_info = card.fence_info()?.unwrap_or_default();
            for &name in names {
                let queue = ring::queue(card, name)?;
                // The command processor reads ahead, so a ring can be fetched to its end while its last job hangs.
                let fences = fences(&fence_info, name);
                let is_busy = fences.map_or(queue.has_pending_work(), |[signalled, emitted]| signalled != emitted);
                let progress = fences.map(|[signalled, _]| signalled.into()).or(queue.read_pointer);
                let earlier = busy_since.remove(&(index, name)).filter(|(before, _)| *before == progress);
                let since = earlier.map_or_else(Instant::now, |(_, since)| since);
                if is_busy && since.elapsed() >= patience {
                    return Ok(Stall { card: index, ring: name.into(), duration: since.elapsed() });
                } else if is_busy {
                    busy_since.insert((index, name), (progress, since));
                }
            }
        }
        thread::sleep(BETWEEN_LOOKS);
    }
}

/// The numbers of a ring's last finished job, and of its last submitted one.
fn fences(fence_info: &str, ring: &str) -> Option<[u32; 2]> {
    let mut lines = fence_info.split_once(&format!("({ring}) ---\n"))?.1.lines();
    let mut number =
        |label| u32::from_str_radix(lines.next()?.strip_prefix(label)?.trim().strip_prefix("0x")?, 16).ok();
    Some([number("Last signaled fence")?, number("Last emitted")?])
}
