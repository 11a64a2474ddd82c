//! The topics that a classic member joins with or assigns, and the changes that call for a rejoin.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;

use ottla_protocol::{TopicName, TopicPartition};

use crate::catalog::partition_count;
use crate::context::Context;
use crate::subscription::Matcher;
use crate::{Event, Interest, Subscription, refusals};

#[derive(Debug, Default)]
pub(super) struct Topics {
    own: BTreeSet<TopicName>,
    matcher: Matcher,
    own_have_changed: bool,
    /// As leader, every member's topics, with the partition counts that were assigned.
    led: BTreeMap<TopicName, usize>,
    led_have_changed: bool,
    /// Whether the last assignment named a topic that is not one of `own`.
    was_misassigned: bool,
}

impl Topics {
    /// The subscribed topics, or those that match the pattern.
    pub(super) fn own(&self) -> &BTreeSet<TopicName> {
        &self.own
    }

    pub(super) fn call_for_rejoin(&self) -> bool {
        self.own_have_changed || self.led_have_changed
    }

    /// Joining before a pattern has been tried on every topic would cost a second rebalance.
    pub(super) fn await_listing(&self, cx: &Context) -> bool {
        matches!(cx.subscription, Subscription::Pattern(_)) && !cx.catalog.lists_all()
    }

    pub(super) fn on_subscription(&mut self, cx: &mut Context) {
        self.matcher = Matcher::default();
        if let Subscription::Topics(topics) = &cx.subscription {
            self.set_own(topics.clone());
        }
        self.watch(cx);
        self.on_metadata(cx);
    }

    pub(super) fn on_metadata(&mut self, cx: &mut Context) {
        if let Subscription::Pattern(pattern) = &cx.subscription
            && cx.catalog.lists_all()
        {
            let matching = self.matcher.select(pattern, cx.catalog.metadata());
            self.set_own(matching);
        }
        self.compare_led(cx);
    }

    pub(super) fn on_join_sent(&mut self) {
        self.own_have_changed = false;
    }

    /// Watches these for the whole group: nobody else would notice partitions added to a topic
    /// that only a follower reads.
    pub(super) fn lead(&mut self, cx: &mut Context, counts: BTreeMap<TopicName, usize>) {
        self.led = counts;
        self.watch(cx);
        self.compare_led(cx);
    }

    pub(super) fn follow(&mut self, cx: &mut Context) {
        self.lead(cx, BTreeMap::new());
    }

    /// Drops from an assignment what is not subscribed to.
    pub(super) fn on_synced(&mut self, cx: &mut Context, assigned: &mut BTreeSet<TopicPartition>) {
        let is_own = |place: &TopicPartition| self.own.contains(&place.topic);
        let stray = assigned.iter().find(|place| !is_own(place)).cloned();
        assigned.retain(is_own);

        // A static member that restarts with other topics is handed its old assignment, and one
        // rejoin mends that. More would only keep the group rebalancing.
        let stray = stray.filter(|_| !self.own_have_changed);
        match (replace(&mut self.was_misassigned, stray.is_some()), stray) {
            (_, None) => {}
            (false, Some(_)) => self.own_have_changed = true,
            (true, Some(place)) => {
                let failure = refusals::not_subscribed(&cx.settings, &place.topic);
                cx.out.emit(Event::Error(failure));
            }
        }
    }

    fn set_own(&mut self, topics: BTreeSet<TopicName>) {
        self.own_have_changed |= topics != self.own;
        self.own = topics;
    }

    fn watch(&self, cx: &mut Context) {
        cx.catalog.watch(match &cx.subscription {
            Subscription::Pattern(_) => Interest::AllTopics,
            Subscription::Topics(own) => {
                Interest::Topics(own.iter().chain(self.led.keys()).cloned().collect())
            }
        });
    }

    fn compare_led(&mut self, cx: &mut Context) {
        let metadata = cx.catalog.metadata();
        let mut is_any_missing = false;
        self.led_have_changed = false;
        for (topic, assigned) in &self.led {
            let count = partition_count(metadata, topic);
            is_any_missing |= count == 0;
            self.led_have_changed |= count != *assigned;
        }
        let is_searching = is_any_missing || self.await_listing(cx);
        cx.catalog.set_searching(is_searching);
    }
}
