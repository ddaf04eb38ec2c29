//! Memory and registers as they are, with no types: `x` and `info registers`.

use wavetrap_isa::op::Register;

use super::data::{flags, format_in};
use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::expression::{Scope, register_name};
use crate::interrupt::is_interrupted;
use crate::space::Space;
use crate::symbols::{Kind, Source, Type, Value};

const MOST_EXAMINED: u64 = 1 << 20;

/// How `x` shows memory. What a command leaves out is as in the last one.
#[derive(Clone, Copy)]
pub(super) struct Form {
    format: char,
    size: u64,
    count: u64,
}

impl Form {
    fn with(self, flags: &str) -> Result<Form> {
        let (digits, letters) = flags.split_at(flags.find(|c: char| !c.is_ascii_digit()).unwrap_or(flags.len()));
        let named = letters.replace(['b', 'h', 'w', 'g'], "");
        let format = if named == "i" { 'i' } else { format_in(&named)?.unwrap_or(self.format) };
        let size = letters.chars().find_map(|letter| "bhwg".find(letter)).map(|power| 1 << power);
        let size = size.unwrap_or(match format {
            'a' => 8,
            'c' => 1,
            'f' if self.size == 1 => 4,
            _ => self.size,
        });
        Ok(Form { format, size, count: digits.parse().unwrap_or(1).min(MOST_EXAMINED) })
    }
}

impl Debugger {
    pub(super) fn examine(&mut self, rest: &str) -> Result {
        let (flags, text) = flags(rest);
        let scope = self.scope();
        let last = self.cursors.form.unwrap_or(Form { format: 'x', size: 4, count: 1 });
        let form = if rest.is_empty() { last } else { last.with(flags.trim_start_matches('-'))? };
        let (space, mut address) = if text.is_empty() {
            self.cursors.memory.ok_or("Argument required (starting display address).")?
        } else {
            let value = scope.decayed(scope.value_of(text)?);
            let space = if let Kind::Pointer { space, .. } = value.ty.kind { space } else { Space::Global };
            (space, scope.number(&value)?.integer() as u64)
        };
        if flags.starts_with('-') {
            address = self.address_before(address, form)?;
        }
        let per_row = if matches!(form.format, 's' | 'i') { 1 } else { (16 / form.size).min(8) };
        for first in (0..form.count).step_by(per_row as usize).take_while(|_| !is_interrupted()) {
            let bytes = self.show_row(space, address, Form { count: per_row.min(form.count - first), ..form })?;
            address = address.wrapping_add(bytes);
        }
        self.cursors.memory = Some((space, address));
        self.cursors.form = Some(form);
        Ok(())
    }

    /// Where a negative count begins. Instructions are counted within their function.
    fn address_before(&self, address: u64, form: Form) -> Result<u64> {
        if form.format != 'i' {
            return Ok(address.wrapping_sub(form.count * form.size));
        }
        let module = self.inferior().module_at(address).ok_or_else(|| format!("There is no code at {address:#x}."))?;
        let start = module.symbol_at(address).map_or(address, |(_, range)| range.start);
        let earlier: Vec<_> = module.instructions(start..address, self.thread().map_or(0, |it| it.lanes)).collect();
        Ok(earlier.get(earlier.len().saturating_sub(form.count as usize)).map_or(address, |(pc, _)| *pc))
    }

    /// Gives how many bytes that was.
    fn show_row(&mut self, space: Space, address: u64, Form { format, size, count }: Form) -> Result<u64> {
        let scope = self.scope();
        let label = scope.label(space, address);
        if format == 'i' {
            self.inferior().module_at(address).ok_or_else(|| format!("Cannot access memory at address {label}"))?;
            return Ok(self.show_instruction(address, false));
        } else if format == 's' {
            let (text, bytes) = scope.string_at(space, address)?;
            say!(self, "{label}:\t{text}");
            return Ok(bytes);
        }
        let ty = Type::integer(size, true);
        let mut cells = String::new();
        let result = (0..count).try_for_each(|index| {
            let bits =
                scope.bits(&Value::new(ty.clone(), Source::Memory(space, address.wrapping_add(index * size))))?;
            let cell = scope.scalar(&ty, bits, Some(if format == 'x' { 'z' } else { format }));
            cells += &format!("\t{cell:0>digits$}", digits = if format == 't' { 8 * size as usize } else { 0 });
            Ok(())
        });
        if !cells.is_empty() {
            say!(self, "{label}:{cells}");
        }
        result.map(|()| count * size)
    }

    /// The registers that the wave has, by name: `scalar`, `vector`, `special` or `all`.
    pub(crate) fn register_names(&self, thread: u64, class: &str) -> Vec<String> {
        use wavetrap_isa::{Sreg, Vreg};
        let scalars =
            (0..Sreg::VCC.0).map(|number| Register::Scalar(Sreg(number))).filter(|_| matches!(class, "scalar" | "all"));
        let vectors =
            (0..Vreg::END).map(|number| Register::Vector(Vreg(number))).filter(|_| matches!(class, "vector" | "all"));
        let small =
            [Register::Scc, Register::Scalar(Sreg::M0)].into_iter().filter(|_| matches!(class, "special" | "all"));
        let wide = ["pc", "exec", "vcc"].into_iter().filter(|_| matches!(class, "special" | "all")).map(String::from);
        let held = small.chain(scalars).chain(vectors).filter(|&it| self.inferior().register(thread, it, 0).is_some());
        wide.chain(held.map(register_name)).collect()
    }

    pub(super) fn info_registers(&mut self, rest: &str) -> Result {
        let thread = self.thread().map_err(|_| "The program has no registers now.")?.number;
        let names = |word: &str| match word {
            "scalar" | "vector" | "special" | "all" => self.register_names(thread, word),
            "general" | "-all" => self.register_names(thread, "all"),
            name => vec![name.trim_start_matches('$').into()],
        };
        for name in if rest.is_empty() { "all" } else { rest }.split_whitespace().flat_map(names).collect::<Vec<_>>() {
            if !Scope::is_register(&name) {
                fail!("Invalid register `{name}'");
            }
            let scope = self.scope();
            let value = scope.value_of(&format!("${name}"))?;
            let is_vector = matches!(value.ty.kind, Kind::Array { .. });
            let natural = if is_vector { String::new() } else { scope.brief(&value, None) };
            say!(self, "{}", format!("{name:<14} {:<19} {natural}", scope.show(&value, Some('x'))?).trim_end());
        }
        Ok(())
    }
}
