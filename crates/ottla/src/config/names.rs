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

/// The known name that an unknown one resembles most.
pub(super) fn nearest(name: &str) -> Option<&'static str> {
    nearest_among(name, rules::all(), |known| known.len() / 3)
}

/// A property that matters, if a name is so near it that a slip is likelier than a property of the
/// application's.
pub(super) fn slip_of(name: &str) -> Option<&'static str> {
    let weighty = rules::all().filter(|rule| !matches!(rule.verdict, Verdict::Ignored));
    nearest_among(name, weighty, |known| (known.len() / 4).min(2))
}

fn nearest_among(
    name: &str,
    rules: impl Iterator<Item = &'static Rule>,
    max_distance: fn(&str) -> usize,
) -> Option<&'static str> {
    if name.len() > MAX_NAME_LEN {
        return None;
    }
    let name = name.to_lowercase().replace(['_', '-'], ".");
    let in_table = PROPERTIES.iter().flat_map(|property| property.names);
    let known = in_table.chain(rules.flat_map(|rule| rule.names));
    let near =
        known.filter_map(|known| Some((distance(&name, known, max_distance(known))?, *known)));
    near.min().map(|(_, known)| known)
}

/// How many edits lie between two names, if at most `max`. A forgotten unit counts as one.
fn distance(name: &str, known: &str, max: usize) -> Option<usize> {
    if known.strip_suffix(".ms") == Some(name) {
        return Some(1);
    }
    let may_be_near = known.len().abs_diff(name.len()) <= max;
    let distance = may_be_near.then(|| strsim::osa_distance(name, known));
    distance.filter(|distance| *distance <= max)
}

/// The start of a name, up to where a value would begin if its separator was mistyped.
pub(super) fn shown(name: &str) -> String {
    let is_in_name = |character: &char| character.is_alphanumeric() || "._-".contains(*character);
    let start = name.chars().take_while(is_in_name);
    start.take(MAX_NAME_LEN).collect()
}
