//! An imported module: its parameters, its inputs, and the model that they make.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use ad_core::ndarray::Array1;
use ad_core::{Layout, Recording, Var};
use curvature::Model;

use crate::archive::schema::Size;
use crate::archive::{Archive, Kind, Tensor, Tensors};
use crate::export::Export;
use crate::{Error, Result};

/// One of the module's parameter arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name in `named_parameters()`.
    pub name: String,
    /// Its further names, if it is tied.
    pub aliases: Vec<String>,
    /// Its shape.
    pub shape: Vec<usize>,
    /// As it was in the module.
    pub requires_grad: bool,
}

/// One of the tensors that the module takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// The name of the argument of `forward`.
    pub name: String,
    /// One sample's shape, without the axis of rows. A dynamic length is `None`.
    pub shape: Vec<Option<usize>>,
    /// What its entries stand for.
    pub kind: Kind,
}

struct Module {
    parameters: Vec<Parameter>,
    state: Tensors,
    /// The first export, and those for further shapes.
    exports: RwLock<Vec<Arc<Export>>>,
}

/// A PyTorch module, as `torch.export.save` wrote it. Clones share its graphs and tensors.
///
/// Its [`model`](Self::model) is a function of the free parameters, which at first are those with `requires_grad`.
#[derive(Clone)]
pub struct Program {
    module: Arc<Module>,
    free: Vec<bool>,
}

impl Program {
    /// Reads a `.pt2` file. Whatever cannot be imported is refused here.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let failed = |source| Error::Io { path: path.as_ref().into(), source };
        let mut file = BufReader::new(File::open(&path).map_err(failed)?);
        // A folder opens, and fails only when it is read.
        file.fill_buf().map_err(failed)?;
        Self::read(file)
    }

    /// Reads the contents of a `.pt2` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(Cursor::new(bytes))
    }

    fn read(reader: impl Read + Seek) -> Result<Self> {
        let mut archive = Archive::new(reader)?;
        let (program, state) = (archive.program()?, archive.tensors("weights")?);
        let export = Export::read(program, &mut archive, &state)?;
        let (mut parameters, mut positions) = (Vec::<Parameter>::new(), HashMap::new());
        for (name, _) in &export.graph.parameters {
            let Tensor { shape, requires_grad, .. } = &*state[name];
            let position = *positions.entry(Arc::as_ptr(&state[name])).or_insert(parameters.len());
            match parameters.get_mut(position) {
                Some(tied) => tied.aliases.push(name.clone()),
                None => parameters.push(Parameter {
                    name: name.clone(),
                    aliases: Vec::new(),
                    shape: shape.clone(),
                    requires_grad: *requires_grad,
                }),
            }
        }
        let free = parameters.iter().map(|parameter| parameter.requires_grad).collect();
        Ok(Self {
            module: Arc::new(Module { parameters, state, exports: RwLock::new(vec![Arc::new(export)]) }),
            free,
        })
    }

    /// Adds an export of the same module for inputs of other shapes. Clones, and models already made, gain it too.
    ///
    /// Its state dict is not read, so the tensors there may be empty.
    pub fn add_shapes(&self, bytes: &[u8]) -> Result<()> {
        let mut archive = Archive::new(Cursor::new(bytes))?;
        let export = Export::read(archive.program()?, &mut archive, &self.module.state)?;
        self.module.exports.write().unwrap_or_else(PoisonError::into_inner).push(Arc::new(export));
        Ok(())
    }

    /// All the parameters, free or not, in the order of `named_parameters()`. A tied one is listed once.
    pub fn parameters(&self) -> &[Parameter] {
        &self.module.parameters
    }

    /// The same program, in which the chosen parameters are free and the others are constants.
    #[must_use]
    pub fn with_free(&self, chosen: impl FnMut(&Parameter) -> bool) -> Self {
        Self { module: self.module.clone(), free: self.parameters().iter().map(chosen).collect() }
    }

    /// The names and shapes of the free parameters.
    pub fn layout(&self) -> Layout {
        self.free().fold(Layout::new(), |layout, parameter| layout.with(&parameter.name, &parameter.shape))
    }

    /// The saved values of the free parameters, as one vector.
    pub fn values(&self) -> Array1<f64> {
        let mut values = Vec::with_capacity(self.layout().len());
        for parameter in self.free() {
            values.append(&mut self.module.state[&parameter.name].to_array().into_raw_vec_and_offset().0);
        }
        values.into()
    }

    /// The inputs of the first export, in the order that the model takes them.
    pub fn inputs(&self) -> Vec<Input> {
        let first = self.exports().swap_remove(0);
        let inputs = first.inputs.iter().map(|(name, meta, kind)| Input {
            name: name.clone(),
            shape: meta.sizes[1..].iter().map(Size::fixed).collect(),
            kind: *kind,
        });
        inputs.collect()
    }

    /// Whether some export covers a sample whose inputs have these shapes.
    pub fn accepts(&self, shapes: &[&[usize]]) -> bool {
        self.exports().iter().any(|export| export.accepts(shapes))
    }

    /// The module as a function of the free parameters and one sample. Its submodules are the model's scopes.
    pub fn model(&self) -> Result<Model> {
        let (program, layout) = (self.clone(), self.layout());
        if layout.is_empty() {
            return Err(Error::Refused(
                "the program has no free parameters; set `requires_grad` on some".into(),
            ));
        }
        Ok(Model::from_recorder(layout, move |shapes| program.recording(shapes)))
    }

    /// The output for one sample of these shapes. The recording takes the free arrays, and then the sample's inputs.
    pub fn recording(&self, shapes: &[&[usize]]) -> ad_core::Result<Recording> {
        // An export for just these shapes is surer than a dynamic one, which may have assumed more than it says.
        let covering = self.exports().into_iter().filter(|export| export.accepts(shapes));
        let surest = covering.min_by_key(|export| export.is_dynamic());
        let export = surest.ok_or_else(|| self.not_exported(shapes))?;
        let all: Vec<_> =
            self.free().map(|parameter| &parameter.shape[..]).chain(shapes.iter().copied()).collect();
        Recording::trace(&all, |vars| {
            let (free, inputs) = vars.split_at(all.len() - shapes.len());
            let tensor = |name: &String| &self.module.state[name];
            let mut bound: HashMap<_, _> =
                self.free().map(|free| Arc::as_ptr(tensor(&free.name))).zip(free.iter().copied()).collect();
            let parameters = export.graph.parameters.iter().map(|(name, _)| {
                *bound.entry(Arc::as_ptr(tensor(name))).or_insert_with(|| Var::shared(tensor(name).shared()))
            });
            vec![export.sample(&parameters.collect::<Vec<_>>(), inputs)]
        })
    }

    fn not_exported(&self, shapes: &[&[usize]]) -> ad_core::Error {
        let length = |length: &Option<usize>| length.map_or("dynamic".into(), |length| length.to_string());
        let shown = |Input { name, shape, .. }: &Input| {
            format!("`{name}` [{}]", shape.iter().map(length).collect::<Vec<_>>().join(", "))
        };
        let known = self.inputs().iter().map(shown).collect::<Vec<_>>().join(", ");
        ad_core::Error::invalid(
            "inputs",
            format!("a row has shapes {shapes:?}, outside those exported: {known}"),
        )
    }

    fn free(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters().iter().zip(&self.free).filter_map(|(parameter, free)| free.then_some(parameter))
    }

    fn exports(&self) -> Vec<Arc<Export>> {
        self.module.exports.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("inputs", &self.inputs())
            .field("layout", &self.layout())
            .finish_non_exhaustive()
    }
}
