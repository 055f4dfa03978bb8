//! Formats values for messages.

use std::fmt::Display;

/// Formats the first `MAX_ITEM_COUNT` distinct `items` in ascending order, and counts the others.
pub(crate) fn format_list<T: Ord + ToString>(items: impl Iterator<Item = T>) -> String {
    const MAX_ITEM_COUNT: usize = 20;
    let items: std::collections::BTreeSet<T> = items.collect();
    let texts: Vec<_> = items.iter().take(MAX_ITEM_COUNT).map(T::to_string).collect();
    let list = texts.join(", ");
    match items.len() {
        0 => "none".into(),
        1..=MAX_ITEM_COUNT => list,
        item_count => format!("{list} and {} more", item_count - MAX_ITEM_COUNT),
    }
}

/// Replaces control characters and bidirectional formatting characters with escape sequences.
pub fn escape_control_characters(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        if character.is_control() || is_bidirectional_control(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether `character` is a Unicode direction mark, override or isolate, which can reorder a line.
pub fn is_bidirectional_control(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
