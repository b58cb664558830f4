//! The zip file that `torch.export.save` writes. Its pickled entries are never opened.

pub(crate) mod schema;
mod tensor;

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use zip::ZipArchive;

pub use self::tensor::Kind;
pub(crate) use self::tensor::{Dtype, Tensor};
use crate::error::{Error, Result, damaged};

/// The major version of the program's JSON. PyTorch raises it for every change that would mislead a reader.
const SCHEMA: u64 = 8;

/// The entries that tensors may have beyond one for each byte of the archive, since views can repeat their storage.
const SPARE_ENTRIES: u64 = 1 << 24;

/// Stored tensors by name. Tied ones are the same `Arc`.
pub(crate) type Tensors = BTreeMap<String, Arc<Tensor>>;

pub(crate) struct Archive<R> {
    zip: ZipArchive<R>,
    /// The one folder that holds everything, with its slash.
    root: String,
    /// Bytes are read once each, so whatever sizes the archive claims, its own length bounds the memory.
    unread: u64,
    entries_left: u64,
}

impl<R: Read + Seek> Archive<R> {
    pub fn new(mut reader: R) -> Result<Self> {
        let mut magic = Vec::new();
        reader.by_ref().take(2).read_to_end(&mut magic).map_err(damaged)?;
        if magic != b"PK" {
            return Err(Error::Schema("the file is not an exported program".into()));
        }
        let length = reader.seek(SeekFrom::End(0)).map_err(damaged)?;
        let zip = ZipArchive::new(reader).map_err(damaged)?;
        let root = |name: &str| zip.file_names().find_map(|path| path.strip_suffix(name).map(str::to_owned));
        let Some(root) = root("archive_format") else {
            let found = if root("data.pkl").is_some() {
                "the file holds a pickle, from `torch.save` or TorchScript, which is never opened"
            } else {
                "the file is a zip archive, but has no `archive_format`"
            };
            return Err(Error::Schema(found.into()));
        };
        let mut archive = Self { zip, root, unread: length, entries_left: length + SPARE_ENTRIES };
        for (name, known) in [("archive_format", "pt2"), ("archive_version", "0"), ("byteorder", "little")] {
            let found = archive.bytes(name)?;
            if found != known.as_bytes() {
                let found: String = String::from_utf8_lossy(&found).chars().take(20).collect();
                return Err(Error::Schema(format!(
                    "the file's {name} is {found:?}, and only {known:?} is known"
                )));
            }
        }
        Ok(archive)
    }

    pub fn program(&mut self) -> Result<schema::Program> {
        const NAME: &str = "models/model.json";
        let text = self.bytes(NAME)?;
        let schema::Version { major, minor } = parse::<schema::Versioned>(NAME, &text)?.schema_version;
        if major != SCHEMA {
            let reason = format!("the program has schema {major}.{minor}, and only schema {SCHEMA} is known");
            return Err(Error::Schema(reason));
        }
        parse(NAME, &text)
    }

    /// The tensors of a folder: `weights` has the state dict, and `constants` all others.
    pub fn tensors(&mut self, folder: &str) -> Result<Tensors> {
        let name = format!("data/{folder}/model_{folder}_config.json");
        if self.zip.index_for_name(&format!("{}data/{folder}/model.pt", self.root)).is_some() {
            return Err(Error::Schema(format!("the program's {folder} are pickled, and are never opened")));
        }
        let schema::Payloads { config } = parse(&name, &self.bytes(&name)?)?;
        let mut storages: HashMap<String, Arc<Vec<u8>>> = HashMap::new();
        let (mut views, mut tensors) = (HashMap::new(), Tensors::new());
        for (name, payload) in config {
            let Some(meta) = payload.tensor_meta.filter(|_| !payload.use_pickle) else {
                return Err(Error::Refused(format!(
                    "`{name}` is stored as a pickle, which is never opened; make it a plain tensor before exporting"
                )));
            };
            let path = format!("data/{folder}/{}", payload.path_name);
            if !storages.contains_key(&path) {
                storages.insert(path.clone(), Arc::new(self.bytes(&path)?));
            }
            let tensor = Tensor::new(&name, storages[&path].clone(), &meta)?;
            let shared = match views.get(&(path.clone(), meta.clone())) {
                Some(tied) if tensor.size() > 0 => Arc::clone(tied),
                _ => {
                    let left = self.entries_left.checked_sub(tensor.size() as u64);
                    self.entries_left = left.ok_or_else(|| {
                        damaged(format!("`{name}` has far more entries than the file holds"))
                    })?;
                    Arc::new(tensor)
                }
            };
            views.insert((path, meta), shared.clone());
            tensors.insert(name, shared);
        }
        Ok(tensors)
    }

    fn bytes(&mut self, name: &str) -> Result<Vec<u8>> {
        let failed = |reason: &dyn std::fmt::Display| damaged(format!("{name}: {reason}"));
        let entry = self.zip.by_name(&format!("{}{name}", self.root)).map_err(|error| failed(&error))?;
        let size = entry.size();
        self.unread = self.unread.checked_sub(size).ok_or_else(|| failed(&"it is longer than the file"))?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|error| failed(&error))?;
        // Asking for one more byte reaches the entry's end, where its checksum is compared.
        entry.take(size + 1).read_to_end(&mut bytes).map_err(|error| failed(&error))?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(failed(&"its length is not as stated")) }
    }
}

fn parse<T: DeserializeOwned>(name: &str, text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| damaged(format!("{name}: {error}")))
}
