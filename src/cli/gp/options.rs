//! The options that describe a model, and the model that they make of a table's columns.

use std::cell::Cell;

use gp::{Estimate, Gp, Kernel, Likelihood, Method, Outputs, looks_like_classes};

use crate::cli::{Result, terminal};
use crate::io::{Column, Encoding, Table, listed, quoted};

#[derive(clap::Args)]
#[group(id = "fitting")]
pub(super) struct Options {
    /// exact, sgpr, sgpr-tighter, svgp or svgp-unwhitened [default: exact up to 3,000 rows and then sgpr, or svgp if
    /// the likelihood is not Gaussian]
    #[arg(long)]
    model: Option<Method>,
    /// Sums and products of rbf, matern12, matern32, matern52, rational_quadratic, periodic, linear, constant, white
    /// and coregion, each on all inputs or on some, such as 'rbf + periodic[date](period=7) * rbf' [default: rbf]
    #[arg(long, value_name = "K", value_parser = expression)]
    kernel: Option<String>,
    /// Gives each term one length scale for all of its inputs, which should then have the same unit
    #[arg(long)]
    isotropic: bool,
    /// gaussian, varying-noise, student-t, poisson, bernoulli or probit [default: classes for words or a few whole
    /// numbers, else gaussian]
    #[arg(long, value_name = "L")]
    likelihood: Option<Likelihood>,
    /// Fixes the variance of the Gaussian noise
    #[arg(long, value_name = "VARIANCE", conflicts_with_all = ["noise_column", "exposure"])]
    noise: Option<f64>,
    /// The column that holds each row's known noise variance
    #[arg(long, value_name = "COLUMN", conflicts_with = "exposure")]
    noise_column: Option<String>,
    /// For counts, the column that holds each row's exposure, such as a time or a population
    #[arg(long, value_name = "COLUMN")]
    exposure: Option<String>,
    /// How several targets are related: independent or coregionalised
    #[arg(long, value_name = "HOW", default_value = "independent")]
    pub outputs: Outputs,
    /// What to make of the hyperparameters: average, mode, or evidence for no priors
    #[arg(long, value_name = "HOW", default_value = "average")]
    estimate: Estimate,
    /// The number of inducing points, which are then learned [default: as many as help]
    #[arg(long, value_name = "M", conflicts_with = "max_inducing")]
    inducing: Option<usize>,
    /// The most inducing points that the fit may add [default: up to 2,048, and fewer on many rows]
    #[arg(long, value_name = "M")]
    max_inducing: Option<usize>,
    /// The most iterations that the fit may take
    #[arg(long, value_name = "N")]
    iterations: Option<usize>,
    /// Seeds the choice of inducing points and minibatches
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

/// Checks all of a kernel but the names of its columns, which need the table.
fn expression(text: &str) -> gp::Result<String> {
    let count = Cell::new(0);
    Kernel::parse_named(text, |_| Ok(vec![count.replace(count.get() + 1)])).map(|_| text.into())
}

impl Options {
    /// The likelihood for these targets. A binary one stands for any number of classes.
    pub fn likelihood(&self, targets: &[Column]) -> Result<Likelihood> {
        let (given, name) = (self.likelihood.clone(), self.likelihood.as_ref().map(Likelihood::to_string));
        let refuse = |option: &str| {
            Err(format!("{option} cannot be used with --likelihood {}", name.as_deref().unwrap_or("")).into())
        };
        match (name.as_deref(), self.noise) {
            (None | Some("gaussian"), Some(noise)) => {
                Ok(Likelihood::gaussian().with("noise", noise)?.fix("noise")?)
            }
            (_, Some(_)) => refuse("--noise"),
            (None | Some("gaussian" | "known-noise"), _) if self.noise_column.is_some() => {
                Ok(Likelihood::known_noise())
            }
            (None | Some("poisson" | "poisson-exposure"), _) if self.exposure.is_some() => {
                Ok(Likelihood::poisson_exposure())
            }
            _ if self.noise_column.is_some() => refuse("--noise-column"),
            _ if self.exposure.is_some() => refuse("--exposure"),
            _ if given.as_ref().is_some_and(|given| given.own_columns() > 0) => {
                Err("name that likelihood's column with --noise-column or --exposure".into())
            }
            _ => given.map_or_else(|| self.usual_likelihood(targets), Ok),
        }
    }

    /// Words are labels. So are a few whole numbers, unless the model can only do regression.
    fn usual_likelihood(&self, targets: &[Column]) -> Result<Likelihood> {
        let classifies = self.model.is_none_or(|model| matches!(model, Method::Svgp(_)));
        let is_few = |target: &Column| {
            let known = target.numbers_with_gaps().map(|y| y.into_iter().filter(|y| !y.is_nan()).collect());
            classifies && known.is_ok_and(|y: gp::ndarray::Array1<f64>| looks_like_classes(&y))
        };
        let Some(target) = targets.iter().find(|target| !target.has_numbers() || is_few(target)) else {
            return Ok(Likelihood::gaussian());
        };
        let (name, otherwise) = (
            quoted(target.name()),
            "if they are measurements or counts, give --likelihood gaussian or poisson",
        );
        match (targets.len(), target.has_numbers()) {
            (1, false) => {}
            (1, true) => terminal::note(format_args!(
                "{name} holds a few whole numbers, which are taken as classes; {otherwise}"
            )),
            (_, false) => return Err(format!("{name} holds classes, which need a run of their own").into()),
            (_, true) => {
                return Err(format!(
                    "{name} holds a few whole numbers. Classes need a run of their own; {otherwise}"
                )
                .into());
            }
        }
        Ok(Likelihood::bernoulli())
    }

    /// Puts the likelihood's own column, if it has one, after the other inputs.
    pub fn arrange(&self, encoding: &mut Encoding, table: &Table) -> Result<()> {
        let name = self.noise_column.as_ref().or(self.exposure.as_ref());
        Ok(name.map_or(Ok(()), |name| encoding.put_last(table.column(name)?))?)
    }

    pub fn gp(&self, likelihood: Likelihood, encoding: &Encoding, table: &Table) -> Result<Gp> {
        let mut inputs = encoding.input_names();
        inputs.truncate(inputs.len() - likelihood.own_columns());
        let find = |name: &str| {
            let found = table.column(name).ok().and_then(|column| encoding.places(column));
            let unknown = || {
                gp::Error::invalid(
                    "--kernel",
                    format!("{} is not among the inputs {}", quoted(name), listed(&inputs)),
                )
            };
            found.filter(|places| places.end <= inputs.len()).map(Vec::from_iter).ok_or_else(unknown)
        };
        let kernel = Kernel::parse_named(self.kernel.as_deref().unwrap_or("rbf"), find)?;
        let kernel = if self.isotropic { kernel.isotropic() } else { kernel };
        let gp = Gp::default().kernel(kernel).likelihood(likelihood).estimate(self.estimate).seed(self.seed);
        let gp = self.model.into_iter().fold(gp, Gp::method);
        if self.inducing.or(self.max_inducing).is_some() && self.model == Some(Method::Exact) {
            terminal::note("an exact model has no inducing points, so their number has no effect");
        }
        let gp = self.inducing.into_iter().fold(gp, Gp::inducing);
        let gp = self.max_inducing.into_iter().fold(gp, Gp::max_inducing);
        Ok(self.iterations.into_iter().fold(gp, Gp::max_iterations))
    }
}
