//! What passes between a fetcher and its driver.

use std::collections::BTreeSet;

use ottla_protocol::messages::{
    FetchRequest, FetchResponse, ListOffsetsRequest, ListOffsetsResponse, OffsetCommitRequest,
    OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
};
use ottla_protocol::{
    Broker, BrokerId, Code, Failure, Leader, TopicName, TopicPartition, Versioned,
};

/// Tells one request from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(super) u64);

/// What the fetcher needs done.
#[derive(Debug)]
pub enum Output {
    /// Send this once, and answer with [`Fetcher::on_reply`](super::Fetcher::on_reply).
    Send(Ticket, Request),
    /// Drop this request, and if it is a fetch, its connection to this broker. It needs no answer.
    Cancel(Ticket, Option<BrokerId>),
    /// Keep metadata for these topics from now on.
    Watch(BTreeSet<TopicName>),
    /// Pass on the new leader that a refusing broker named, and where that is.
    Hint(TopicPartition, Leader, Option<Broker>),
    /// Refresh the metadata.
    Refresh,
    /// Tell the group that the revoked partitions are let go.
    Released,
    /// Tell the group that its coordinator refused a commit of this generation.
    CommitRefused(Code, i32),
    /// The commit of [`Fetcher::close`](super::Fetcher::close) has ended. The member may leave.
    Closed(Result<(), Failure>),
}

/// A request, with the broker that it is for unless that is the group's coordinator.
#[derive(Debug)]
pub enum Request {
    /// Parks, and so needs a connection of its own.
    Fetch(BrokerId, Versioned<FetchRequest>),
    /// Asks a leader for the landmarks of its logs.
    ListOffsets(BrokerId, ListOffsetsRequest),
    /// Asks a new leader where earlier epochs end in its logs.
    Validate(BrokerId, OffsetForLeaderEpochRequest),
    /// Asks for the group's commits.
    OffsetFetch(OffsetFetchRequest),
    /// Sets the group's commits.
    Commit(OffsetCommitRequest),
}

/// The answer to a [`Request`].
#[derive(Debug)]
pub enum Reply {
    /// Answers [`Request::Fetch`].
    Fetch(BrokerId, Result<FetchResponse, Failure>),
    /// Answers [`Request::ListOffsets`].
    ListOffsets(Result<ListOffsetsResponse, Failure>),
    /// Answers [`Request::Validate`].
    Validate(Result<OffsetForLeaderEpochResponse, Failure>),
    /// Answers [`Request::OffsetFetch`].
    OffsetFetch(Result<OffsetFetchResponse, Failure>),
    /// Answers [`Request::Commit`].
    Commit(Result<OffsetCommitResponse, Failure>),
}
