//! A workload is one job on one subject, and is named `group/job`.

use curvlab::ad_core::ndarray::{Array, ArrayViewD, Dimension, aview0};

use crate::inputs::Inputs;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What is timed. It keeps no result from one call to the next.
pub type Call = Box<dyn FnMut() -> Result<Box<dyn Numbers>>>;

/// A job's name, and how to make its call from a subject.
pub type Job<S> = (&'static str, fn(S, &mut Inputs) -> Result<Call>);

type Prepare = dyn Fn(&mut Inputs) -> Result<Call>;

pub struct Workload {
    pub group: &'static str,
    pub job: &'static str,
    pub prepare: Box<Prepare>,
}

#[derive(Default)]
pub struct Suite {
    pub workloads: Vec<Workload>,
}

impl Suite {
    /// Adds each job on the subject, which is built only when that job runs.
    pub fn add<S: 'static>(
        &mut self,
        group: &'static str,
        subject: fn(&mut Inputs) -> Result<S>,
        jobs: &[Job<S>],
    ) {
        for &(job, make_call) in jobs {
            let prepare = Box::new(move |inputs: &mut Inputs| make_call(subject(inputs)?, inputs));
            self.workloads.push(Workload { group, job, prepare });
        }
    }
}

pub fn call<N: Numbers + 'static>(mut body: impl FnMut() -> Result<N> + 'static) -> Result<Call> {
    Ok(Box::new(move || Ok(Box::new(body()?))))
}

/// The arrays of a result that a peer must reproduce.
pub trait Numbers {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>>;
}

impl Numbers for f64 {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        vec![aview0(self).into_dyn()]
    }
}

impl<D: Dimension> Numbers for Array<f64, D> {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        vec![self.view().into_dyn()]
    }
}

impl<A: Numbers, B: Numbers> Numbers for (A, B) {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        [self.0.arrays(), self.1.arrays()].concat()
    }
}

impl<A: Numbers> Numbers for Vec<A> {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        self.iter().flat_map(A::arrays).collect()
    }
}
