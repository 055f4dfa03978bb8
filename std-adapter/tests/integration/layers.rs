//! Checks that the crate's modules import only lower layers.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// The top-level modules by layer, lowest first. docs/architecture.md shows the same table.
const LAYERS: &[&[&str]] = &[
    &["base"],
    &["input", "source", "table", "dataset"],
    &["timeline", "dump", "analysis", "query"],
    &["answer", "writer", "raw", "model", "import", "dataset_tables"],
    &["report", "link", "select"],
    &["schema"],
    &["auxiliary", "torch"],
    &["profile"],
    &["export", "info", "job"],
    &["analyze"],
];

fn find_layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// Returns the first segment of each path in `source` that starts at the crate's root.
///
/// `module_depth` is the number of `super` segments that lead from the file to the root.
fn find_imports(source: &str, module_depth: usize) -> Vec<String> {
    let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    // One more `super` leads out of an inline module, so those may name the file's own items.
    let (outer_code, inline_code) = code.split_once("\nmod tests {").unwrap_or((&code, ""));
    let outer_code = outer_code.replace(&"super::".repeat(module_depth), "crate::");
    let inline_code = inline_code.replace(&"super::".repeat(module_depth + 1), "crate::");

    let mut imports = Vec::new();
    for path in outer_code.split("crate::").skip(1).chain(inline_code.split("crate::").skip(1)) {
        match path.strip_prefix('{') {
            Some(group) => imports.extend(split_group(group).map(parse_first_segment)),
            None => imports.push(parse_first_segment(path)),
        }
    }
    imports
}

/// Splits the text after the `{` of a `use` group into the group's members.
fn split_group(group: &str) -> impl Iterator<Item = &str> {
    let members = group.split(';').next().unwrap_or_default();
    let mut depth = 0;
    let members = members.split(move |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    members.filter(|member| member.contains(char::is_alphabetic))
}

fn parse_first_segment(path: &str) -> String {
    let characters = path.trim_start().chars();
    characters.take_while(|&character| character.is_alphanumeric() || character == '_').collect()
}

/// Returns the imports in `source`, a file of `module`, that do not name a lower layer. A
/// re-export at the crate's root is one of those, since it hides the layer.
fn find_violations(module: &str, source: &str, module_depth: usize) -> Vec<String> {
    let layer = find_layer(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
    let mut imports = find_imports(source, module_depth);
    imports.retain(|import| import != module && find_layer(import).is_none_or(|to| to >= layer));
    imports
}

#[test]
fn modules_import_only_lower_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut violations = Vec::new();
    for entry in WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") || path.ends_with("lib.rs") {
            continue;
        }
        let module_path = path.strip_prefix(&root).unwrap().with_extension("");
        let module = module_path.iter().next().unwrap().to_str().unwrap();
        let module_depth = module_path.iter().filter(|&segment| segment != "mod").count();
        for import in find_violations(module, &fs::read_to_string(&path).unwrap(), module_depth) {
            violations.push(format!("{} imports {import}", module_path.display()));
        }
    }
    assert_eq!(violations, Vec::<String>::new());
}

#[test]
fn detects_upward_sideways_and_root_imports() {
    let source = "
use crate::base::Result;
use crate::{link, input::{File, Map}, timeline};
use super::super::torch::Framework;
// crate::export is only mentioned.
fn open() -> crate::Profile {}
";
    assert_eq!(find_violations("dump", source, 2), ["link", "timeline", "torch", "Profile"]);
}
