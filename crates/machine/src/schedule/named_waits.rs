//! Waves that wait at a named barrier.

use crate::fault::Fault;
use crate::named_barriers::NamedBarrier;
use crate::wave::{Wave, WaveState};

/// After a turn: wakes the waves whose barrier has completed. If then none can run, none ever will, and one faults.
#[cold]
pub(super) fn wake(barriers: &[NamedBarrier], waves: &mut [Wave]) {
    let is_at_barrier = |wave: &Wave| matches!(wave.state, WaveState::AtBarrier { .. });
    let is_waiting = |wave: &&mut Wave| wave.membership.is_waiting && is_at_barrier(wave);
    for wave in waves.iter_mut().filter(is_waiting).filter(|wave| wave.membership.awaited(barriers).is_none()) {
        wave.state = WaveState::Ready;
    }
    if waves.iter().all(|wave| is_at_barrier(wave) || wave.state == WaveState::Ended)
        && let Some(wave) = waves.iter_mut().find(is_waiting)
        && let Some(&NamedBarrier { members, signals, .. }) = wave.membership.awaited(barriers)
    {
        wave.state = WaveState::Faulted(Fault::EndlessWait { barrier: wave.membership.joined, members, signals });
    }
}
