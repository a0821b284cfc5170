//! Tests for serde's and the schema's `skip_serializing_if`.

/// Marks a field that is always written, but that the schema must not require, since reports of
/// the first release lack it.
pub fn added_later<T>(_: &T) -> bool {
    false
}

/// False, zero or empty.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
