//! The requests that move nothing: breakpoints, threads, frames, variables, memory and disassembly.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value as Json, json};
use wavetrap_machine::lanes_of;

use crate::debugger::{Debugger, Focus};
use crate::inferior::{Space, triple};
use crate::live::Edit;
use crate::points::{Kind as PointKind, Point};
use crate::symbols::{Kind, Location, Member, Pointee, backtrace, find_file};
use crate::{Result, fail};

const MOST_ITEMS: u64 = 1024;
const MOST_READ_BYTES: u64 = 1 << 20;

/// What a `frameId` or a `variablesReference` stands for, until the waves move.
#[derive(Clone)]
pub struct Handle {
    focus: Focus,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Locals,
    Registers,
    /// Each lane's variables.
    Lanes,
    Expression(String),
}

fn address(reference: &Json, offset: &Json) -> Result<(Space, u64)> {
    let text = reference.as_str().unwrap_or("");
    let (space, digits) = text.split_once('#').unwrap_or(("global", text));
    let number = u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (space, number) = Space::from_name(space).zip(number).ok_or_else(|| format!("\"{text}\" is no address."))?;
    Ok((space, number.wrapping_add_signed(offset.as_i64().unwrap_or(0))))
}

/// The arguments of a `printf`, for a log point's message with its `{expressions}`.
fn log_arguments(message: &str) -> String {
    let plain = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    let (mut template, mut arguments, mut rest) = (String::new(), String::new(), message);
    while let Some((before, (expression, after))) =
        rest.split_once('{').and_then(|it| Some((it.0, it.1.split_once('}')?)))
    {
        template += &(plain(before) + "%V");
        arguments += &format!(", {expression}");
        rest = after;
    }
    format!("\"{template}{}\\n\"{arguments}", plain(rest))
}

fn source(file: &str) -> Json {
    json!({"name": wavetrap_triage::file_name(file), "path": file})
}

/// With those of base classes and anonymous unions.
fn member_names(members: &[Member]) -> Vec<String> {
    let names = |member: &Member| match (&member.name, &member.ty.kind) {
        (None, Kind::Struct(inner)) => member_names(inner),
        (name, _) => name.iter().filter(|name| !name.contains('$')).cloned().collect(),
    };
    members.iter().flat_map(names).collect()
}

impl Debugger {
    fn handle(&mut self, focus: Focus, content: Content) -> usize {
        self.handles.push(Handle { focus, content });
        self.handles.len()
    }

    fn handled(&self, id: &Json) -> Result<Handle> {
        let found = id.as_u64().and_then(|id| self.handles.get((id as usize).checked_sub(1)?));
        Ok(found.cloned().ok_or("That reference is from before the waves moved.")?)
    }

    /// A wave other than the one in focus is seen through its first active lane.
    fn focus_of(&self, number: Option<u64>) -> Focus {
        let Some(thread) = number.filter(|_| number != self.focus.thread).and_then(|it| self.inferior().thread(it))
        else {
            return self.focus;
        };
        Focus { thread: number, lane: lanes_of(self.inferior().active_lanes(&thread)).next().unwrap_or(0), level: 0 }
    }

    pub(crate) fn answer(&mut self, name: &str, arguments: &Json) -> Result<Json> {
        let text = |name: &str| arguments[name].as_str().unwrap_or("");
        Ok(match name {
            "focus" => {
                self.focus = self.focus_of(arguments["threadId"].as_u64());
                self.focus.thread.into()
            }
            "threads" => {
                let named = |it: &crate::inferior::Thread| json!({"id": it.number, "name": format!("wave {} {}/{}", it.number, triple(it.group), it.index)});
                let mut threads: Vec<_> = self.inferior().threads().iter().map(named).collect();
                // A client needs a thread to pause or to go on with.
                threads.extend(threads.is_empty().then(|| json!({"id": 1, "name": "no wave"})));
                json!({"threads": threads})
            }
            "stackTrace" => self.stack_trace(arguments),
            "scopes" => {
                let focus = self.handled(&arguments["frameId"])?.focus;
                let scopes = [
                    ("Locals", "locals", Content::Locals),
                    ("Lanes", "", Content::Lanes),
                    ("Registers", "registers", Content::Registers),
                ];
                let scope = |(name, hint, content)| json!({"name": name, "presentationHint": hint, "variablesReference": self.handle(focus, content), "expensive": name != "Locals"});
                json!({"scopes": scopes.map(scope)})
            }
            "variables" => {
                let children = self.children(&self.handled(&arguments["variablesReference"])?, arguments)?;
                json!({"variables": children.into_iter().map(|(name, handle)| self.variable(&name, handle)).collect::<Vec<_>>()})
            }
            "setVariable" => {
                let (focus, place) = self.child(arguments)?;
                let before = std::mem::replace(&mut self.focus, focus);
                let result = self.evaluate(&format!("{place} = {}", text("value")));
                self.focus = before;
                result.map(|_| self.variable(text("name"), Handle { focus, content: Content::Expression(place) }))?
            }
            "evaluate" => self.evaluate_for_client(arguments)?,
            "completions" => {
                json!({"targets": self.complete(text("text")).iter().map(|it| json!({"label": it})).collect::<Vec<_>>()})
            }
            "readMemory" => {
                let (space, start) = address(&arguments["memoryReference"], &arguments["offset"])?;
                let (scope, count) = (self.scope(), arguments["count"].as_u64().unwrap_or(0).min(MOST_READ_BYTES));
                let byte = |offset| crate::symbols::Machine::load(&scope, space, start.wrapping_add(offset), 1);
                let bytes: Vec<_> = (0..count).map_while(byte).map(|byte| byte as u8).collect();
                json!({"address": format!("{start:#x}"), "unreadableBytes": count - bytes.len() as u64, "data": BASE64.encode(bytes)})
            }
            "writeMemory" => {
                let (space, start) = address(&arguments["memoryReference"], &arguments["offset"])?;
                let data = BASE64.decode(text("data")).map_err(|_| "The data is not base64.")?;
                let (lanes, thread, mut rest) = (self.thread().map_or(64, |it| it.lanes), self.focus.thread, &data[..]);
                let edit = |(space, address, length)| Edit::Memory {
                    thread,
                    space,
                    address,
                    bytes: rest.split_off(..length as usize).unwrap_or_default().into(),
                };
                self.change(
                    space.runs(start, data.len() as u64, self.focus.lane, lanes).into_iter().map(edit).collect(),
                )?;
                json!({"bytesWritten": data.len()})
            }
            "disassemble" => self.instructions_for_client(arguments)?,
            "dataBreakpointInfo" => {
                let own = self.child(arguments).map_or((self.focus, text("name").into()), |child| child);
                self.focus = own.0;
                json!({"dataId": own.1, "description": own.1, "accessTypes": ["read", "write", "readWrite"]})
            }
            "setBreakpoints"
            | "setFunctionBreakpoints"
            | "setInstructionBreakpoints"
            | "setDataBreakpoints"
            | "setExceptionBreakpoints" => self.replace_points(name, arguments),
            _ => fail!("wavetrap does not know the request \"{name}\"."),
        })
    }

    fn stack_trace(&mut self, arguments: &Json) -> Json {
        let focus = self.focus_of(arguments["threadId"].as_u64());
        let thread = arguments["threadId"].as_u64().and_then(|number| self.inferior().thread(number));
        let frames = thread.map(|thread| backtrace(self.inferior(), &thread, MOST_ITEMS as usize)).unwrap_or_default();
        // Library code that is inlined at the start of a line is not where the user has stepped to.
        let hidden = if self.stopped == focus.thread { focus.level } else { 0 };
        let [skipped, most] = ["startFrame", "levels"].map(|name| arguments[name].as_u64().unwrap_or(0) as usize);
        let shown =
            frames.iter().enumerate().skip(hidden).skip(skipped).take(if most == 0 { usize::MAX } else { most });
        let frame = |(level, frame): (usize, &crate::symbols::Frame)| {
            let (id, pc) = (self.handle(Focus { level, ..focus }, Content::Locals), format!("{:#x}", frame.pc));
            let mut shown =
                json!({"id": id, "name": frame.function, "line": 0, "column": 0, "instructionPointerReference": pc});
            if let Some((file, line)) = &frame.line {
                (shown["source"], shown["line"], shown["column"]) = (source(file), (*line).into(), 1.into());
            }
            shown
        };
        json!({"stackFrames": shown.map(frame).collect::<Vec<_>>(), "totalFrames": frames.len().saturating_sub(hidden)})
    }

    fn children(&self, Handle { focus, content }: &Handle, arguments: &Json) -> Result<Vec<(String, Handle)>> {
        let (focus, scope) = (*focus, self.scope_at(*focus));
        let child = |name: String, text: String| (name, Handle { focus, content: Content::Expression(text) });
        Ok(match content {
            Content::Locals => {
                let all = [true, false].into_iter().flat_map(|arguments| self.variables(focus, arguments));
                // An argument that is lost is shown by its value at entry alone.
                let mut names: Vec<_> = all.map(|(name, _)| name).collect();
                names.dedup_by(|later, earlier| {
                    let is_same = later.strip_suffix("@entry") == Some(earlier);
                    is_same.then(|| std::mem::swap(later, earlier)).is_some()
                });
                names.into_iter().map(|name| child(name.clone(), name)).collect()
            }
            Content::Registers => {
                let names = self.register_names(focus.thread.unwrap_or(0), "all").into_iter();
                names.map(|name| child(name.clone(), format!("${name}"))).collect()
            }
            Content::Lanes => {
                let lane = |lane| {
                    (format!("lane {lane}"), Handle { focus: Focus { lane, ..focus }, content: Content::Locals })
                };
                lanes_of(scope.thread.map_or(0, |thread| thread.launched)).map(lane).collect()
            }
            Content::Expression(text) => match &scope.value_of(text)?.ty.kind {
                Kind::Array { count, element, shape } => {
                    let lowest = i128::from(shape.steps(element).0);
                    let first = arguments["start"].as_u64().unwrap_or(0).min(*count);
                    let most =
                        arguments["count"].as_u64().filter(|&most| most > 0).unwrap_or(MOST_ITEMS).min(MOST_ITEMS);
                    (first..*count)
                        .take(most as usize)
                        .map(|at| lowest + i128::from(at))
                        .map(|at| child(format!("[{at}]"), format!("({text})[{at}]")))
                        .collect()
                }
                Kind::Struct(members) => member_names(members)
                    .into_iter()
                    .map(|name| child(name.clone(), format!("({text}).{name}")))
                    .collect(),
                _ => vec![child("*".into(), format!("*({text})"))],
            },
        })
    }

    /// The expression for the child that a request names.
    fn child(&self, arguments: &Json) -> Result<(Focus, String)> {
        let (parent, name) =
            (self.handled(&arguments["variablesReference"])?, arguments["name"].as_str().unwrap_or(""));
        if let (Content::Expression(array), true) = (&parent.content, name.starts_with('[')) {
            return Ok((parent.focus, format!("({array}){name}")));
        }
        match self.children(&parent, &Json::Null)?.into_iter().find(|(own, _)| own == name) {
            Some((_, Handle { focus, content: Content::Expression(text) })) => Ok((focus, text)),
            _ => fail!("There is no variable {name}."),
        }
    }

    fn variable(&mut self, name: &str, Handle { focus, content }: Handle) -> Json {
        let (scope, mut shown) = (self.scope_at(focus), json!({"name": name, "value": "", "variablesReference": 0}));
        let has_children = match &content {
            Content::Expression(text) => match scope.value_of(text) {
                Ok(value) => {
                    let format = text.starts_with('$').then_some('x').filter(|_| name != "pc");
                    let label = self.take_stand_ins().map(|names| format!(" <from {names}>")).unwrap_or_default();
                    (shown["value"], shown["type"]) =
                        ((scope.brief(&value, format) + &label).into(), value.ty.name.clone().into());
                    shown["evaluateName"] = text.clone().into();
                    let place = match &value.ty.kind {
                        Kind::Pointer { space, .. } => scope.bits(&value).ok().map(|bits| (*space, bits as u64)),
                        _ => value.address(),
                    };
                    place
                        .into_iter()
                        .for_each(|(space, at)| shown["memoryReference"] = format!("{space}{at:#x}").into());
                    if let Kind::Array { count, .. } = value.ty.kind {
                        shown["indexedVariables"] = count.into();
                    }
                    let is_typed = |to: &Pointee| !matches!(to.get().kind, Kind::Void);
                    !value.is_missing()
                        && (matches!(value.ty.kind, Kind::Array { .. } | Kind::Struct(_))
                            || matches!(&value.ty.kind, Kind::Pointer { to, .. } if is_typed(to)))
                }
                Err(error) => {
                    shown["value"] = format!("<error: {error}>").into();
                    false
                }
            },
            _ => {
                let is_active = scope.thread.is_some_and(|it| self.inferior().active_lanes(&it) >> focus.lane & 1 == 1);
                shown["value"] = if is_active { "active" } else { "inactive" }.into();
                true
            }
        };
        if has_children {
            shown["variablesReference"] = self.handle(focus, content).into();
        }
        shown
    }

    /// In the console, a line is an expression if it can be one, and else a command.
    fn evaluate_for_client(&mut self, arguments: &Json) -> Result<Json> {
        let text = arguments["expression"].as_str().unwrap_or("");
        let focus = self.handled(&arguments["frameId"]).map_or(self.focus, |handle| handle.focus);
        let Err(error) = self.scope_at(focus).value_of(text) else {
            let mut shown = self.variable("", Handle { focus, content: Content::Expression(text.into()) });
            shown["result"] = shown["value"].take();
            return Ok(shown);
        };
        if arguments["context"] != "repl" || crate::commands::name_of(text).is_none() {
            return Err(error);
        }
        self.focus = focus;
        self.execute(text)?;
        Ok(json!({"result": std::mem::take(&mut self.reply.text).trim_end(), "variablesReference": 0}))
    }

    fn instructions_for_client(&self, arguments: &Json) -> Result<Json> {
        let (_, start) = address(&arguments["memoryReference"], &arguments["offset"])?;
        let module = self.inferior().module_at(start).ok_or_else(|| format!("There is no code at {start:#x}."))?;
        let function = module.symbol_at(start).map_or(start..start + 4096, |(_, range)| range);
        let all: Vec<_> = module.instructions(function.clone(), self.thread().map_or(0, |it| it.lanes)).collect();
        let most = 16 * MOST_ITEMS as i64;
        let first = all.partition_point(|(pc, _)| *pc < start) as i64
            + arguments["instructionOffset"].as_i64().unwrap_or(0).clamp(-most, most);
        let instruction = |index: i64| {
            let Some(&(pc, _)) = usize::try_from(index).ok().and_then(|index| all.get(index)) else {
                let outside = if index < 0 {
                    function.start.wrapping_add_signed(4 * index)
                } else {
                    function.end + 4 * (index as u64 - all.len() as u64)
                };
                return json!({"address": format!("{outside:#x}"), "instruction": "", "presentationHint": "invalid"});
            };
            let mut shown = json!({"address": format!("{pc:#x}"), "instruction": self.instruction_text(pc)});
            self.line_at(pc)
                .into_iter()
                .for_each(|(file, line)| (shown["location"], shown["line"]) = (source(&file), line.into()));
            shown
        };
        let count = arguments["instructionCount"].as_i64().unwrap_or(0).clamp(0, most);
        Ok(json!({"instructions": (first..first + count).map(instruction).collect::<Vec<_>>()}))
    }

    /// The client's path may differ from the compiler's in its first parts.
    fn compiled_path(&self, path: &str) -> String {
        let tails = [path].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
        let mut known = tails.filter(|tail| find_file(self.inferior().modules(), tail).is_some());
        known.next().unwrap_or(wavetrap_triage::file_name(path)).into()
    }

    /// Each of these requests replaces all the points that the last one of its kind, for the same file, has set.
    fn replace_points(&mut self, request: &str, arguments: &Json) -> Json {
        let path = arguments["source"]["path"].as_str().unwrap_or("");
        let (owner, before) = (format!("{request} {path}"), self.reply.text.len());
        self.settings.owned.remove(&owner).into_iter().flatten().for_each(|id| self.remove_point(id));
        let wanted = arguments["breakpoints"].as_array().or(arguments["filters"].as_array());
        let mut answers = Vec::new();
        for wanted in wanted.into_iter().flatten() {
            answers.push(match self.add_wanted(request, path, wanted) {
                Ok(id) => {
                    self.settings.owned.entry(owner.clone()).or_default().push(id);
                    let (point, mut answer) = (&self.settings.points[&id], json!({"id": id, "verified": true}));
                    let first = point.addresses(self.inferior().modules()).first().copied();
                    let line =
                        first.and_then(|address| self.line_of_point(point, address)).map(|(_, line)| line.into());
                    line.or(wanted["line"].as_u64()).into_iter().for_each(|line| answer["line"] = line.into());
                    answer
                }
                Err(error) => json!({"verified": false, "message": error.0}),
            });
        }
        self.reply.text.truncate(before);
        json!({"breakpoints": answers})
    }

    fn add_wanted(&mut self, request: &str, path: &str, wanted: &Json) -> Result<u32> {
        let text = |name: &str| wanted[name].as_str().filter(|text| !text.trim().is_empty());
        let kind = match request {
            "setBreakpoints" => {
                PointKind::Break(Location::Line(self.compiled_path(path), wanted["line"].as_u64().unwrap_or(0) as u32))
            }
            "setFunctionBreakpoints" => PointKind::Break(self.location(text("name").ok_or("Name a function.")?)?),
            "setInstructionBreakpoints" => PointKind::Break(
                self.location(&format!("*{}", address(&wanted["instructionReference"], &wanted["offset"])?.1))?,
            ),
            "setDataBreakpoints" => {
                let access = text("accessType").unwrap_or("write");
                PointKind::Watch {
                    text: text("dataId").unwrap_or("").into(),
                    reads: access != "write",
                    writes: access != "read",
                }
            }
            _ => PointKind::Nan,
        };
        let hits: u64 =
            text("hitCondition").map_or(Ok(1), |count| count.trim().parse()).map_err(|_| "A hit count is a number.")?;
        let point = Point {
            printf: text("logMessage").map(log_arguments),
            condition: text("condition").map(String::from),
            ignored: hits.saturating_sub(1),
            ..Point::new(kind)
        };
        if request == "setDataBreakpoints" { self.add_watch(point, false) } else { self.checked(point) }
    }
}
