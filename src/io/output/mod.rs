//! The folder that results are saved to: all together or not at all, and never over another file.
//!
//! Files are written to a hidden folder on the same file system, and renamed into place once the last is complete.

mod staging;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use ad_core::ndarray::ArrayD;
use ndarray_npy::WriteNpyExt;
use serde_json::{Value, json};
use staging::Staging;
pub(crate) use staging::abandon;

use super::{Error, Result, listed, quoted};

pub(crate) const REPORT: &str = "report.json";

/// Lists the files that the last run wrote, so that the next can tell them from the user's own.
const MANIFEST: &str = ".curvlab-files";

/// Holds a numbered folder of the files that each run displaced.
const EARLIER: &str = "earlier";

/// Holds a numbered folder for each run whose files could not take their places.
const UNPLACED: &str = "unplaced";

/// Saves files, each a name and its contents, into a folder: all of them, or none.
///
/// Whatever they would replace, and the rest of what was last saved there, moves to `earlier/N/` inside the folder. If
/// a file cannot be moved, as when a spreadsheet holds it open, the folder is put back as it was, and the error says
/// where the new files are kept.
pub fn save(
    folder: impl AsRef<Path>,
    files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>,
) -> Result<Saved> {
    OutputFolder::new(folder.as_ref(), &[]).write(in_memory(files))
}

/// As [`save`], with `report.json` besides: the fields of `report`, the version and the names of the other files.
pub fn save_report(folder: impl AsRef<Path>, report: Value, pages: Vec<(String, String)>) -> Result<Saved> {
    OutputFolder::new(folder.as_ref(), &[]).write_report(report, in_memory(pages))
}

pub(crate) fn in_memory(
    files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>,
) -> Vec<(String, Contents)> {
    files.into_iter().map(|(name, bytes)| (name.into(), Contents::Bytes(bytes.into()))).collect()
}

/// What saving moved out of the way.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    /// The names of the files that were moved.
    pub moved: Vec<String>,
    /// The folder that holds them now, if there were any.
    pub earlier: Option<PathBuf>,
}

impl Saved {
    /// A sentence on what was moved, for showing to its owner.
    pub fn note(&self) -> Option<String> {
        let earlier = self.earlier.as_ref()?.display();
        Some(format!("moved the files that were there before to {earlier}: {}", listed(&self.moved)))
    }
}

/// What one file holds.
pub(crate) enum Contents {
    Bytes(Vec<u8>),
    /// A `.npy` file, whose array is computed when its turn comes, so that one is in memory at a time.
    Array(Box<dyn FnOnce() -> ad_core::Result<ArrayD<f64>>>),
}

/// A folder for results. It is not created until there are some.
pub(crate) struct OutputFolder {
    path: PathBuf,
    /// The run's input files, with links resolved.
    inputs: Vec<PathBuf>,
}

impl OutputFolder {
    pub(crate) fn new(folder: &Path, inputs: &[&Path]) -> Self {
        // `new/..` leads nowhere until `new` is made, and so would hide the files that it then leads to.
        let mut path = PathBuf::new();
        for component in folder.components() {
            let is_new = path.file_name().is_some() && path.symlink_metadata().is_err();
            if component == Component::ParentDir && is_new {
                path.pop();
            } else {
                path.push(component);
            }
        }
        let path = if path.as_os_str().is_empty() { ".".into() } else { path };
        Self { path, inputs: inputs.iter().filter_map(|input| input.canonicalize().ok()).collect() }
    }

    /// Checks, before any work, that files with these names can be written.
    pub(crate) fn check(&self, names: &[&str]) -> Result<()> {
        Staging::new(&self.path)?;
        let obstacle = |name: &str, what| Err(Error::file(&self.path.join(name), what));
        for name in names {
            if self.is_input(name) {
                return obstacle(name, "is an input, and the results would replace it; choose another --out");
            }
            if self.path.join(name).is_dir() {
                return obstacle(name, "is a folder, where the results need a file; choose another --out");
            }
        }
        if self.path.join(EARLIER).is_file() {
            return obstacle(EARLIER, "is a file, where earlier results need a folder; choose another --out");
        }
        Ok(())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write_report(
        &self,
        mut report: Value,
        mut files: Vec<(String, Contents)>,
    ) -> Result<Saved> {
        let fields = report.as_object_mut().ok_or(ad_core::Error::invalid("report", "is not an object"))?;
        fields.insert("version".into(), json!(env!("CARGO_PKG_VERSION")));
        fields.insert("files".into(), files.iter().map(|(name, _)| name.as_str()).collect());
        files.push((REPORT.into(), Contents::Bytes(format!("{report:#}\n").into())));
        self.write(files)
    }

    fn write(&self, files: Vec<(String, Contents)>) -> Result<Saved> {
        let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
        if let Some(name) = names.iter().find(|name| !is_plain(name)) {
            return Err(Error::file(&self.path, format!("{} cannot name a result here", quoted(name))));
        }
        let staging = Staging::new(&self.path)?;
        // An earlier result that this run read stays where it is, and is still an earlier result next time.
        let kept = self.manifest().into_iter().filter(|name| self.is_input(name));
        let manifest: String = names.iter().cloned().chain(kept).map(|name| name + "\n").collect();
        for (name, contents) in files.into_iter().chain(in_memory([(MANIFEST, manifest)])) {
            let failed = |source| Error::system("write", &self.path.join(&name), source);
            let mut file = staging.create(&name).map_err(failed)?;
            match contents {
                Contents::Bytes(bytes) => file.write_all(&bytes),
                Contents::Array(array) => array()?.write_npy(&mut file).map_err(io::Error::other),
            }
            .and_then(|()| file.flush())
            .map_err(failed)?;
        }
        staging.finish(|staged| self.place(staged, &names))
    }

    /// Moves what is in the way aside and the staged files in. On failure, keeps the staged files.
    fn place(&self, staged: &Path, names: &[String]) -> Result<Saved> {
        let created = fs::create_dir_all(&self.path).map_err(|error| (self.path.clone(), error));
        // Runs that share a folder take turns, where the system can lock one.
        let _turn = File::open(&self.path).inspect(|folder| drop(folder.lock()));

        let stale = self.manifest().into_iter().filter(|name| !names.contains(name) && !self.is_input(name));
        let is_there = |name: &String| self.path.join(name).symlink_metadata().is_ok_and(|m| !m.is_dir());
        let moved: Vec<String> = names.iter().cloned().chain(stale).filter(is_there).collect();
        let earlier = unused_number(&self.path.join(EARLIER));
        let aside = moved.iter().map(|name| (name.as_str(), &*self.path, &*earlier));
        // The manifest alone is replaced, which as the last step never has to be undone.
        let placed =
            names.iter().map(String::as_str).chain([MANIFEST]).map(|name| (name, staged, &*self.path));
        let moves: Vec<_> = aside.chain(placed).collect();

        let mut done = 0;
        let outcome = created.and_then(|()| {
            moves.iter().try_for_each(|&(name, from, to)| {
                rename(&from.join(name), &to.join(name)).map_err(|error| (self.path.join(name), error))?;
                done += 1;
                Ok(())
            })
        });
        let Err((path, error)) = outcome else {
            return Ok(Saved { earlier: (!moved.is_empty()).then_some(earlier), moved });
        };

        let mut undone = moves[..done].iter().rev();
        let state = match undone.try_for_each(|&(name, from, to)| rename(&to.join(name), &from.join(name))) {
            Ok(()) => "the earlier files are as they were".to_owned(),
            Err(_) => format!("some earlier files are now in {}", earlier.display()),
        };
        // This removes only empty folders.
        let _ = fs::remove_dir(&earlier).and_then(|()| fs::remove_dir(self.path.join(EARLIER)));
        let unplaced = unused_number(&self.path.join(UNPLACED));
        let kept = rename(staged, &unplaced).map_or(staged, |()| &unplaced).display();
        let reason = format!("{error}; {state}, and the new results are in {kept}");
        Err(Error::system("write", &path, io::Error::new(error.kind(), reason)))
    }

    /// The files of the last run.
    fn manifest(&self) -> Vec<String> {
        let text = fs::read_to_string(self.path.join(MANIFEST)).unwrap_or_default();
        text.lines().filter(|name| is_plain(name)).map(str::to_owned).collect()
    }

    fn is_input(&self, name: &str) -> bool {
        self.path.join(name).canonicalize().is_ok_and(|path| self.inputs.contains(&path))
    }
}

/// Whether this names a file in the folder itself, and none of the folder's own.
fn is_plain(name: &str) -> bool {
    Path::new(name).file_name() == Some(name.as_ref()) && ![MANIFEST, EARLIER, UNPLACED].contains(&name)
}

fn unused_number(parent: &Path) -> PathBuf {
    let mut numbered = (1u64..).map(|number| parent.join(number.to_string()));
    numbered.find(|folder| folder.symlink_metadata().is_err()).expect("numbers do not run out")
}

/// Renames, and makes the new name's folder if need be.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to))
}
