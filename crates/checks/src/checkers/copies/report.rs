//! The words for an access that clashes with a copy.

use wavetrap_machine::{Access, At, Flow};
use wavetrap_model::{Finding, FindingKind};

use super::clock::Progress;
use super::knowledge::Knowledge;
use super::marks::Mark;
use crate::context::Context;
use crate::findings::Cause;
use crate::flight::loosest_wait;
use crate::names;
use crate::runs::lanes_touching;

pub struct Clash {
    pub old: Mark,
    pub new: Mark,
    /// Of the first byte that they share.
    pub address: u64,
    /// The old one is another work-group's.
    pub is_far: bool,
}

impl Mark {
    /// As in "read by a tensor copy".
    fn deed(&self) -> String {
        let verb = if self.writes || self.arrives { "written" } else { "read" };
        if self.is_copy() { format!("{verb} by {}", self.queue.noun()) } else { verb.into() }
    }
}

impl Clash {
    /// `blamed` has a bit for each wave that has had its finding.
    #[cold]
    pub fn report(&self, context: &Context, at: At, access: &Access, own: &Knowledge, blamed: &mut u32) -> Flow {
        let Clash { old, new, address, .. } = *self;
        let known = if self.is_far { Progress::default() } else { own.clock.0[usize::from(old.wave)] };
        let lacks_only_wait = self.is_far || known.has_in_flight(old.queue, old.ticket);
        let (kind, check) =
            if lacks_only_wait { (FindingKind::MissingWait, "waits") } else { (FindingKind::Race, "races") };
        if !context.is_on(check) || std::mem::replace(blamed, *blamed | 1 << own.index) >> own.index & 1 != 0 {
            return Flow::Continue;
        }
        let old_pc = at.site.pc.wrapping_add_signed((old.pc.wrapping_sub(new.pc) as i32).into());
        // Which of two waves comes first depends on the schedule, so a race is named after its copy.
        let is_named_after_old = !lacks_only_wait && old.is_copy() && (!new.is_copy() || old_pc < at.site.pc);
        let cause = Cause { kind, pc: if is_named_after_old { old_pc } else { at.site.pc }, detail: 0 };
        let lanes = lanes_touching(access, address, address + 1);
        context.findings.record(cause, context.occurrence(at, Some(lanes)), |finding, _, is_example| {
            if !is_example {
                return;
            }
            let place = match access.allocation {
                None => format!("byte {address} of LDS"),
                memory => names::place(context, memory, address),
            };
            if lacks_only_wait {
                let later = known.issued[old.queue as usize].saturating_sub(old.ticket);
                let wait = loosest_wait(old.queue.counter(), later, at.site.instruction.target);
                self.describe_missing_wait(finding, &place, &wait);
                let start = if old.is_copy() { "the copy starts here" } else { "the store" };
                finding.related = vec![context.related(start.into(), old_pc)];
                return;
            }
            let mut sides = [(at.site.pc, new), (old_pc, old)];
            sides.rotate_left(is_named_after_old.into());
            let [first, second] = sides.map(|(_, mark)| {
                format!("{} {} wave {}", mark.deed(), if mark.is_copy() { "of" } else { "by" }, mark.wave)
            });
            finding.message = format!("{place} is {first} and {second}, with no barrier between them");
            finding.location = context.location(sides[0].0);
            finding.related = vec![context.related(format!("it is {second} here"), sides[1].0)];
        })
    }

    fn describe_missing_wait(&self, finding: &mut Finding, place: &str, wait: &str) {
        let Clash { old, new, .. } = self;
        let relation = match (old.arrives, old.writes) {
            (true, _) => "that arrives at",
            (_, true) => "to",
            _ => "from",
        };
        let whose = match old.wave {
            _ if self.is_far => " in another work-group, before its flag or barrier".into(),
            wave if wave == new.wave => String::new(),
            wave => format!(" in wave {wave}, before the barrier"),
        };
        finding.message = format!(
            "{place} is {} while {} {relation} it is in flight: {wait} is missing{whose}",
            new.deed(),
            old.queue.noun()
        );
    }
}
