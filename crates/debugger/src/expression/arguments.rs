//! A kernel's arguments as the host passed them. They stand in for those that the optimiser has dropped.

use std::sync::Arc;

use wavetrap_code::{AddressSpace, Argument};

use super::Scope;
use super::parse::Expression;
use crate::error::{Result, fail};
use crate::inferior::{Launch, backtrace};
use crate::space::Space;
use crate::symbols::{Kind, Source, Type, Value};

/// For code with no DWARF.
fn type_from_metadata(argument: &Argument) -> Arc<Type> {
    let named = argument.type_name.as_ref().and_then(|name| Type::built_in(name.trim_end_matches('*')));
    let size = argument.size.into();
    match argument.address_space {
        Some(space) => {
            let space = if space == AddressSpace::Local { Space::Local } else { Space::Global };
            let pointer = Type::pointer(named.unwrap_or_else(|| Type::new("void", 1, Kind::Void)), space);
            Type::new(&*pointer.name, size, pointer.kind.clone())
        }
        None if size > 8 => Type::array(Type::integer(1, false), size),
        None => named.unwrap_or_else(|| Type::integer(size, true)),
    }
}

impl Scope<'_> {
    pub(super) fn launch(&self) -> Option<Launch> {
        self.inferior.launch_of(self.thread.as_ref().map(|thread| thread.number))
    }

    /// As the host passed them. One that has no name is `argN`.
    pub fn kernel_arguments(&self) -> Option<Vec<(String, Value)>> {
        let launch = self.launch()?;
        let module = self.inferior.module_at(launch.entry?)?;
        let start = launch.arguments?;
        let symbol = module.code.symbol_at(launch.entry? - module.base)?;
        let kernel = module.code.kernels().iter().find(|kernel| kernel.entry_address == symbol.address)?;
        let entries = module.entries();
        let function = entries.function_at(symbol.address);
        let declared = function.and_then(|function| entries.origins(function).find(|it| !it.children.is_empty()));
        let mut parameters: Vec<_> = declared.map(|function| entries.variables(function)).unwrap_or_default();
        parameters.retain(|variable| variable.tag == gimli::DW_TAG_formal_parameter);
        let is_complete = parameters.len() == kernel.explicit_arguments().count();
        let argument = |(index, argument): (usize, &Argument)| {
            let described = parameters.get(index).filter(|_| is_complete);
            let name = described.and_then(|variable| entries.name(variable)).or(argument.name.as_deref());
            let ty = described.map_or_else(|| type_from_metadata(argument), |variable| entries.type_of(variable));
            let value = Value::new(ty, Source::Memory(Space::Global, start + u64::from(argument.offset)));
            (name.map_or(format!("arg{index}"), String::from), value)
        };
        Some(kernel.explicit_arguments().enumerate().map(argument).collect())
    }

    pub(super) fn kernel_argument(&self, name: &str) -> Option<Value> {
        let mut arguments = self.kernel_arguments()?.into_iter().enumerate();
        arguments.find(|(index, (own, _))| own == name || name == format!("arg{index}")).map(|(_, (_, value))| value)
    }

    pub(super) fn tensor_element(&self, name: &str, indices: &[Expression]) -> Result<Value> {
        let tensors = self.launch().and_then(|launch| launch.tensors).unwrap_or_default();
        let tensor = tensors.list.iter().find(|tensor| tensor.name == name);
        let Some((tensor, mut pointer)) = tensor.zip(self.kernel_argument(name)) else {
            fail!("\"{name}\" is no tensor argument, so it takes one index.");
        };
        if indices.len() != tensor.shape.len() {
            fail!("\"{name}\" takes an index for each axis: it is {}.", tensor.details());
        }
        for (index, stride) in indices.iter().zip(&tensor.strides) {
            let stride = self.value_of(&format!("{stride}L"))?;
            pointer = self.binary("+", pointer, self.binary("*", self.evaluate(index)?, stride)?)?;
        }
        self.dereference(pointer)
    }

    /// Whether the frame is the kernel's own.
    pub fn is_in_kernel(&self) -> bool {
        self.thread.as_ref().is_some_and(|it| backtrace(self.inferior, it, self.level + 3).len() == self.level + 1)
    }

    /// The variable `name`, or if it is a lost argument a copy of its value at entry. The memo keeps that for a label.
    pub(super) fn or_at_entry(&self, name: &str, value: Value) -> Value {
        let is_argument = || self.locals(|own| own == name).first().is_some_and(|(_, is_argument, _)| *is_argument);
        let is_lost = value.is_unreadable() && self.is_in_kernel() && is_argument();
        let Some(passed) = is_lost.then(|| self.kernel_argument(name)).flatten() else { return value };
        if let Some(draft) = &self.draft {
            // Until it has its label, it must be read lane by lane, which gives it one.
            let is_labelled = self.memo.stand_ins.borrow().contains(name);
            let draft = &mut *draft.borrow_mut();
            return if is_labelled { draft.copy(&passed) } else { draft.give_up() }.unwrap_or(value);
        }
        self.memo.stand_ins.borrow_mut().insert(name.into());
        // No watchpoint need look after it.
        let touched = self.touched.take();
        let copy = self.frozen(&passed);
        self.touched.replace(touched);
        copy
    }
}
