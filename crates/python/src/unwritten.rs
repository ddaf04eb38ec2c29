//! Memory that starts unwritten. The host may write it unseen, so it is filled with a word that the checks know.

use memmap2::{MmapMut, MmapOptions};
use pyo3::prelude::*;
use wavetrap_system::unwritten;

/// Unwritten memory for a tensor that is too large to fill.
#[pyclass(frozen, module = "wavetrap._native")]
pub struct UnwrittenPages(MmapMut);

#[pymethods]
impl UnwrittenPages {
    #[new]
    fn new(size: usize) -> PyResult<UnwrittenPages> {
        let mut pages = MmapOptions::new().len(size).no_reserve_swap().map_anon()?;
        // SAFETY: the mapping is new, and ours.
        unsafe { unwritten::fill_pages(&mut pages) };
        Ok(UnwrittenPages(pages))
    }

    #[getter]
    fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

#[pyfunction]
pub fn fill_unwritten(address: usize, size: usize) {
    // SAFETY: the package passes the storage of a tensor that it has just made.
    unwritten::fill(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size) });
}

/// The offset of the first word that nothing has written.
#[pyfunction]
pub fn first_unwritten(address: usize, size: usize) -> Option<usize> {
    // SAFETY: the package passes part of a storage that it holds.
    unwritten::first_filled(unsafe { std::slice::from_raw_parts(address as *const u8, size) })
}
