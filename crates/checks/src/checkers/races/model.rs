//! What the target's memory model asks of its code.

use wavetrap_isa::op::Counter;
use wavetrap_machine::Dispatch;

#[derive(Clone, Copy)]
pub struct Model {
    /// An atomic store differs from a plain one.
    pub stores_are_marked: bool,
    /// A release must write L2 back.
    pub has_split_l2: bool,
    /// A group's waves may sit on two compute units, so a barrier orders only completed stores.
    pub barrier_needs_stores: bool,
    /// There are named barriers, and barriers in LDS.
    pub has_further_barriers: bool,
    pub store_counter: Counter,
}

impl Model {
    pub fn of(dispatch: &Dispatch) -> Model {
        let target = dispatch.kernel.target();
        let descriptor = dispatch.kernel.descriptor();
        Model {
            stores_are_marked: target.marks_store_scope(),
            has_split_l2: target.has_split_l2(),
            barrier_needs_stores: if target.pairs_compute_units() {
                descriptor.wgp_mode
            } else {
                descriptor.splits_groups || target.has_unordered_cache_ports()
            },
            has_further_barriers: target.max_named_barriers() > 0,
            store_counter: Counter::of_stores(target),
        }
    }
}
