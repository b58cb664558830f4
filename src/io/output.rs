//! The folder that a run writes its results to, all together or not at all.
//!
//! Files are written to a hidden folder on the same file system, and renamed into place once the last is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ad_core::ndarray::Array2;
use ndarray_npy::WriteNpyExt;
use tempfile::TempDir;

use super::{Error, Result};

/// Lists the files that the last run wrote, so that the next can tell them from the user's own.
const MANIFEST: &str = ".curvlab-files";

/// An earlier run's files that the new run does not replace move to a new numbered folder in this one.
const EARLIER: &str = "earlier";

/// The hidden folder in use. Whoever holds the lock may change the disk, so an interrupt waits for the renames.
static STAGING: Mutex<Option<PathBuf>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<PathBuf>> {
    STAGING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the files that are not yet in place, and lets no more be written. The process should then end.
pub(crate) fn abandon() {
    let staging = lock();
    if let Some(folder) = &*staging {
        let _ = fs::remove_dir_all(folder);
    }
    std::mem::forget(staging);
}

/// What one file holds.
pub(crate) enum Contents {
    Bytes(Vec<u8>),
    /// A `.npy` file, whose matrix is computed when its turn comes, so that one is in memory at a time.
    Matrix(Box<dyn FnOnce() -> ad_core::Result<Array2<f64>>>),
}

/// A folder that was found writable. It is not created until there are results.
pub(crate) struct OutputFolder {
    path: PathBuf,
    /// The run's input files, with links resolved.
    inputs: Vec<PathBuf>,
}

impl OutputFolder {
    /// Checks, before any work, that files with these names can be written without replacing an input.
    pub(crate) fn check(path: &Path, names: &[&str], inputs: &[&Path]) -> Result<Self> {
        let inputs = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
        let folder = Self { path: path.into(), inputs };
        let _held = lock();
        folder.staging()?;
        folder.stale_files(names)?;
        Ok(folder)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the files, and returns the names of an earlier run's files that were moved, with their new folder.
    pub(crate) fn write(&self, files: Vec<(String, Contents)>) -> Result<(Vec<String>, PathBuf)> {
        let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let stale = self.stale_files(&names)?;
        // An earlier result that this run read stays where it is, and is still an earlier result next time.
        let kept = self.manifest().into_iter().filter(|name| self.is_input(&self.path.join(name)));
        let manifest: String =
            names.iter().map(|&name| name.into()).chain(kept).map(|name| name + "\n").collect();

        let staging = {
            let mut current = lock();
            let staging = self.staging()?;
            *current = Some(staging.path().into());
            staging
        };
        for (name, contents) in files.into_iter().chain([(MANIFEST.into(), Contents::Bytes(manifest.into()))])
        {
            let failed = |source| Error::system("write", &self.path.join(&name), source);
            let mut file = {
                let _held = lock();
                BufWriter::new(File::create(staging.path().join(&name)).map_err(failed)?)
            };
            match contents {
                Contents::Bytes(bytes) => file.write_all(&bytes),
                Contents::Matrix(matrix) => matrix()?.write_npy(&mut file).map_err(io::Error::other),
            }
            .and_then(|()| file.flush())
            .map_err(failed)?;
        }

        let _held = lock();
        let mut numbered = (1u64..).map(|run| self.path.join(EARLIER).join(run.to_string()));
        let earlier =
            numbered.find(|folder| folder.symlink_metadata().is_err()).expect("numbers do not run out");
        let retired = stale.iter().map(|name| (self.path.join(name), earlier.join(name)));
        let placed =
            names.iter().chain(&[MANIFEST]).map(|name| (staging.path().join(name), self.path.join(name)));
        let deepest = if stale.is_empty() { &self.path } else { &earlier };
        fs::create_dir_all(deepest).map_err(|source| Error::system("create", deepest, source))?;
        for (from, to) in retired.chain(placed) {
            fs::rename(from, &to).map_err(|source| Error::system("write", &to, source))?;
        }
        Ok((stale, earlier))
    }

    /// A new hidden folder inside the output folder, or inside its nearest ancestor that exists.
    fn staging(&self) -> Result<TempDir> {
        let existing = self.path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
        let parent = existing.unwrap_or(Path::new("."));
        if !parent.is_dir() {
            return Err(Error::file(parent, "is not a folder; choose another --out"));
        }
        let staging = tempfile::Builder::new().prefix(".curvlab-").tempdir_in(parent);
        // The source's own message would name the hidden folder.
        staging.map_err(|source| Error::system("write to", &self.path, source.kind().into()))
    }

    /// The files of the last run that are still there.
    fn manifest(&self) -> Vec<String> {
        let text = fs::read_to_string(self.path.join(MANIFEST)).unwrap_or_default();
        let is_ours = |name: &&str| {
            Path::new(name).file_name() == Some(name.as_ref()) && self.path.join(name).is_file()
        };
        text.lines().filter(is_ours).map(str::to_owned).collect()
    }

    fn is_input(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.inputs.contains(&path))
    }

    /// The last run's files that these will not replace. Fails if a file cannot take its place.
    fn stale_files(&self, names: &[&str]) -> Result<Vec<String>> {
        let mut stale = self.manifest();
        stale.retain(|name| !names.contains(&name.as_str()) && !self.is_input(&self.path.join(name)));
        for path in names.iter().map(|name| self.path.join(name)) {
            if self.is_input(&path) {
                return Err(Error::file(
                    &path,
                    "is an input, and the results would replace it; choose another --out",
                ));
            }
            if path.is_dir() {
                return Err(Error::file(
                    &path,
                    "is a folder, where the results need a file; choose another --out",
                ));
            }
        }
        Ok(stale)
    }
}
