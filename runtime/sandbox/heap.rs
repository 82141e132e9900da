//! Loading a guest fills fresh heap, and a fault for each page costs more than having the kernel supply them together.

use nix::libc::{M_MMAP_THRESHOLD, M_TOP_PAD, M_TRIM_THRESHOLD, MADV_POPULATE_WRITE, madvise, mallopt};

/// About what the engine and one guest take.
const BYTES: usize = 128 << 10;
const PAGE: usize = 4096;

/// If any of it fails, pages only come one at a time.
#[allow(unsafe_code)]
pub fn prepare() {
    // So that the block below comes from the heap, and stays there once it is freed.
    for (option, bytes) in [(M_TOP_PAD, 1 << 20), (M_MMAP_THRESHOLD, 1 << 20), (M_TRIM_THRESHOLD, 4 << 20)] {
        // SAFETY: it takes no pointer, and only tunes the allocator, under the allocator's own lock.
        unsafe { mallopt(option, bytes) };
    }
    let mut block = Vec::<u8>::with_capacity(BYTES + PAGE);
    let start = block.as_mut_ptr().map_addr(|address| address.next_multiple_of(PAGE));
    // SAFETY: the range lies within `block`, and this advice changes no byte of it.
    unsafe { madvise(start.cast(), BYTES, MADV_POPULATE_WRITE) };
}
