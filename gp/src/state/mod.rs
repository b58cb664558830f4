//! A model with a value for every parameter, and the flat vector of those that are learned.

mod formulas;
mod optimum;

use ad_core::ndarray::{Array1, ArrayRef1, ArrayView2, Ix2};
use ad_core::{Error, Layout, Plan, Result, Var, validate};
pub(crate) use formulas::Formulas;
pub(crate) use optimum::gaussian_optimum;

use crate::data::{Data, compute, compute_scalar, typed};
use crate::normal::Normal;
use crate::parameter::{Domain, Group, Parameter, Values};
use crate::{Form, Jitter, Kernel, Likelihood, Mean, Method};

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub method: Method,
    pub kernel: Kernel,
    pub mean: Mean,
    pub likelihood: Likelihood,
    /// `inducing.points`, M × D, unless the model is exact.
    pub inducing: Group,
    /// `q.mean` and `q.factor` of an SVGP. They come last in the flat vector.
    pub q: Group,
    pub jitter: Jitter,
    /// The range of each input column, once it is known.
    pub ranges: Vec<f64>,
}

impl State {
    /// A state without inducing points or q.
    pub fn new(method: Method, kernel: Kernel, mean: Mean, likelihood: Likelihood, jitter: Jitter) -> Self {
        let (inducing, q) = (Group::new("inducing", Vec::new()), Group::new("q", Vec::new()));
        Self { method, kernel, mean, likelihood, inducing, q, jitter, ranges: Vec::new() }
    }

    pub fn hyperparameters(&self) -> impl Iterator<Item = &Group> {
        self.kernel.groups().chain([&self.mean.group, &self.likelihood.group])
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.hyperparameters().chain([&self.inducing, &self.q])
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = (String, &mut Parameter)> {
        let others = [&mut self.mean.group, &mut self.likelihood.group, &mut self.inducing, &mut self.q];
        self.kernel.groups_mut().chain(others).flat_map(Group::named_mut)
    }

    fn learned(&self) -> impl Iterator<Item = (String, &Parameter)> {
        self.groups().flat_map(Group::named).filter(|(_, parameter)| !parameter.fixed)
    }

    /// Requires parts that suit each other, and inputs with this many columns.
    pub fn check(&self, columns: usize) -> Result<()> {
        if !self.likelihood.is_gaussian() && !matches!(self.method, Method::Svgp(_)) {
            let reason =
                format!("{} needs a Gaussian likelihood; use svgp for {}", self.method, self.likelihood);
            return Err(Error::invalid("method", reason));
        }
        validate::non_negative("jitter", self.jitter.size())?;
        self.hyperparameters().flat_map(|group| &group.parameters).try_for_each(|p| p.check_columns(columns))
    }

    pub fn layout(&self) -> Layout {
        self.learned().fold(Layout::new(), |layout, (name, p)| layout.with(&name, p.value.shape()))
    }

    /// The free coordinates of the learned parameters.
    pub fn flat(&self) -> Array1<f64> {
        self.learned().flat_map(|(_, parameter)| parameter.encode()).collect()
    }

    /// Moves the learned parameters to these free coordinates.
    pub fn set_flat(&mut self, flat: &ArrayRef1<f64>) -> Result<()> {
        let layout = self.layout();
        for (name, parameter) in self.parameters_mut().filter(|(_, parameter)| !parameter.fixed) {
            let free = layout.view(flat, &name)?;
            parameter.value = compute(|| parameter.decode(Var::constant(&free)))?;
        }
        Ok(())
    }

    /// Every parameter on the tape, as a function of the flat vector.
    pub fn values(&self, flat: Var) -> Values {
        let free = self.layout().split(flat);
        Values::new(
            self.groups(),
            |name, p| if p.fixed { Var::constant(&p.value) } else { p.decode(free.get(name)) },
        )
    }

    pub fn constants(&self) -> Values {
        Values::constants(self.groups())
    }

    /// The objective at the present values.
    pub fn objective_on(&self, data: &Data) -> Result<f64> {
        compute_scalar(|| {
            let (x, y) = data.on_tape();
            self.bind(&self.constants()).objective(x, y, 1.0)
        })
    }

    /// Traces a function of the flat vector, and of the inputs and targets of any batch shaped like this one.
    pub fn plan(&self, batch: &Data, body: impl FnOnce(Var, Var, Var) -> Vec<Var>) -> Result<Plan> {
        let shapes = [&[self.layout().len()], batch.inputs.shape(), batch.targets.shape()];
        Plan::trace(&shapes, |inputs: &[Var]| body(inputs[0], inputs[1], inputs[2]))
    }

    pub fn inducing_points(&self) -> Option<ArrayView2<'_, f64>> {
        self.inducing.find("points")?.value.view().into_dimensionality::<Ix2>().ok()
    }

    pub fn set_q(&mut self, q: &Normal) {
        let mean = Parameter::given("mean", Domain::Real, q.mean().clone().into_dyn());
        self.q.parameters =
            vec![mean, Parameter::given("factor", Domain::Real, q.factor().clone().into_dyn())];
    }

    /// Sets an SVGP's q, in its own form, from the whitened one.
    pub fn set_whitened_q(&mut self, q: &Normal) -> Result<()> {
        match self.method {
            Method::Svgp(Form::Unwhitened) => {
                let lower = compute(|| self.bind(&self.constants()).inducing_factor())?;
                self.set_q(&q.transformed(&lower)?);
            }
            _ => self.set_q(q),
        }
        Ok(())
    }

    /// The same SVGP in this form.
    pub fn converted(&self, form: Form) -> Result<Self> {
        let mut state = Self { method: Method::Svgp(form), ..self.clone() };
        if !self.q.parameters.is_empty() {
            state.set_whitened_q(&self.whitened_q()?)?;
        }
        Ok(state)
    }

    /// An SVGP's q in the whitened form.
    pub fn whitened_q(&self) -> Result<Normal> {
        let [mean, factor] = ad_core::evaluate(|| {
            let q = self.bind(&self.constants()).whitened_q();
            [q.mean, q.factor]
        })?;
        Normal::new(typed(mean)?, typed(factor)?)
    }
}
