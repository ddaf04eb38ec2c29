//! Takes watchpoints from one dispatch or run to the next, or ends them there.

use crate::anchors::Anchor;
use crate::debugger::{Debugger, Subject, say};
use crate::error::{Result, fail};
use crate::expression::{Expression, Scope};
use crate::inferior::Focus;
use crate::points::{Kind, Point, Watched};
use crate::space::Space;
use crate::symbols::{Source, Type, Value};

/// Where names are the kernel's arguments and the globals.
fn outside_frames(debugger: &Debugger) -> Scope<'_> {
    debugger.scope_at(Focus::default())
}

impl Debugger {
    /// For a watchpoint that has just been made.
    pub(crate) fn anchor_of(&mut self, text: &str, watched: &Watched) -> Option<Anchor> {
        let Subject::Live(timeline) = &self.subject else { return None };
        self.census.update(timeline);
        let Some((value, address)) = watched.global_place() else {
            return self.watched_from_outside(text)?.is_on_same_bytes(watched).then_some(Anchor::Text);
        };
        let (allocation, offset) =
            self.census.place_of(timeline.job.device.system.memory.find(address)?.id, address)?;
        let types = [value.ty.name.clone(), value.ty.definition()];
        Some(Anchor::Place { allocation, offset, bytes: value.ty.size, types })
    }

    /// A watchpoint on a variable of a program in which no kernel runs.
    pub(crate) fn add_pending_watch(&mut self, text: &str, point: Point) -> Result<u32> {
        if !matches!(outside_frames(self).value_of(text)?.address(), Some((Space::Global, _))) {
            fail!("While no kernel runs, only a place in global memory can be watched.");
        }
        self.checked(Point { anchor: Some(Anchor::Text), ..point })
    }

    fn watched_from_outside(&self, text: &str) -> Option<Watched> {
        let Subject::Live(timeline) = &self.subject else { return None };
        Watched::new(timeline, &outside_frames(self), Focus::default(), text, false).ok().filter(Watched::is_global)
    }

    fn watched_at(&self, point: &Point) -> Option<Watched> {
        let (allocation, offset, bytes, types) = match (&point.kind, point.anchor.as_ref()?) {
            (_, Anchor::Place { allocation, offset, bytes, types }) => (*allocation, *offset, *bytes, types),
            (Kind::Watch { text, .. }, Anchor::Text) => return self.watched_from_outside(text),
            _ => return None,
        };
        let parsed = |name: &String| match outside_frames(self).parse(&format!("({name}) 0")) {
            Ok(Expression::Cast(ty, _)) if ty.size == bytes => Some(ty),
            _ => None,
        };
        let ty = types.iter().find_map(parsed).unwrap_or_else(|| Type::words(bytes));
        let address = self.census.address_of(allocation)? + offset;
        Some(Watched::of_global(Value::new(ty, Source::Memory(Space::Global, address)), address))
    }

    /// At the start of a dispatch: finds the places of the watchpoints that still wait for theirs.
    pub(crate) fn place_watchpoints(&mut self) {
        let Subject::Live(timeline) = &self.subject else { return };
        self.census.update(timeline);
        let pending = self.settings.points.iter().filter(|(id, _)| !self.watched.contains_key(id));
        let placed: Vec<_> = pending.filter_map(|(&id, point)| Some((id, self.watched_at(point)?))).collect();
        self.watched.extend(placed);
    }

    /// At the end of a run. Those with an anchor wait for the next.
    pub(crate) fn release_watchpoints(&mut self) {
        let is_bound = |point: &Point| matches!(point.kind, Kind::Watch { .. }) && point.anchor.is_none();
        let gone: Vec<_> = self.settings.points.iter().filter(|(_, it)| is_bound(it)).map(|(id, _)| *id).collect();
        self.delete_watchpoints(gone);
        self.watched.clear();
        self.census = Default::default();
    }

    /// LDS, private memory and registers end with their dispatch.
    pub(crate) fn forget_local_watchpoints(&mut self) {
        let local = self.watched.iter().filter(|(_, watched)| !watched.is_global());
        let (anchored, gone): (Vec<_>, Vec<_>) =
            local.map(|(id, _)| *id).partition(|id| self.settings.points.get(id).is_some_and(|it| it.anchor.is_some()));
        self.watched.retain(|id, _| !anchored.contains(id));
        self.delete_watchpoints(gone);
    }

    fn delete_watchpoints(&mut self, ids: Vec<u32>) {
        for id in ids {
            self.remove_point(id);
            say!(self, "Watchpoint {id} deleted because the dispatch has ended in which its expression is valid.");
        }
    }
}
