//! One property as it was written, and how to speak of it without giving a secret away.

use std::fmt::Display;
use std::path::Path;

use super::names;
use super::table::PROPERTIES;
use super::value::Value;
use crate::{Error, Result};

const MAX_QUOTED_LEN: usize = 200;

pub(super) const UNKNOWN: &str = "no Kafka client has this property";
pub(super) const OTHERS: &str = "it belongs to the application or to another library";
pub(super) const MALFORMED: &str =
    "it is not a Kafka property; if it continues the line above, end that one with a backslash";

/// A property as its source gives it.
pub(super) struct Entry<'a> {
    pub(super) name: String,
    pub(super) value: String,
    place: Place<'a>,
}

pub(super) enum Place<'a> {
    Code,
    Line(&'a Path, usize),
    Variable(String),
}

impl<'a> Entry<'a> {
    pub(super) fn new(name: &str, value: &str, place: Place<'a>) -> Self {
        Self {
            name: name.trim().to_owned(),
            value: value.trim().to_owned(),
            place,
        }
    }

    /// librdkafka's topic section says so to keep the codec of its global one.
    pub(super) fn inherits(&self) -> bool {
        self.name.ends_with("compression.codec") && self.value.eq_ignore_ascii_case("inherit")
    }

    /// Whether the value is how a client writes that this property has none. An empty
    /// `transactional.id` is not: a template that left it blank must not turn transactions off.
    pub(super) fn is_unset(&self) -> bool {
        let is = |names: &[&str]| names.contains(&self.name.as_str());
        let is_either = is(&["group.id", "group.remote.assignor", "partitioner.class"]);
        match self.value.as_str() {
            "" => {
                is_either
                    || is(&[
                        "bootstrap.servers",
                        "metadata.broker.list",
                        "client.id",
                        "client.rack",
                    ])
            }
            "null" if self.is_about_security() => self.librdkafka_name().is_none(),
            "null" => is_either || is(&["group.instance.id", "transactional.id"]),
            _ => false,
        }
    }

    fn is_about_security(&self) -> bool {
        self.name.starts_with("ssl.") || self.name.starts_with("sasl.")
    }

    pub(super) fn librdkafka_name(&self) -> Option<&'static str> {
        // librdkafka's is a list of subjects, so a switch is the application's.
        let is_switch = self.name == "debug" && bool::parse(&self.value).is_ok();
        names::librdkafka_only(&self.name).filter(|_| !is_switch)
    }

    pub(super) fn check_unknown(&self, may_be_others: bool) -> Result<()> {
        let meant = match names::slip_of(&self.name) {
            None if may_be_others => return Ok(()),
            slip => slip.or_else(|| names::nearest(&self.name)),
        };
        let hint = meant.map(|meant| format!("; did you mean {meant}?"));
        let (name, hint) = (names::shown(&self.name), hint.unwrap_or_default());
        Err(self.error(format!("unknown setting {name:?}{hint}")))
    }

    /// A stray backslash joins the next line to a value, which may then be logged or sent to brokers.
    pub(super) fn check_holds_no_secret(&self) -> Result<()> {
        let secrets = PROPERTIES.iter().filter(|property| property.is_secret);
        let names = secrets.flat_map(|property| property.names);
        let mut names = names.chain(&["password="]);
        match names.find(|name| self.value.contains(**name)) {
            Some(secret) if matches!(self.place, Place::Line(..)) => Err(self.error(format!(
                "the value of {} runs on into {secret}; remove the backslash that ends its line",
                self.name
            ))),
            _ => Ok(()),
        }
    }

    /// A line of a password or a key that lost its backslash reads as a name, so a line that does not
    /// look like a property is listed by its number.
    pub(super) fn listed_as(&self, reason: &'static str) -> (String, &'static str) {
        let name = names::shown(&self.name);
        let is_property = name == self.name && name.contains('.') && !self.value.is_empty();
        match &self.place {
            Place::Line(path, number) if !is_property => {
                (format!("{}, line {number}", path.display()), MALFORMED)
            }
            _ => (name, reason),
        }
    }

    /// Only plain words are quoted: anything else may have a secret in it by mistake.
    pub(super) fn is_not(&self, expected: &str) -> Error {
        let Self { name, value, .. } = self;
        let is_secret = names::property(name).is_some_and(|property| property.is_secret);
        let is_plain =
            |character: char| character.is_alphanumeric() || "._-+,\"'$".contains(character);
        self.error(
            match !is_secret && value.len() <= MAX_QUOTED_LEN && value.chars().all(is_plain) {
                true => format!("{name}={value:?} is not {expected}"),
                false if !is_secret && value.contains(" #") => {
                    format!("{name} is not {expected}; a comment needs a line of its own")
                }
                false => format!("{name} is not {expected}"),
            },
        )
    }

    pub(super) fn error(&self, problem: impl Display) -> Error {
        Error::config(match &self.place {
            Place::Code => problem.to_string(),
            Place::Line(path, number) => format!("{}, line {number}: {problem}", path.display()),
            Place::Variable(variable) => format!("{variable}: {problem}"),
        })
    }
}
