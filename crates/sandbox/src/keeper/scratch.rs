//! Private folders on disk, for the backends that cannot mount memory.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::Spec;
use crate::layout::Folders;
use crate::sys::Context;

/// Removes the folders when dropped.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn create(spec: &Spec, folders: &Folders) -> io::Result<Option<Self>> {
        let Some(root) = &folders.scratch else { return Ok(None) };
        let create = |path: &Path| DirBuilder::new().mode(0o700).create(path).context(path.display());
        create(root)?;
        let scratch = Self(root.clone());
        [&folders.home, &folders.tmp, &folders.runtime].into_iter().try_for_each(|folder| create(folder))?;
        for cache in &spec.caches {
            std::os::unix::fs::symlink(cache, folders.home.join(cache.file_name().unwrap_or_default()))?;
        }
        Ok(Some(scratch))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::fs::remove_dir_all(&self.0).is_ok() {
            return;
        }
        // Some tools leave read-only folders. No guest is left to swap in a link, and nobody to tell of a failure.
        let mut pending = vec![self.0.clone()];
        while let Some(folder) = pending.pop() {
            let _ = std::fs::set_permissions(&folder, Permissions::from_mode(0o700));
            let entries = folder.read_dir().into_iter().flatten().flatten();
            pending.extend(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()));
        }
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
