//! Lets a wave pass a breakpoint that is surely not due, without holding it.

use wavetrap_machine::Wave;

use super::reader::Reader;
use crate::expression::ConditionPlan;
use crate::inferior::{Activity, Seat};

/// One breakpoint at one address.
pub struct Filter {
    pub thread: Option<u64>,
    pub lanes: u64,
    pub activity: Activity,
    pub condition: Option<ConditionPlan>,
}

impl Filter {
    pub(super) fn may_be_due(&mut self, wave: &Wave, seat: Seat, reader: &mut Reader) -> bool {
        if self.thread.is_some_and(|own| own != seat.number) {
            return false;
        }
        let Some(condition) = &mut self.condition else { return true };
        let lanes = self.lanes & self.activity.lanes(wave.exec(), wave.launched, |first| Some(wave.mask(first)));
        lanes != 0 && condition.test(wave, seat, reader, lanes) != Some(0)
    }
}
