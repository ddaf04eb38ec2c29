//! What names stand for: variables, functions, registers and the debugger's own `$` variables.

use std::collections::BTreeSet;
use std::sync::Arc;

use wavetrap_isa::op::Register;
use wavetrap_isa::{Sreg, Vreg};

use super::Scope;
use crate::error::{Result, fail};
use crate::inferior::{Coordinate, Thread};
use crate::space::Space;
use crate::symbols::{Entry, Kind, LaneState, Locator, Member, Module, Piece, Place, Shape, Source, Type, Value};

const VALUE_TAGS: [gimli::DwTag; 4] =
    [gimli::DW_TAG_variable, gimli::DW_TAG_constant, gimli::DW_TAG_member, gimli::DW_TAG_enumerator];

const NAMED_SCALARS: [(&str, u8); 5] = [
    ("vcc_lo", Sreg::VCC.0),
    ("vcc_hi", Sreg::VCC.0 + 1),
    ("m0", Sreg::M0.0),
    ("exec_lo", Sreg::EXEC.0),
    ("exec_hi", Sreg::EXEC.0 + 1),
];

fn register_named(name: &str) -> Option<Register> {
    let (prefix, digits) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    if let ("v", Ok(number @ ..Vreg::MOST_VGPRS)) = (prefix, digits.parse()) {
        return Some(Register::Vector(Vreg(number)));
    }
    Some(match (prefix, digits.parse::<u8>()) {
        ("s", Ok(number @ ..106)) => Register::Scalar(Sreg(number)),
        ("ttmp", Ok(number @ ..16)) => Register::Scalar(Sreg(Sreg::TTMP.0 + number)),
        ("a", Ok(number)) => Register::Vector(Vreg::agpr(number.into())),
        _ if name == "scc" => Register::Scc,
        _ => Register::Scalar(Sreg(NAMED_SCALARS.iter().find(|(own, _)| *own == name)?.1)),
    })
}

pub fn register_name(register: Register) -> String {
    match register {
        Register::Scalar(Sreg(number)) => match NAMED_SCALARS.iter().find(|(_, own)| *own == number) {
            Some((name, _)) => (*name).into(),
            None if number >= Sreg::TTMP.0 => format!("ttmp{}", number - Sreg::TTMP.0),
            None => format!("s{number}"),
        },
        Register::Vector(register) => register.to_string(),
        Register::Scc => "scc".into(),
    }
}

fn code_address(address: u64) -> Value {
    Value::of_bits(Type::new("void (*)()", 8, Kind::Code), address.into())
}

fn dim3(values: [Value; 3]) -> Value {
    let member = |(index, name): (usize, &str)| Member {
        name: Some(name.into()),
        ty: Type::integer(4, false),
        is_base: false,
        bit_offset: Some(32 * index as u64),
        bits: None,
    };
    let ty = Type::new("dim3", 12, Kind::Struct(["x", "y", "z"].into_iter().enumerate().map(member).collect()));
    Value { ty, pieces: values.into_iter().flat_map(|value| value.pieces).collect() }
}

/// A function, or a variable that the DWARF does not describe, as words.
fn symbol(module: &Module, name: &str) -> Option<Value> {
    let Some(start) = module.function_start(name, false) else {
        let data = module.code.symbol(name).filter(|symbol| symbol.size > 0)?;
        let ty = Type::words(data.size);
        return Some(Value::new(ty, Source::Memory(Space::Global, module.base + data.address)));
    };
    let described = module.entries().function_at(start - module.base).map(|it| module.entries().function_type(it));
    Some(described.map_or(code_address(start), |name| Value::of_bits(Type::new(name, 8, Kind::Code), start.into())))
}

impl Scope<'_> {
    /// The frame's parameters and variables, each with whether it is a parameter.
    pub fn locals(&self, wanted: impl Fn(&str) -> bool) -> Vec<(String, bool, Value)> {
        let Some((frame, module)) = self.frame().and_then(|frame| Some((frame, frame.module.as_ref()?))) else {
            return Vec::new();
        };
        let entries = module.entries();
        let described = frame.variables().into_iter().filter_map(|variable| {
            let name = entries.name(variable).filter(|name| wanted(name))?;
            let value = self.with_bounds(Locator { module, frame: Some(frame), lane: self }.variable(variable));
            Some((name.to_owned(), variable.tag == gimli::DW_TAG_formal_parameter, value))
        });
        described.collect()
    }

    pub fn local(&self, name: &str) -> Option<Value> {
        // GCC describes a mapped variable twice, and only one of them has a location.
        let mut found = self.locals(|own| own == name).into_iter().map(|(.., value)| value);
        let is_from_gcc = self.frame()?.module.as_ref()?.is_from_gcc();
        let first = found.next()?;
        Some(found.find(|other| is_from_gcc && first.is_missing() && !other.is_missing()).unwrap_or(first))
    }

    /// The frame's module first, with the frame's function.
    pub(super) fn modules(&self) -> impl Iterator<Item = (&Arc<Module>, Option<&Entry>)> {
        let own = self.frame().and_then(|frame| Some((frame.module.as_ref()?, frame.function())));
        own.into_iter().chain(self.inferior.modules().iter().map(|module| (module, None)))
    }

    pub(super) fn this(&self) -> Option<Value> {
        self.dereference(self.local("this")?).ok()
    }

    /// What the user can do about a variable in LDS that has no sure place.
    pub fn lds_hint(&self, name: &str) -> Option<String> {
        let (frame, module) = self.frame().and_then(|frame| Some((frame, frame.module.as_ref()?)))?;
        let entries = module.entries();
        let local = frame.variables().into_iter().find(|it| entries.name(it) == Some(name));
        let global = || entries.globals(name, frame.function(), |it| it.tag == gimli::DW_TAG_variable).pop();
        let variable = local.or_else(|| Some(global()?.1)).or_else(|| module.stray_lds_variable(name, self))?;
        Some(match module.lds_place(variable, self)? {
            Place::Sure(_) => return None,
            Place::Likely(address) => format!(
                "The compiler does not say where {name} is in LDS. It is likely, but not sure, to be *({}) local#{address:#x}.",
                Type::pointer(entries.type_of(variable), Space::Local).name
            ),
            Place::Unknown => {
                format!("The compiler does not say if or where {name} is in LDS; `x/16fw local#0' shows LDS itself.")
            }
        })
    }

    fn stray_lds_variable(&self, name: &str) -> Option<Value> {
        let module = self.frame()?.module.as_ref()?;
        Some(Locator { module, frame: None, lane: self }.variable(module.stray_lds_variable(name, self)?))
    }

    pub(super) fn named(&self, name: &str) -> Result<Value> {
        // In a lambda, the members of the object that it has captured count too.
        let of_this = || {
            let this = self.this()?;
            let captured = || self.dereference(self.member(&this, "this").or(self.member(&this, "__this"))?).ok();
            self.member(&this, name).or_else(|| self.member(&captured()?, name))
        };
        let local = self.local(name).map(|value| self.or_at_entry(name, value));
        if let Some(value) = local.or_else(of_this).or_else(|| self.position(name)) {
            return Ok(value);
        }
        let global = self.modules().find_map(|(module, function)| self.global(module, name, function).transpose());
        // A frame that has variables and not this one sees the kernel's arguments only by their position.
        let is_position = name.strip_prefix("arg").is_some_and(|number| number.parse::<u32>().is_ok());
        let sees_arguments = || is_position || self.frame().is_none_or(|frame| frame.variables().is_empty());
        let found = global.transpose()?.or_else(|| self.kernel_argument(name).filter(|_| sees_arguments()));
        let found = found.or_else(|| self.stray_lds_variable(name));
        let found = found.or_else(|| self.modules().find_map(|(module, _)| symbol(module, name)));
        let truth = || ["false", "true"].iter().position(|own| *own == name).map(|truth| Value::int(truth as u8));
        let null = || matches!(name, "NULL" | "nullptr").then(|| Value::int(0));
        Ok(found.or_else(truth).or_else(null).ok_or_else(|| format!("No symbol \"{name}\" in current context."))?)
    }

    fn global(&self, module: &Module, name: &str, function: Option<&Entry>) -> Result<Option<Value>> {
        let entries = module.entries();
        let found = entries.globals(name, function, |entry| VALUE_TAGS.contains(&entry.tag));
        let names: BTreeSet<_> = found.iter().filter_map(|(_, entry)| entries.full_name(entry)).collect();
        if names.len() > 1 {
            fail!("\"{name}\" is ambiguous: {}.", Vec::from_iter(names).join(", "));
        }
        let values = found.into_iter().filter_map(|(_, entry)| match entry.tag {
            gimli::DW_TAG_enumerator => Some(Value::of_bits(
                entries.build_type(entry.parent, 0),
                entry.number(gimli::DW_AT_const_value)? as u128,
            )),
            _ => Some(self.with_bounds(Locator { module, frame: None, lane: self }.variable(entry))),
        });
        Ok(values.min_by_key(Value::is_missing))
    }

    pub(super) fn static_member(&self, class: &Type, name: &str) -> Option<Value> {
        let Kind::Struct(members) = &class.kind else { return None };
        let (entries, entry) = class.underlying()?;
        let full = format!("::{}::{name}", entries.full_name(entry)?);
        let own = self.modules().find_map(|(module, _)| self.global(module, &full, None).ok()?);
        own.or_else(|| members.iter().filter(|it| it.is_base).find_map(|base| self.static_member(&base.ty, name)))
    }

    /// Where the frame's function will leave its result, if that is a number or a pointer and the call is a real one.
    pub fn returned_value(&self) -> Option<Value> {
        let frame = self.frame().filter(|frame| frame.depth.inlined == 0)?;
        let entries = frame.module.as_ref()?.entries();
        let ty = entries.type_of(frame.function()?);
        let register = |word: u8| match entries.gcc_version {
            None => Some(Register::Vector(Vreg(word.into()))),
            Some(..=12) => Some(Register::Scalar(Sreg(24 + word))),
            Some(_) => None,
        };
        let piece = |word: u64| {
            let source = Source::Register { register: register(word as u8)?, byte: 0, lane: None };
            Some(Piece { size: (ty.size - 4 * word).min(4), source })
        };
        super::Number::of_bits(&ty, 0)?;
        Some(Value { pieces: (0..ty.size.div_ceil(4)).map(piece).collect::<Option<_>>()?, ty: ty.clone() })
    }

    /// HIP's built-in variables, in every language.
    fn position(&self, name: &str) -> Option<Value> {
        let thread = self.thread.as_ref()?;
        let own = |axis: fn(usize) -> Coordinate| {
            let [x, y, z] = [0, 1, 2].map(|index| self.coordinate(axis(index), 4, false));
            Some([x?, y?, z?])
        };
        Some(dim3(match name {
            "threadIdx" => own(Coordinate::WorkItem)?,
            "blockIdx" => own(Coordinate::Group)?,
            "blockDim" => own(Coordinate::GroupSize)?,
            "warpSize" => return Some(Value::int(thread.lanes as u32)),
            "gridDim" => self.launch()?.record.grid.map(Value::int),
            _ => return None,
        }))
    }

    pub(super) fn dollar(&self, name: &str) -> Result<Value> {
        let history = &self.memo.history;
        let back = |steps: usize| Some(history.len().saturating_sub(steps));
        let number = match name.strip_prefix('$') {
            _ if name.is_empty() => back(0),
            Some("") => back(1),
            Some(steps) => steps.parse().ok().and_then(back),
            None => name.parse().ok(),
        };
        if let Some(number) = number {
            return match history.get(number.wrapping_sub(1)) {
                Some(Some(value)) => Ok(value.clone()),
                Some(None) => fail!("${number} was a value of a process that has ended."),
                None => fail!("History has not yet reached ${number}."),
            };
        }
        match &self.thread {
            None if Self::is_register(name) => fail!("No registers."),
            None => None,
            Some(thread) => self.register_value(thread, name).or_else(|| self.convenience(thread, name)),
        }
        .or_else(|| self.memo.variables.get(name).cloned())
        .map_or_else(|| Ok(Value::of_bits(Type::new("void", 1, Kind::Void), 0)), Ok)
    }

    pub fn is_register(name: &str) -> bool {
        register_named(name).is_some() || ["pc", "exec", "vcc"].contains(&name)
    }

    fn register_value(&self, thread: &Thread, name: &str) -> Option<Value> {
        let piece = |register, lane| Piece { size: 4, source: Source::Register { register, byte: 0, lane } };
        let mask = |first: Sreg| {
            let words = (0..thread.lanes as u8 / 32).map(|word| piece(Register::Scalar(Sreg(first.0 + word)), None));
            Value { ty: Type::integer(thread.lanes as u64 / 8, false), pieces: words.collect() }
        };
        Some(match (name, register_named(name)) {
            ("pc", _) => code_address(self.frame().map_or(thread.pc, |frame| frame.pc)),
            ("exec", _) => mask(Sreg::EXEC),
            ("vcc", _) => mask(Sreg::VCC),
            (_, Some(register @ Register::Vector(_))) => {
                let element = Type::integer(4, true);
                let count = self.lanes() as u64;
                let kind = Kind::Array { element, count, shape: Shape::Lanes };
                let pieces = (0..thread.lanes).map(|lane| piece(register, Some(lane))).collect();
                Value { ty: Type::new(format!("int [{count}]"), 4 * count, kind), pieces }
            }
            (_, register) => Value { ty: Type::integer(4, true), pieces: vec![piece(register?, None)] },
        })
    }

    fn convenience(&self, thread: &Thread, name: &str) -> Option<Value> {
        let launch = || self.launch();
        let own = |coordinate| self.coordinate(coordinate, 4, true);
        let flattened = |outer, size: u32, inner| {
            self.binary("+", self.binary("*", outer, Value::int(size)).ok()?, own(inner)?).ok()
        };
        Some(match name {
            "_lane" => own(Coordinate::Lane)?,
            "_lane_count" | "_wave_size" => Value::int(thread.lanes as u32),
            "_thread" | "_gthread" => own(Coordinate::Thread)?,
            "_wave" => own(Coordinate::Wave)?,
            "_agent" | "_queue" => Value::int(1),
            "_dispatch" => Value::int(launch()?.number),
            "_workgroup" | "_group" => {
                let [width, height, _] = launch()?.record.grid;
                let row = flattened(own(Coordinate::Group(2))?, height, Coordinate::Group(1))?;
                flattened(row, width, Coordinate::Group(0))?
            }
            "_workitem" => flattened(own(Coordinate::Wave)?, thread.lanes as u32, Coordinate::Lane)?,
            "_dynamic_lds" => {
                let entry = self.kernel()?;
                let start = self.inferior.module_at(entry)?.kernel_at(entry)?.descriptor.lds_bytes;
                Value::of_bits(Type::pointer(Type::new("void", 1, Kind::Void), Space::Local), start.into())
            }
            "_instructions" => {
                self.unplanned().ok()?;
                Value::of_bits(Type::integer(8, true), launch()?.record.instructions.into())
            }
            _ => return None,
        })
    }
}
