//! Turning a panic of the application's code into the failure of one record.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::BoxError;

/// Runs `call`, which is known to the application as `name`.
pub(crate) fn caught<T>(name: &str, call: impl FnOnce() -> T) -> Result<T, BoxError> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied());
        format!("{name} panicked: {}", message.unwrap_or("no message")).into()
    })
}
