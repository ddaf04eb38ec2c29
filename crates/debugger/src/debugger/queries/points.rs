//! The points that an editor sets. Each request replaces all those that the last one of its kind has set.

use super::address;
use crate::debugger::Debugger;
use crate::error::Result;
use crate::points::{Kind, Owner, Point};
use crate::query::{AccessType, Answer, Breakpoint, WantedPoint};
use crate::symbols::{Location, find_file};

/// The arguments of a `printf`, for a log point's message with its `{expressions}`.
fn log_arguments(mut rest: &str) -> String {
    let plain = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    let mut template = String::new();
    let mut arguments = String::new();
    while let Some((before, opened)) = rest.split_once('{')
        && let Some((expression, after)) = opened.split_once('}')
    {
        template += &(plain(before) + "%V");
        arguments += &format!(", {expression}");
        rest = after;
    }
    format!("\"{template}{}\\n\"{arguments}", plain(rest))
}

/// Editors send an empty text for a field that the user has cleared.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.trim().is_empty())
}

impl Debugger {
    /// The client's path may differ from the compiler's in its first parts.
    fn compiled_path(&self, path: &str) -> String {
        let tails = [path].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
        let mut known = tails.filter(|tail| find_file(self.inferior().modules(), tail).is_some());
        known.next().unwrap_or(wavetrap_triage::file_name(path)).into()
    }

    pub(super) fn replace_points(&mut self, owner: Owner, wanted: &[WantedPoint]) -> Answer {
        let before = self.reply.text.len();
        self.settings.points.retain(|_, point| point.owner.as_ref() != Some(&owner));
        self.watched.retain(|id, _| self.settings.points.contains_key(id));
        let answer = |wanted| match self.add_wanted(&owner, wanted) {
            Ok(id) => {
                let point = &self.settings.points[&id];
                let first = point.addresses(self.inferior().modules()).first().copied();
                let line = first.and_then(|address| self.line_of_point(point, address)).map(|(_, line)| line);
                Breakpoint { id: Some(id), verified: true, line: line.or(wanted.line), message: None }
            }
            Err(error) => Breakpoint { id: None, verified: false, line: None, message: Some(error.0) },
        };
        let breakpoints = wanted.iter().map(answer).collect();
        self.reply.text.truncate(before);
        Answer::Points { breakpoints }
    }

    fn add_wanted(&mut self, owner: &Owner, wanted: &WantedPoint) -> Result<u32> {
        let kind = match owner {
            Owner::Lines(path) => Kind::Break(Location::Line(self.compiled_path(path), wanted.line.unwrap_or(0))),
            Owner::Functions => Kind::Break(self.location(given(&wanted.name).ok_or("Name a function.")?)?),
            Owner::Instructions => {
                let (_, pc) = address(given(&wanted.instruction_reference).unwrap_or(""), wanted.offset)?;
                Kind::Break(self.location(&format!("*{pc}"))?)
            }
            Owner::Data => {
                let access = wanted.access_type.unwrap_or(AccessType::Write);
                let text = given(&wanted.data_id).unwrap_or("").into();
                Kind::Watch { text, reads: access != AccessType::Write, writes: access != AccessType::Read }
            }
            Owner::Exceptions => Kind::Nan,
        };
        let hits = given(&wanted.hit_condition).map_or(Ok(1), |count| count.trim().parse::<u64>());
        let point = Point {
            printf: given(&wanted.log_message).map(log_arguments),
            condition: given(&wanted.condition).map(String::from),
            ignored: hits.map_err(|_| "A hit count is a number.")?.saturating_sub(1),
            owner: Some(owner.clone()),
            ..Point::new(kind)
        };
        if *owner == Owner::Data { self.add_watch(point, false) } else { self.checked(point) }
    }
}
