//! The two sides of receiving: a source, and the output that it writes to.

use std::sync::Arc;

use telltale_core::event::Rejection;
use tokio::sync::watch;

use crate::input::Input;
use crate::loss::InputLoss;

/// One way for events to come in. A source is bound when it is made, so running it cannot fail.
pub trait Source {
    /// Sends `output` all that arrives, and reports all that is lost, until `shutdown`.
    fn run(self, output: Arc<dyn Output>, shutdown: Shutdown) -> impl Future<Output = ()> + Send + 'static;
}

/// Takes what sources receive. No method may wait for checking, since the application would wait too.
pub trait Output: Send + Sync {
    /// Only [`Data::Lines`](crate::Data::Lines) and [`Data::Event`](crate::Data::Event) may be refused. For the rest, a
    /// source asks about [`backpressure`](Output::backpressure) before it reads.
    fn send(&self, input: Input) -> Result<(), SendError>;

    fn report_loss(&self, loss: InputLoss);

    fn backpressure(&self) -> Backpressure;
}

#[derive(Debug)]
pub enum SendError {
    /// The output has dropped the input, and has accounted for the loss itself.
    QueueFull,
    /// The source must report the loss, since only it knows where the event was.
    Rejected(Rejection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backpressure {
    None,
    /// Much input is queued, but none is being dropped yet.
    High,
    Full,
}

/// Tells sources to stop.
#[derive(Clone)]
pub struct Shutdown(watch::Receiver<bool>);

impl Shutdown {
    /// Also gives the function that requests the shutdown.
    pub fn new() -> (Shutdown, impl FnOnce()) {
        let (sender, receiver) = watch::channel(false);
        (Shutdown(receiver), move || _ = sender.send_replace(true))
    }

    /// For sources that run until the process exits.
    pub fn never() -> Shutdown {
        Shutdown::new().0
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(&mut self) {
        if self.0.wait_for(|is_requested| *is_requested).await.is_err() {
            std::future::pending().await
        }
    }
}
