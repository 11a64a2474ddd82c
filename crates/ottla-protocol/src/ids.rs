//! The names of brokers, topics and partitions.

use std::fmt;
use std::str::FromStr;

use crate::{Failure, Kind, StrBytes, messages};

/// A broker's `node.id`.
pub type BrokerId = i32;

/// Kafka's own limit, which leaves room for the partition in a file name.
const MAX_TOPIC_NAME_LEN: usize = 249;
const DEFAULT_PORT: u16 = 9092;

/// A topic's name. Cloning it does not allocate.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicName(StrBytes);

impl TopicName {
    /// Takes a name without checking it.
    pub fn new(name: &str) -> Self {
        Self(StrBytes::from_string(name.to_owned()))
    }

    /// Refuses a name that no broker would accept.
    pub fn check(&self) -> Result<(), Failure> {
        let name = self.as_str();
        let is_legal = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        let problem = if name.is_empty() {
            "it is empty".to_owned()
        } else if name == "." || name == ".." {
            "it may not be \".\" or \"..\"".to_owned()
        } else if let Some(illegal) = name.chars().find(|c| !is_legal(c)) {
            format!("it holds {illegal:?}; use ASCII letters, digits, '.', '_' and '-'")
        } else if name.len() > MAX_TOPIC_NAME_LEN {
            format!("it is longer than {MAX_TOPIC_NAME_LEN} characters")
        } else {
            return Ok(());
        };
        let shown: String = name.chars().take(MAX_TOPIC_NAME_LEN + 1).collect();
        let message = format!("{shown:?} is not a valid topic name: {problem}");
        Err(Failure::new(Kind::InvalidTopic, message))
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The name as requests carry it.
    pub fn to_wire(&self) -> messages::TopicName {
        messages::TopicName(self.0.clone())
    }

    /// Borrows a name from a reply for a look-up. It keeps the whole reply alive: to store a name,
    /// copy it with [`TopicName::new`].
    pub fn from_wire(name: &messages::TopicName) -> Self {
        Self(name.0.clone())
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for TopicName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// One partition of one topic. The order is by topic, then by partition.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic.
    pub topic: TopicName,
    /// The partition's index.
    pub partition: i32,
}

impl TopicPartition {
    /// Names a partition.
    pub fn new(topic: TopicName, partition: i32) -> Self {
        Self { topic, partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Nests entries under their topic, as requests list them. Only neighbours are merged, so that the
/// order of a fetch survives: sort first where a topic may appear only once.
pub fn by_topic<K: PartialEq, T>(entries: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut topics: Vec<(K, Vec<T>)> = Vec::new();
    for (topic, entry) in entries {
        match topics.last_mut() {
            Some((last, entries)) if *last == topic => entries.push(entry),
            _ => topics.push((topic, vec![entry])),
        }
    }
    topics
}

/// Where a broker listens.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    /// A name or an address literal, without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl Endpoint {
    /// Reads an endpoint from a reply. A port out of range gives `None`.
    pub fn from_wire(host: &str, port: i32) -> Option<Self> {
        Some(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: u16::try_from(port).ok()?,
        })
    }
}

impl FromStr for Endpoint {
    type Err = String;

    /// Reads `host`, `host:port` or `[v6]:port`, with or without a listener's `NAME://` in front.
    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.split_once("://").map_or(text, |(_, rest)| rest);
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (host, port.ok_or(format!("{text:?} has no valid port"))?)
            }
            _ => (address, DEFAULT_PORT),
        };
        let host = host.trim_matches(['[', ']']);
        if host.is_empty() || host.contains(char::is_whitespace) {
            return Err(format!("{text:?} is not of the form host:port"));
        }
        let host = host.to_owned();
        Ok(Self { host, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topic_names_follow_kafkas_rule() {
        for name in ["a", "Orders.v2_eu-1", "...", &"x".repeat(249)] {
            assert!(TopicName::new(name).check().is_ok(), "{name}");
        }
        for (name, cause) in [
            ("", "empty"),
            ("..", "may not be"),
            ("my topic", "' '"),
            ("café", "'é'"),
            (&"x".repeat(250), "longer than 249"),
        ] {
            let message = TopicName::new(name).check().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn endpoints_are_read_as_people_write_them() {
        for (text, shown) in [
            ("kafka:9093", "kafka:9093"),
            ("kafka", "kafka:9092"),
            ("SASL_SSL://kafka:1", "kafka:1"),
            ("[::1]:9093", "[::1]:9093"),
            ("[::1]", "[::1]:9092"),
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), shown);
        }
        for text in ["", ":9092", "kafka:", "kafka:99999", "kafka:0", "a b:1"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
