//! Choosing waves and registers, as users write them on the command line.

use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use wavetrap_model::{Address, Register, Slot, Snapshot, State, counted};
use wavetrap_triage::{Group, Triage};

use super::View;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaveFilter {
    /// Positions in the snapshot, from 0.
    Numbers(Vec<RangeInclusive<usize>>),
    /// The parts of a slot's name that must match: XCC, SE, SH, CU, SIMD and wave.
    Slot([Option<u8>; 6]),
    Pc(Address),
    Group(usize),
    Workgroup([u32; 3]),
    State(State),
    Vmid(u8),
    Rank(u32),
}

impl FromStr for WaveFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<WaveFilter, String> {
        let filter = match text.split_once('=') {
            Some(("pc", pc)) => u64::from_str_radix(pc.trim_start_matches("0x"), 16).ok().map(Address).map(Self::Pc),
            Some(("group", number)) => number.parse().ok().map(Self::Group),
            Some(("vmid", number)) => number.parse().ok().map(Self::Vmid),
            Some(("rank", number)) => number.parse().ok().map(Self::Rank),
            Some(("wg" | "workgroup", ids)) => workgroup(ids).map(Self::Workgroup),
            Some(("state", name)) => {
                return State::deserialize(StrDeserializer::<Error>::new(name))
                    .map(Self::State)
                    .map_err(|e| e.to_string());
            }
            Some(_) => None,
            None if text.starts_with(|c: char| c.is_ascii_digit()) => {
                text.split(',').map(range).collect::<Option<_>>().map(Self::Numbers)
            }
            None => Slot::parse_levels(text.split('.')).map(Self::Slot),
        };
        let forms = "numbers (0-3,7), a slot or part of one (se0.sh0.cu2), pc=0x..., group=N, wg=X,Y,Z, state=NAME, \
                     vmid=N or rank=N";
        filter.ok_or_else(|| format!("give {forms}"))
    }
}

fn range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
}

fn workgroup(text: &str) -> Option<[u32; 3]> {
    let mut ids = [0; 3];
    for (axis, id) in text.trim_matches(['(', ')']).split(',').enumerate() {
        *ids.get_mut(axis)? = id.trim().parse().ok()?;
    }
    Some(ids)
}

impl WaveFilter {
    fn takes(&self, snapshot: &Snapshot, index: usize, state: State, group: &Group) -> bool {
        let wave = &snapshot.waves[index];
        match self {
            Self::Numbers(ranges) => ranges.iter().any(|range| range.contains(&index)),
            Self::Slot(wanted) => wave.slot.is_some_and(|slot| {
                wanted.iter().zip(slot.levels()).all(|(wanted, own)| wanted.is_none_or(|wanted| wanted == own))
            }),
            Self::Pc(pc) => wave.pc == Some(*pc),
            Self::Group(number) => group.number == *number,
            Self::Workgroup(ids) => wave.workgroup == Some(*ids),
            Self::State(wanted) => state == *wanted,
            Self::Vmid(vmid) => wave.vmid == Some(*vmid),
            Self::Rank(rank) => snapshot.parts.get(wave.part as usize).is_some_and(|part| part.rank == Some(*rank)),
        }
    }
}

pub(super) fn apply(triage: &mut Triage, view: &View) -> Result<(), String> {
    let snapshot = triage.snapshot;
    if view.waves.is_empty() {
        return Ok(());
    }
    triage.keep(|index, state, group| view.waves.iter().any(|filter| filter.takes(snapshot, index, state, group)));
    if triage.groups.is_empty() {
        let waves = counted(snapshot.waves.len() as u64, "wave");
        return Err(format!("no wave matches --wave; there are {waves}, numbered from 0, which `--format json` lists"));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bank {
    Scalar,
    Trap,
    Vector,
    Accumulator,
}

impl Bank {
    pub const ALL: [Bank; 4] = [Bank::Trap, Bank::Scalar, Bank::Vector, Bank::Accumulator];

    pub fn prefix(self) -> &'static str {
        ["s", "ttmp", "v", "a"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Numbered(Bank, RangeInclusive<usize>),
    Hardware(Register),
    Pc,
    Exec,
    Vcc,
}

/// The registers to show. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegisterFilter(Option<Vec<Choice>>);

impl RegisterFilter {
    /// Leaves out every general-purpose register.
    pub const NONE: RegisterFilter = RegisterFilter(Some(Vec::new()));

    pub(super) fn choices(&self) -> &[Choice] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(super) fn is_selective(&self) -> bool {
        !self.choices().is_empty()
    }

    pub(super) fn takes(&self, bank: Bank, number: usize) -> bool {
        let names =
            |choice: &Choice| matches!(choice, Choice::Numbered(own, range) if *own == bank && range.contains(&number));
        self.0.as_ref().is_none_or(|choices| choices.iter().any(names))
    }
}

impl FromStr for RegisterFilter {
    type Err = String;

    /// Takes a list such as `v3,s[4:7],v8-11,ttmp,exec,status`, or `all` or `none`.
    fn from_str(text: &str) -> Result<RegisterFilter, String> {
        let unknown = |name| format!("`{name}` is no register; write v3, s[4:7], v8-11, a0, ttmp, exec, vcc or status");
        match text {
            "none" => Ok(RegisterFilter::NONE),
            "all" => "pc,exec,vcc,s,ttmp,v,a".parse(),
            _ => {
                let choices =
                    text.split(',').map(|name| choice(&name.trim().to_ascii_lowercase()).ok_or_else(|| unknown(name)));
                Ok(RegisterFilter(Some(choices.collect::<Result<_, _>>()?)))
            }
        }
    }
}

fn choice(name: &str) -> Option<Choice> {
    /// The last register of the largest bank.
    const MOST: usize = 1023;
    let numbered = |bank: Bank| {
        let numbers = match name.strip_prefix(bank.prefix())? {
            "" | "s" | "gpr" | "gprs" => 0..=MOST,
            numbers => range(&numbers.trim_matches(['[', ']']).replace(bank.prefix(), ""))?,
        };
        (*numbers.end() <= MOST).then_some(Choice::Numbered(bank, numbers))
    };
    match name {
        "pc" => Some(Choice::Pc),
        "exec" => Some(Choice::Exec),
        "vcc" => Some(Choice::Vcc),
        _ => Register::from_name(&name.to_ascii_uppercase())
            .map(Choice::Hardware)
            .or(Bank::ALL.into_iter().find_map(numbered)),
    }
}
