//! One GPU.

use std::sync::Arc;

use crate::options::Options;
use crate::printing::Printer;
use crate::system::System;

/// Dispatches run on a device. All that they can share with another device's belongs to the system.
pub struct Device {
    pub system: Arc<System>,
    pub printer: Printer,
}

impl Device {
    /// The first GPU of a new system.
    pub fn new(options: Options) -> Arc<Device> {
        Device::in_system(&System::new(options))
    }

    pub fn in_system(system: &Arc<System>) -> Arc<Device> {
        Arc::new(Device { system: system.clone(), printer: Printer::new(system.print_record.clone()) })
    }
}
