//! Lists and searches input directories.

use std::{io, iter};

use walkdir::WalkDir;

use super::InputPath;
use super::archive::{Archive, Node};
use crate::base::Result;
use crate::base::error::PathContext;

impl InputPath {
    /// Lists the entries of the directory, in no particular order.
    pub fn list(&self) -> Result<Vec<Self>> {
        self.read_entries().with_path(self)
    }

    /// Like [`list`](Self::list), but an absent directory is empty.
    pub fn list_if_exists(&self) -> Result<Vec<Self>> {
        match self.read_entries() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            result => result.with_path(self),
        }
    }

    /// Returns the directories at or under this path that satisfy `predicate`, sorted by name.
    /// Follows symbolic links, and does not descend into a match.
    pub fn find_directories(&self, predicate: impl Fn(&Self) -> Result<bool>) -> Result<Vec<Self>> {
        let mut matches = Vec::new();
        let mut pending = vec![(self.clone(), 0)];
        // The targets of the directories above the current one. A link to one of them is a loop.
        let mut ancestors = Vec::new();
        while let Some((path, depth)) = pending.pop() {
            if !path.is_dir() && !path.is_inaccessible_link() {
                continue;
            }
            ancestors.truncate(depth);
            let target = path.canonicalize().unwrap_or_else(|_| path.clone());
            if ancestors.contains(&target) {
                continue;
            }
            if predicate(&path)? {
                matches.push(path);
                continue;
            }
            ancestors.push(target);
            let mut entries = path.list()?;
            entries.sort();
            pending.extend(entries.into_iter().rev().map(|entry| (entry, depth + 1)));
        }
        Ok(matches)
    }

    /// Whether this is a symbolic link into a directory without search permission.
    pub fn is_inaccessible_link(&self) -> bool {
        self.path.is_symlink()
            && self.metadata().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// Iterates over this path and every readable entry under it, without following links.
    pub fn iter_descendants(&self) -> Box<dyn Iterator<Item = Self> + '_> {
        if self.is_in_archive() {
            let mut pending = vec![self.clone()];
            return Box::new(iter::from_fn(move || {
                let path = pending.pop()?;
                pending.extend(path.read_entries().unwrap_or_default());
                Some(path)
            }));
        }
        let entries = WalkDir::new(&self.path).into_iter().flatten();
        Box::new(entries.map(|entry| self.derive_path(entry.into_path())))
    }

    fn read_entries(&self) -> io::Result<Vec<Self>> {
        if let Some(archive) = self.get_archive() {
            return self.list_members(archive);
        }
        self.path.read_dir()?.map(|entry| Ok(self.derive_path(entry?.path()))).collect()
    }

    /// Lists the entries of a directory in `archive`, sorted by name.
    fn list_members(&self, archive: &Archive) -> io::Result<Vec<Self>> {
        match archive.get_node(self)? {
            Node::Directory(children) => Ok(children.keys().map(|name| self.join(name)).collect()),
            Node::File(_) => Err(io::ErrorKind::NotADirectory.into()),
        }
    }
}
