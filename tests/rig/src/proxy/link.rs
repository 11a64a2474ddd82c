//! One client connection and its twin to the broker.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::Shared;
use super::frame::Frame;
use super::injection::Claim;
use super::rule::{Afterwards, Fault};
use crate::sync::lock;

/// Enough for any client's pipeline, while a peer that has stopped reading still pushes back.
const FRAMES_IN_TRANSIT: usize = 256;

/// A frozen broker's backlog fills up, and the system's own time-out would be minutes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Link {
    client: TcpStream,
    broker: TcpStream,
    /// Faults that wait for a reply, by its correlation id.
    doomed_replies: Mutex<HashMap<i32, Claim>>,
}

#[derive(Debug)]
struct InTransit {
    frame: Frame,
    fault: Option<Fault>,
    due: Instant,
}

impl Link {
    pub(super) fn connect(client: TcpStream, upstream: SocketAddr) -> io::Result<Self> {
        let broker = TcpStream::connect_timeout(&upstream, CONNECT_TIMEOUT)?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        Ok(Self {
            client,
            broker,
            doomed_replies: Mutex::default(),
        })
    }

    pub(super) fn run(&self, shared: &Shared) {
        thread::scope(|scope| {
            scope.spawn(|| {
                self.carry(&self.client, &self.broker, shared, |request| {
                    self.request_fault(request, shared)
                });
                // A full close could reset the connection before the broker has read it all.
                self.broker.shutdown(Shutdown::Write).ok();
            });
            self.carry(&self.broker, &self.client, shared, |reply| {
                self.reply_fault(reply)
            });
            self.hang_up();
        });
    }

    pub(super) fn hang_up(&self) {
        // First, so that a rule is armed again by the time the client reconnects.
        lock(&self.doomed_replies).clear();
        self.client.shutdown(Shutdown::Both).ok();
        self.broker.shutdown(Shutdown::Both).ok();
    }

    /// Carries one direction to its end. It reads and writes on separate threads, or else each
    /// frame's latency would add to that of the next.
    fn carry(
        &self,
        source: &TcpStream,
        sink: &TcpStream,
        shared: &Shared,
        fault_of: impl Fn(&Frame) -> Option<Fault>,
    ) {
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(FRAMES_IN_TRANSIT);
            scope.spawn(|| self.deliver(receiver, sink));
            let mut severed = false;
            while let Some(frame) = Frame::read(source) {
                // Still read, to notice the end, but spend no rule on a frame that is lost anyway.
                if severed {
                    continue;
                }
                let fault = fault_of(&frame);
                severed = fault.is_some() && delay_of(fault).is_none();
                let delay = *lock(&shared.latency) + delay_of(fault).unwrap_or_default();
                let due = Instant::now() + delay;
                sender.send(InTransit { frame, fault, due }).ok();
            }
        });
    }

    fn deliver(&self, frames: mpsc::Receiver<InTransit>, mut sink: &TcpStream) {
        // A failed write is left to the thread that reads the same socket, which fails too.
        for InTransit { frame, fault, due } in frames {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            match fault {
                None | Some(Fault::DelayRequest(_) | Fault::DelayReply(_)) => {
                    sink.write_all(&frame.0).ok();
                }
                Some(Fault::CutRequest | Fault::CutReply) => {
                    sink.write_all(frame.first_half()).ok();
                    self.hang_up();
                }
                Some(Fault::DropRequest(afterwards) | Fault::DropReply(afterwards)) => {
                    if afterwards == Afterwards::Close {
                        self.hang_up();
                    }
                }
            }
        }
    }

    fn request_fault(&self, request: &Frame, shared: &Shared) -> Option<Fault> {
        let header = request.request_header()?;
        let claim = shared.rules.pick(&header)?;
        if claim.awaits_reply() {
            lock(&self.doomed_replies).insert(header.correlation_id, claim);
            return None;
        }
        claim.fire()
    }

    fn reply_fault(&self, reply: &Frame) -> Option<Fault> {
        let correlation_id = reply.reply_correlation_id()?;
        let claim = lock(&self.doomed_replies).remove(&correlation_id)?;
        claim.fire()
    }
}

fn delay_of(fault: Option<Fault>) -> Option<Duration> {
    match fault? {
        Fault::DelayRequest(delay) | Fault::DelayReply(delay) => Some(delay),
        _ => None,
    }
}
