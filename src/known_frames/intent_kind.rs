//! What a thread may be waiting for, going by a function's name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// It waits to be given something to do.
    AwaitsWork,
    /// It waits for room, for a slot or for a result.
    AwaitsResource,
    Retries,
}
