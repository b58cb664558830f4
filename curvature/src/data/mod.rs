//! Rows of data: in batches, from sources that give them again on every pass.

mod identity;
mod rows;
mod source;

use std::ops::Deref;

use ad_core::ndarray::{ArcArray, Array2, ArrayD, ArrayRef, ArrayRef1, ArrayRef2, IxDyn, RemoveAxis};
use ad_core::{Error, Result, Var, validate};

pub(crate) use self::identity::Draws;
pub(crate) use self::rows::{Feed, Rows, Shapes};
pub use self::source::Source;
pub(crate) use self::source::{Census, Data};

/// An array in row-major order, whose clones share it.
pub(crate) type Shared = ArcArray<f64, IxDyn>;

/// Some rows of inputs and targets. The first axis of each array counts them. Clones share the arrays.
///
/// ```
/// use curvature::{Batch, ndarray::array};
///
/// let (tokens, mask) = (array![[5.0, 2.0], [7.0, 0.0]], array![[1.0, 1.0], [1.0, 0.0]]);
/// let batch = Batch::from_arrays(vec![tokens.into_dyn(), mask.into_dyn()], array![0.0, 1.0].into_dyn())?;
/// assert_eq!(batch.rows(), 2);
/// # Ok::<(), curvature::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Batch {
    inputs: Vec<Shared>,
    targets: Shared,
    weights: Option<Shared>,
    padding_mask: Option<Array2<f64>>,
}

fn shared(array: ArrayD<f64>) -> Shared {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() }.into_shared()
}

fn count_rows(name: &str, array: &ArrayRef<f64, IxDyn>) -> Result<usize> {
    array.shape().first().copied().filter(|&rows| rows > 0).ok_or_else(|| {
        Error::invalid(name, format!("must have at least one row, found shape {:?}", array.shape()))
    })
}

/// Requires arrays with one number of rows, each finite or an additive mask of zeros and −∞.
pub(crate) fn check_inputs(inputs: &[impl Deref<Target = ArrayRef<f64, IxDyn>>]) -> Result<usize> {
    let counts: Vec<_> = inputs.iter().map(|input| count_rows("inputs", input)).collect::<Result<_>>()?;
    let Some(&rows) = counts.first().filter(|&rows| counts.iter().all(|count| count == rows)) else {
        let reason =
            format!("must be one or more arrays with the same number of rows, found {counts:?} rows");
        return Err(Error::invalid("inputs", reason));
    };
    for input in inputs {
        if !input.iter().all(|&x| x == 0.0 || x == f64::NEG_INFINITY) {
            validate::finite_rows("inputs", input)?;
        }
    }
    Ok(rows)
}

/// The shape of one row of each array.
pub(crate) fn sample_shapes(arrays: &[impl Deref<Target = ArrayRef<f64, IxDyn>>]) -> Vec<Vec<usize>> {
    arrays.iter().map(|array| array.shape()[1..].to_vec()).collect()
}

/// Data arrays on the tape, with their samples moved to the last axis.
pub(crate) fn samples(arrays: &[Var]) -> Vec<Var> {
    arrays.iter().map(|array| array.move_axis(0, array.ndim().saturating_sub(1))).collect()
}

/// One row of an array.
fn row(array: &Shared, index: usize) -> &[f64] {
    let width = array.len() / array.shape()[0];
    &array.as_slice().expect("a batch's arrays are in row-major order")[index * width..][..width]
}

impl Batch {
    /// A copy of the rows of one array of inputs, and of their targets.
    pub fn new<D: RemoveAxis, E: RemoveAxis>(
        inputs: &ArrayRef<f64, D>,
        targets: &ArrayRef<f64, E>,
    ) -> Result<Self> {
        Self::from_arrays(vec![inputs.to_owned().into_dyn()], targets.to_owned().into_dyn())
    }

    /// Rows with any number of inputs each.
    ///
    /// A NaN or an infinity is an error, except in an additive mask: an input that holds only zeros and −∞.
    pub fn from_arrays(inputs: Vec<ArrayD<f64>>, targets: ArrayD<f64>) -> Result<Self> {
        let (rows, target_rows) = (check_inputs(&inputs)?, count_rows("targets", &targets)?);
        validate::finite_rows("targets", &targets)?;
        if rows != target_rows {
            return Err(Error::invalid(
                "targets",
                format!("have {target_rows} rows, but the inputs have {rows}"),
            ));
        }
        let inputs = inputs.into_iter().map(shared).collect();
        Ok(Self { inputs, targets: shared(targets), weights: None, padding_mask: None })
    }

    /// The same rows with a weight wₙ ≥ 0 each. Weight 2 is the same as that row twice, and a row of weight 0
    /// drops out of every sum, whatever the model makes of it.
    pub fn sample_weights(self, weights: &ArrayRef1<f64>) -> Result<Self> {
        validate::shape("sample weights", weights.shape(), &[self.rows()])?;
        if let Some(row) = weights.iter().position(|w| !(0.0..f64::INFINITY).contains(w)) {
            let reason = format!("{} is negative or not finite", weights[row]);
            return Err(Error::InvalidRow { name: "sample weights", row, reason });
        }
        Ok(Self { weights: Some(shared(weights.to_owned().into_dyn())), ..self })
    }

    /// Says where the inputs are padding: at the zeros of `mask`, which is rows × length.
    ///
    /// The model does not see this. It lets a row be recognised however it is padded, for the check that every pass
    /// gives the same rows and for the Monte Carlo Fisher's draws. Without it, the padding is what follows the last
    /// label of a row that is not ignored.
    pub fn padding_mask(self, mask: &ArrayRef2<f64>) -> Result<Self> {
        validate::shape("padding mask", mask.shape(), &[self.rows(), mask.ncols()])?;
        Ok(Self { padding_mask: Some(mask.to_owned()), ..self })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.targets.shape()[0]
    }

    fn weight(&self, index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| row(weights, index)[0])
    }

    /// The inputs, and then the targets.
    fn arrays(&self) -> impl Iterator<Item = &Shared> {
        self.inputs.iter().chain([&self.targets])
    }
}
