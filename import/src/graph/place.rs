//! Where in the user's code a step comes from.

use std::fmt;

use crate::archive::schema::Metadata;

#[derive(Clone)]
pub(crate) struct Place {
    /// The innermost module's dotted name, which is empty for the model itself.
    pub module: String,
    /// The function of PyTorch's that was called, before any decomposition.
    pub function: String,
    line: Option<String>,
}

impl Place {
    pub(super) fn of(metadata: &Metadata) -> Self {
        // Each module on the stack is `key,name,class`, and the passes of the exporter sign with a name of their own.
        let innermost =
            metadata.nn_module_stack.rsplit(';').next().and_then(|entry| entry.rsplit(',').nth(1));
        let module = innermost.filter(|name| !name.starts_with("_empty_nn_module_stack")).unwrap_or_default();
        let frames: Vec<_> = metadata.stack_trace.lines().filter_map(frame).collect();
        let is_users = |(file, _): &&(&str, &str)| !file.split(['/', '\\']).any(|folder| folder == "torch");
        let line =
            frames.iter().rfind(is_users).or(frames.last()).map(|(file, line)| format!("{file}:{line}"));
        Self { module: module.into(), function: metadata.torch_fn.clone(), line }
    }
}

/// The file and the line of `File "net.py", line 7, in forward`.
fn frame(text: &str) -> Option<(&str, &str)> {
    let (file, rest) = text.trim_start().strip_prefix("File \"")?.split_once("\", line ")?;
    Some((file, rest.split(',').next()?))
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.module.as_str() {
            "" => f.write_str("the model's own `forward`")?,
            module => write!(f, "module `{module}`")?,
        }
        self.line.iter().try_for_each(|line| write!(f, " ({line})"))
    }
}
