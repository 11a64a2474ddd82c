//! Errors about single items, which do not keep a command from going on with the rest.

use anyhow::Result;

use crate::console::show_error;

#[derive(Default)]
pub(super) struct Failures(Vec<anyhow::Error>);

impl Failures {
    /// The value, or `None` if there is an error to tell later.
    pub(super) fn keep<T>(&mut self, result: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        result.map_err(|error| self.0.push(error.into())).ok()
    }

    pub(super) fn show(self) {
        self.0.iter().for_each(show_error);
    }

    /// Shows all but the last, with which the command ends.
    pub(super) fn into_result(mut self) -> Result<()> {
        let last = self.0.pop();
        self.show();
        last.map_or(Ok(()), Err)
    }
}

impl From<Vec<ottla::Error>> for Failures {
    fn from(errors: Vec<ottla::Error>) -> Self {
        Self(errors.into_iter().map(Into::into).collect())
    }
}
