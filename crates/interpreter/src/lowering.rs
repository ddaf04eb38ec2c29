//! Collects the micro-operations of one instruction. For `semantics`, this is the engine.

use std::cell::Cell;

use wavetrap_isa::op::Type;
use wavetrap_isa::{Dpp, Instruction, Sreg};
use wavetrap_machine::{Core, SimdLevel, Site};
use wavetrap_semantics::engine::{Engine, Step, filled};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::operation::Operation;
use wavetrap_semantics::places::{Places, Row, Source, Translated, hidden};
use wavetrap_semantics::value::Lane;
use wavetrap_semantics::vector::integer;

use crate::code::{AccessForm, Decoded, Handler, Next, Uop};
use crate::{lanes, routing};

pub(crate) struct Lowering<'a> {
    pub site: &'a Site,
    pub places: Places,
    pub simd: SimdLevel,
    pub announces_accesses: bool,
    /// Set by an instruction after which the next one does not run.
    pub ends_block: bool,
    /// Cleared by a step that the compiler will not take.
    pub is_generic: bool,
    /// The index of the micro-operation that looks the allocation up.
    pub access: usize,
    pub decoded: &'a Decoded,
    uops: &'a mut Vec<Uop>,
    position: u16,
}

#[derive(Clone, Copy)]
pub(crate) struct Function {
    handler: fn(SimdLevel) -> Handler,
    /// It is written over the generic word, so the compiler can take it too.
    is_generic: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(decoded: &'a Decoded, uops: &'a mut Vec<Uop>, position: u16, mode: Mode, core: &Core) -> Lowering<'a> {
        Lowering {
            site: &decoded.site,
            places: Places::new(core.dispatch.kernel.registers(), mode),
            simd: core.options.simd,
            announces_accesses: core.observers.interests.iter().any(|interest| interest.accesses),
            ends_block: false,
            is_generic: true,
            access: 0,
            decoded,
            uops,
            position,
        }
    }

    pub fn emit(&mut self, handler: Handler, sources: &[Source]) -> &mut Uop {
        self.uops.push_mut(Uop {
            handler,
            src: filled(sources),
            dst: self.places.no_row(),
            scalar_dst: hidden::SINK,
            exec: self.places.exec,
            hint: Cell::new(0),
            position: self.position,
            extra: [0; 2],
            form: AccessForm::NONE,
            link: Cell::new((0, Next::LEAVE)),
            site: self.site,
            decoded: self.decoded,
            stretch: std::ptr::null(),
            station: std::ptr::null(),
        })
    }

    /// The instructions of the block before this one, from the last. Those with no micro-operation are left out.
    pub fn earlier(&self) -> impl Iterator<Item = &Decoded> {
        // A stretch is lowered twice, so positions repeat.
        let mut later = self.position;
        let is_earlier = move |uop: &&Uop| {
            let is_new = uop.position < later;
            later = later.min(uop.position);
            is_new
        };
        self.uops.iter().rev().filter(is_earlier).map(Uop::decoded)
    }

    /// The next micro-operation is the one whose hint names the allocation.
    pub fn start_access(&mut self) {
        self.access = self.uops.len();
    }

    /// Puts a micro-operation before those of `emit`, which skips them, and has their number in `extra[0]`.
    pub fn skippable(&mut self, emit: impl FnOnce(&mut Self)) {
        let heading = self.uops.len();
        self.emit(|_, uop, _| uop.after(uop.extra[0] as usize), &[]);
        emit(self);
        self.uops[heading].extra[0] = (self.uops.len() - heading - 1) as u32;
    }

    pub fn copy(&mut self, value: Source, dst: Row) {
        self.write(integer::copy::<_, Self>(), &[value], dst);
    }

    /// Into a temporary.
    pub fn copied(&mut self, value: Source, ty: Type) -> Translated<Source> {
        let words = ty.bits() as u16 / 32;
        let copy = self.places.temporary(words)?;
        for word in 0..words {
            let at = value.at + word * self.places.file.halves;
            self.copy(Source { at, ..value }, self.places.after(copy, word));
        }
        Ok(Source::vector(copy))
    }

    /// M0's index, if M0 enables it for this operand (3 is the destination).
    fn index_for(&mut self, operand: usize) -> Translated<Source> {
        let index = Self::concrete_scalar(|m0: u32, enable: u32| if m0 & enable != 0 { m0 & 0xff } else { 0 });
        self.compute_scalar(index, &[Source::scalar(Sreg::M0.0), Source::constant(1 << (12 + operand))])
    }
}

impl Engine for Lowering<'_> {
    type Value = Lane;
    type Function = Function;

    fn generic<F: Operation<Lane, S>, S>(_: F) -> Function {
        Function { handler: lanes::vectorised::<F, S>, is_generic: true }
    }

    fn usually<Usual: Operation<Lane, A>, A, Test: Operation<Lane, B>, B, Whole: Operation<Lane, C>, C>(
        _: Usual,
        _: Test,
        _: Whole,
    ) -> Function {
        Function { handler: lanes::with_usual_case::<Usual, A, Test, B, Whole, C>, is_generic: true }
    }

    fn concrete<const IS_FREQUENT: bool, F: Operation<Lane, S>, S>(_: F) -> Function {
        let handler: fn(SimdLevel) -> Handler =
            if IS_FREQUENT { lanes::vectorised::<F, S> } else { |_| lanes::one_by_one::<F, S> };
        Function { handler, is_generic: false }
    }

    fn scalar<F: Operation<Lane, S>, S>(_: F) -> Function {
        Function { handler: |_| lanes::on_scalar_unit::<F, S>, is_generic: true }
    }

    fn concrete_scalar<F: Operation<Lane, S>, S>(operation: F) -> Function {
        Function { is_generic: false, ..Self::scalar(operation) }
    }

    fn instruction(&self) -> &Instruction {
        &self.site.instruction
    }

    fn places(&mut self) -> &mut Places {
        &mut self.places
    }

    fn push(&mut self, step: Step<Function>) {
        self.is_generic &= step.function.is_generic && self.places.exec == Sreg::EXEC.0;
        let flip = if step.inverts_flag { !0 } else { 0 };
        self.emit((step.function.handler)(self.simd), &step.sources)
            .to(step.dst)
            .to_scalar(step.scalar_dst)
            .with([flip, 0]);
    }

    fn route_by_dpp(&mut self, source: Source, words: u16) -> Translated<Source> {
        let routed = self.places.temporary(words)?;
        let written = self.places.temporary_pair()?;
        let dpp = self.site.instruction.modifiers.dpp;
        let enabled = dpp.map_or(!0, Dpp::enabled_lanes);
        let needs_source = dpp.is_some_and(Dpp::needs_source);
        let uop = self.emit(routing::by_dpp(self.simd), &[source, Source::constant(enabled)]);
        uop.to(routed).to_scalar(written).with([words.into(), needs_source.into()]);
        self.places.exec = written;
        Ok(Source::vector(routed))
    }

    fn read_indexed(&mut self, source: Source, operand: usize, words: u16) -> Translated<Source> {
        let index = self.index_for(operand)?;
        let value = self.places.temporary(words)?;
        self.emit(routing::move_vectors(self.simd), &[source, index]).to(value).with([words.into(), 0]);
        Ok(Source::vector(value))
    }

    fn write_indexed(&mut self, value: Row, dst: Row, words: u16) -> Translated {
        let index = self.index_for(3)?;
        self.emit(routing::move_vectors(self.simd), &[Source::vector(value), Source::ZERO, index])
            .to(dst)
            .with([words.into(), 0]);
        Ok(())
    }

    fn read_lane_zero(&mut self, value: Row, dst: u8) -> Translated {
        self.emit(routing::read_lane, &[Source::vector(value)]).to_scalar(dst);
        Ok(())
    }
}
