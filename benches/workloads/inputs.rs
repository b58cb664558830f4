//! Seeded inputs. They are saved for the peers, so every size is stated once, on this side.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use curvlab::ad_core::Layout;
use curvlab::ad_core::ndarray::{Array, Array1, Dimension, ShapeBuilder};
use curvlab::ad_core::random::{Rng, normal, seeded};

use crate::suite::Result;

pub struct Inputs {
    rng: Box<dyn Rng>,
    row_factor: usize,
    folder: Option<PathBuf>,
    /// The time that went into drawing and saving, which is no part of a first call.
    pub spent: Duration,
}

impl Inputs {
    /// Inputs with `row_factor` times the usual rows, each saved in `folder` as NAME.npy.
    pub fn new(row_factor: usize, folder: Option<PathBuf>) -> Self {
        Self { rng: Box::new(seeded(0)), row_factor, folder, spent: Duration::ZERO }
    }

    pub fn rows(&self, usual: usize) -> usize {
        usual * self.row_factor
    }

    /// A place for the files that a command reads and writes.
    pub fn folder(&self) -> Result<PathBuf> {
        let folder =
            self.folder.clone().unwrap_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("workloads"));
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    pub fn draw<D: Dimension>(
        &mut self,
        name: &str,
        make: impl FnOnce(&mut Box<dyn Rng>) -> Result<Array<f64, D>>,
    ) -> Result<Array<f64, D>> {
        let start = Instant::now();
        let array = make(&mut self.rng)?;
        if let Some(folder) = &self.folder {
            ndarray_npy::write_npy(folder.join(format!("{name}.npy")), &array)?;
        }
        self.spent += start.elapsed();
        Ok(array)
    }

    pub fn normal<S: ShapeBuilder>(&mut self, name: &str, shape: S) -> Result<Array<f64, S::Dim>> {
        self.draw(name, |rng| Ok(normal(shape, rng)))
    }

    /// A flat vector in which weights have variance 1 / fan-in, and vectors have variance 0.01.
    pub fn parameters(&mut self, layout: &Layout) -> Result<Array1<f64>> {
        let mut flat = Vec::with_capacity(layout.len());
        for (index, entry) in layout.arrays().iter().enumerate() {
            let scale = match entry.shape.as_slice() {
                [] | [_] => 0.1,
                [_, fan_in @ ..] => (fan_in.iter().product::<usize>() as f64).sqrt().recip(),
            };
            let name = format!("parameter{index:03}");
            flat.extend(self.draw(&name, |rng| Ok(normal(entry.shape.as_slice(), rng) * scale))?);
        }
        Ok(flat.into())
    }
}
