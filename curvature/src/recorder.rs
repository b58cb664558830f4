//! A function that is recorded once for each set of shapes, so that every use of it is the same function.

use std::sync::Arc;

use ad_core::{Cache, Error, Recording, Result, Var};

type Record = dyn Fn(&[&[usize]]) -> Result<Recording> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Recorder {
    /// What errors call the function.
    name: &'static str,
    record: Arc<Record>,
    /// None is ever dropped: a closure that draws random numbers would come back as another function.
    recordings: Cache<Vec<Vec<usize>>, Recording>,
}

pub(crate) fn borrowed(shapes: &[Vec<usize>]) -> Vec<&[usize]> {
    shapes.iter().map(Vec::as_slice).collect()
}

impl Recorder {
    pub fn new(
        name: &'static str,
        record: impl Fn(&[&[usize]]) -> Result<Recording> + Send + Sync + 'static,
    ) -> Self {
        Self { name, record: Arc::new(record), recordings: Cache::new(usize::MAX) }
    }

    /// The function's one result, inside a trace. The shapes of `inputs` choose the recording, which takes
    /// `leading` before them.
    pub fn call(&self, leading: &[Var], inputs: &[Var]) -> Var {
        let shapes: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
        let recording = self.recordings.get_or_make(shapes.clone(), || (self.record)(&borrowed(&shapes)));
        match recording.map(|recording| recording.call(&[leading, inputs].concat())).as_deref() {
            Ok(&[result]) => result,
            Ok(results) => {
                Var::fail(Error::invalid(self.name, format!("gives {} arrays, not one", results.len())))
            }
            Err(error) => Var::fail(error.clone()),
        }
    }
}
