//! The waits check for a whole stretch.
//!
//! Whether a stretch waits for its own loads is worked out once, by running it on an empty list of pending loads. That
//! also shows which of them it leaves in flight. So only the loads from before it are looked at each time.

use std::ops::Range;

use wavetrap_isa::op::{Control, Counter, Op};
use wavetrap_machine::{Offer, Stretch};

use super::{Filter, Lanes, Load, MOST_PENDING, Pending, is_flat, sure_queues, uses_of};
use crate::flight::{self, Flight, Progress};

/// The instructions from one wait to the next.
struct Part {
    positions: Range<usize>,
    /// From the start of the stretch to that of the part.
    before: Progress,
    touched: Filter,
}

#[derive(Default)]
pub struct StretchUses {
    touched: Filter,
    parts: Vec<Part>,
    /// It may use one of its own loads too early.
    has_clash: bool,
    load_count: usize,
    /// Its loads that are in flight at its end, where `end` counts their tickets.
    left: Vec<(Load, Lanes)>,
    end: Flight,
}

impl StretchUses {
    pub fn of(stretch: &Stretch) -> StretchUses {
        let mut uses = StretchUses::default();
        let mut part = Part { positions: 0..0, before: Progress::NONE, touched: Filter::default() };
        for ((position, site), progress) in stretch.sites.iter().enumerate().zip(Progress::up_to_each(&stretch.sites)) {
            let touched = Filter::of(uses_of(site));
            uses.touched.add(&touched);
            part.touched.add(&touched);
            part.positions.end = position + 1;
            let may_clash = |(load, _): &(Load, Lanes)| {
                load.filter.meets(&touched) && load.clash(site, !0, sure_queues(site), &uses.end).is_some()
            };
            uses.has_clash |= uses.left.iter().any(may_clash);
            uses.end = Flight::default().after(&progress);
            if let Op::Control(Control::Wait(_)) = site.op {
                uses.left.retain(|(load, _)| !load.has_landed(&uses.end));
                let next = Part { positions: position..position, before: progress, touched: Filter::default() };
                uses.parts.push(std::mem::replace(&mut part, next));
            } else if flight::queues(site) != 0 {
                // A planned load is known to be global.
                let is_planned = stretch.loads.iter().any(|load| load.position == position);
                let queues =
                    if is_flat(site) { u8::from(is_planned) << Counter::VectorLoad as u8 } else { sure_queues(site) };
                let load = Load::of(site, Filter::of(&site.effects.writes), queues, &uses.end);
                uses.load_count += usize::from(load.is_some());
                uses.left.extend(load.map(|load| (load, Lanes::of(site))));
            }
        }
        uses.parts.push(part);
        uses
    }

    /// Whether the stretch uses no register too early.
    #[inline(always)]
    pub fn spare(&self, pending: &Pending, offer: &Offer, flight: &Flight) -> bool {
        let has_room = pending.loads.len() + self.load_count <= MOST_PENDING;
        has_room && !self.has_clash && (!pending.filter.meets(&self.touched) || self.spare_each(pending, offer, flight))
    }

    #[inline(never)]
    fn spare_each(&self, pending: &Pending, offer: &Offer, flight: &Flight) -> bool {
        let mut filter = pending.filter;
        let mut landed = 0;
        for part in &self.parts {
            if !part.touched.meets(&filter) {
                continue;
            }
            let flight = flight.after(&part.before);
            // The oldest loads are the ones that are waited for.
            while let Some(load) =
                pending.loads.get(landed).filter(|load| !pending.has_overlap && load.has_landed(&flight))
            {
                filter.remove(&load.filter);
                landed += 1;
            }
            let left = pending.loads.range(if part.touched.meets(&filter) { landed } else { pending.loads.len() }..);
            for load in left.filter(|load| load.filter.meets(&part.touched) && !load.has_landed(&flight)) {
                let clashes = |&position: &usize| {
                    let site = &offer.stretch.sites[position];
                    load.clash(site, offer.exec, sure_queues(site), &flight).is_some()
                };
                if let Some(position) = part.positions.clone().find(clashes) {
                    offer.doubted.set(position);
                    return false;
                }
            }
        }
        true
    }

    /// `flight` is that after the stretch.
    #[inline(always)]
    pub fn apply(&self, pending: &mut Pending, exec: u64, flight: &Flight) {
        if self.parts.len() > 1 && !pending.loads.is_empty() {
            pending.forget_landed(flight);
        }
        for (load, lanes) in &self.left {
            let mut tickets = load.tickets;
            for (ticket, counter) in tickets.iter_mut().zip(Counter::ALL) {
                *ticket += if *ticket == 0 { 0 } else { flight.newest(counter) - self.end.newest(counter) };
            }
            pending.add(Load { lanes: lanes.under(exec), tickets, ..*load });
        }
    }
}
