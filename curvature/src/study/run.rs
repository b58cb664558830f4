//! Runs a study.

use ad_core::ndarray::{ArrayRef1, ArrayView1};
use ad_core::{Task, validate};

use super::checkpoint::Visit;
use super::cost::Agenda;
use super::work::Work;
use super::{Details, Progress, Study, StudyResults};
use crate::compare::Rows;
use crate::{Error, Problem, Result};

/// A checkpoint of fewer operations takes a second or two, so training has more of them by default.
const QUICK_CHECKPOINT: f64 = 5e11;
/// The operations in one unit of a [`Task`].
const UNIT: f64 = 1e6;

impl Study {
    /// Runs the study from these parameters.
    ///
    /// Training that diverges is [`Error::NotConverged`], with the epoch and the cause.
    pub fn run(&self, problem: &Problem, params: &ArrayRef1<f64>) -> Result<StudyResults> {
        self.run_with(problem, params, |_| {})
    }

    /// [`run`](Self::run), with a callback that sees its progress. In it, the current [`Watch`](ad_core::Watch)
    /// knows the time left.
    pub fn run_with(
        &self,
        problem: &Problem,
        params: &ArrayRef1<f64>,
        mut progress: impl FnMut(Progress),
    ) -> Result<StudyResults> {
        let agenda = self.agenda(problem, params)?;
        let Some(training) = &self.training else {
            return self.visit(problem, &[(0, params.view())], &agenda, &mut progress);
        };
        let checkpoints = if agenda.cost.planned <= QUICK_CHECKPOINT { 8 } else { 3 };
        let trajectory = training.run(problem, params, checkpoints, &mut progress)?;
        let stops: Vec<_> = trajectory.stops.iter().map(|(epoch, params)| (*epoch, params.view())).collect();
        Ok(StudyResults { losses: trajectory.losses, ..self.visit(problem, &stops, &agenda, &mut progress)? })
    }

    /// Measures checkpoints from training of your own, each a number of steps with the parameters after them. The
    /// steps must ascend. To measure while training, run on each in turn, and [`append`](StudyResults::append).
    pub fn run_at(
        &self,
        problem: &Problem,
        checkpoints: &[(usize, ArrayView1<f64>)],
        mut progress: impl FnMut(Progress),
    ) -> Result<StudyResults> {
        if self.training.is_some() {
            return Err(Error::invalid("training", "must be `None` where the checkpoints are given"));
        }
        if checkpoints.is_empty() || !checkpoints.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::invalid(
                "checkpoints",
                "must be one or more, in ascending order of their steps",
            ));
        }
        checkpoints.iter().try_for_each(|(_, params)| problem.at(params).map(drop))?;
        self.visit(problem, checkpoints, &self.agenda(problem, &checkpoints[0].1)?, &mut progress)
    }

    fn agenda(&self, problem: &Problem, params: &ArrayRef1<f64>) -> Result<Agenda> {
        for (name, value, least) in
            [("probes", self.probes, 4), ("rank", self.rank, 1), ("draws", self.draws, 1)]
        {
            if value < least {
                return Err(Error::invalid(name, format!("must be at least {least}, found {value}")));
            }
        }
        self.budget.map_or(Ok(()), |budget| validate::positive("budget", budget))?;
        Ok(Agenda::new(self, &problem.at(params)?))
    }

    fn visit(
        &self,
        problem: &Problem,
        stops: &[(usize, ArrayView1<f64>)],
        agenda: &Agenda,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<StudyResults> {
        let blocks = problem.blocks();
        let ranges: Vec<_> = blocks.iter().map(|block| block.indices.clone()).collect();
        let count = stops.len();
        let work_at = |index: usize| {
            let own =
                agenda.chosen.iter().filter(move |(work, _)| index + 1 == count || !work.is_last_only());
            own.map(|&(work, operations)| (work, (operations / UNIT) as usize))
        };
        let task = Task::start("measuring", (0..count).flat_map(work_at).map(|work| work.1).sum());

        let (mut checkpoints, mut details) = (Vec::new(), Details::default());
        for (index, (epoch, params)) in stops.iter().enumerate() {
            let begin = &mut |work: Work| {
                let Some((_, units)) = work_at(index).find(|own| own.0 == work) else { return Ok(false) };
                task.next(units)?;
                progress(Progress::Measuring { checkpoint: index, checkpoints: count, what: &work.label() });
                Ok(true)
            };
            let visit = Visit { study: self, agenda, point: &problem.at(params)?, blocks: &ranges, begin };
            let checkpoint;
            (checkpoint, details) = visit.measure(*epoch)?;
            progress(Progress::Measured(&checkpoint));
            checkpoints.push(checkpoint);
        }
        Ok(StudyResults {
            rows: problem.rows(),
            parameters: problem.dim(),
            outputs: problem.outputs(),
            matrix_free: matches!(agenda.rows, Rows::Probed),
            blocks: blocks.into_iter().map(|block| (block.name, block.indices)).collect(),
            study: self.clone(),
            cost: agenda.cost.clone(),
            checkpoints,
            params: stops[count - 1].1.to_owned(),
            losses: Vec::new(),
            details,
        })
    }
}
