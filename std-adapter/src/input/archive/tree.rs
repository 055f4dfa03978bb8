//! The directory tree of an archive.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Extent;

/// A file or directory in an archive. All paths are relative to it.
#[derive(Debug)]
pub(in crate::input) enum Node {
    File(Extent),
    Directory(BTreeMap<OsString, Node>),
}

impl Default for Node {
    fn default() -> Self {
        Self::Directory(BTreeMap::new())
    }
}

impl Node {
    pub(super) fn find_node(&self, path: &Path) -> Option<&Self> {
        path.iter().try_fold(self, |node, name| match node {
            Self::Directory(children) => children.get(name),
            Self::File(_) => None,
        })
    }

    pub(super) fn find_file(&self, path: &Path) -> Option<Extent> {
        match self.find_node(path)? {
            Self::File(extent) => Some(*extent),
            Self::Directory(_) => None,
        }
    }

    /// Returns the node at `path`, and the number of directories that were created to reach it. A
    /// file that is an ancestor of `path` becomes a directory.
    pub(super) fn get_or_create(&mut self, path: &Path) -> (&mut Self, u64) {
        let mut node = self;
        let mut created_count = 0;
        for name in path {
            if let Self::File(_) = node {
                *node = Self::default();
            }
            let Self::Directory(children) = node else { unreachable!("a file was replaced") };
            created_count += u64::from(!children.contains_key(name));
            node = children.entry(name.into()).or_default();
        }
        (node, created_count)
    }

    /// Calls `visit` for each file at or under this node, whose path is `path`.
    pub(super) fn visit_files(&self, path: PathBuf, visit: &mut impl FnMut(PathBuf, Extent)) {
        match self {
            Self::File(extent) => visit(path, *extent),
            Self::Directory(children) => {
                for (name, child) in children {
                    child.visit_files(path.join(name), visit);
                }
            }
        }
    }
}
