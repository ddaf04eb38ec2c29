//! Turns the list of checks into types with a field for each, so that no event needs a call through a pointer.

/// Defines `Check`, and `AllCheckers` with a method for each of [`Checker`](crate::checker::Checker)'s. Such a method
/// takes an *audience*, which has a bit for each check that is to hear of the event.
///
/// `At { ..at }` copies field by field. A wider copy of what has just been stored would stall the processor.
macro_rules! register {
    (
        default: [$($module:ident::$check:ident,)*]
        strict: [$($strict:ident = $name:path => $base:ident,)*]
        standalone: [$($own_module:ident::$own:ident,)*]
        helpers: [$($helper_module:ident::$helper:ident,)*]
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Check { $($check,)* $($strict,)* $($own,)* $($helper,)* }

        impl Check {
            pub(crate) const DEFAULT: &[Check] = &[$(Check::$check),*];
            pub(crate) const STRICT: &[Check] = &[$(Check::$strict,)* $(Check::$own,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Check::$check => $module::$check::NAME,)*
                    $(Check::$strict => $name,)*
                    $(Check::$own => $own_module::$own::NAME,)*
                    $(Check::$helper => $helper_module::$helper::NAME,)*
                }
            }

            /// The default check that a strict one sharpens, and cannot run without. Any other is its own base.
            pub(crate) fn base(self) -> Check {
                match self { $(Check::$strict => Check::$base,)* default => default }
            }

            #[inline(always)]
            fn is_in(self, audience: u32) -> bool {
                audience >> self as u32 & 1 != 0
            }
        }

        $crate::register_macro::register!(
            checkers: $($module::$check,)* $($own_module::$own,)* $($helper_module::$helper,)*
        );
    };
    (checkers: $($module:ident::$check:ident,)*) => {
        use std::sync::Arc;

        use wavetrap_isa::op::Control;
        use wavetrap_machine::{Access, Allocation, At, Flow, Group, Interest, Offer, Site, Stray, Stretch, Wave};
        use $crate::checker::{Checker, Common, State};
        use $crate::context::Context;
        use $crate::overruns::Overrun;
        use $crate::runs::LazyRuns;
        use $crate::timeline::Stream;

        pub struct AllCheckers { context: Arc<Context>, $(pub $module: $module::$check),* }
        #[derive(Default)]
        pub struct WorkerStates { $(pub $module: <$module::$check as Checker>::Worker),* }
        #[derive(Default)]
        pub struct GroupStates { $($module: <$module::$check as Checker>::Group),* }
        #[derive(Default)]
        pub struct WaveStates { $($module: <$module::$check as Checker>::Wave),* }
        pub struct Summaries { $($module: <$module::$check as Checker>::Summary),* }
        pub struct StretchSummaries { $($module: <$module::$check as Checker>::StretchSummary),* }

        /// The [`State`] of every check.
        pub struct States<'a> {
            pub worker: &'a mut WorkerStates,
            pub group: &'a mut GroupStates,
            pub wave: &'a mut WaveStates,
            pub common: Common<'a>,
        }

        impl States<'_> {$(
            #[inline(always)]
            fn $module(&mut self) -> State<'_, $module::$check> {
                let States { worker, group, wave, common } = self;
                let common = *common;
                State { worker: &mut worker.$module, group: &mut group.$module, wave: &mut wave.$module, common }
            }
        )*}

        impl Summaries {
            pub fn of(site: &Site, wave: &Wave) -> Summaries {
                Summaries { $($module: $module::$check::summarize(site, wave)),* }
            }
        }

        impl StretchSummaries {
            pub fn of(stretch: &Stretch, wave: &Wave) -> StretchSummaries {
                StretchSummaries { $($module: $module::$check::summarize_stretch(stretch, wave)),* }
            }
        }

        impl AllCheckers {
            pub fn new(context: &Arc<Context>, mut stream: Option<&mut Stream>) -> AllCheckers {
                AllCheckers { context: context.clone(), $($module: $module::$check::new(context, stream.as_deref_mut())),* }
            }

            /// The checks whose interest passes a test.
            pub fn audience(&self, is_sampled: bool, wants: impl Fn(Interest) -> bool) -> u32 {
                0 $(| u32::from(wants(self.$module.interest(is_sampled))) << Check::$check as u32)*
            }

            #[inline(always)]
            pub fn start_group(
                &self, audience: u32, worker: &mut WorkerStates, own: &mut GroupStates, group: &Group, waves: &[Wave],
            ) {
                $(if Check::$check.is_in(audience) {
                    self.$module.start_group(&mut worker.$module, &mut own.$module, group, waves);
                })*
            }

            #[inline(always)]
            pub fn start_wave(&self, audience: u32, own: &mut WaveStates, wave: &Wave) {
                $(if Check::$check.is_in(audience) { self.$module.start_wave(&mut own.$module, wave) })*
            }

            #[inline(always)]
            pub fn passes_stretch(
                &self, audience: u32, mut states: States, offer: &Offer, of: &StretchSummaries,
            ) -> bool {
                true $(&& (!Check::$check.is_in(audience)
                    || self.$module.passes_stretch(states.$module(), offer, &of.$module)))*
            }

            pub fn ignore_loads_from(&self, audience: u32, memory: &Arc<Allocation>) -> bool {
                true $(&& (!Check::$check.is_in(audience) || self.$module.ignores_loads_from(memory)))*
            }

            #[inline(always)]
            pub fn passes_loads(
                &self, audience: u32, mut states: States, offer: &Offer, of: &StretchSummaries, runs: &mut LazyRuns,
            ) -> bool {
                true $(&& (!Check::$check.is_in(audience)
                    || self.$module.passes_loads(states.$module(), offer, &of.$module, runs)))*
            }

            #[inline(always)]
            pub fn skip_stretch(&self, audience: u32, mut states: States, offer: &Offer, of: &StretchSummaries) {
                $(if Check::$check.is_in(audience) { self.$module.skip_stretch(states.$module(), offer, &of.$module) })*
            }

            #[inline(always)]
            pub fn passes_instruction(
                &self, audience: u32, worker: &WorkerStates, wave: &WaveStates, of: &Summaries, exec: u64,
            ) -> bool {
                true $(&& (!Check::$check.is_in(audience)
                    || self.$module.passes_instruction(&worker.$module, &wave.$module, &of.$module, exec)))*
            }

            #[inline(always)]
            pub fn instruction(&self, audience: u32, mut states: States, at: At, of: &Summaries) -> Flow {
                let mut flow = Flow::Continue;
                $(if Check::$check.is_in(audience) {
                    flow = flow.max(self.$module.instruction(states.$module(), At { ..at }, &of.$module));
                })*
                flow
            }

            #[inline(always)]
            pub fn issued(&self, audience: u32, mut states: States, at: At, of: &Summaries, queues: u8) {
                $(if Check::$check.is_in(audience) {
                    self.$module.issued(states.$module(), At { ..at }, &of.$module, queues);
                })*
            }

            #[inline(always)]
            pub fn order(&self, audience: u32, mut states: States, at: At, control: Control) -> Flow {
                let mut flow = Flow::Continue;
                $(if Check::$check.is_in(audience) {
                    flow = flow.max(self.$module.order(states.$module(), At { ..at }, control));
                })*
                flow
            }

            #[inline(always)]
            pub fn access(
                &self, audience: u32, mut states: States, at: At, whole: &Access, runs: &mut LazyRuns,
            ) -> Flow {
                let mut flow = Flow::Continue;
                let mut access = whole;
                $(
                    let rest;
                    if Check::$check.is_in(audience) && !self.$module.passes_access(states.$module(), at, access, runs) {
                        flow = flow.max(self.$module.access(states.$module(), at, access, runs));
                        let mut lost = self.$module.lost_lanes(at, access);
                        if let Some(overrun) = self.$module.overrun(states.$module(), at, access) {
                            lost |= overrun.lanes();
                            flow = flow.max(self.overrun(audience, &mut states, at, access, &overrun));
                        }
                        match lost {
                            0 => {}
                            lost if lost == access.lanes => return flow,
                            lost => {
                                let shape = wavetrap_machine::Shape::General;
                                rest = Access { lanes: access.lanes & !lost, shape, ..*access };
                                access = &rest;
                                runs.forget();
                            }
                        }
                    }
                )*
                // The last check has none to pass it on to.
                let _ = access;
                flow
            }

            #[cold]
            fn overrun(&self, audience: u32, states: &mut States, at: At, access: &Access, overrun: &Overrun) -> Flow {
                $(if Check::$check.is_in(audience) && self.$module.adopts_overrun(states.$module(), at, access, overrun) {
                    return Flow::Continue;
                })*
                overrun.report(&self.context, at)
            }

            pub fn unequal_copies(&self, audience: u32, mut states: States, at: At) {
                $(if Check::$check.is_in(audience) {
                    self.$module.unequal_copies(states.$module(), at);
                })*
            }

            pub fn stray(&self, audience: u32, mut states: States, at: At, stray: &Stray) -> Flow {
                $(if Check::$check.is_in(audience) && self.$module.adopts_stray(states.$module(), at, stray) {
                    return Flow::Continue;
                })*
                Flow::Continue $(.max(self.$module.stray(at, stray)))*
            }

            #[inline(always)]
            pub fn release_barrier(
                &self, audience: u32, worker: &mut WorkerStates, own: &mut GroupStates, group: &Group,
            ) {
                $(if Check::$check.is_in(audience) {
                    self.$module.release_barrier(&mut worker.$module, &mut own.$module, group);
                })*
            }

            #[inline(always)]
            pub fn end_wave(&self, audience: u32, mut states: States, wave: &Wave, group: &Group) {
                $(if Check::$check.is_in(audience) { self.$module.end_wave(states.$module(), wave, group) })*
            }
        }
    };
}

pub(crate) use register;
