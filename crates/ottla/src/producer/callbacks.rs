//! Running the application's callbacks, away from the protocol's tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use ottla_accumulator::Receipt;
use ottla_connection::now;
use ottla_memory::{Budget, lock};
use ottla_protocol::Nag;
use tokio::sync::{mpsc, oneshot};

use crate::{Result, Written};

type Job = Box<dyn FnOnce() + Send>;

/// What a waiting callback takes beyond its own captures.
const CALLBACK_OVERHEAD: usize = 128;

/// One task for all of a producer's callbacks, on the runtime of the first send that has one. If that
/// runtime ends, the next such send starts another.
#[derive(Debug, Default)]
pub(super) struct Callbacks {
    queue: Mutex<Option<mpsc::UnboundedSender<Job>>>,
}

impl Callbacks {
    /// The callback counts against the budget until it has run, so that slow ones make sends wait
    /// instead of piling up.
    pub(super) fn register(
        &self,
        receipt: Receipt,
        budget: &Budget,
        callback: impl FnOnce(Result<Written>) + Send + 'static,
    ) {
        let charge = budget.reserve(size_of_val(&callback) + CALLBACK_OVERHEAD);
        let queue = self.live_queue();
        receipt.listen(move |mut receipt| {
            let job = move || {
                // A failure counts as seen only here, in case the runtime ends before this runs.
                if let Some(result) = receipt.try_take() {
                    callback(Written::new(result));
                }
                drop(charge);
            };
            // A job that is refused holds user code, which must not be dropped under the caller's lock.
            queue.send(Box::new(job)).err().map(|refused| refused.0)
        });
    }

    /// Waits for the callbacks of all the records that have their outcome.
    pub(super) async fn drained(&self) {
        let Some(queue) = lock(&self.queue).clone() else {
            return;
        };
        let (reached, reaching) = oneshot::channel::<()>();
        // Whether it runs or is dropped, the sender goes, and that ends the wait.
        drop(queue.send(Box::new(move || drop(reached))));
        let _ = reaching.await;
    }

    fn live_queue(&self) -> mpsc::UnboundedSender<Job> {
        let mut queue = lock(&self.queue);
        queue.take_if(|queue| queue.is_closed());
        queue.get_or_insert_with(start).clone()
    }
}

fn start() -> mpsc::UnboundedSender<Job> {
    let (queue, mut jobs) = mpsc::unbounded_channel::<Job>();
    tokio::spawn(async move {
        let panics = Nag::default();
        while let Some(job) = jobs.recv().await {
            if catch_unwind(AssertUnwindSafe(job)).is_err()
                && let Some(others) = panics.permit(now())
            {
                tracing::error!("a send's callback panicked{others}");
            }
        }
    });
    queue
}
