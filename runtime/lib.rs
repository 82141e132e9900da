//! The native side of kibitz.
