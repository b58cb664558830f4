//! Recurrent layers and their cells, unrolled.

use ad_core::{Var, concatenate, stack};
use curvature::nn::linear;

use super::Rule::Many;
use super::{Call, Table, from_end, refuse};

/// The longest sequence that is unrolled.
const MOST_STEPS: usize = 1 << 16;

pub(super) const RULES: Table = &[
    ("lstm", Many(|c| layers(c, lstm))),
    ("gru", Many(|c| layers(c, gru))),
    ("rnn_tanh", Many(|c| layers(c, tanh))),
    ("rnn_relu", Many(|c| layers(c, relu))),
    ("lstm_cell", Many(|c| once(c, lstm))),
    ("gru_cell", Many(|c| once(c, gru))),
    ("rnn_tanh_cell", Many(|c| once(c, tanh))),
    ("rnn_relu_cell", Many(|c| once(c, relu))),
];

/// The next state, from W x + b, U h + b′ and the state, of which h is the first part.
type Cell = fn(Var, Var, &[Var]) -> Vec<Var>;

fn gates<const N: usize>(x: Var) -> [Var; N] {
    let last = from_end(x, 1);
    let width = x.dim(last) / N;
    std::array::from_fn(|gate| x.slice(last, gate * width..(gate + 1) * width))
}

fn lstm(input: Var, hidden: Var, state: &[Var]) -> Vec<Var> {
    let [admit, forget, new, emit] = gates(input + hidden);
    let memory = forget.sigmoid() * state[state.len() - 1] + admit.sigmoid() * new.tanh();
    vec![emit.sigmoid() * memory.tanh(), memory]
}

fn gru(input: Var, hidden: Var, state: &[Var]) -> Vec<Var> {
    let ([reset, keep, new], [own_reset, own_keep, own_new]) = (gates(input), gates(hidden));
    let new = (new + (reset + own_reset).sigmoid() * own_new).tanh();
    vec![new + (keep + own_keep).sigmoid() * (state[0] - new)]
}

fn tanh(input: Var, hidden: Var, _: &[Var]) -> Vec<Var> {
    vec![(input + hidden).tanh()]
}

fn relu(input: Var, hidden: Var, _: &[Var]) -> Vec<Var> {
    vec![(input + hidden).relu()]
}

fn once(c: &Call, cell: Cell) -> Vec<Var> {
    let state = c.vars("hx");
    let Some(&hidden) = state.first() else { return vec![refuse("it has no state")] };
    let part = |x: Var, weight: &str, bias: &str| linear(x, c.var(weight), c.optional(bias));
    cell(part(c.x(), "w_ih", "b_ih"), part(hidden, "w_hh", "b_hh"), &state)
}

/// The last layer's outputs, and each part of the final states.
fn layers(c: &Call, cell: Cell) -> Vec<Var> {
    let (initial, weights, time) = (c.vars("hx"), c.vars("params"), usize::from(c.is("batch_first")));
    let (mut x, directions) = (c.ignore("dropout train").x(), 1 + usize::from(c.is("bidirectional")));
    let (biases, steps) = (2 * usize::from(c.is("has_biases")), x.dim(time));
    let each = weights.len() / (c.size("num_layers", 1) * directions).max(1);
    if c.has("batch_sizes")
        || each < 2 + biases
        || weights.len() % (each * directions) != 0
        || initial.is_empty()
    {
        return vec![refuse("only padded sequences with a full set of weights are supported")];
    }
    if steps > MOST_STEPS {
        return vec![refuse(format!("{steps} steps are more than the {MOST_STEPS} that are unrolled"))];
    }
    let mut finals = Vec::new();
    for layer in weights.chunks(each * directions) {
        let mut outputs = Vec::new();
        for (direction, own) in layer.chunks(each).enumerate() {
            // The weights are W, U, the two biases if there are any, and a projection if there is one.
            let bias = |at: usize| own.get(at).copied().filter(|_| biases > 0);
            let inputs = linear(x, own[0], bias(2)).move_axis(time, 0);
            let mut state: Vec<_> = initial.iter().map(|part| part.at(finals.len())).collect();
            let mut hidden = vec![state[0]; steps];
            for step in (0..steps).map(|step| if direction == 0 { step } else { steps - 1 - step }) {
                state = cell(inputs.at(step), linear(state[0], own[1], bias(3)), &state);
                state[0] =
                    own.get(2 + biases).map_or(state[0], |&projection| linear(state[0], projection, None));
                hidden[step] = state[0];
            }
            outputs.push(stack(&hidden, time));
            finals.push(state);
        }
        x = concatenate(&outputs, 2);
    }
    let part = |part: usize| {
        stack(&finals.iter().filter_map(|state| state.get(part).copied()).collect::<Vec<_>>(), 0)
    };
    [x].into_iter().chain((0..initial.len()).map(part)).collect()
}
