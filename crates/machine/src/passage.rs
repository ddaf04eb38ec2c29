//! One wave's run through one instruction, as far as NaNs go: which results are NaN, and which bytes went where.
//!
//! An instruction is announced before it runs, and only its result tells whether a NaN was made, passed on or dropped.
//! So a passage begins at the announcement, keeps the sources that will be overwritten, and is asked before the wave's
//! next instruction.

use std::borrow::Cow;
use std::sync::Arc;

use wavetrap_isa::op::{Format, LaneOp, Op, Register, Routing, Use};
use wavetrap_isa::{Dpp, Instruction, Operand, Sreg, Vreg};
use wavetrap_semantics::mode::Mode;

use crate::lineage::{Field, Formula, Lineage, Registers, Rule, Spot, integer};
use crate::routes::{NO_LANE, Routes, lane_sources};
use crate::site::Site;
use crate::wave::{Wave, lanes_of};

pub struct Passage {
    pub pc: u64,
    pub lineage: Arc<Lineage>,
    /// Those that write a result. The scalar unit is lane 0.
    pub lanes: u64,
    routes: Option<Routes>,
    overwritten: Vec<(Register, [u32; 64])>,
}

/// A float that an instruction has read.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// `None` for a constant.
    pub spot: Option<Spot>,
    pub format: Format,
    /// Before any `abs` or `neg`.
    pub value: f64,
}

/// A result of float arithmetic that is a NaN.
pub struct Nan {
    pub spot: Spot,
    pub format: Format,
    /// Of a matrix product, only those that have a part in an infinity or a NaN.
    pub inputs: Vec<Input>,
}

impl Nan {
    /// Whether it was made from numbers, and not passed on.
    pub fn is_new(&self) -> bool {
        self.carriers().next().is_none()
    }

    pub fn carriers(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.value.is_nan())
    }

    /// The inputs in words, such as `0 and inf`.
    pub fn causes(&self) -> String {
        const MOST_SHOWN: usize = 6;
        let mut values: Vec<_> = self.inputs.iter().take(MOST_SHOWN).map(Input::text).collect();
        values.extend((self.inputs.len() > MOST_SHOWN).then(|| "more".into()));
        match values.split_last() {
            None => "sums that overflow".into(),
            Some((only, [])) => only.clone(),
            Some((last, others)) => format!("{} and {last}", others.join(", ")),
        }
    }
}

impl Input {
    pub fn text(&self) -> String {
        let text =
            if self.format == Format::F64 { format!("{:?}", self.value) } else { format!("{:?}", self.value as f32) };
        text.trim_end_matches(".0").into()
    }
}

/// A NaN that a selection has given, with just the bits that source code's `NAN` has.
pub struct Choice {
    pub spot: Spot,
    pub format: Format,
    /// `None` for a constant.
    pub source: Option<Spot>,
    pub mask: Register,
}

/// A way on which a NaN can get through an instruction that does no float arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: Spot,
    pub to: Spot,
    pub kind: LinkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    Copies,
    /// Other bits come in, so the result may be no NaN any more.
    Mixes,
    /// From a value of this format to a lane's bit of a mask, which may tell that it is a NaN.
    Tests(Format),
    /// From such a bit to the NaN of this format that it has selected. So compilers convert a NaN, or pass it on.
    Replaces(Format),
}

impl Site {
    /// For a wave that is about to run it.
    pub fn lineage(&self, wave: &Wave) -> Cow<'_, Arc<Lineage>> {
        match indexed(self, wave) {
            Some(instruction) => Cow::Owned(Arc::new(Lineage::of(&instruction, &self.op))),
            None => Cow::Borrowed(self.lineage.get_or_init(|| Arc::new(Lineage::of(&self.instruction, &self.op)))),
        }
    }
}

/// The instruction with M0 added to the numbers of its registers, if it is to be.
fn indexed(site: &Site, wave: &Wave) -> Option<Instruction> {
    let m0 = wave.scalar(Sreg::M0);
    let halves = [m0 & 0x3ff, m0 >> 16 & 0x3ff];
    // For the three sources, and then the destination.
    let indices = match site.op {
        Op::Lane(LaneOp::SwapRelative) => [halves[0], 0, 0, halves[1]],
        Op::Lane(LaneOp::MoveRelative { source, destination, split }) => {
            let [from, to] = if split { halves } else { [m0; 2] };
            [from * u32::from(source), 0, 0, to * u32::from(destination)]
        }
        Op::Alu(_) if Mode(wave.mode).is_indexing() => [12, 13, 14, 15].map(|bit| (m0 >> bit & 1) * (m0 & 0xff)),
        _ => return None,
    };
    let mut instruction = site.instruction;
    for (operand, index) in instruction.src[..3].iter_mut().chain([&mut instruction.dst]).zip(indices) {
        match operand {
            Operand::Vector { first: Vreg(number), .. } => *number = number.wrapping_add(index as u16) % Vreg::END,
            Operand::Scalar { first: Sreg(number), .. } if site.effects.routing == Routing::Scalar => {
                *number = number.wrapping_add(index as u8) % 128
            }
            _ => {}
        }
    }
    Some(instruction)
}

/// The lanes that will write a result, and where each finds its routed sources.
fn lanes_and_routes(wave: &Wave, site: &Site) -> (u64, Option<Routes>) {
    let instruction = &site.instruction;
    let exec = wave.exec();
    let named = || Field::new(instruction.src[1], 0, integer(32)).bits(Registers::of(wave), 0) as usize % wave.lanes();
    match (site.effects.routing, site.op) {
        (Routing::Scalar, _) => (1, None),
        (Routing::PerLane, _) => (exec, None),
        (_, Op::Matrix(_)) => (u64::MAX >> (64 - wave.lanes()), None),
        (_, Op::Lane(LaneOp::ReadLane)) => (1, Some([named() as u8; 64])),
        (_, Op::Lane(LaneOp::ReadFirstLane)) => (1, Some([lanes_of(exec).next().unwrap_or(0) as u8; 64])),
        (_, Op::Lane(LaneOp::WriteLane)) => (1 << named(), None),
        (_, Op::Lane(LaneOp::SwapRows(width))) => (exec, Some(std::array::from_fn(|lane| lane as u8 ^ width))),
        _ => {
            let Some(routes) = lane_sources(wave, site) else { return (exec, None) };
            let dpp = instruction.modifiers.dpp;
            let needs_source = match site.op {
                Op::Lane(LaneOp::PermuteRow { .. }) => instruction.modifiers.op_sel & 2 == 0,
                _ => dpp.is_some_and(Dpp::needs_source),
            };
            let enabled = lanes_of(exec & dpp.map_or(!0, Dpp::enabled_lanes));
            let written = enabled.filter(|&lane| !needs_source || routes[lane] != NO_LANE);
            (written.fold(0, |lanes, lane| lanes | 1 << lane), Some(routes))
        }
    }
}

/// The byte and the format, if a selected value is one that compilers give for a NaN. All ones mean "true".
fn nan_constant(bits: u64) -> Option<(usize, Format)> {
    match bits {
        0xffff | 0xffff_ffff => None,
        0x7e => Some((0, Format::Bf8)),
        0x7f => Some((0, Format::Fp8)),
        0x80 => Some((0, Format::Fp8Fnuz)),
        ..0x1_0000 if bits & 0x7fff >= 0x7fc0 => Some((1, Format::Bf16)),
        ..0x1_0000 => (bits & 0x7fff >= 0x7e00).then_some((1, Format::F16)),
        0x1_0000..0x1_0000_0000 => (bits & 0x7fff_ffff >= 0x7fc0_0000).then_some((3, Format::F32)),
        _ => None,
    }
}

impl Passage {
    /// The wave is about to run the instruction. All other methods take it just after that.
    pub fn begin(wave: &Wave, site: &Site) -> Passage {
        let lineage = site.lineage(wave).into_owned();
        let (lanes, routes) = lanes_and_routes(wave, site);
        let kept = |&register: &Register| {
            let mut words = [Registers::of(wave).word(register, 0); 64];
            if let Register::Vector(number) = register {
                wave.vector(number).inspect(|row| words[..row.len()].copy_from_slice(row));
            }
            (register, words)
        };
        let overwritten = lineage.overwritten.iter().map(kept).collect();
        Passage { pc: site.pc, lineage, lanes, routes, overwritten }
    }

    /// Whether it has put something new there.
    pub fn writes(&self, spot: Spot) -> bool {
        let is_vector = matches!(spot.register, Register::Vector(_));
        let covers = |usage: &Use| {
            usage.registers().any(|own| own == spot.register) && (!is_vector || usage.bits >> (8 * spot.byte) & 1 != 0)
        };
        (!is_vector || self.lanes >> spot.lane & 1 != 0) && self.lineage.effects.writes.iter().any(covers)
    }

    /// The results of float arithmetic that are NaN.
    pub fn nans(&self, wave: &Wave) -> Vec<Nan> {
        let mut nans = Vec::new();
        for (item, formula) in self.lineage.formulas.iter().enumerate().filter(|(_, it)| it.rule == Rule::Arithmetic) {
            for lane in lanes_of(formula.result.nan_lanes(wave, self.lanes)) {
                let nan = |spot| Nan { spot, format: formula.result.format, inputs: self.inputs(wave, item, lane) };
                nans.extend(formula.result.top(lane).map(nan));
            }
        }
        nans
    }

    /// For a comparison of floats: its mask, and each NaN among its sources, with the lane that has read it.
    pub fn compared_nans(&self, wave: &Wave) -> Option<(Register, impl Iterator<Item = (usize, Option<Spot>)>)> {
        let formula = self.lineage.formulas.first().filter(|formula| formula.compares_floats())?;
        let mask = formula.result.register()?;
        let in_lane = move |lane: usize| {
            let floats = formula.sources.iter().filter(|source| source.format.is_float());
            let nans = floats.map(move |source| self.input(wave, source, lane)).filter(|input| input.value.is_nan());
            nans.map(move |input| (lane, input.spot))
        };
        Some((mask, lanes_of(self.lanes).flat_map(in_lane)))
    }

    pub fn choices(&self, wave: &Wave) -> Vec<Choice> {
        let choice = |Formula { result, sources, .. }: &Formula, lane: usize| {
            // The upper word of an f64 is selected by itself.
            let (byte, format) = match result.bits(Registers::of(wave), lane) {
                0x7e00 => (1, Format::F16),
                0x7fc0_0000 | 0xffc0_0000 => (3, Format::F32),
                0x7ff8_0000 | 0xfff8_0000 => (3, Format::F64),
                _ => return None,
            };
            let chosen = &sources[(sources[2].bits(self.before(wave), lane) >> lane & 1) as usize];
            let source = chosen.spot(self.source_lane(chosen, lane)?, byte);
            Some(Choice { spot: result.spot(lane, byte)?, format, source, mask: sources[2].register()? })
        };
        let selections = self.lineage.formulas.iter().filter(|formula| formula.rule == Rule::Select);
        selections.flat_map(|formula| lanes_of(self.lanes).filter_map(move |lane| choice(formula, lane))).collect()
    }

    fn before<'a>(&'a self, wave: &'a Wave) -> Registers<'a> {
        Registers { wave, earlier: &self.overwritten }
    }

    /// The lane from which `lane` has read a source. `None` if it got zero.
    fn source_lane(&self, source: &Field, lane: usize) -> Option<usize> {
        let routes = self.routes.as_ref().filter(|_| source.is_routed);
        routes.map_or(Some(lane), |routes| (routes[lane] != NO_LANE).then_some(routes[lane].into()))
    }

    fn read(&self, wave: &Wave, field: &Field, lane: usize) -> Input {
        Input { spot: field.top(lane), format: field.format, value: field.value(self.before(wave), lane) }
    }

    /// What a lane has got for a source.
    fn input(&self, wave: &Wave, source: &Field, lane: usize) -> Input {
        let zero = Input { spot: None, format: source.format, value: 0.0 };
        self.source_lane(source, lane).map_or(zero, |lane| self.read(wave, source, lane))
    }

    fn inputs(&self, wave: &Wave, item: usize, lane: usize) -> Vec<Input> {
        let sources = self.lineage.formulas[item].sources.iter().map(|source| self.input(wave, source, lane));
        let Some(product) = &self.lineage.product else { return sources.collect() };
        let addend = sources.into_iter().find(|addend| !addend.value.is_finite());
        // A NaN stays in its accumulator for the rest of a loop, and needs no search through the factors.
        if let Some(addend) = addend.filter(|addend| addend.value.is_nan()) {
            return vec![addend];
        }
        let read = |(field, lane): (Field, usize)| self.read(wave, &field, lane);
        let pairs = product.factors(self.before(wave), item, lane).map(|pair| pair.map(read));
        pairs.filter(|[a, b]| !(a.value * b.value).is_finite()).flatten().chain(addend).collect()
    }

    /// Gives `visit` each link. Of those to one spot, the first that brings a NaN counts.
    pub fn links(&self, wave: &Wave, mut visit: impl FnMut(Link)) {
        for formula in self.lineage.formulas.iter().filter(|it| !matches!(it.rule, Rule::Arithmetic | Rule::Compare)) {
            for lane in lanes_of(self.lanes & formula.lanes) {
                self.links_in_lane(wave, formula, lane, &mut visit);
            }
        }
    }

    fn links_in_lane(&self, wave: &Wave, formula: &Formula, lane: usize, visit: &mut impl FnMut(Link)) {
        let Formula { result, sources, rule, .. } = formula;
        let mut link = |from: Option<Spot>, to: Option<Spot>, kind| {
            from.zip(to).inspect(|&(from, to)| visit(Link { from, to, kind }));
        };
        let source_spot = |index: usize, byte: usize| {
            let source = sources.get(index)?;
            source.spot(self.source_lane(source, lane)?, byte)
        };
        if *rule == Rule::Test {
            for (index, source) in sources.iter().enumerate() {
                let top = source.bytes() - 1;
                // An integer comparison may be of a narrow float in a wide register.
                for byte in if source.format.is_float() { top..=top } else { 0..=top } {
                    link(source_spot(index, byte), result.truth(lane), LinkKind::Tests(source.format));
                }
            }
            return;
        }
        let bits = |index: usize| sources[index].bits(self.before(wave), lane);
        let kind = if matches!(rule, Rule::Copy | Rule::Select) { LinkKind::Copies } else { LinkKind::Mixes };
        for byte in 0..result.bytes() {
            for (index, from) in source_bytes(formula, byte, lane, bits).into_iter().flatten() {
                link(source_spot(index, from), result.spot(lane, byte), kind);
            }
        }
        if *rule == Rule::Select
            && let Some((byte, format)) = nan_constant(result.bits(Registers::of(wave), lane))
        {
            link(sources[2].truth(lane), result.spot(lane, byte), LinkKind::Replaces(format));
        }
    }
}

/// Which bytes of which sources land in a byte of the result. `bits` gives a source's value.
fn source_bytes(
    formula: &Formula,
    byte: usize,
    lane: usize,
    bits: impl Fn(usize) -> u64,
) -> [Option<(usize, usize)>; 3] {
    // A float that is shifted by part of a byte is being taken apart.
    let in_bytes = |count: u64| {
        let count = count as usize % formula.sources[0].format.bits().max(formula.result.format.bits());
        count.is_multiple_of(8).then_some(count / 8)
    };
    let of_pair = |byte: usize| (byte < 8).then(|| (1 - byte / 4, byte % 4));
    let only = match formula.rule {
        Rule::InPlace => return [0, 1, 2].map(|index| Some((index, byte))),
        Rule::ShiftLeft => {
            let shifted = in_bytes(bits(1)).and_then(|count| byte.checked_sub(count));
            return [shifted.map(|from| (0, from)), Some((2, byte)), None];
        }
        Rule::Copy => Some((0, byte)),
        Rule::Select => Some(((bits(2) >> lane & 1) as usize, byte)),
        Rule::ShiftRight => in_bytes(bits(1)).map(|count| (0, byte + count)),
        Rule::Align(unit) => in_bytes(bits(2) * unit).and_then(|count| of_pair(byte + count)),
        Rule::Permute => of_pair((bits(2) >> (8 * byte) & 0xff) as usize),
        Rule::Arithmetic | Rule::Test | Rule::Compare => None,
    };
    [only, None, None]
}
