//! Fault rules: a condition on a request, and what happens to a request that meets it.

use std::time::Duration;

use crate::ids::TopicPartition;
use crate::{Api, ErrorCode};

/// The requests that a rule applies to. By default it fires once, on the first match.
///
/// Rules are tried in the order in which they were injected, and the first to fire takes the
/// request: later rules neither see nor count it. So two rules with one condition fire in turn.
#[derive(Clone, Debug, Eq, PartialEq)]
#[must_use]
pub struct When {
    api: Option<Api>,
    broker: Option<i32>,
    client_id: Option<String>,
    topic: Option<String>,
    partition: Option<i32>,
    skip: usize,
    times: usize,
}

impl When {
    /// Matches requests of one kind.
    pub fn request(api: Api) -> Self {
        Self {
            api: Some(api),
            ..Self::any_request()
        }
    }

    /// Matches requests of every kind.
    pub fn any_request() -> Self {
        Self {
            api: None,
            broker: None,
            client_id: None,
            topic: None,
            partition: None,
            skip: 0,
            times: 1,
        }
    }

    /// Matches only requests sent to this broker.
    pub fn broker(mut self, broker: i32) -> Self {
        self.broker = Some(broker);
        self
    }

    /// Matches only requests from clients with this `client.id`.
    pub fn client_id(mut self, client_id: &str) -> Self {
        self.client_id = Some(client_id.to_owned());
        self
    }

    /// Matches only requests that concern this topic, also through a fetch session. An error or an
    /// omission then spares the request's other topics.
    pub fn topic(mut self, topic: &str) -> Self {
        self.topic = Some(topic.to_owned());
        self
    }

    /// Like [`topic`](Self::topic), for one partition.
    pub fn partition(mut self, topic: &str, partition: i32) -> Self {
        self.partition = Some(partition);
        self.topic(topic)
    }

    /// Lets this many matching requests pass first.
    pub fn skip(mut self, requests: usize) -> Self {
        self.skip = requests;
        self
    }

    /// Fires on this many matching requests.
    pub fn times(mut self, requests: usize) -> Self {
        self.times = requests;
        self
    }

    /// Fires on every matching request, until the rule is removed.
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    fn matches(&self, request: &Arrival<'_>) -> bool {
        let concerns = |(topic, partition): &TopicPartition| {
            self.covers(topic, *partition) || (*partition == WHOLE_TOPIC && self.names(topic))
        };
        self.api.is_none_or(|api| api == request.api)
            && self.broker.is_none_or(|broker| broker == request.broker)
            && self
                .client_id
                .as_ref()
                .is_none_or(|id| id == request.client_id)
            && (self.topic.is_none() || request.partitions.iter().any(concerns))
    }

    fn names(&self, topic: &str) -> bool {
        self.topic.as_ref().is_none_or(|name| name == topic)
    }

    fn covers(&self, topic: &str, partition: i32) -> bool {
        self.names(topic) && self.partition.is_none_or(|index| index == partition)
    }
}

/// What a rule does to a request.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// Swallows the request. The connection stays open, and answers nothing from then on.
    Drop,
    /// Lets the request take effect, then goes silent as [`Drop`](Self::Drop) does.
    DropReply,
    /// Holds the request back. It takes effect even if the client has hung up by then.
    Delay(Duration),
    /// Lets the request take effect, and holds the reply back.
    DelayReply(Duration),
    /// Answers with this error, and the request has no effect.
    ///
    /// The code goes where a broker would put it: on each partition, topic or group that the rule
    /// covers, or on the reply as a whole for errors such as those of a fetch session.
    Error(ErrorCode),
    /// Lets the request take effect, and answers as [`Error`](Self::Error) does.
    ErrorAfterEffect(ErrorCode),
    /// Closes the connection, and the request has no effect.
    Close,
    /// Lets the request take effect, and closes the connection without a reply.
    CloseAfterEffect,
    /// Lets the request take effect, and closes the connection after this many bytes of the reply.
    /// The last byte is never sent.
    CutReply(usize),
    /// Answers at once with this throttle time, and reads nothing more from the connection until it
    /// has passed (KIP-219). A throttled fetch comes back empty.
    Throttle(Duration),
    /// Ignores the partitions or topics that the rule covers, and leaves them out of the reply.
    Omit,
    /// Answers with this body behind a correct length and header. The request has no effect.
    ReplyBody(Vec<u8>),
    /// Writes these bytes in place of the reply's whole frame, and goes on to the next request.
    /// The request has no effect.
    ReplyRaw(Vec<u8>),
}

/// Stands for the partition where a request names only a topic.
pub(crate) const WHOLE_TOPIC: i32 = -1;

/// A request, as far as rules look at it.
pub(crate) struct Arrival<'a> {
    pub(crate) api: Api,
    pub(crate) broker: i32,
    pub(crate) client_id: &'a str,
    pub(crate) partitions: &'a [TopicPartition],
}

#[derive(Debug, Default)]
pub(crate) struct Rules(Vec<Rule>);

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) when: When,
    pub(crate) action: Action,
    pub(crate) fired: usize,
    pub(crate) removed: bool,
    skipped: usize,
}

impl Rules {
    pub(crate) fn add(&mut self, when: When, action: Action) -> usize {
        self.0.push(Rule {
            when,
            action,
            fired: 0,
            removed: false,
            skipped: 0,
        });
        self.0.len() - 1
    }

    pub(crate) fn get(&mut self, index: usize) -> &mut Rule {
        &mut self.0[index]
    }

    pub(crate) fn remove_all(&mut self) {
        self.0.iter_mut().for_each(|rule| rule.removed = true);
    }

    pub(crate) fn look_at_partitions(&self) -> bool {
        self.0
            .iter()
            .any(|rule| rule.is_live() && rule.when.topic.is_some())
    }

    pub(crate) fn fire(&mut self, request: &Arrival<'_>) -> Injection {
        for rule in &mut self.0 {
            if !rule.is_live() || !rule.when.matches(request) {
                continue;
            }
            if rule.skipped < rule.when.skip {
                rule.skipped += 1;
                continue;
            }
            rule.fired += 1;
            return Injection(Some((rule.when.clone(), rule.action.clone())));
        }
        Injection(None)
    }
}

impl Rule {
    fn is_live(&self) -> bool {
        !self.removed && self.fired < self.when.times
    }
}

/// The rule that fired on one request, if any did.
#[derive(Debug)]
pub(crate) struct Injection(Option<(When, Action)>);

impl Injection {
    pub(crate) fn action(&self) -> Option<&Action> {
        self.0.as_ref().map(|(_, action)| action)
    }

    pub(crate) fn throttle_ms(&self) -> i32 {
        match self.action() {
            Some(Action::Throttle(time)) => i32::try_from(time.as_millis()).unwrap_or(i32::MAX),
            _ => 0,
        }
    }

    /// The injected error, if the rule names no topic and the error is one of `codes`.
    pub(crate) fn top_level_error(&self, codes: &[ErrorCode]) -> Option<ErrorCode> {
        let (when, Action::Error(code) | Action::ErrorAfterEffect(code)) = self.0.as_ref()? else {
            return None;
        };
        (when.topic.is_none() && codes.contains(code)).then_some(*code)
    }

    /// Does the work of a request that has one error code, unless the rule prevents it.
    pub(crate) fn attempt<T, E: From<ErrorCode>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        match self.action() {
            Some(Action::Error(code)) => Err((*code).into()),
            Some(Action::ErrorAfterEffect(code)) => work().and(Err((*code).into())),
            _ => work(),
        }
    }

    /// Does the work for one partition. `None` leaves the partition out of the reply.
    pub(crate) fn attempt_on<T, E: From<ErrorCode>>(
        &self,
        topic: &str,
        partition: i32,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Option<Result<T, E>> {
        match &self.0 {
            Some((when, _)) if !when.covers(topic, partition) => Some(work()),
            Some((_, Action::Omit)) => None,
            _ => Some(self.attempt(work)),
        }
    }
}
