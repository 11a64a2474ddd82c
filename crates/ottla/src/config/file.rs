//! Reading a properties file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use jprop::{Element, ParserError, ParserPosition, PropertyHandler};

use crate::{Error, Result};

/// Ample for inline certificate bundles, and it ends the reading of a log or a device given by mistake.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A property of a file.
pub(super) struct Line {
    /// Where it starts, counting from 1.
    pub(super) number: usize,
    pub(super) name: String,
    pub(super) value: String,
}

pub(super) fn read(path: &Path) -> Result<Vec<Line>> {
    let fail = |problem: String| Error::config(format!("{}: {problem}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fail(format!("cannot read the properties file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let most = MAX_FILE_BYTES >> 20;
        return Err(fail(format!("a properties file may have {most} MiB")));
    }
    parse(&bytes).map_err(fail)
}

/// No error quotes the text, which may be part of a secret.
fn parse(bytes: &[u8]) -> Result<Vec<Line>, String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = Lines::default();
    jprop::parse_str(strict_form(&text), &mut lines).map_err(|error| {
        let line = match error {
            ParserError::InvalidUnicodeEscapeCharacter(at, _)
            | ParserError::InvalidUnicodeValue(at, _)
            | ParserError::InvalidUnicodeSurrogateValue(at, ..) => at.line as usize + 1,
            _ => lines.passed + 1,
        };
        format!(r"line {line} has a malformed \u escape; write a backslash as \\")
    })?;

    let is_garbled = |text: &str| text.contains([char::REPLACEMENT_CHARACTER, '\0']);
    let mut found = lines.found.iter();
    match found.find(|line| is_garbled(&line.name) || is_garbled(&line.value)) {
        Some(Line { number, .. }) => Err(format!(
            r"line {number} is not UTF-8; save the file as UTF-8, or write the character as \uXXXX"
        )),
        None => Ok(lines.found),
    }
}

/// Removes what Java passes over and the parser does not: tabs before a name, and a backslash
/// before a character that needs none, such as a quote.
fn strict_form(text: &str) -> String {
    let mut strict = String::with_capacity(text.len() + 1);
    for line in text.lines() {
        // The mark is in the middle of files that were joined together.
        let line = line.trim_start_matches([' ', '\t', '\x0c', '\u{feff}']);
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match (character == '\\').then(|| characters.next()).flatten() {
                Some(escaped) if r"untrf=\#!: ".contains(escaped) => strict.extend(['\\', escaped]),
                Some(plain) => strict.push(plain),
                None => strict.push(character),
            }
        }
        strict.push('\n');
    }
    strict
}

#[derive(Default)]
struct Lines {
    found: Vec<Line>,
    /// How many lines of the file the elements so far take up.
    passed: usize,
}

impl PropertyHandler for Lines {
    fn handle(&mut self, end: &ParserPosition, element: Element) -> bool {
        let number = self.passed + 1;
        self.passed = match element {
            Element::Value(name, value) => {
                self.found.push(Line {
                    number,
                    name,
                    value,
                });
                end.line as usize + 1
            }
            Element::BlankLine | Element::Comment(_) => number,
        };
        true
    }
}
