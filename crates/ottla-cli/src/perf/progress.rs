//! How far a measurement has come, on a terminal.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const TEMPLATE: &str = "{wide_bar} {human_pos}/{human_len} records, {per_sec:0}, {eta} left";
const DRAWS_PER_SECOND: u8 = 4;

/// A bar on standard error, which draws nothing unless that is a terminal and is wiped when it is
/// dropped. Setting its position reads the clock, so do that per group of records.
pub(super) fn bar(records: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
    let target = ProgressDrawTarget::stderr_with_hz(DRAWS_PER_SECOND);
    ProgressBar::with_draw_target(Some(records), target)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
