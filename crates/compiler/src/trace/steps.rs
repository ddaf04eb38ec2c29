//! The compiler as an engine of `semantics`: it collects the steps of one instruction.

use wavetrap_isa::Instruction;
use wavetrap_semantics::engine::{Engine, Step};
use wavetrap_semantics::operation::{Operation, Signature};
use wavetrap_semantics::places::{Places, Row, Source, Translated, UNSUPPORTED};
use wavetrap_semantics::value::Lane;

use crate::graph::Traced;

#[derive(Clone, Copy)]
pub(super) struct Closure<'g> {
    pub signature: Signature,
    #[expect(clippy::type_complexity, reason = "it is `Operation::call`")]
    pub call: fn([[Traced<'g>; 2]; 4]) -> ([Traced<'g>; 2], Traced<'g>),
}

impl<'g> Closure<'g> {
    fn of<F: Operation<Traced<'g>, S>, S>(_: F) -> Closure<'g> {
        Closure { signature: F::SIGNATURE, call: F::call }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Function<'g> {
    Vector(Closure<'g>),
    Usually {
        usual: Closure<'g>,
        is_unusual: Closure<'g>,
        whole: Closure<'g>,
    },
    Scalar(Closure<'g>),
    /// It is written on Rust's numbers, so only the interpreter can call it.
    Concrete,
}

pub(super) struct Steps<'a, 'g> {
    pub instruction: &'a Instruction,
    pub places: Places,
    pub steps: Vec<Step<Function<'g>>>,
}

impl<'g> Engine for Steps<'_, 'g> {
    type Value = Traced<'g>;
    type Function = Function<'g>;

    fn generic<F: Operation<Traced<'g>, S>, S>(operation: F) -> Function<'g> {
        Function::Vector(Closure::of(operation))
    }

    fn usually<Usual: Operation<Traced<'g>, A>, A, Test: Operation<Traced<'g>, B>, B, Whole, C>(
        usual: Usual,
        is_unusual: Test,
        whole: Whole,
    ) -> Function<'g>
    where
        Whole: Operation<Traced<'g>, C>,
    {
        Function::Usually { usual: Closure::of(usual), is_unusual: Closure::of(is_unusual), whole: Closure::of(whole) }
    }

    fn concrete<const IS_FREQUENT: bool, F: Operation<Lane, S>, S>(_: F) -> Function<'g> {
        Function::Concrete
    }

    fn scalar<F: Operation<Traced<'g>, S>, S>(operation: F) -> Function<'g> {
        Function::Scalar(Closure::of(operation))
    }

    fn concrete_scalar<F: Operation<Lane, S>, S>(_: F) -> Function<'g> {
        Function::Concrete
    }

    fn instruction(&self) -> &Instruction {
        self.instruction
    }

    fn places(&mut self) -> &mut Places {
        &mut self.places
    }

    fn push(&mut self, step: Step<Function<'g>>) {
        self.steps.push(step);
    }

    fn route_by_dpp(&mut self, _: Source, _: u16) -> Translated<Source> {
        Err(UNSUPPORTED)
    }

    fn read_indexed(&mut self, _: Source, _: usize, _: u16) -> Translated<Source> {
        Err(UNSUPPORTED)
    }

    fn write_indexed(&mut self, _: Row, _: Row, _: u16) -> Translated {
        Err(UNSUPPORTED)
    }

    fn read_lane_zero(&mut self, _: Row, _: u8) -> Translated {
        Err(UNSUPPORTED)
    }
}
