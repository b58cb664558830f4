//! Two or more classes.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis};
use ad_core::{Error, Result, Var, stack, validate};
use serde::{Deserialize, Serialize};

use crate::data::{check_targets, compute};
use crate::file::{self, Format};
use crate::likelihood::softmax;
use crate::model::save;
use crate::parameter::{Domain, Extent, Parameter};
use crate::{Gp, Likelihood, Mean, Metrics, Model, Progress};

pub(crate) const FORMAT: Format = Format { name: "curvlab-gp-classifier", version: 1 };
/// Past this many classes, the targets are more likely measurements, and a fit would take very long.
const MOST_CLASSES: usize = 100;

/// A GP classifier, from [`Gp::fit_classes`].
///
/// Two classes have one latent function. More have one each, with the same kernel and inducing points, and a softmax.
///
/// ```
/// use gp::Gp;
/// use gp::ndarray::{Array1, Axis, array};
///
/// let x = Array1::<f64>::linspace(0.0, 2.99, 30);
/// let classifier = Gp::default().fit_classes(&x.view().insert_axis(Axis(1)), &x.floor())?;
/// assert_eq!(classifier.predict(&array![[0.5], [2.5]])?, array![0.0, 2.0]);
/// assert!(classifier.probabilities(&array![[1.5]])?[[0, 1]] > 0.7);
/// # Ok::<(), gp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classifier {
    /// Text that is saved with the model, such as the names of its columns.
    pub metadata: BTreeMap<String, String>,
    classes: Vec<f64>,
    latents: Vec<Model>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    classes: Vec<f64>,
    latents: Vec<save::Saved>,
    metadata: BTreeMap<String, String>,
}

impl Gp {
    /// Learns to tell classes apart. Each distinct label is one, of 2 to 100.
    ///
    /// Two classes take [`Likelihood::bernoulli`], or [`Likelihood::probit`] if that was set.
    pub fn fit_classes(&self, x: &ArrayRef2<f64>, labels: &ArrayRef1<f64>) -> Result<Classifier> {
        self.fit_classes_with(x, labels, |_| ControlFlow::Continue(()))
    }

    /// [`fit_classes`](Self::fit_classes), with a callback as in [`fit_with`](Self::fit_with).
    pub fn fit_classes_with(
        &self,
        x: &ArrayRef2<f64>,
        labels: &ArrayRef1<f64>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Classifier> {
        check_targets(labels, x.nrows())?;
        let mut classes = labels.mapv(|label| label + 0.0).to_vec();
        classes.sort_by(f64::total_cmp);
        classes.dedup();
        let count = classes.len();
        if !(2..=MOST_CLASSES).contains(&count) {
            return Err(Error::invalid(
                "labels",
                format!("need 2 to {MOST_CLASSES} classes, found {count} class(es)"),
            ));
        }
        let link = self.likelihood.clone().unwrap_or_else(Likelihood::bernoulli);
        let gp = match (count, &*link.to_string()) {
            (2, _) if link.is_binary() => self.clone().likelihood(link),
            (3.., "bernoulli") => self.for_softmax(count)?,
            _ => {
                return Err(Error::invalid(
                    "likelihood",
                    format!("{link} cannot tell {count} classes apart"),
                ));
            }
        };
        let latents =
            gp.fit_latents(x, &indices(&classes, labels)?.mapv(|index| index as f64), &mut progress)?;
        Ok(Classifier { metadata: BTreeMap::new(), classes, latents })
    }

    /// A mean that all classes share would cancel, so each has an intercept in its place.
    fn for_softmax(&self, count: usize) -> Result<Self> {
        if self.mean.group.find("weights").is_some() || self.q.is_some() {
            return Err(Error::invalid(
                "several classes",
                "take no linear mean and no q; add a linear kernel for a trend",
            ));
        }
        let (value, fixed) =
            (Array1::zeros(count).into_dyn(), self.mean.group.parameters.iter().all(|p| p.fixed));
        let mut likelihood = Likelihood::softmax();
        let intercepts = Parameter::unset("intercepts", Domain::Real, Extent::Any);
        likelihood.group.parameters.push(Parameter { value, fixed, ..intercepts });
        Ok(self.clone().likelihood(likelihood).mean(Mean::zero()))
    }
}

impl Classifier {
    /// The labels, in ascending order.
    pub fn classes(&self) -> &[f64] {
        &self.classes
    }

    /// The latent function of each class, or of the later of two, with the kernel and the fit's report.
    pub fn latents(&self) -> &[Model] {
        &self.latents
    }

    /// The probability of each class, as rows × classes. With more than two it is a mean over 4,096 fixed draws of
    /// the latent functions.
    pub fn probabilities(&self, x: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        Ok(self.log_probabilities(x)?.exp())
    }

    /// The most probable label at each row.
    pub fn predict(&self, x: &ArrayRef2<f64>) -> Result<Array1<f64>> {
        Ok(self.log_probabilities(x)?.map_axis(Axis(1), |row| self.classes[largest(&row)]))
    }

    /// Scores the predictions at `x`. The RMSE is that of 1 − p(y), for each row's own label y.
    pub fn metrics(&self, x: &ArrayRef2<f64>, labels: &ArrayRef1<f64>) -> Result<Metrics> {
        let all = self.log_probabilities(x)?;
        check_targets(labels, x.nrows())?;
        let (indices, rows) = (indices(&self.classes, labels)?, x.nrows() as f64);
        let own = Array1::from_iter(indices.indexed_iter().map(|(row, &index)| all[[row, index]]));
        let right = all.rows().into_iter().zip(&indices).filter(|(row, index)| largest(row) == **index);
        Ok(Metrics {
            rmse: (own.mapv(f64::exp_m1).pow2().sum() / rows).sqrt(),
            mean_log_density: own.sum() / rows,
            coverage: None,
            accuracy: Some(right.count() as f64 / rows),
        })
    }

    fn log_probabilities(&self, x: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        let each = self.latents.iter().map(|model| model.predict_latent(x)).collect::<Result<Vec<_>>>()?;
        let classes_by_rows = || match &Vec::from_iter(each.iter().map(|f| f.on_tape()))[..] {
            &[f] => self.latents[0].likelihood().with_constants(|link| {
                stack(&[0.0, 1.0].map(|label| link.predictive_log_density(Var::scalar(label), f)), 0)
            }),
            several => softmax::log_probabilities(several),
        };
        compute(|| classes_by_rows().minimum(0.0).t())
    }

    /// The model as JSON, as [`Model::to_json`] gives it.
    pub fn to_json(&self) -> Result<String> {
        let latents = self.latents.iter().map(Model::saved).collect::<Result<_>>()?;
        file::encode(
            FORMAT,
            Saved { classes: self.classes.clone(), latents, metadata: self.metadata.clone() },
        )
    }

    /// Reads the text of [`to_json`](Self::to_json).
    pub fn from_json(text: &str) -> Result<Self> {
        file::decode(text, FORMAT, |Saved { classes, latents, metadata }, _| {
            let latents = save::into_models(latents)?;
            validate::shape("classes", &[classes.len()], &[latents.len().max(2)])?;
            if !classes.is_sorted_by(|a, b| a < b)
                || latents[0].likelihood().is_binary() != (latents.len() == 1)
            {
                return Err(Error::invalid("classes", "must ascend, and suit the likelihood"));
            }
            Ok(Self { metadata, classes, latents })
        })
    }

    /// Writes [`to_json`](Self::to_json) to a file. A failure leaves any earlier file as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), &self.to_json()?)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref(), Self::from_json)
    }
}

fn indices(classes: &[f64], labels: &ArrayRef1<f64>) -> Result<Array1<usize>> {
    let index = |(row, label): (usize, &f64)| {
        let unknown = || Error::InvalidRow {
            name: "targets",
            row,
            reason: format!("holds {label}, which is no class"),
        };
        classes.iter().position(|class| class == label).ok_or_else(unknown)
    };
    labels.iter().enumerate().map(index).collect()
}

/// The place of the first of the largest entries.
fn largest(values: &ArrayRef1<f64>) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}
