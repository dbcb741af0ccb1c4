//! A Python function, as its code object describes it.

#[derive(Clone)]
pub struct PythonFunction {
    pub name: String,
    pub file: String,
    pub first_line: u32,
}
