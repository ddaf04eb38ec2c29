//! Variables as a tree that an editor opens one level at a time.

use wavetrap_machine::lanes_of;

use super::MOST_ITEMS;
use crate::debugger::{Debugger, name_of};
use crate::error::{Result, fail};
use crate::inferior::Focus;
use crate::query::{Answer, Details, Evaluation, Scope, Variable};
use crate::symbols::{Kind, Member};

/// What a `frameId` or a `variablesReference` stands for, until the waves move.
#[derive(Clone)]
pub struct Handle {
    focus: Focus,
    content: Content,
}

#[derive(Clone)]
pub enum Content {
    Locals,
    Registers,
    /// Each lane's variables.
    Lanes,
    Expression(String),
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
    pub(super) fn handle(&mut self, focus: Focus, content: Content) -> usize {
        self.handles.push(Handle { focus, content });
        self.handles.len()
    }

    fn handled(&self, id: usize) -> Result<Handle> {
        Ok(self.handles.get(id.wrapping_sub(1)).cloned().ok_or("That reference is from before the waves moved.")?)
    }

    pub(super) fn list_scopes(&mut self, frame: usize) -> Result<Answer> {
        let focus = self.handled(frame)?.focus;
        let mut scope = |name: &str, hint: Option<&str>, content| Scope {
            name: name.into(),
            presentation_hint: hint.map(String::from),
            expensive: !matches!(content, Content::Locals),
            variables_reference: self.handle(focus, content),
        };
        let locals = scope("Locals", Some("locals"), Content::Locals);
        let lanes = scope("Lanes", None, Content::Lanes);
        Ok(Answer::Scopes { scopes: vec![locals, lanes, scope("Registers", Some("registers"), Content::Registers)] })
    }

    pub(super) fn expand(&mut self, parent: usize, start: Option<u64>, count: Option<u64>) -> Result<Answer> {
        let most = count.filter(|&count| count > 0).unwrap_or(MOST_ITEMS).min(MOST_ITEMS);
        let children = self.children(&self.handled(parent)?, start.unwrap_or(0), most)?.into_iter();
        Ok(Answer::Variables { variables: children.map(|(name, handle)| self.variable(name, handle)).collect() })
    }

    /// Of an array, only `most` elements from `start` on.
    fn children(&self, parent: &Handle, start: u64, most: u64) -> Result<Vec<(String, Handle)>> {
        let focus = parent.focus;
        let scope = self.scope_at(focus);
        let child = |name: String, text: String| (name, Handle { focus, content: Content::Expression(text) });
        Ok(match &parent.content {
            Content::Locals => {
                let all = [true, false].into_iter().flat_map(|arguments| self.variables(focus, arguments));
                let names: Vec<_> = all.map(|(name, _)| name).collect();
                // An argument that is lost is shown by its value at entry alone.
                let is_lost = |index: usize| names.get(index + 1) == Some(&format!("{}@entry", names[index]));
                let shown = names.iter().enumerate().filter(|&(index, _)| !is_lost(index));
                shown.map(|(_, name)| child(name.clone(), name.clone())).collect()
            }
            Content::Registers => {
                let names = self.register_names(focus.thread.unwrap_or(0), "all").into_iter();
                names.map(|name| child(name.clone(), format!("${name}"))).collect()
            }
            Content::Lanes => {
                let handle = |lane| Handle { focus: Focus { lane, ..focus }, content: Content::Locals };
                let lanes = lanes_of(scope.thread.map_or(0, |thread| thread.launched));
                lanes.map(|lane| (format!("lane {lane}"), handle(lane))).collect()
            }
            Content::Expression(text) => match &scope.value_of(text)?.ty.kind {
                Kind::Array { count, element, shape } => {
                    let lowest = i128::from(shape.steps(element).0);
                    let indices = (start..*count).take(most as usize).map(|at| lowest + i128::from(at));
                    indices.map(|index| child(format!("[{index}]"), format!("({text})[{index}]"))).collect()
                }
                Kind::Struct(members) => {
                    let names = member_names(members).into_iter();
                    names.map(|name| child(name.clone(), format!("({text}).{name}"))).collect()
                }
                _ => vec![child("*".into(), format!("*({text})"))],
            },
        })
    }

    /// The expression for the child with this name.
    pub(super) fn child(&self, parent: usize, name: &str) -> Result<(Focus, String)> {
        let parent = self.handled(parent)?;
        if let (Content::Expression(array), true) = (&parent.content, name.starts_with('[')) {
            return Ok((parent.focus, format!("({array}){name}")));
        }
        match self.children(&parent, 0, MOST_ITEMS)?.into_iter().find(|(own, _)| own == name) {
            Some((_, Handle { focus, content: Content::Expression(text) })) => Ok((focus, text)),
            _ => fail!("There is no variable {name}."),
        }
    }

    pub(super) fn set_child(&mut self, parent: usize, name: &str, value: &str) -> Result<Answer> {
        let (focus, place) = self.child(parent, name)?;
        let before = std::mem::replace(&mut self.focus, focus);
        let result = self.evaluate(&format!("{place} = {value}"));
        self.focus = before;
        result?;
        Ok(Answer::Assigned(self.variable(name.into(), Handle { focus, content: Content::Expression(place) })))
    }

    fn variable(&mut self, name: String, Handle { focus, content }: Handle) -> Variable {
        let scope = self.scope_at(focus);
        let mut shown = Variable { name, ..Variable::default() };
        let Content::Expression(text) = &content else {
            let is_active = scope.thread.is_some_and(|it| self.inferior().active_lanes(&it) >> focus.lane & 1 == 1);
            shown.value = if is_active { "active" } else { "inactive" }.into();
            shown.details.variables_reference = self.handle(focus, content);
            return shown;
        };
        let value = match scope.value_of(text) {
            Ok(value) => value,
            Err(error) => return Variable { value: format!("<error: {error}>"), ..shown },
        };
        let format = (text.starts_with('$') && shown.name != "pc").then_some('x');
        let label = self.take_stand_ins().map(|names| format!(" <from {names}>")).unwrap_or_default();
        shown.value = scope.brief(&value, format) + &label;
        shown.evaluate_name = Some(text.clone());
        let mut place = value.address();
        let has_children = match &value.ty.kind {
            Kind::Pointer { to, space, .. } => {
                place = scope.bits(&value).ok().map(|bits| (*space, bits as u64));
                !matches!(to.get().kind, Kind::Void)
            }
            kind => matches!(kind, Kind::Array { .. } | Kind::Struct(_)),
        };
        shown.details = Details {
            r#type: Some(value.ty.name.clone()),
            variables_reference: if has_children && !value.is_missing() { self.handle(focus, content) } else { 0 },
            indexed_variables: if let Kind::Array { count, .. } = value.ty.kind { Some(count) } else { None },
            memory_reference: place.map(|(space, address)| format!("{space}{address:#x}")),
        };
        shown
    }

    /// In the console, a line is an expression if it can be one, and else a command.
    pub(super) fn evaluate_for_editor(
        &mut self,
        text: &str,
        frame: Option<usize>,
        is_console: bool,
    ) -> Result<Evaluation> {
        let focus = frame.and_then(|id| self.handled(id).ok()).map_or(self.focus, |handle| handle.focus);
        let Err(error) = self.scope_at(focus).value_of(text) else {
            let shown = self.variable(String::new(), Handle { focus, content: Content::Expression(text.into()) });
            return Ok(Evaluation { result: shown.value, details: shown.details });
        };
        if !is_console || name_of(text).is_none() {
            return Err(error);
        }
        self.focus = focus;
        self.execute(text)?;
        Ok(Evaluation { result: std::mem::take(&mut self.reply.text).trim_end().into(), details: Details::default() })
    }
}
