//! Taking one source's properties into a configuration.

use std::collections::BTreeMap;

use super::entry::{Entry, OTHERS, UNKNOWN};
use super::names::{self, Known};
use super::rules::{Rank, Verdict};
use super::table::{Property, Scope, Values};
use crate::{Config, Result};

/// Each unknown name is compared with every known one, so a file of data must not get that far.
const MAX_PROPERTIES: usize = 10_000;

/// Whom a source's properties are meant for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    /// The application too, so an unknown name may be its own.
    Shared,
    /// The client.
    Client,
    /// One builder, where a setting of another scope would silently do nothing.
    Builder(Scope),
}

/// What an entry does to a property of the table.
struct Change<'a> {
    entry: &'a Entry<'a>,
    property: &'static Property,
    rank: Rank,
    /// `None` restores the default.
    text: Option<String>,
}

impl Config {
    pub(super) fn apply<'a>(
        &mut self,
        entries: impl IntoIterator<Item = Entry<'a>>,
        strictness: Strictness,
    ) -> Result<()> {
        let entries = last_of_each_name(entries)?;
        let mut changes = Vec::new();
        for entry in &entries {
            changes.extend(self.classify(entry, strictness)?);
            self.librdkafka_name = self.librdkafka_name.or_else(|| entry.librdkafka_name());
        }
        changes.sort_by_key(|change| (change.text.is_some(), change.rank));
        for (index, change) in changes.iter().enumerate() {
            change.check_scope(strictness)?;
            change.make(&mut self.values)?;
            for earlier in &changes[..index] {
                change.check_agrees_with(earlier)?;
            }
        }
        Ok(())
    }

    /// Gives the change that an entry makes, or else lists it as ignored if it is.
    fn classify<'a>(
        &mut self,
        entry: &'a Entry<'a>,
        strictness: Strictness,
    ) -> Result<Option<Change<'a>>> {
        let change = |property, rank, text| Change {
            entry,
            property,
            rank,
            text,
        };
        let (name, reason) = match names::find(&entry.name) {
            Some(Known::Property(property)) => {
                if !property.is_secret {
                    entry.check_holds_no_secret()?;
                }
                let text = (!entry.is_unset()).then(|| entry.value.clone());
                return Ok(Some(change(property, Rank::Alias, text)));
            }
            Some(Known::Rule(rule)) => match rule.judge(&entry.value) {
                Verdict::Converted(to) => {
                    let property = names::property(to.property).expect("it is in the table");
                    let text =
                        (to.convert)(&entry.value).map_err(|expected| entry.is_not(&expected))?;
                    return Ok(Some(change(property, to.rank, Some(text))));
                }
                Verdict::Met => {
                    self.ignored.remove(&entry.name);
                    return Ok(None);
                }
                Verdict::Ignored => (entry.name.clone(), rule.reason),
                Verdict::Refused => {
                    let allowed = rule.met.first();
                    let unless = allowed.map(|value| format!(" unless it is {value}"));
                    let (name, unless) = (&entry.name, unless.unwrap_or_default());
                    return Err(entry.error(format!("{name} is refused{unless}: {}", rule.reason)));
                }
            },
            Some(Known::Others) => entry.listed_as(OTHERS),
            None => {
                entry.check_unknown(strictness == Strictness::Shared)?;
                entry.listed_as(UNKNOWN)
            }
        };
        self.ignored.insert(name, reason);
        Ok(None)
    }
}

/// A name that is repeated has its last value, as in Java.
fn last_of_each_name<'a>(entries: impl IntoIterator<Item = Entry<'a>>) -> Result<Vec<Entry<'a>>> {
    let mut last = BTreeMap::new();
    for (index, entry) in entries.into_iter().enumerate() {
        if index == MAX_PROPERTIES {
            return Err(entry.error(format!("there are more than {MAX_PROPERTIES} properties")));
        }
        if !entry.inherits() {
            last.insert(entry.name.clone(), (index, entry));
        }
    }
    let mut entries: Vec<_> = last.into_values().collect();
    entries.sort_by_key(|(index, _)| *index);
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

impl Change<'_> {
    fn make(&self, values: &mut Values) -> Result<()> {
        let Some(text) = &self.text else {
            (self.property.unset)(values);
            return Ok(());
        };
        (self.property.set)(values, text).map_err(|expected| self.entry.is_not(&expected))
    }

    fn check_scope(&self, strictness: Strictness) -> Result<()> {
        let Strictness::Builder(scope) = strictness else {
            return Ok(());
        };
        let home = match self.property.scope {
            own if own == scope || own == Scope::Either => return Ok(()),
            Scope::Producer => "a producer",
            Scope::Consumer => "a consumer",
            _ => "the whole client; set it on the Config",
        };
        let name = &self.entry.name;
        Err(self.entry.error(format!("{name} is a setting of {home}")))
    }

    fn check_agrees_with(&self, earlier: &Self) -> Result<()> {
        let are_rivals = std::ptr::eq(self.property, earlier.property)
            && self.rank == earlier.rank
            && earlier.text.is_some();
        if !are_rivals || self.meaning()? == earlier.meaning()? {
            return Ok(());
        }
        let (first, second) = (&earlier.entry.name, &self.entry.name);
        Err(self.entry.error(format!(
            "{first} and {second} are the same setting, and their values disagree; keep one"
        )))
    }

    /// Text that is equal for two spellings of one value, such as `all` and `-1`.
    fn meaning(&self) -> Result<Option<String>> {
        if self.property.is_secret {
            return Ok(self.text.clone());
        }
        let mut values = Values::default();
        self.make(&mut values)?;
        Ok(Some(format!("{:?}", (self.property.get)(&values))))
    }
}
