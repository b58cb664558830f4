//! The parts of the archive's JSON that are read, under PyTorch's names.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Dtype;

#[derive(Deserialize)]
pub(crate) struct Versioned {
    pub schema_version: Version,
}

#[derive(Deserialize)]
pub(crate) struct Version {
    pub major: u64,
    pub minor: u64,
}

#[derive(Deserialize)]
pub(crate) struct Payloads {
    pub config: BTreeMap<String, Payload>,
}

#[derive(Deserialize)]
pub(crate) struct Payload {
    pub path_name: String,
    pub use_pickle: bool,
    pub tensor_meta: Option<Meta>,
}

#[derive(Deserialize)]
pub(crate) struct Program {
    pub graph_module: Module,
    pub range_constraints: HashMap<String, Range>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Range {
    pub min_val: Option<i64>,
    pub max_val: Option<i64>,
}

#[derive(Deserialize)]
pub(crate) struct Module {
    pub graph: Graph,
    pub signature: Signature,
    pub module_call_graph: Vec<ModuleCall>,
}

#[derive(Deserialize)]
pub(crate) struct ModuleCall {
    pub signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub(crate) struct CallSignature {
    /// JSON for a version and a [`Tree`].
    pub out_spec: String,
}

/// How outputs nest in tuples and dicts.
#[derive(Deserialize)]
pub(crate) struct Tree {
    #[serde(rename = "type")]
    pub container: Option<String>,
    pub context: serde_json::Value,
    pub children_spec: Vec<Tree>,
}

#[derive(Deserialize)]
pub(crate) struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InputSpec {
    UserInput {
        arg: Argument,
    },
    Parameter {
        arg: Name,
        parameter_name: String,
    },
    Buffer {
        arg: Name,
        buffer_name: String,
    },
    TensorConstant {
        arg: Name,
        tensor_constant_name: String,
    },
    #[serde(untagged)]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
pub(crate) struct OutputSpec {
    pub user_output: Option<UserOutput>,
}

#[derive(Deserialize)]
pub(crate) struct UserOutput {
    pub arg: Argument,
}

#[derive(Deserialize)]
pub(crate) struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub tensor_values: HashMap<String, Meta>,
}

#[derive(Deserialize)]
pub(crate) struct Node {
    pub target: String,
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    pub stack_trace: String,
    pub nn_module_stack: String,
    pub torch_fn: String,
}

#[derive(Deserialize)]
pub(crate) struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Deserialize)]
pub(crate) struct Name {
    pub name: String,
}

/// PyTorch has a variant for each type, and another for each list of them. Here those that read alike share one.
#[derive(Deserialize)]
pub(crate) enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Name),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Name>),
    #[serde(rename = "as_name")]
    Symbol(String),
    #[serde(rename = "as_float", alias = "as_int", alias = "as_bool")]
    Number(Number),
    #[serde(rename = "as_floats", alias = "as_ints", alias = "as_bools")]
    Numbers(Vec<Number>),
    #[serde(rename = "as_string")]
    Text(String),
    #[serde(
        rename = "as_sym_int",
        alias = "as_sym_float",
        alias = "as_sym_bool",
        alias = "as_optional_tensor"
    )]
    Either(Box<Argument>),
    #[serde(rename = "as_sym_ints", alias = "as_sym_floats", alias = "as_sym_bools")]
    #[serde(alias = "as_optional_tensors")]
    List(Vec<Argument>),
    #[serde(rename = "as_graph")]
    Block { graph: Box<Graph> },
    #[serde(rename = "as_scalar_type", alias = "as_memory_format", alias = "as_layout", alias = "as_device")]
    #[serde(alias = "as_complex", alias = "as_custom_obj", alias = "as_operator", alias = "as_strings")]
    #[serde(alias = "as_nested_tensors", alias = "as_int_lists", alias = "as_float_lists")]
    #[serde(alias = "as_string_to_argument")]
    Other(IgnoredAny),
}

/// Infinities and NaN are written as text.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) struct Number(pub f64);

impl TryFrom<serde_json::Value> for Number {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let number =
            value.as_f64().or(value.as_bool().map(f64::from)).or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or("expected a number")
    }
}

/// A tensor's type and shape, and where it lies in its storage.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Meta {
    pub dtype: Dtype,
    pub sizes: Vec<Size>,
    pub strides: Vec<Size>,
    pub storage_offset: Size,
    pub requires_grad: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(crate) enum Size {
    #[serde(rename = "as_int")]
    Fixed(usize),
    #[serde(rename = "as_expr")]
    Dynamic { expr_str: String, hint: Option<Hint> },
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Hint {
    as_int: usize,
}

impl Size {
    pub fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }

    /// Its value in the example that was exported.
    pub fn example(&self) -> Option<usize> {
        match self {
            Self::Fixed(size) => Some(*size),
            Self::Dynamic { hint, .. } => hint.as_ref().map(|hint| hint.as_int),
        }
    }
}

impl Meta {
    /// The shape, if none of it is dynamic.
    pub fn shape(&self) -> Option<Vec<usize>> {
        self.sizes.iter().map(Size::fixed).collect()
    }
}
