//! A DWARF expression as a list of steps, which outlives the reading of its section.

use gimli::{EndianSlice, LittleEndian, Operation, Reader};
use wavetrap_isa::op::Register;
use wavetrap_isa::{Sreg, Vreg};

pub(super) type Slice<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Debug)]
pub enum Step {
    Constant(u64),
    /// An address in the file.
    Address(u64),
    Register(u16),
    RegisterPlus(u16, i64),
    FramePlus(i64),
    FrameAddress,
    /// Of the array whose bounds are being worked out.
    ObjectAddress,
    Load(u8),
    Swap,
    Duplicate,
    Drop,
    Unary(fn(u64) -> u64),
    Binary(fn(u64, u64) -> Option<u64>),
    /// clang's `litN, swap, xderef`.
    SpaceMark,
    IsValue,
    Bytes(Vec<u8>),
    Piece(u64),
    Unknown,
}

/// The register that has this number in the DWARF.
pub fn register(number: u16) -> Option<Register> {
    Some(match number {
        1 | 17 => Register::Scalar(Sreg::EXEC),
        32..96 => Register::Scalar(Sreg((number - 32) as u8)),
        1088..1130 => Register::Scalar(Sreg((number - 1024) as u8)),
        1536..2048 | 2560..2816 => Register::Vector(Vreg(number % 512)),
        3584..4096 => Register::Vector(Vreg(512 + number % 512)),
        2048..2304 | 3072..3328 => Register::Vector(Vreg::agpr(number % 256)),
        _ => return None,
    })
}

pub(super) fn steps<'a>(
    expression: gimli::Expression<Slice<'a>>,
    encoding: gimli::Encoding,
    unit: Option<gimli::UnitRef<Slice<'a>>>,
) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut operations = expression.operations(encoding);
    while let Some(operation) = operations.next().transpose() {
        let step = match operation {
            Ok(Operation::Deref { space: true, .. }) if matches!(steps[..], [.., Step::Constant(_), Step::Swap]) => {
                steps.truncate(steps.len() - 2);
                Step::SpaceMark
            }
            Ok(Operation::PlusConstant { value }) => {
                steps.push(Step::Constant(value));
                Step::Binary(|a, b| Some(a.wrapping_add(b)))
            }
            Ok(Operation::AddressIndex { index }) => {
                unit.and_then(|unit| unit.address(index).ok()).map_or(Step::Unknown, Step::Address)
            }
            Ok(operation) => plain_step(operation),
            Err(_) => return vec![Step::Unknown],
        };
        steps.push(step);
    }
    steps
}

fn plain_step(operation: Operation<Slice>) -> Step {
    match operation {
        Operation::UnsignedConstant { value } => Step::Constant(value),
        Operation::SignedConstant { value } => Step::Constant(value as u64),
        Operation::Address { address } => Step::Address(address),
        Operation::Register { register } => Step::Register(register.0),
        Operation::RegisterOffset { register, offset, .. } => Step::RegisterPlus(register.0, offset),
        Operation::FrameOffset { offset } => Step::FramePlus(offset),
        Operation::CallFrameCFA => Step::FrameAddress,
        Operation::Deref { size: size @ ..=8, space: false, .. } => Step::Load(size),
        Operation::PushObjectAddress => Step::ObjectAddress,
        Operation::Ne => Step::Binary(|a, b| Some((a != b).into())),
        Operation::Swap => Step::Swap,
        Operation::Pick { index: 0 } => Step::Duplicate,
        Operation::Drop => Step::Drop,
        Operation::Neg => Step::Unary(u64::wrapping_neg),
        Operation::Not => Step::Unary(|a| !a),
        Operation::Plus => Step::Binary(|a, b| Some(a.wrapping_add(b))),
        Operation::Minus => Step::Binary(|a, b| Some(a.wrapping_sub(b))),
        Operation::Mul => Step::Binary(|a, b| Some(a.wrapping_mul(b))),
        Operation::And => Step::Binary(|a, b| Some(a & b)),
        Operation::Or => Step::Binary(|a, b| Some(a | b)),
        Operation::Xor => Step::Binary(|a, b| Some(a ^ b)),
        Operation::Shl => Step::Binary(|a, b| a.checked_shl(b.try_into().ok()?)),
        Operation::StackValue => Step::IsValue,
        Operation::ImplicitValue { data } => data.to_slice().map_or(Step::Unknown, |bytes| Step::Bytes(bytes.into())),
        Operation::Piece { size_in_bits, bit_offset: None | Some(0) } if size_in_bits % 8 == 0 => {
            Step::Piece(size_in_bits / 8)
        }
        // That includes division and right shifts, which would need a register's sign.
        _ => Step::Unknown,
    }
}
