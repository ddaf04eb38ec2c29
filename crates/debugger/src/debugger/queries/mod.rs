//! Answers an editor's queries: about threads, frames, memory and code here, and about the rest in the modules below.

mod points;
mod variables;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use variables::Content;
pub use variables::Handle;

use crate::debugger::Debugger;
use crate::error::{Result, fail};
use crate::inferior::{Focus, Thread, backtrace, triple};
use crate::live::Edit;
use crate::points::Owner;
use crate::query::{self, AccessType, Answer, Completion, Instruction, Query, Source, StackFrame, WantedPoint};
use crate::space::{Addresses, Space};
use crate::symbols::{LaneState, Word};

const MOST_ITEMS: u64 = 1024;
const MOST_READ_BYTES: u64 = 1 << 20;

fn address(reference: &str, offset: Option<i64>) -> Result<(Space, u64)> {
    let (space, digits) = reference.split_once('#').unwrap_or(("global", reference));
    let number = u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (space, number) =
        Space::from_name(space).zip(number).ok_or_else(|| format!("\"{reference}\" is no address."))?;
    Ok((space, number.wrapping_add_signed(offset.unwrap_or(0))))
}

fn source((file, line): (String, u32)) -> (Source, u32) {
    (Source { name: Some(wavetrap_triage::file_name(&file).into()), path: Some(file) }, line)
}

impl Debugger {
    pub(crate) fn answer(&mut self, query: Query) -> Result<Answer> {
        Ok(match query {
            Query::Threads => self.list_threads(),
            Query::StackTrace { thread_id, start_frame, levels } => self.stack_trace(thread_id, start_frame, levels),
            Query::Scopes { frame_id } => self.list_scopes(frame_id)?,
            Query::Variables { variables_reference, start, count } => self.expand(variables_reference, start, count)?,
            Query::SetVariable { variables_reference, name, value } => {
                self.set_child(variables_reference, &name, &value)?
            }
            Query::Evaluate { expression, frame_id, context } => Answer::Evaluated(self.evaluate_for_editor(
                &expression,
                frame_id,
                context.as_deref() == Some("repl"),
            )?),
            Query::Completions { text } => Answer::Completions {
                targets: self.complete(&text).into_iter().map(|label| Completion { label }).collect(),
            },
            Query::ReadMemory { memory_reference, offset, count } => {
                self.read_memory(address(&memory_reference, offset)?, count.min(MOST_READ_BYTES))
            }
            Query::WriteMemory { memory_reference, offset, data } => {
                self.write_memory(address(&memory_reference, offset)?, &data)?
            }
            Query::Disassemble { memory_reference, offset, instruction_offset, instruction_count } => {
                let (_, start) = address(&memory_reference, offset)?;
                self.list_instructions(start, instruction_offset.unwrap_or(0), instruction_count)?
            }
            Query::DataBreakpointInfo { variables_reference, name } => {
                let child = variables_reference.and_then(|parent| self.child(parent, &name).ok());
                let (focus, text) = child.unwrap_or((self.focus, name));
                self.focus = focus;
                let access_types = [AccessType::Read, AccessType::Write, AccessType::ReadWrite];
                Answer::Watchable { data_id: text.clone(), description: text, access_types }
            }
            Query::SetBreakpoints { source, breakpoints } => {
                self.replace_points(Owner::Lines(source.path.unwrap_or_default()), &breakpoints.unwrap_or_default())
            }
            Query::SetFunctionBreakpoints { breakpoints } => self.replace_points(Owner::Functions, &breakpoints),
            Query::SetInstructionBreakpoints { breakpoints } => self.replace_points(Owner::Instructions, &breakpoints),
            Query::SetDataBreakpoints { breakpoints } => self.replace_points(Owner::Data, &breakpoints),
            Query::SetExceptionBreakpoints { filters } => {
                self.replace_points(Owner::Exceptions, &vec![WantedPoint::default(); filters.len()])
            }
            Query::Unknown => fail!("wavetrap does not know this request."),
        })
    }

    fn list_threads(&self) -> Answer {
        let name = |wave: &Thread| format!("wave {} {}/{}", wave.number, triple(wave.group), wave.index);
        let waves = self.inferior().threads();
        let mut threads: Vec<_> =
            waves.iter().map(|wave| query::Thread { id: wave.number, name: name(wave) }).collect();
        // An editor needs a thread to pause or to go on with.
        threads.extend(waves.is_empty().then(|| query::Thread { id: 1, name: "no wave".into() }));
        Answer::Threads { threads }
    }

    fn stack_trace(&mut self, number: u64, skipped: Option<usize>, most: Option<usize>) -> Answer {
        let focus = self.focus_of(Some(number));
        let thread = self.inferior().thread(number);
        let frames = thread.map(|thread| backtrace(self.inferior(), &thread, MOST_ITEMS as usize)).unwrap_or_default();
        // Library code that is inlined at the start of a line is not where the user has stepped to.
        let hidden = if self.stopped == focus.thread { focus.level } else { 0 };
        let total_frames = frames.len().saturating_sub(hidden);
        let most = most.filter(|&most| most > 0).unwrap_or(usize::MAX);
        let mut stack_frames = Vec::new();
        for (level, frame) in frames.into_iter().enumerate().skip(hidden).skip(skipped.unwrap_or(0)).take(most) {
            let (source, line) = frame.line.map(source).unzip();
            stack_frames.push(StackFrame {
                id: self.handle(Focus { level, ..focus }, Content::Locals),
                name: frame.function,
                source,
                line: line.unwrap_or(0),
                column: line.is_some().into(),
                instruction_pointer_reference: format!("{:#x}", frame.pc),
            });
        }
        Answer::Stack { stack_frames, total_frames }
    }

    fn read_memory(&self, (space, start): (Space, u64), count: u64) -> Answer {
        let scope = self.scope();
        let bytes =
            (0..count).map_while(|offset| scope.load(space, Word::Known(start.wrapping_add(offset)), 1)?.known());
        let bytes: Vec<_> = bytes.map(|byte| byte as u8).collect();
        let unreadable_bytes = count - bytes.len() as u64;
        Answer::Read { address: format!("{start:#x}"), unreadable_bytes, data: BASE64.encode(bytes) }
    }

    fn write_memory(&mut self, (space, start): (Space, u64), encoded: &str) -> Result<Answer> {
        let data = BASE64.decode(encoded).map_err(|_| "The data is not base64.")?;
        let runs = space.runs(start, data.len() as u64, self.focus.lane, self.scope().lanes());
        let mut rest = &data[..];
        let edit = |(space, address, length)| {
            let bytes = rest.split_off(..length as usize).unwrap_or_default().into();
            Edit::Memory { thread: self.focus.thread, space, address, bytes }
        };
        self.change(runs.map(edit).collect())?;
        Ok(Answer::Written { bytes_written: data.len() })
    }

    /// An editor wants exactly `count`, so those outside the function are made up and marked as invalid.
    fn list_instructions(&self, start: u64, offset: i64, count: i64) -> Result<Answer> {
        const MOST: i64 = 16 * MOST_ITEMS as i64;
        let module = self.inferior().module_at(start).ok_or_else(|| format!("There is no code at {start:#x}."))?;
        let function = module.symbol_at(start).map_or(start..start + 4096, |(_, range)| range);
        let all: Vec<_> = module.instructions(function.clone(), self.thread().map_or(0, |it| it.lanes)).collect();
        let first = all.partition_point(|(pc, _)| *pc < start) as i64 + offset.clamp(-MOST, MOST);
        let outside = |pc: u64| {
            let presentation_hint = Some("invalid".into());
            Instruction { address: format!("{pc:#x}"), presentation_hint, ..Instruction::default() }
        };
        let instruction = |index: i64| match all.get(index as usize) {
            Some(&(pc, _)) => {
                let (location, line) = self.line_at(pc).map(source).unzip();
                let instruction = self.instruction_text(pc);
                Instruction { address: format!("{pc:#x}"), instruction, location, line, presentation_hint: None }
            }
            None if index < 0 => outside(function.start.wrapping_add_signed(4 * index)),
            None => outside(function.end + 4 * (index as u64 - all.len() as u64)),
        };
        Ok(Answer::Instructions { instructions: (first..first + count.clamp(0, MOST)).map(instruction).collect() })
    }
}
