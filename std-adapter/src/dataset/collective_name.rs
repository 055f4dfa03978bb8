//! Classifies collectives by name.
//!
//! The predicates disagree on `hcom_batchSendRecv`, because each reproduces the rule
//! of a different output.

/// Whether the collective ends with a barrier, as `msprof --analyze` assumes of all but sends and
/// receives.
pub(crate) fn has_barrier(name: &str) -> bool {
    !contains_any(name, &["send", "receive"])
}

/// Whether torch_npu lists the collective under `p2p`.
pub(crate) fn is_point_to_point(name: &str) -> bool {
    let lowercase_name = name.to_lowercase();
    let prefixes = ["hcom_send", "hcom_receive", "hcom_batchsendrecv"];
    prefixes.iter().any(|prefix| lowercase_name.starts_with(prefix))
}

/// Whether torch_npu counts the collective as a pipeline bubble.
pub(crate) fn is_pipeline_receive(name: &str) -> bool {
    name.starts_with("hcom_receive")
}

fn contains_any(name: &str, lowercase_words: &[&str]) -> bool {
    let lowercase_name = name.to_ascii_lowercase();
    lowercase_words.iter().any(|word| lowercase_name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_each_collective_type() {
        let predicates = [has_barrier, is_point_to_point, is_pipeline_receive];
        for (name, expected) in [
            ("hcom_allReduce__1_0_1", [true, false, false]),
            ("hcom_broadcast__1_0_1", [true, false, false]),
            ("hcom_send__1_0_1", [false, true, false]),
            ("hcom_receive__1_0_1", [false, true, true]),
            ("hcom_batchSendRecv__1_0_1", [false, true, false]),
            ("HcomReceive_1", [false, false, false]),
        ] {
            assert_eq!(predicates.map(|predicate| predicate(name)), expected, "{name}");
        }
    }
}
