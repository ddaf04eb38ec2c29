//! Which kernels use a function, inlined or by calling it. That decides where its variables go in LDS.

use std::collections::{BTreeSet, HashMap};

use super::LAST_OLD_RULE;
use super::layout::Fate;
use crate::variables::Variables;
use crate::{Kernel, OPENCL_BODY_PREFIX};

/// Functions, by their symbols.
type Functions = BTreeSet<String>;

pub struct Uses {
    /// The kernel itself, and what is inlined into it.
    direct: Functions,
    /// What it calls at any depth, and what is inlined into that.
    called: Functions,
}

impl Variables {
    /// What can become of a static variable of the function `owner` in this kernel, the likeliest first. With no owner,
    /// any function may use it.
    pub(super) fn fates(&self, owner: Option<&str>, kernel: &Kernel) -> Vec<Fate> {
        let name = owner.map(|symbol| symbol.strip_prefix(OPENCL_BODY_PREFIX).unwrap_or(symbol));
        if let Some(other) = self.code.kernels().iter().find(|other| Some(&*other.name) == name) {
            return if other.name == kernel.name { vec![Fate::Own, Fate::Gone] } else { vec![Fate::Gone] };
        }
        let uses = self.uses();
        let has = |functions: &Functions| owner.map_or(!functions.is_empty(), |owner| functions.contains(owner));
        let callers = uses.values().filter(|uses| has(&uses.called)).count();
        let Some(own) = uses.get(&*kernel.name) else { return vec![Fate::Gone] };
        let is_old = self.entries().clang_version.is_some_and(|version| version <= LAST_OLD_RULE);
        let may_be_shared = if is_old { callers > 0 } else { callers > 1 && !own.called.is_empty() };
        let must_be_shared = may_be_shared && owner.is_some() && has(&own.called) && (is_old || self.has_one_sharer());
        let is_reached = has(&own.direct) || has(&own.called);
        let possible = [(is_reached && !must_be_shared, Fate::Own), (may_be_shared, Fate::Shared), (true, Fate::Gone)];
        let mut fates: Vec<_> = possible.into_iter().filter_map(|(is_so, fate)| is_so.then_some(fate)).collect();
        if !is_reached {
            fates.reverse();
        }
        fates
    }

    /// Whether all variables that several kernels may reach by calls are one function's. Then they are all shared.
    fn has_one_sharer(&self) -> bool {
        let entries = self.entries();
        let uses = self.uses();
        let variables = self.lds_candidates().map(|(_, it)| it);
        let owners = variables.map(|it| entries.owner(it).and_then(|owner| entries.symbol(owner)));
        let is_shared = |owner: &str| uses.values().filter(|uses| uses.called.contains(owner)).count() > 1;
        owners.filter(|owner| owner.is_none_or(is_shared)).collect::<BTreeSet<_>>().len() == 1
    }

    fn uses(&self) -> &HashMap<String, Uses> {
        self.lds.uses.get_or_init(|| self.read_uses())
    }

    fn read_uses(&self) -> HashMap<String, Uses> {
        let mut callees = HashMap::new();
        let uses = |kernel: &Kernel| {
            let mut open = vec![kernel.entry_address];
            let mut reached = BTreeSet::new();
            while let Some(function) = open.pop() {
                let own: &Vec<u64> = callees.entry(function).or_insert_with(|| self.callees(function));
                open.extend(own.iter().filter(|&&callee| reached.insert(callee)));
            }
            let called = reached.into_iter().flat_map(|function| self.contained(function)).collect();
            (kernel.name.to_string(), Uses { direct: self.contained(kernel.entry_address), called })
        };
        self.code.kernels().iter().map(uses).collect()
    }

    /// The function that starts at `address`, and those that are inlined into it.
    fn contained(&self, address: u64) -> Functions {
        let entries = self.entries();
        let inside = entries.function_at(address).map(|function| entries.within(function)).unwrap_or_default();
        let functions = [gimli::DW_TAG_subprogram, gimli::DW_TAG_inlined_subroutine];
        inside
            .into_iter()
            .filter(|it| functions.contains(&it.tag))
            .filter_map(|it| entries.symbol(it))
            .map(String::from)
            .collect()
    }

    /// The functions whose addresses it computes from its own.
    fn callees(&self, address: u64) -> Vec<u64> {
        let mut found = (self.references)(&self.code, address);
        found.retain(|&target| self.code.functions().any(|function| function.address == target));
        found
    }
}
