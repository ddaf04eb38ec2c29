//! The exceptions: every place where a check holds back for a reason that the code's own flow does not prove.
//!
//! Such a rule rests on a compiler, a name, source text, or a likely intention, so it can hide a real bug. Each has one
//! row in the table below, and whoever applies it calls [`Excuses::count`], so that the report says what was excused.
//! `docs/checks/exceptions.md` shows the same table, and a test compares the two.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetrap_model::Excused;

macro_rules! rules {
    ($($rule:ident, $name:literal, $reason:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule {
            $(#[doc = $reason] $rule,)*
        }

        /// The name and the reason of each rule, in the order of [`Rule`].
        const TABLE: &[(&str, &str)] = &[$(($name, $reason),)*];
    };
}

rules! {
    RuntimeKernel, "runtime-kernel",
        "A runtime's own kernel, known by its name, is checked only for bounds, and for races if it copies or fills.";
    StreamValue, "stream-value",
        "`hipStreamWaitValue` is ordered after every earlier `hipStreamWriteValue`, whichever flag that wrote.";
    DeviceHeap, "device-heap",
        "HIP's device-side `malloc` and `free` read shared words with no lock, and hand a block on with no wait.";
    EndOfPiece, "end-of-piece",
        "An argument that points to where two pieces of a pool meet may be the end of the first, if another argument points into that.";
    LibraryHeap, "library-heap",
        "What libgomp, newlib and libgfortran allocate for themselves, known by their paths or names, stays in newlib's heap.";
    StringWords, "string-words",
        "newlib's string functions, known by their names, read the whole word that holds a string's end.";
    GccRuntime, "gcc-runtime",
        "libgomp and newlib's heap lock, known by their paths, read shared words with no lock.";
    GccLanes, "gcc-lanes",
        "In GCC's code the lanes are one thread's vector, so they neither skip a barrier, nor race, nor miss each other.";
    GccFences, "gcc-fences",
        "GCC hands data to another work-group without the wait and the cache invalidation that LLVM emits.";
    GccBroadcast, "gcc-broadcast",
        "GCC 12 can overwrite the byte that carries a loop's condition to OpenACC workers. No source change mends it.";
    GccHazards, "gcc-hazards",
        "GCC 12 leaves out wait states that the manual asks for, also in libgomp and newlib. No source change mends it.";
    TritonSpareRead, "triton-spare-read",
        "Triton has spare waves repeat the loads of a small tensor. Such a read races only if its wave uses the value.";
    TritonReplicas, "triton-replicas",
        "Triton lets all holders of one value store it to one word of LDS, although they may have rounded differently.";
    TritonBranches, "triton-branches",
        "LLVM can miscount the wait states across a branch that is taken. In Triton's code no source change mends that.";
    AtomicByName, "atomic-by-name",
        "An access that looks plain was inlined from a function with a name like `atomic_load`.";
    AtomicInSource, "atomic-in-source",
        "The source, whose checksum is the one in the debug information, calls an atomic load or store at that place.";
    AtomicInUnverifiedSource, "atomic-in-unverified-source",
        "The same, in a file for which the compiler recorded no checksum, and which is older than the build.";
    UnoptimisedPoll, "unoptimised-poll",
        "A load counts as a poll if its loop hides its flow in the stack or in calls, and it only ever reads one word.";
    SoftwareBarrier, "software-barrier",
        "In RCCL's kernels, known by their names, a load of LDS counts as a poll if its function updates that word with an atomic, and reads it again just after a sleep.";
    SwapWithPlain, "swap-with-plain",
        "A swap does not race with plain accesses, nor an atomic with the read that starts a loop of swaps. Locks and compilers pair them on purpose.";
    HostOrders, "host-orders",
        "The host may order a wave that polls its memory, and a copy may be how the host sets or reads a flag.";
    HostFlag, "host-flag",
        "The host may be polling a word that a kernel or copy writes, so it counts as having waited for that work.";
    FlagInData, "flag-in-data",
        "A non-temporal load of uncached memory does not race with another GPU's store, if it polls or is in one of RCCL's kernels. Such words hold both data and a flag.";
    BusyPage, "busy-page",
        "A page is no longer watched once the host has made many accesses, or an atomic one, beside the device's bytes.";
    UnchangedValue, "unchanged-value",
        "A store that leaves memory as it was does not race with another work-group's read.";
    TestAndSet, "test-and-set",
        "In `if (!*flag) *flag = 1`, the test does not race with that store, if it decides nothing else.";
    AssemblyErrata, "assembly-errata",
        "Code that LLVM did not compile may break a rule for hazards that no manual has. AMD's own assembly does.";
    UnwrittenScalar, "unwritten-scalar",
        "Compilers branch on a scalar register that nothing wrote where either way is right.";
    LdsSwitchedOff, "lds-switched-off",
        "An LDS address made from a constant of 1 MiB or more is there to read zeros or to drop a store.";
    EmptyLaunch, "empty-launch",
        "A library launches an empty grid when it has nothing to do, and ignores HIP's refusal.";
    JoinedArrays, "joined-arrays",
        "An access through a pointer may pass from one array into the next, if the source sets a pointer into that one.";
    HugeObject, "huge-object",
        "With over 128 MiB of code and debug information in one object, arrays in LDS and on the stack are not told apart.";
    ManyCallees, "many-callees",
        "Of the functions that a kernel may call, only the nearest 250,000 instructions are searched for hazards.";
    FoldedIndex, "folded-index",
        "An address past one device variable may be meant for the next, if the source line does not rule that out.";
}

/// How often each rule was applied.
pub struct Excuses([AtomicU64; TABLE.len()]);

impl Default for Excuses {
    fn default() -> Excuses {
        Excuses([const { AtomicU64::new(0) }; TABLE.len()])
    }
}

impl Excuses {
    pub fn count(&self, rule: Rule) {
        self.0[rule as usize].fetch_add(1, Relaxed);
    }

    /// For the rules that blind a check to a whole kind of defect, which the run must say.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let was_applied = |&rule: &usize| self.0[rule].load(Relaxed) > 0;
        let blinding = [Rule::HugeObject, Rule::ManyCallees].map(|rule| rule as usize);
        blinding.into_iter().filter(was_applied).map(|rule| {
            let (initial, rest) = TABLE[rule].1.trim_end_matches('.').split_at(1);
            initial.to_lowercase() + rest
        })
    }

    /// Of the rules that were applied at all.
    pub fn list(&self) -> Vec<Excused> {
        let all = TABLE.iter().zip(&self.0);
        let all = all.map(|(&(name, _), count)| Excused { rule: name.into(), count: count.load(Relaxed) });
        all.filter(|excused| excused.count > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::TABLE;

    #[test]
    fn the_manual_gives_every_rule_and_no_other() {
        let manual = include_str!("../../../docs/checks/exceptions.md");
        let rows: Vec<_> = manual.lines().filter(|line| line.starts_with("| `")).collect();
        let expected: Vec<_> = TABLE.iter().map(|(name, reason)| format!("| `{name}` | {reason} |")).collect();
        assert_eq!(rows, expected);
    }
}
