//! HSA's packet that dispatches a kernel.

use crate::bytes::{put_u32, put_u64, u32_at, u64_at};

pub const PACKET_BYTES: usize = 64;
const DISPATCH: u32 = 2;

#[derive(Clone, Copy)]
pub struct Packet {
    pub block: [u32; 3],
    /// In work-items.
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
}

impl Packet {
    /// The kind is not looked at, since the command processor may have marked it as used. `None` if it has no sizes.
    pub fn parse(bytes: &[u8]) -> Option<Packet> {
        let packet = Packet {
            block: [4, 6, 8].map(|offset| u32_at(bytes, offset) & 0xffff),
            grid: [12, 16, 20].map(|offset| u32_at(bytes, offset)),
            scratch_bytes: u32_at(bytes, 24),
            lds_bytes: u32_at(bytes, 28),
            descriptor: u64_at(bytes, 32),
            arguments: u64_at(bytes, 40),
        };
        (!packet.block.contains(&0) && !packet.grid.contains(&0) && packet.descriptor != 0).then_some(packet)
    }

    /// Of a packet that has yet to be used.
    pub fn is_dispatch(bytes: &[u8]) -> bool {
        u32_at(bytes, 0) & 0xff == DISPATCH
    }

    pub fn to_bytes(self) -> [u8; PACKET_BYTES] {
        let dimensions = self.grid.iter().rposition(|&size| size > 1).map_or(1, |axis| axis as u32 + 1);
        let [width, height, depth] = self.block;
        let [x, y, z] = self.grid;
        let words =
            [DISPATCH | dimensions << 16, width | height << 16, depth, x, y, z, self.scratch_bytes, self.lds_bytes];
        let mut bytes = [0; PACKET_BYTES];
        (0..).step_by(4).zip(words).for_each(|(offset, word)| put_u32(&mut bytes, offset, word));
        put_u64(&mut bytes, 32, self.descriptor);
        put_u64(&mut bytes, 40, self.arguments);
        bytes
    }
}
