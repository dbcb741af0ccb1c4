//! `peeka diff`

mod captures;
mod profiles;

use std::path::Path;

use crate::support::*;

fn diff(flags: &str, before: &Path, after: &Path) -> Peeka {
    peeka("diff").args([before, after]).args(flags.split_whitespace())
}
