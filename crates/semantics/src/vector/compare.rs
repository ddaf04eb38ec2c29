//! Comparisons. The sixteen conditions come down to a few, with the sources swapped or the result inverted.

use wavetrap_isa::op::{Condition, Type};

use crate::engine::{Engine, generic};
use crate::value::{Flag, Float, FloatTest, Pair, Real, Signed, Value, Word};

pub(crate) struct Comparison<Function> {
    pub function: Function,
    pub swaps: bool,
    pub inverts: bool,
}

/// What is left of a condition on integers.
pub(crate) enum Relation {
    Never,
    Equal,
    Below,
}

impl Comparison<Relation> {
    pub fn of_integers(Condition { less, equal, greater, .. }: Condition) -> Self {
        let (function, swaps, inverts) = match (less == greater, less == equal) {
            (true, true) => (Relation::Never, false, equal),
            (true, false) => (Relation::Equal, false, !equal),
            (false, _) => (Relation::Below, greater != equal, equal),
        };
        Comparison { function, swaps, inverts }
    }
}

pub(super) fn of<V: Value, E: Engine<Value = V>>(condition: Condition, ty: Type) -> Comparison<E::Function> {
    if ty.is_float() {
        return if ty == Type::F64 { of_floats::<V, E, f64>(condition) } else { of_floats::<V, E, f32>(condition) };
    }
    let Comparison { function: relation, swaps, inverts } = Comparison::of_integers(condition);
    let function = match (relation, ty.bits() == 64, ty.is_signed()) {
        (Relation::Never, ..) => never::<V, E>(),
        (Relation::Equal, false, _) => generic!(|a: Word<V>, b: Word<V>| a.equals(b)),
        (Relation::Equal, true, _) => generic!(|a: Pair<V>, b: Pair<V>| a.equals(b)),
        (Relation::Below, false, false) => generic!(|a: Word<V>, b: Word<V>| a.is_below(b)),
        (Relation::Below, false, true) => generic!(|a: Signed<V>, b: Signed<V>| a.is_below(b)),
        (Relation::Below, true, false) => generic!(|a: Pair<V>, b: Pair<V>| a.is_below::<false>(b)),
        (Relation::Below, true, true) => generic!(|a: Pair<V>, b: Pair<V>| a.is_below::<true>(b)),
    };
    Comparison { function, swaps, inverts }
}

fn of_floats<V: Value, E: Engine<Value = V>, F: Float>(condition: Condition) -> Comparison<E::Function> {
    let inverts = condition.unordered;
    let [less, equal, greater] = [condition.less, condition.equal, condition.greater].map(|bit| bit != inverts);
    let function = match (less, equal, greater) {
        (false, false, false) => never::<V, E>(),
        (false, true, false) => generic!(|a: Real<V, F>, b: Real<V, F>| a.equals(b)),
        (true, false, true) => generic!(|a: Real<V, F>, b: Real<V, F>| a.is_below(b) | a.is_above(b)),
        (true, true, true) => generic!(|a: Real<V, F>, b: Real<V, F>| !a.test(FloatTest::Unordered, b)),
        (_, true, _) => generic!(|a: Real<V, F>, b: Real<V, F>| b.is_at_least(a)),
        (_, false, _) => generic!(|a: Real<V, F>, b: Real<V, F>| a.is_below(b)),
    };
    Comparison { function, swaps: greater && !less, inverts }
}

fn never<V: Value, E: Engine<Value = V>>() -> E::Function {
    generic!(|_: ()| Flag::<V>::of(false))
}
