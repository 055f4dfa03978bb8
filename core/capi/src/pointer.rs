//! Access to C pointers, with null, alignment and length checks.

use crate::status::*;

/// Returns an error if `pointer` is null or misaligned.
pub(crate) fn validate_address<T>(pointer: *const T) -> StatusResult {
    if pointer.is_null() {
        return Err(ASCPROF_ERROR_NULL);
    }
    if pointer.is_aligned() { Ok(()) } else { Err(ASCPROF_ERROR_MISALIGNED) }
}

/// # Safety
///
/// Unless it is null or misaligned, `pointer` must point to a valid `T`.
pub(crate) unsafe fn read_value<T: Copy>(pointer: *const T) -> StatusResult<T> {
    validate_address(pointer)?;
    // SAFETY: `pointer` is non-null and aligned, and the caller guarantees its validity.
    Ok(unsafe { pointer.read() })
}

/// # Safety
///
/// Unless it is null or misaligned, `pointer` must be valid for a write of `T`.
pub(crate) unsafe fn write_value<T>(pointer: *mut T, value: T) -> StatusResult {
    validate_address(pointer)?;
    // SAFETY: `pointer` is non-null and aligned, and the caller guarantees its validity.
    unsafe { pointer.write(value) };
    Ok(())
}

/// # Safety
///
/// Unless it is null or misaligned, `pointer` must point to `len` items that are not modified
/// during `'a`.
pub(crate) unsafe fn borrow_slice<'a, T>(pointer: *const T, len: usize) -> StatusResult<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    validate_address(pointer)?;
    // Rejects sizes above `isize::MAX`, such as the -1 of a failed `read` passed as `len`.
    core::alloc::Layout::array::<T>(len).map_err(|_| ASCPROF_ERROR_ARGUMENT)?;
    // SAFETY: the address and size are checked above, and the caller guarantees the contents.
    Ok(unsafe { core::slice::from_raw_parts(pointer, len) })
}
