use std::ops::Range;

use anyhow::Context;

use crate::Result;

/// The seeds of a random test: the `usual` few, or others with `OTTLA_SEEDS=100..5000`.
pub fn seeds(usual: Range<u64>) -> Result<Range<u64>> {
    let Ok(range) = std::env::var("OTTLA_SEEDS") else {
        return Ok(usual);
    };
    let (first, end) = range
        .split_once("..")
        .context("OTTLA_SEEDS is not a range such as 0..100")?;
    Ok(first.parse()?..end.parse()?)
}
