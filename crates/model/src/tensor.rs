//! The tensors of a launch from Python: which bytes are their elements, and the index of each.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Address;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tensors {
    pub list: Vec<Tensor>,
    /// The kernel may reach a tensor through a pointer that it loads, or makes from a number.
    pub has_pointer_tables: bool,
}

/// A view of memory, as torch and numpy have them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tensor {
    pub name: String,
    /// The position of the argument that points to its first element. `None` if only a table does.
    pub argument: Option<u32>,
    pub address: Address,
    pub dtype: String,
    pub element_bytes: u32,
    pub shape: Vec<u64>,
    /// In elements.
    pub strides: Vec<u64>,
}

impl Tensor {
    fn element_size(&self) -> u64 {
        self.element_bytes.max(1).into()
    }

    /// The axes along which the address changes, with their lengths and strides. The largest stride comes first.
    fn moving_axes(&self) -> Vec<(usize, u64, u64)> {
        let axes = self.shape.iter().zip(&self.strides).enumerate();
        let axes = axes.map(|(axis, (&length, &stride))| (axis, length, stride));
        let mut moving: Vec<_> = axes.filter(|&(_, length, stride)| length > 1 && stride > 0).collect();
        moving.sort_by_key(|&(_, _, stride)| Reverse(stride));
        moving
    }

    /// From its first byte to its last.
    pub fn span(&self) -> Range<u64> {
        let reach = |(&length, &stride): (&u64, &u64)| length.saturating_sub(1).saturating_mul(stride);
        let elements = self.shape.iter().zip(&self.strides).map(reach).fold(1, u64::saturating_add);
        let bytes = if self.shape.contains(&0) { 0 } else { elements.saturating_mul(self.element_size()) };
        self.address.0..self.address.0.saturating_add(bytes)
    }

    pub fn footprint(&self) -> Footprint {
        let mut block_bytes = self.element_size();
        let mut steps = Vec::new();
        // Of all that the axes so far make from one element.
        let mut extent = block_bytes;
        for (_, length, stride) in self.moving_axes().into_iter().rev() {
            let step = stride.saturating_mul(self.element_size());
            let has_no_gap = step < extent || step == extent && steps.is_empty();
            extent = extent.saturating_add(step.saturating_mul(length - 1));
            if has_no_gap {
                // Where rows overlap, as windows do, they may fill each other's gaps.
                block_bytes = extent;
                steps.clear();
            } else {
                steps.insert(0, (step, length));
            }
        }
        Footprint { span: self.span(), steps, block_bytes }
    }

    /// The element at `address`, as Python writes it. The index may lie outside the shape.
    pub fn element_at(&self, address: u64) -> String {
        let mut rest = i128::from(address.wrapping_sub(self.address.0) as i64).div_euclid(self.element_size().into());
        let mut index = vec![0; self.shape.len()];
        let mut axes = self.moving_axes();
        if axes.is_empty() {
            axes.extend(index.len().checked_sub(1).map(|last| (last, 1, 1)));
        }
        for (axis, _, stride) in axes {
            index[axis] = rest.div_euclid(stride.into());
            rest = rest.rem_euclid(stride.into());
        }
        let element = if index.is_empty() { self.name.clone() } else { format!("{}[{}]", self.name, listed(&index)) };
        match rest {
            0 => element,
            ..0 => format!("&{element} - {}", -rest),
            _ => format!("&{element} + {rest}"),
        }
    }

    /// Such as `argument 0, float32, shape (4, 96), strides (288, 1)`.
    pub fn details(&self) -> String {
        let tuple = |numbers: &[u64]| format!("({}{})", listed(numbers), if numbers.len() == 1 { "," } else { "" });
        let argument = self.argument.map(|index| format!("argument {index}, ")).unwrap_or_default();
        format!("{argument}{}, shape {}, strides {}", self.dtype, tuple(&self.shape), tuple(&self.strides))
    }
}

fn listed(numbers: &[impl ToString]) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// The bytes of a tensor's elements: blocks of one size, with gaps between them.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub span: Range<u64>,
    /// The bytes from one group of blocks to the next, and how many groups there are. The largest groups come first.
    steps: Vec<(u64, u64)>,
    block_bytes: u64,
}

impl Footprint {
    pub fn has_gaps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether all these bytes belong to elements.
    #[inline]
    pub fn covers(&self, bytes: Range<u64>) -> bool {
        let mut next = bytes.start;
        while next < bytes.end {
            let Some(length) = self.bytes_from(next) else { return false };
            next += length;
        }
        true
    }

    /// To the end of its block. `None` if it is in no block.
    #[inline]
    fn bytes_from(&self, address: u64) -> Option<u64> {
        let mut offset = self.span.contains(&address).then(|| address - self.span.start)?;
        for &(step, count) in &self.steps {
            (offset / step < count).then_some(())?;
            offset %= step;
        }
        (offset < self.block_bytes).then(|| (self.block_bytes - offset).min(self.span.end - address))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const START: u64 = 1 << 20;

    fn floats(shape: &[u64], strides: &[u64]) -> Tensor {
        let (shape, strides) = (shape.to_vec(), strides.to_vec());
        Tensor { name: "x".into(), address: Address(START), element_bytes: 4, shape, strides, ..Tensor::default() }
    }

    #[test]
    fn an_address_is_named_by_its_index_also_outside_the_shape() {
        let at = |tensor: Tensor, element: i64| tensor.element_at(START.wrapping_add_signed(4 * element));
        assert_eq!(at(floats(&[4, 96], &[288, 1]), 96), "x[0, 96]");
        assert_eq!(at(floats(&[10, 64], &[64, 1]), -6400), "x[-100, 0]");
        assert_eq!(at(floats(&[3, 5], &[1, 3]), 7), "x[1, 2]");
        assert_eq!(at(floats(&[7, 5], &[0, 1]), 5), "x[0, 5]");
        assert_eq!(at(floats(&[1, 1], &[1, 1]), 2), "x[0, 2]");
        assert_eq!(at(floats(&[4], &[2]), 3), "&x[1] + 1");
        assert_eq!(at(floats(&[], &[]), -1), "&x - 1");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_footprint_has_every_element_and_no_other_unless_rows_overlap(
            axes in prop::collection::vec((0..4u64, 0..14u64), 0..4),
        ) {
            let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
            let tensor = floats(&shape, &strides);
            let along = |offsets: BTreeSet<u64>, &(length, stride): &(u64, u64)| {
                offsets.iter().flat_map(|offset| (0..length).map(move |index| offset + index * stride)).collect()
            };
            let elements = axes.iter().fold(BTreeSet::from([0]), along);
            let footprint = tensor.footprint();
            let is_covered = |offset: &u64| footprint.covers(START + 4 * offset..START + 4 * offset + 4);
            let covered: BTreeSet<_> = (0..200).filter(is_covered).collect();
            prop_assert!(covered.is_superset(&elements));
            let moving = tensor.moving_axes();
            let reach = |axes: &[(usize, u64, u64)]| axes.iter().map(|axis| (axis.1 - 1) * axis.2).sum::<u64>();
            let is_nested = (0..moving.len()).all(|outer| moving[outer].2 > reach(&moving[outer + 1..]));
            prop_assert!(!is_nested || covered == elements);
        }
    }
}
