//! Attribution, and the study with its report.

use std::path::PathBuf;

use curvlab::curvature::study::{self, Study, Training};
use curvlab::ndarray::{Array1, Ix1};
use curvlab::report::{Provenance, checkpoint_table, left_out_note, study_json, study_report};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::call;
use crate::compare::{compare_options, metrics};
use crate::convert::{Doubles, Object, Options, fill, plain};
use crate::error::Result;
use crate::problem::Point;

#[pyfunction]
pub fn attribute<'py>(point: Point, options: &Bound<'py, PyDict>) -> Result<Object<'py>> {
    let (py, options) = (options.py(), Options::read(options, compare_options)?);
    plain(py, &call(py, "attribute", move || study::attribute(&point.0, options))?)
}

fn training(options: &mut Options) -> Result<Training> {
    let step_scale = options.get::<Doubles<Ix1>>("step_scale")?.map(|scale| scale.0);
    Ok(fill!(options => Training { step_scale, ..Training::default() }; epochs, learning_rate, checkpoints))
}

fn settings(options: &mut Options) -> Result<Study> {
    let names: Option<Vec<String>> = options.get("approximations")?;
    let study = Study {
        training: options.get("training")?.map(|given| Options::read(&given, training)).transpose()?,
        approximations: names.map(|names| names.iter().map(|name| name.parse()).collect()).transpose()?,
        metrics: metrics(options)?,
        ..Study::default()
    };
    Ok(fill!(options => study; budget, memory, dense_limit, probes, draws, rank, seed))
}

#[pyclass(frozen)]
pub struct StudyResults {
    results: study::StudyResults,
    provenance: Provenance,
}

#[pymethods]
impl StudyResults {
    /// Runs the study from the point, or at the checkpoints if there are any. The report lists the texts of `about`.
    #[new]
    fn new(
        point: Point,
        checkpoints: Option<Vec<(usize, Doubles<Ix1>)>>,
        about: Vec<(String, String)>,
        options: &Bound<PyDict>,
    ) -> Result<Self> {
        let study = Options::read(options, settings)?;
        let results = call(options.py(), "study", move || {
            let Some(checkpoints) = checkpoints else {
                return study.run(point.0.problem(), point.0.params());
            };
            let stops: Vec<_> = checkpoints.iter().map(|(step, params)| (*step, params.0.view())).collect();
            study.run_at(point.0.problem(), &stops, |_| {})
        })?;
        Ok(Self { results, provenance: Provenance { settings: about, ..Provenance::default() } })
    }

    fn joined(&self, later: &Self) -> Result<Self> {
        let mut results = self.results.clone();
        results.append(later.results.clone())?;
        Ok(Self { results, provenance: self.provenance.clone() })
    }

    fn fields<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let fields = plain(py, &self.results)?;
        fields.set_item("params", Doubles(self.results.params.clone()))?;
        fields.set_item("losses", Doubles(Array1::from(self.results.losses.clone())))?;
        Ok(fields)
    }

    fn table(&self) -> String {
        let note = left_out_note(&self.results).map(|note| format!("\n{note}"));
        format!("{}{}", checkpoint_table(&self.results), note.unwrap_or_default())
    }

    fn report(&self, py: Python) -> Result<Vec<(String, String)>> {
        Ok(py.detach(|| study_report(&self.results, &self.provenance))?)
    }

    /// Returns a note on any files that were moved out of the way.
    fn save(&self, py: Python, folder: PathBuf) -> Result<Option<String>> {
        let (json, pages) = (study_json(&self.results)?, self.report(py)?);
        Ok(py.detach(|| curvlab::io::save_report(folder, json, pages))?.note())
    }
}
