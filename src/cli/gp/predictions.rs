//! `predictions.csv`.

use ad_core::ndarray::Array1;
use gp::{AnyModel, Prediction};

use super::Run;
use crate::cli::Result;

/// A column for each result. `latent` is empty unless the latent functions were asked for.
pub(super) fn csv(run: &Run, observed: &[Prediction], latent: &[Prediction]) -> Result<Vec<u8>> {
    let names = run.names();
    let suffixes: Vec<String> = match run.model {
        AnyModel::One(_) => vec![String::new()],
        _ => names.iter().map(|name| format!("_{name}")).collect(),
    };
    let mut columns: Vec<(String, &Array1<f64>)> = Vec::new();
    let is_classes = matches!(run.model, AnyModel::Classes(_));
    for (suffix, Prediction { mean, variance }) in suffixes.iter().zip(observed) {
        match is_classes {
            true => columns.push((format!("probability{suffix}"), mean)),
            false => {
                columns.extend([(format!("mean{suffix}"), mean), (format!("variance{suffix}"), variance)])
            }
        }
    }
    // Two classes have one latent function, that of the later.
    for (suffix, Prediction { mean, variance }) in
        suffixes[suffixes.len() - latent.len()..].iter().zip(latent)
    {
        columns
            .extend([(format!("latent_mean{suffix}"), mean), (format!("latent_variance{suffix}"), variance)]);
    }

    let mut file = csv::Writer::from_writer(Vec::new());
    file.write_record(
        is_classes.then_some("class").into_iter().chain(columns.iter().map(|(name, _)| &**name)),
    )?;
    for row in 0..run.predicted.x.nrows() {
        let class = is_classes.then(|| names[likeliest(observed, row)].clone());
        // `{:?}` gives the shortest text that reads back as the same number.
        file.write_record(
            class.into_iter().chain(columns.iter().map(|(_, values)| format!("{:?}", values[row]))),
        )?;
    }
    Ok(file.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

/// The first of the most probable classes at a row.
pub(super) fn likeliest(classes: &[Prediction], row: usize) -> usize {
    (0..classes.len())
        .fold(0, |best, class| if classes[class].mean[row] > classes[best].mean[row] { class } else { best })
}
