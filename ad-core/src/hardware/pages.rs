//! Large allocations. Huge pages are several times quicker than small ones to touch for the first time.

/// In entries.
const HUGE_PAGE: usize = 1 << 18;

#[cfg(target_os = "linux")]
fn prefer_huge_pages(mut block: Vec<f64>) -> Vec<f64> {
    if block.capacity() >= 2 * HUGE_PAGE {
        let skipped = block.as_ptr().align_offset(4096);
        let bytes = (8 * (block.capacity() - skipped)) & !4095;
        // SAFETY: the range is ours, and the advice changes none of its contents. Failure is harmless.
        unsafe { libc::madvise(block.as_mut_ptr().add(skipped).cast(), bytes, libc::MADV_HUGEPAGE) };
    }
    block
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(block: Vec<f64>) -> Vec<f64> {
    block
}

pub(crate) fn zeroed(len: usize) -> Vec<f64> {
    prefer_huge_pages(vec![0.0; len])
}

/// Room for `len` entries that are about to be written.
pub(crate) fn reserved(len: usize) -> Vec<f64> {
    prefer_huge_pages(Vec::with_capacity(len))
}
