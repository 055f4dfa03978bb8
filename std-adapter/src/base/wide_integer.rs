//! Serializes a `u128` as its high and low half, since many formats have no such integers.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) fn serialize<S: Serializer>(value: &u128, serializer: S) -> Result<S::Ok, S::Error> {
    [(value >> u64::BITS) as u64, *value as u64].serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u128, D::Error> {
    let [high, low] = <[u64; 2]>::deserialize(deserializer)?;
    Ok(u128::from(high) << u64::BITS | u128::from(low))
}
