//! Requests that take effect and are never answered, on either side.

use ottla_rig::{Afterwards, ApiKey, Injection, Rule};
use ottla_testkit::{Action, Api, Fault, When};

use crate::Stage;
use crate::stage::Backend;

/// Replies that are being lost. Keep it for as long as they should be.
#[derive(Debug, Default)]
#[must_use]
pub struct LostReplies {
    embedded: Vec<Fault>,
    real: Vec<Injection>,
}

impl Stage {
    /// Lets these requests of this scenario's clients take effect, counted from 1, and closes the
    /// connection instead of answering. They must be in rising order.
    pub fn lose_replies(&self, api: Api, which: &[u64]) -> LostReplies {
        let mut lost = LostReplies::default();
        for (earlier, &nth) in which.iter().enumerate() {
            match &self.backend {
                Backend::Embedded(cluster) => {
                    // A rule does not count the requests that an earlier rule took.
                    let when = When::request(api).skip(nth as usize - 1 - earlier);
                    let fault = cluster.inject(when, Action::CloseAfterEffect);
                    lost.embedded.push(fault);
                }
                Backend::Real(kafka) => {
                    let fault = ottla_rig::Fault::DropReply(Afterwards::Close);
                    let rule = Rule::nth(nth, ApiKey(api as i16), fault);
                    let rule = rule.client_id(&self.client_id);
                    lost.real.push(kafka.inject(rule));
                }
            }
        }
        lost
    }
}

impl LostReplies {
    /// How many have been lost so far.
    pub fn count(&self) -> usize {
        let embedded = self.embedded.iter().map(Fault::fired);
        let real = self.real.iter().map(|it| it.fired() as usize);
        embedded.chain(real).sum()
    }
}
