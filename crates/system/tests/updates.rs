//! What a process sends after each dispatch.

use wavetrap_model::{Finding, FindingKind};

#[test]
fn an_update_has_only_the_findings_that_have_changed() {
    let system = wavetrap_system::System::new(Default::default());
    let record = |detail| {
        let cause = wavetrap_checks::Cause { kind: FindingKind::Leak, pc: 0, detail };
        system.findings.record_alone(cause, Finding::default);
    };
    let changes = || -> Vec<_> { system.take_update().findings.iter().map(|(at, found)| (*at, found.count)).collect() };
    [7, 8].into_iter().for_each(record);
    assert_eq!(changes(), [(0, 1), (1, 1)]);
    assert_eq!(changes(), []);
    record(8);
    assert_eq!(changes(), [(1, 2)]);
}
