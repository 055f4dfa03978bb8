//! Normalizes the names of archive members.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

/// Resolves `name` in the directory `base`. A leading `/`, and a `..` at the root, are dropped as
/// tar drops them.
pub(super) fn parse_member_path(base: &Path, name: &[u8]) -> PathBuf {
    let mut path = PathBuf::from(base);
    for component in Path::new(&decode_name(name).replace('\\', "/")).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => _ = path.pop(),
            Component::CurDir | Component::RootDir | Component::Prefix(_) => {}
        }
    }
    path
}

/// Chinese editions of Windows write names in GBK, whose second bytes include the backslash.
fn decode_name(name: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(name) {
        Ok(name) => name.into(),
        Err(_) => encoding_rs::GB18030.decode_without_bom_handling(name).0,
    }
}

/// Whether the member at `path` holds only the extended attributes that macOS adds.
pub(super) fn is_macos_metadata(path: &Path) -> bool {
    path.iter().any(|name| name == "__MACOSX" || name.as_encoded_bytes().starts_with(b"._"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizes_names_within_root() {
        let cases: [(&[u8], &str); 6] = [
            (b"./a//b/./c/", "a/b/c"),
            (b"a\\b\\c", "a/b/c"),
            (b"/etc/a", "etc/a"),
            (b"a/../../../b", "b"),
            (b"./", ""),
            (b"\xd5\x5c\\a", "誠/a"),
        ];
        for (name, expected) in cases {
            assert_eq!(parse_member_path(Path::new(""), name), Path::new(expected));
        }
    }
}
