//! A model with a value for every parameter, and the flat vector of those that are learned.

mod formulas;
mod optimum;

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayView2, Ix2};
use ad_core::{Error, Layout, Plan, Result, Var, validate};
pub(crate) use formulas::Formulas;
pub(crate) use optimum::gaussian_optimum;

use crate::data::{Data, compute, compute_scalar};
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
    /// `q.mean` and `q.factor` of an SVGP, for each latent function. They come last in the flat vector.
    pub q: Vec<Group>,
    pub jitter: Jitter,
    /// The number of input columns that the kernel and the mean read. The likelihood may read one more.
    pub width: usize,
    /// The range of each of those columns, once it is known.
    pub ranges: Vec<f64>,
}

impl State {
    /// A state without inducing points or q.
    pub fn new(method: Method, kernel: Kernel, mean: Mean, likelihood: Likelihood, jitter: Jitter) -> Self {
        let inducing = Group::new("inducing", Vec::new());
        Self {
            method,
            kernel,
            mean,
            likelihood,
            inducing,
            q: Vec::new(),
            jitter,
            width: 0,
            ranges: Vec::new(),
        }
    }

    pub fn hyperparameters(&self) -> impl Iterator<Item = &Group> {
        self.kernel.groups().chain([&self.mean.group, &self.likelihood.group])
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.hyperparameters().chain([&self.inducing]).chain(&self.q)
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = (String, &mut Parameter)> {
        let others = [&mut self.mean.group, &mut self.likelihood.group, &mut self.inducing];
        self.kernel.groups_mut().chain(others).chain(&mut self.q).flat_map(Group::named_mut)
    }

    pub fn learned(&self) -> impl Iterator<Item = (String, &Parameter)> {
        self.groups().flat_map(Group::named).filter(|(_, parameter)| !parameter.fixed)
    }

    /// Requires parts that suit each other, and inputs with this many columns, which it then expects.
    pub fn accept(&mut self, columns: usize) -> Result<()> {
        if !self.likelihood.is_gaussian() && !matches!(self.method, Method::Svgp(_)) {
            let reason =
                format!("{} needs a Gaussian likelihood; use svgp for {}", self.method, self.likelihood);
            return Err(Error::invalid("method", reason));
        }
        validate::non_negative("jitter", self.jitter.size())?;
        self.width = self.likelihood.width_of(columns)?;
        self.kernel.check_columns(self.width)?;
        self.mean.group.parameters.iter().try_for_each(|p| p.check_columns(self.width))
    }

    /// Keeps every value, and forgets the priors and the coordinates that a fit took from its data.
    pub fn settle(&mut self) {
        self.parameters_mut().for_each(|(_, parameter)| parameter.settle());
    }

    /// What the priors take off the objective: zero at their modes, and `None` if there are none.
    pub fn penalty(&self, values: &Values) -> Option<Var> {
        let each = self.hyperparameters().flat_map(|group| {
            group.parameters.iter().filter(|p| !p.fixed).filter_map(|p| {
                p.prior.as_ref().or(p.weak_prior.as_ref())?.penalty(values.of(group).get(&p.name))
            })
        });
        each.reduce(|sum, penalty| sum + penalty)
    }

    /// The penalty at the present values.
    pub fn present_penalty(&self) -> Result<f64> {
        compute_scalar(|| self.penalty(&self.constants()).unwrap_or_else(|| Var::scalar(0.0)))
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
        if layout.is_empty() {
            return Ok(());
        }
        let values: Array1<f64> = compute(|| {
            let free = layout.split(Var::constant(flat));
            Layout::flatten(&self.learned().map(|(name, p)| p.decode(free.get(&name))).collect::<Vec<_>>())
        })?;
        for (name, parameter) in self.parameters_mut().filter(|(_, parameter)| !parameter.fixed) {
            parameter.value = layout.view(&values, &name)?.to_owned();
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

    /// The objective at the present values, less the penalty.
    pub fn objective_on(&self, data: &Data) -> Result<f64> {
        compute_scalar(|| {
            let (x, y) = data.on_tape();
            self.bind(&self.constants()).penalised(x, y, 1.0)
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

    /// Sets the inducing points, M × D, as parameters to learn.
    pub fn set_inducing_points(&mut self, points: Array2<f64>) -> &mut Parameter {
        self.inducing.parameters = vec![Parameter::given("points", Domain::Real, points.into_dyn())];
        &mut self.inducing.parameters[0]
    }

    /// Sets an SVGP's q for each latent function.
    pub fn set_q(&mut self, each: &[Normal]) {
        let group = |(index, q): (usize, &Normal)| {
            let mean = Parameter::given("mean", Domain::Real, q.mean().clone().into_dyn());
            let factor = Parameter::given("factor", Domain::Real, q.factor().clone().into_dyn());
            Group::new(&if index == 0 { "q".into() } else { format!("q_{}", index + 1) }, vec![mean, factor])
        };
        self.q = each.iter().enumerate().map(group).collect();
    }

    /// The same, in the SVGP's own form, from the whitened ones.
    pub fn set_whitened_q(&mut self, mut each: Vec<Normal>) -> Result<()> {
        if self.method == Method::Svgp(Form::Unwhitened) {
            let lower = compute(|| self.bind(&self.constants()).inducing_factor())?;
            each = each.iter().map(|q| q.transformed(&lower)).collect::<Result<_>>()?;
        }
        self.set_q(&each);
        Ok(())
    }

    /// The same SVGP in this form.
    pub fn converted(&self, form: Form) -> Result<Self> {
        let mut state = Self { method: Method::Svgp(form), ..self.clone() };
        state.set_whitened_q(self.whitened_q()?)?;
        Ok(state)
    }

    /// An SVGP's q in the whitened form, for each latent function.
    pub fn whitened_q(&self) -> Result<Vec<Normal>> {
        let one = |latent| Normal::compute(|| self.bind(&self.constants()).whitened_q()[latent]);
        (0..self.q.len()).map(one).collect()
    }

    /// A softmax model as one state for each class, with that class's intercept as its mean.
    pub fn each_class(&self) -> Result<Vec<Self>> {
        let class = |(q, intercept): (Normal, f64)| {
            let mean = Mean::constant().with("constant", intercept)?;
            let mut state = Self { mean, likelihood: Likelihood::softmax(), ..self.clone() };
            state.set_whitened_q(vec![q]).map(|()| state)
        };
        self.whitened_q()?.into_iter().zip(self.likelihood.get("intercepts")?).map(class).collect()
    }

    /// A sparse model's whitened q on these data, for each latent function.
    pub fn posterior_q(&self, data: &Data) -> Result<Vec<Normal>> {
        if self.q.is_empty() { Ok(vec![gaussian_optimum(self, data)?]) } else { self.whitened_q() }
    }
}
