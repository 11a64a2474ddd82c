//! How far a long job has come, on a terminal.
//!
//! A bar draws nothing unless standard error is a terminal, and is wiped when it is dropped. Setting
//! its position reads the clock, so do that per group of records.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const RECORDS: &str = "{wide_bar} {human_pos}/{human_len} records, {per_sec:0}, {eta} left";
const FILE: &str = "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
const STREAM: &str = "{bytes} read, {bytes_per_sec}";
const DRAWS_PER_SECOND: u8 = 4;

pub(crate) fn bar(records: u64) -> ProgressBar {
    styled(Some(records), RECORDS)
}

/// For input, whose size is known only if it is a file.
pub(crate) fn bytes(total: Option<u64>) -> ProgressBar {
    styled(total, if total.is_some() { FILE } else { STREAM })
}

/// For a wait that has nothing to count.
pub(crate) fn waiting(what: &'static str) -> ProgressBar {
    let spinner = styled(None, "{spinner} {msg}, {elapsed}").with_message(what);
    spinner.enable_steady_tick(Duration::from_secs(1) / u32::from(DRAWS_PER_SECOND));
    spinner
}

fn styled(total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let target = ProgressDrawTarget::stderr_with_hz(DRAWS_PER_SECOND);
    ProgressBar::with_draw_target(total, target)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
