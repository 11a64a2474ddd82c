//! Results, described once as JSON values, and shown either as that or as aligned tables.

use anyhow::Result;
use comfy_table::{CellAlignment, presets};
use serde_json::{Map, Value};

use crate::console::print_line;
use crate::terminal;

/// What a command prints.
pub(super) trait View {
    /// For people, with no control character but line ends.
    fn text(&self) -> String;

    /// For scripts: one object for each item.
    fn objects(&self) -> Vec<Value>;

    /// Prints it in one piece, so that a terminal never shows half of it.
    fn print(&self, as_json: bool) -> Result<()> {
        let line = |object: &Value| terminal::safe_json(&object.to_string());
        let text = match as_json {
            true => Vec::from_iter(self.objects().iter().map(line)).join("\n"),
            false => self.text(),
        };
        if text.is_empty() {
            Ok(())
        } else {
            print_line(text)
        }
    }
}

/// A value with its name, which is the key in JSON and, in capitals, the heading of a column.
pub(super) type Field = (&'static str, Value);

/// Rows that all have the same fields.
#[derive(Default)]
pub(super) struct Table(Vec<Vec<Field>>);

/// One item in detail: its own fields, and a table for each list that it has.
pub(super) struct Report {
    pub(super) fields: Vec<Field>,
    pub(super) tables: Vec<(&'static str, Table)>,
}

impl<Row: Into<Vec<Field>>> FromIterator<Row> for Table {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        Self(rows.into_iter().map(Into::into).collect())
    }
}

impl View for Table {
    fn text(&self) -> String {
        let Some(first) = self.0.first() else {
            return String::new();
        };
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(first.iter().map(|(name, _)| heading(name)));
        table.add_rows(
            self.0
                .iter()
                .map(|row| row.iter().map(|(_, value)| cell(value))),
        );
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if self.0.iter().any(|row| row[index].1.is_number()) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.trim_fmt()
    }

    fn objects(&self) -> Vec<Value> {
        self.0
            .iter()
            .map(|row| object(row.iter().cloned()))
            .collect()
    }
}

impl View for Vec<Report> {
    fn text(&self) -> String {
        let parts = self.iter().flat_map(|report| {
            let fields = report.fields.iter();
            let fields =
                fields.map(|(name, value)| format!("{}: {}", name.replace('_', " "), cell(value)));
            let tables = report.tables.iter().map(|(_, table)| table.text());
            std::iter::once(Vec::from_iter(fields).join("   ")).chain(tables)
        });
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n\n")
    }

    fn objects(&self) -> Vec<Value> {
        let objects = self.iter().map(|report| {
            let tables = report.tables.iter();
            let tables = tables.map(|(name, table)| (*name, table.objects().into()));
            object(report.fields.iter().cloned().chain(tables))
        });
        objects.collect()
    }
}

fn object(fields: impl Iterator<Item = Field>) -> Value {
    Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value))).into()
}

fn heading(name: &str) -> String {
    name.to_uppercase().replace('_', "-")
}

/// Nothing is left blank, so that `awk` finds the columns.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => terminal::safe(text).into_owned(),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(","),
        Value::Object(entries) => {
            let entry = |(key, value)| format!("{}:{}", terminal::safe(key), cell(value));
            Vec::from_iter(entries.iter().map(entry)).join(" ")
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    };
    if text.is_empty() {
        "-".to_owned()
    } else {
        text
    }
}
