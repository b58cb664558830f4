//! The hidden folder that holds files until all are complete, and its removal when a signal ends the program.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::io::{Error, Result};

/// The hidden folders to remove. Whoever holds the lock may change the disk, so a signal waits for the renames.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn lock() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the files that are not yet in place, and lets no more be written. The process should then end.
pub(crate) fn abandon() {
    let unfinished = lock();
    unfinished.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    std::mem::forget(unfinished);
}

/// Dropping it before [`Staging::finish`] removes its files.
pub(super) struct Staging(PathBuf);

impl Staging {
    /// A new hidden folder inside `folder`, or inside its nearest ancestor that exists.
    pub(super) fn new(folder: &Path) -> Result<Self> {
        let existing = folder.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
        let parent = existing.unwrap_or(Path::new("."));
        if !parent.is_dir() {
            return Err(Error::file(parent, "is not a folder; choose another place for the results"));
        }
        let mut unfinished = lock();
        let hidden = tempfile::Builder::new().prefix(".curvlab-").tempdir_in(parent);
        // The source's own message would name the hidden folder.
        let path = hidden.map_err(|source| Error::system("write to", folder, source.kind().into()))?.keep();
        unfinished.push(path.clone());
        Ok(Self(path))
    }

    pub(super) fn create(&self, name: &str) -> io::Result<BufWriter<File>> {
        let _held = lock();
        File::create_new(self.0.join(name)).map(BufWriter::new)
    }

    /// Hands the complete files to `place`, which no signal cuts short. Any that it leaves behind are kept.
    pub(super) fn finish<T>(self, place: impl FnOnce(&Path) -> T) -> T {
        let mut unfinished = lock();
        unfinished.retain(|folder| *folder != self.0);
        let outcome = place(&self.0);
        let _ = fs::remove_dir(&self.0);
        outcome
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut unfinished = lock();
        if let Some(index) = unfinished.iter().position(|folder| *folder == self.0) {
            let _ = fs::remove_dir_all(unfinished.swap_remove(index));
        }
    }
}
