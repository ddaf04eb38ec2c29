//! The two changes that we make to a card, and their undoing.
//!
//! Neither ends with the process: halted waves freeze the display for good, and the hold on GFXOFF is a counter in
//! the driver. So [`Awake`] undoes both on every way out. An error or a panic runs its destructor. A signal waits
//! until that has run, and cuts the scan short if it asks us to stop. Any other death wakes the watchdog.

use std::cell::Cell;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use crate::card::Bank;
use crate::os::{DeferredSignals, Watchdog};
use crate::{Card, Error, Result};

/// A card whose graphics block is kept powered. Asleep, it seems to have no waves and its registers read as ones.
pub struct Awake<'a> {
    pub(crate) card: &'a Card,
    /// The XCCs to scan and to halt.
    pub(crate) xccs: Vec<u32>,
    halted: Cell<bool>,
    /// How long one halt may last, and when the present one must end.
    halt_limit: Cell<Option<Duration>>,
    halt_deadline: Cell<Option<Instant>>,
    gfxoff_before: Option<u64>,
    watchdog: Watchdog,
    /// Last, so that signals are let through after all else is dropped.
    signals: DeferredSignals,
}

impl<'a> Awake<'a> {
    pub fn new(card: &'a Card, only_xcc: Option<u32>) -> Result<Awake<'a>> {
        let count = card.chip.xcc_count();
        let xccs: Vec<u32> = match only_xcc {
            Some(wanted) if wanted as usize >= count => return Err(Error::NoSuchXcc { wanted, count }),
            Some(xcc) => vec![xcc],
            None => (0..count as u32).collect(),
        };
        let signals = DeferredSignals::new();
        let gfxoff_before = card.gfxoff_position();
        let watchdog = Watchdog::start(|halted| {
            if halted {
                let _ = resume(card, &xccs);
            }
            let _ = release(card, gfxoff_before);
        });
        let watchdog = watchdog.map_err(Error::NoWatchdog)?;
        let (halt_limit, halt_deadline) = Default::default();
        let awake =
            Awake { card, xccs, halted: Cell::new(false), halt_limit, halt_deadline, gfxoff_before, watchdog, signals };
        // The file's position is how we later tell whether we still have a hold to drop.
        if let (Some(gfxoff), Some(_)) = (&card.gfxoff, gfxoff_before) {
            gfxoff.file.write_word(0).map_err(|cause| gfxoff.error(cause))?;
        }
        Ok(awake)
    }

    pub(crate) fn holds_gfxoff(&self) -> bool {
        self.gfxoff_before.is_some()
    }

    /// Gives the next halt this long. The driver resets a card whose job has not ended in 2 s, halted or not.
    pub(crate) fn limit_halt(&self, limit: Option<Duration>) {
        self.halt_limit.set(limit);
        self.halt_deadline.set(None);
    }

    /// The waves were resumed because their halt had reached its limit.
    pub(crate) fn is_out_of_time(&self) -> bool {
        self.halt_deadline.get().is_some() && !self.halted.get()
    }

    /// For every loop to call often. It heeds a request to stop, and ends a halt that has reached its limit.
    pub(crate) fn keep_watch(&self) -> Result<()> {
        if self.halt_deadline.get().is_some_and(|deadline| Instant::now() >= deadline) {
            self.undo_halt()?;
        }
        if self.signals.asked_to_stop() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.keep_watch()?;
            thread::sleep(left.min(Duration::from_millis(10)));
        }
        Ok(())
    }

    /// Halts the waves that are there now. It does not keep new ones from starting.
    pub(crate) fn halt(&self) -> Result<()> {
        self.keep_watch()?;
        if self.is_out_of_time() {
            return Ok(());
        }
        self.halt_deadline.set(self.halt_deadline.get().or(self.halt_limit.get().map(|limit| Instant::now() + limit)));
        self.watchdog.tell(true);
        let was_halted = self.halted.replace(true);
        for (done, &xcc) in self.xccs.iter().enumerate() {
            if let Err(cause) = set_halt(self.card, xcc, true) {
                // A card that refused the first command has nothing to resume.
                self.halted.set(was_halted || done > 0);
                return Err(self.card.registers.error(cause));
            }
        }
        Ok(())
    }

    /// Resumes every wave, whoever halted it.
    pub fn resume_all(&self) -> Result<()> {
        resume(self.card, &self.xccs).map_err(|cause| Error::NotResumed(self.card.registers.error(cause).into()))?;
        self.halted.set(false);
        self.watchdog.tell(false);
        Ok(())
    }

    pub(crate) fn undo_halt(&self) -> Result<()> {
        if self.halted.get() { self.resume_all() } else { Ok(()) }
    }

    /// Does what dropping does, and says if that failed.
    pub fn restore(self) -> Result<()> {
        let resumed = self.undo_halt();
        let released = release(self.card, self.gfxoff_before);
        let path = self.card.folder.path.join("amdgpu_gfxoff");
        resumed.and(released.map_err(|cause| Error::NotReleased(Error::from_io(&path, cause).into())))
    }
}

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        let _ = self.undo_halt();
        let _ = release(self.card, self.gfxoff_before);
    }
}

fn set_halt(card: &Card, xcc: u32, halt: bool) -> io::Result<()> {
    match card.chip.sq_cmd().and_then(|offset| card.chip.register_address(xcc, offset)) {
        Some(address) => card.write_register(xcc, Bank::Broadcast, address, card.chip.broadcast_halt(halt)),
        None => Ok(()),
    }
}

fn with_retries(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    attempt().or_else(|_| attempt()).or_else(|_| attempt())
}

/// One XCC's failure does not leave the others halted.
fn resume(card: &Card, xccs: &[u32]) -> io::Result<()> {
    let mut result = Ok(());
    for &xcc in xccs {
        result = result.and(with_retries(|| set_halt(card, xcc, false)));
    }
    result
}

/// Drops our hold if we have it, and never twice: a surplus release would drop someone else's.
fn release(card: &Card, position_before: Option<u64>) -> io::Result<()> {
    with_retries(|| match (&card.gfxoff, position_before) {
        (Some(gfxoff), Some(before)) if card.gfxoff_position() == Some(before + 4) => gfxoff.file.write_word(1),
        _ => Ok(()),
    })
}
