//! The protection fault status register, which the kernel, devcoredump and Mesa all print.

use wavetrap_model::{Access, Family, Fault, Word};

/// Zero means that the register held no fault, or that an earlier report had cleared it.
pub fn apply(fault: &mut Fault, status: u32, is_before_gfx9: bool) {
    if status == 0 {
        return;
    }
    let (vmid, is_write) =
        if is_before_gfx9 { (status >> 25 & 15, status >> 24) } else { (vmid(status).into(), status >> 18) };
    fault.status = Some(Word(status));
    fault.vmid.get_or_insert(vmid as u8);
    fault.access = Some(if is_write & 1 == 1 { Access::Write } else { Access::Read });
    if is_before_gfx9 {
        return;
    }
    fault.client_id = Some(status >> 9 & 0x1ff);
    const REFUSALS: [&str; 4] = ["page not present", "page not readable", "page not writable", "page not executable"];
    fault.reason = REFUSALS.get((status >> 4 & 15).trailing_zeros() as usize).map(|&reason| reason.into());
}

/// From gfx9.
pub fn vmid(status: u32) -> u8 {
    (status >> 20 & 15) as u8
}

/// Names the client of the graphics hub from its number, where the log did not.
pub fn name_client(fault: &mut Fault, family: Option<Family>) {
    let Some(id) = fault.client_id.filter(|_| fault.client.is_none()) else { return };
    let name = match (id as usize, family.map(Family::is_rdna)) {
        _ if fault.hub.as_deref() == Some("mmhub") => return,
        (id @ 4..=11, _) => ["CPF", "CPC", "CPG", "RLC", "TCP", "SQC (inst)", "SQC (data)", "SQG"][id - 4],
        (id @ 0..=3, Some(false)) => ["CB", "DB", "IA", "WD"][id],
        (12, Some(false)) => "PA",
        (0, Some(true)) => "CB/DB",
        (id @ 2..=3, Some(true)) => ["GE1", "GE2"][id - 2],
        (id @ 13..=17, Some(true)) => ["SDMA0", "SDMA1", "GCR", "SDMA2", "SDMA3"][id - 13],
        _ => return,
    };
    fault.client = Some(name.into());
}
