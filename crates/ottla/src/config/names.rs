//! Finding what a property's name stands for.

use super::rules::{self, OTHERS_PREFIXES, Rule, Verdict};
use super::table::{PROPERTIES, Property};

/// No name is longer, so nothing longer is compared or shown.
const MAX_NAME_LEN: usize = 100;

pub(super) enum Known {
    Property(&'static Property),
    Rule(&'static Rule),
    /// It belongs to a serialiser, a framework or a tool.
    Others,
}

/// A known name that an unknown one resembles.
pub(super) struct Nearest {
    pub(super) name: &'static str,
    /// Whether it is so near, to a property that matters, that a slip is likelier than a property
    /// of the application's.
    pub(super) is_slip: bool,
}

pub(super) fn find(name: &str) -> Option<Known> {
    let name = rules::without_topic_prefix(name).map_or(name, |(_, bare)| bare);
    let rule = || rules::all().find(|rule| rule.names.contains(&name));
    let is_others = || OTHERS_PREFIXES.iter().any(|start| name.starts_with(start));
    property(name)
        .map(Known::Property)
        .or_else(|| rule().map(Known::Rule))
        .or_else(|| is_others().then_some(Known::Others))
}

pub(super) fn property(name: &str) -> Option<&'static Property> {
    PROPERTIES
        .iter()
        .find(|property| property.names.contains(&name))
}

/// The name, if only librdkafka has it.
pub(super) fn librdkafka_only(name: &str) -> Option<&'static str> {
    let prefixed = rules::without_topic_prefix(name).map(|(written, _)| written);
    prefixed.or_else(|| rules::librdkafka_names().find(|known| *known == name))
}

pub(super) fn nearest(name: &str) -> Option<Nearest> {
    if name.len() > MAX_NAME_LEN {
        return None;
    }
    let name = name.to_lowercase().replace(['_', '-'], ".");
    let in_table = PROPERTIES.iter().map(|property| (property.names, true));
    let in_rules = rules::all().map(|rule| (rule.names, !matches!(rule.verdict, Verdict::Ignored)));
    let known = in_table
        .chain(in_rules)
        .flat_map(|(names, matters)| names.iter().map(move |known| (*known, matters)));
    let (distance, known, matters) = known
        .filter(|(known, _)| known.len().abs_diff(name.len()) <= known.len() / 3)
        .map(|(known, matters)| (distance(&name, known), known, matters))
        .min_by_key(|(distance, ..)| *distance)?;
    (distance <= known.len() / 3).then_some(Nearest {
        name: known,
        is_slip: matters && distance <= (known.len() / 4).min(2),
    })
}

fn distance(name: &str, known: &str) -> usize {
    match known.strip_suffix(".ms") == Some(name) {
        true => 1,
        false => strsim::osa_distance(name, known),
    }
}

/// The start of a name, up to where a value would begin if its separator was mistyped.
pub(super) fn shown(name: &str) -> String {
    let is_in_name = |character: &char| character.is_alphanumeric() || "._-".contains(*character);
    let start = name.chars().take_while(is_in_name);
    start.take(MAX_NAME_LEN).collect()
}
