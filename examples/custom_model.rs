//! Which part of a convolutional model with attention keeps its GGN from being its Hessian?
//!
//! The model finds a blob in a small image, under a loss of our own. It is written once, for one image, and the whole
//! study and its report follow from that.

use std::fs;
use std::path::Path;

use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{Layout, Params, Var, scope};
use curvlab::curvature::nn::{Attention, Conv2d, avg_pool2d, conv2d, self_attention};
use curvlab::curvature::study::{Study, Training};
use curvlab::curvature::{Loss, Model, Problem};
use curvlab::ndarray::Array4;
use curvlab::plot::{OUTPUT_FOLDER, Table};
use curvlab::report::{Provenance, checkpoint_table, study_report};

const IMAGES: usize = 60;

/// A 6 × 6 image becomes four tokens of four features, and then the blob's two coordinates.
/// Each scope is one term of H − GGN.
fn forward(p: &Params, image: Var) -> Var {
    let maps = scope("conv", || conv2d(image, p.get("kernel"), p.get("kernel bias"), Conv2d::default()));
    let maps = scope("tanh", || maps.tanh());
    let tokens = avg_pool2d(maps, 2, 2).reshape([4, 4]).t();
    let [query, key, value, output] = ["query", "key", "value", "output"].map(|name| p.get(name));
    let mixed =
        scope("attention", || self_attention(tokens, Attention { query, key, value, output, heads: 1 }));
    scope("head", || p.get("head").matmul((tokens + mixed).flatten()) + p.get("head bias"))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rng = &mut seeded(0);
    let centres = normal((IMAGES, 2), rng).mapv(f64::tanh);
    let blobs = Array4::from_shape_fn((IMAGES, 1, 6, 6), |(image, _, row, column)| {
        let offset = |pixel: usize, axis: usize| pixel as f64 - 2.5 - 2.0 * centres[[image, axis]];
        (-0.5 * (offset(row, 0).powi(2) + offset(column, 1).powi(2))).exp()
    });
    let images = &blobs + 0.05 * normal(blobs.dim(), rng);

    let layout = Layout::new().with("kernel", [4, 1, 3, 3]).with("kernel bias", [4]);
    let layout = ["query", "key", "value", "output"]
        .into_iter()
        .fold(layout, |layout, name| layout.with(name, [4, 4]));
    let model = Model::new(layout.with("head", [2, 16]).with("head bias", [2]), forward);
    let pseudo_huber = Loss::custom(|found, centre| (1.0 + (found - centre).square().sum()).sqrt() - 1.0);
    let problem = Problem::new(&model, pseudo_huber, &images, &centres)?;

    let study = Study {
        training: Some(Training { epochs: 300, checkpoints: Some(5), ..Training::default() }),
        ..Study::default()
    };
    let results = study.run(&problem, &(0.4 * normal(problem.dim(), rng)))?;
    println!("‖H − approximation‖ / ‖H‖\n{}\n", checkpoint_table(&results));

    let mut shares = Table::new(
        ["share of H − GGN at epoch"].into_iter().chain(problem.parts().iter().map(String::as_str)),
    );
    for checkpoint in &results.checkpoints {
        shares
            .row(checkpoint.epoch)
            .cells(checkpoint.residual.parts.iter().map(|(_, term)| term.share.value));
    }
    println!("{shares}\n");

    let folder = Path::new(OUTPUT_FOLDER).join("custom_model");
    fs::create_dir_all(&folder)?;
    let provenance =
        Provenance { command: "cargo run --release --example custom_model".into(), settings: Vec::new() };
    for (name, contents) in study_report(&results, &provenance)? {
        fs::write(folder.join(name), contents)?;
    }
    println!("Report: {}", folder.join("report.html").display());
    Ok(())
}
