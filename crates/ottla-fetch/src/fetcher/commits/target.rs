//! What one partition is to commit, and what the coordinator holds for it.

use ottla_protocol::Position;

/// One partition's commits.
#[derive(Debug, Default)]
pub(in crate::fetcher) struct Commits {
    /// The furthest position asked for. Only a seek or a reset lowers it.
    target: Option<Position>,
    /// Whether the next aim counts even if it is below the target.
    may_go_back: bool,
    sent: Option<Position>,
    /// Whether someone has aimed since then, who must get an answer of their own.
    is_aimed_again: bool,
    /// What the coordinator is known to hold.
    stored: Option<Position>,
    /// The offset of a commit that was never answered. It may still arrive, after later ones.
    stray: Option<i64>,
}

impl Commits {
    /// Takes in what the coordinator holds, unless a commit is about to change that.
    pub(in crate::fetcher) fn start_from(&mut self, committed: Position) {
        if self.unconfirmed().is_none() {
            self.target = Some(committed.clone());
            self.stored = Some(committed);
            self.may_go_back = false;
        }
    }

    /// Lets the next aim go back. A commit that was asked for already still happens.
    pub(in crate::fetcher) fn on_seek(&mut self) {
        self.may_go_back = true;
    }

    /// Forgets every offset, as when the log no longer has the records that they stood for.
    pub(in crate::fetcher) fn discard(&mut self) {
        *self = Self::default();
    }

    /// Whether `offset` has been asked for, or one beyond it.
    pub(in crate::fetcher) fn is_aimed_at(&self, offset: i64) -> bool {
        let target = self.target.as_ref();
        target.is_some_and(|target| target.offset >= offset)
    }

    /// Whether the coordinator holds `offset`, or one beyond it.
    pub(in crate::fetcher) fn has_stored(&self, offset: i64) -> bool {
        let stored = self.stored.as_ref();
        stored.is_some_and(|stored| stored.offset >= offset)
    }

    /// Leader epochs are not compared: either may be -1, for unknown.
    pub(super) fn raise(&mut self, position: Position) {
        let is_news = self.target.as_ref().is_none_or(|target| {
            let adds_metadata = position.offset == target.offset && !position.metadata.is_empty();
            position.offset > target.offset || adds_metadata
        });
        if is_news || self.may_go_back {
            self.target = Some(position);
        }
        self.may_go_back = false;
        self.is_aimed_again = true;
    }

    /// The target, unless the coordinator is known to hold it.
    pub(super) fn unconfirmed(&self) -> Option<&Position> {
        let target = self.target.as_ref()?;
        let is_stored = self.stored.as_ref().is_some_and(|stored| {
            stored.offset == target.offset && stored.metadata == target.metadata
        });
        (!is_stored).then_some(target)
    }

    /// Gives what the next request must carry, if anything.
    pub(super) fn send(&mut self) -> Option<Position> {
        let is_needed = self.unconfirmed().is_some() || self.may_be_overwritten();
        self.sent = self.target.clone().filter(|_| is_needed);
        self.is_aimed_again = false;
        self.sent.clone()
    }

    pub(super) fn on_stored(&mut self) {
        self.stored = self.sent.take();
    }

    /// The coordinator may hold either offset now.
    pub(super) fn on_unsure(&mut self, is_unanswered: bool) {
        if let Some(sent) = self.sent.take().filter(|_| is_unanswered) {
            self.stray.get_or_insert(sent.offset);
        }
        self.stored = None;
    }

    /// Takes in that a stray commit has arrived by now or never will, and may have undone others.
    pub(super) fn on_strays_past(&mut self) {
        if self.may_be_overwritten() {
            self.stored = None;
        }
        self.stray = None;
    }

    /// Gives the target up, or it would fail every later commit too.
    pub(super) fn on_refused(&mut self) {
        self.sent = None;
        if !self.is_aimed_again {
            self.target.clone_from(&self.stored);
        }
    }

    fn may_be_overwritten(&self) -> bool {
        let both = self.stray.zip(self.target.as_ref());
        both.is_some_and(|(stray, target)| stray != target.offset)
    }
}
