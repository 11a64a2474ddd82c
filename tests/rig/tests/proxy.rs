//! The proxy, in front of a server that answers each request with its correlation id.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use ottla_rig::{Afterwards, ApiKey, Fault, Proxy, Result, Rule};

const PATIENCE: Duration = Duration::from_secs(20);
const DELAY: Duration = Duration::from_millis(200);
const LENGTH_BYTES: usize = 4;
const REQUEST_BYTES: usize = 18;
const REPLY_BYTES: usize = 8;

/// A kind of request on which the server hangs up.
const FATAL: ApiKey = ApiKey(-1);

struct Bench {
    proxy: Proxy,
    /// All that the server received on a connection, once that has ended.
    received: Receiver<Vec<u8>>,
}

impl Bench {
    fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let proxy = Proxy::start(listener.local_addr()?)?;
        let (report, received) = mpsc::channel();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let report = report.clone();
                thread::spawn(move || serve(&stream, &report));
            }
        });
        Ok(Self { proxy, received })
    }

    fn connect(&self) -> Result<Client> {
        let stream = TcpStream::connect(self.proxy.address())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Client(stream))
    }

    fn received(&self) -> Result<Vec<u8>> {
        Ok(self.received.recv_timeout(PATIENCE)?)
    }
}

fn serve(mut stream: &TcpStream, report: &Sender<Vec<u8>>) {
    let mut received = Vec::new();
    while let Ok(REQUEST_BYTES) = stream.take(REQUEST_BYTES as u64).read_to_end(&mut received) {
        let request = &received[received.len() - REQUEST_BYTES..];
        if request[4..6] == FATAL.0.to_be_bytes() {
            break;
        }
        let correlation_id = i32::from_be_bytes(request[8..12].try_into().unwrap());
        stream.write_all(&reply(correlation_id)).ok();
    }
    report.send(received).ok();
}

fn request(api: ApiKey, correlation_id: i32) -> Vec<u8> {
    let length = (REQUEST_BYTES - LENGTH_BYTES) as u32;
    let version = [0, 9];
    [
        &length.to_be_bytes()[..],
        &api.0.to_be_bytes(),
        &version,
        &correlation_id.to_be_bytes(),
        b"\0\x04test",
    ]
    .concat()
}

fn produce(correlation_id: i32) -> Vec<u8> {
    request(ApiKey::PRODUCE, correlation_id)
}

fn reply(correlation_id: i32) -> Vec<u8> {
    let length = (REPLY_BYTES - LENGTH_BYTES) as u32;
    [length.to_be_bytes(), correlation_id.to_be_bytes()].concat()
}

struct Client(TcpStream);

impl Client {
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write_all(bytes)?)
    }

    fn expect_reply(&mut self, correlation_id: i32) -> Result<()> {
        let mut bytes = [0; REPLY_BYTES];
        self.0.read_exact(&mut bytes)?;
        assert_eq!(bytes[..], reply(correlation_id));
        Ok(())
    }

    fn round_trip(&mut self, api: ApiKey, correlation_id: i32) -> Result<()> {
        self.send(&request(api, correlation_id))?;
        self.expect_reply(correlation_id)
    }

    fn read_until_closed(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn expect_silence(mut self) -> Result<()> {
        self.0.set_read_timeout(Some(DELAY))?;
        let outcome = self.0.read(&mut [0]).map_err(|error| error.kind());
        assert_eq!(outcome, Err(ErrorKind::WouldBlock));
        Ok(())
    }
}

/// What the server and the client receive when a fault closes the connection on its one request.
fn received_under(fault: Fault) -> Result<(Vec<u8>, Vec<u8>)> {
    let bench = Bench::start()?;
    let injection = bench.proxy.inject(Rule::nth(1, ApiKey::PRODUCE, fault));
    let mut client = bench.connect()?;
    client.send(&produce(7))?;
    let by_client = client.read_until_closed()?;
    assert_eq!(injection.fired(), 1);
    Ok((bench.received()?, by_client))
}

/// What the server receives when a fault silences the second of three pipelined requests.
fn received_in_silence(fault: Fault) -> Result<Vec<u8>> {
    let bench = Bench::start()?;
    let injection = bench.proxy.inject(Rule::nth(2, ApiKey::PRODUCE, fault));
    let mut client = bench.connect()?;
    client.send(&[1, 2, 3].map(produce).concat())?;
    client.expect_reply(1)?;
    injection.wait_until_fired(1, PATIENCE)?;
    client.expect_silence()?;
    bench.received()
}

fn harmless() -> Fault {
    Fault::DelayReply(Duration::ZERO)
}

#[test]
fn a_dropped_request_never_arrives() -> Result<()> {
    let received = received_under(Fault::DropRequest(Afterwards::Close))?;
    assert_eq!(received, (vec![], vec![]));
    Ok(())
}

#[test]
fn the_request_of_a_dropped_reply_arrives() -> Result<()> {
    let received = received_under(Fault::DropReply(Afterwards::Close))?;
    assert_eq!(received, (produce(7), vec![]));
    Ok(())
}

#[test]
fn a_cut_request_ends_within_its_body() -> Result<()> {
    let received = received_under(Fault::CutRequest)?;
    assert_eq!(received, (produce(7)[..11].to_vec(), vec![]));
    Ok(())
}

#[test]
fn a_cut_reply_ends_within_its_body() -> Result<()> {
    let received = received_under(Fault::CutReply)?;
    assert_eq!(received, (produce(7), reply(7)[..6].to_vec()));
    Ok(())
}

#[test]
fn silence_after_a_request_swallows_later_requests() -> Result<()> {
    let received = received_in_silence(Fault::DropRequest(Afterwards::Silence))?;
    assert_eq!(received, produce(1));
    Ok(())
}

#[test]
fn silence_after_a_reply_lets_later_requests_through() -> Result<()> {
    let received = received_in_silence(Fault::DropReply(Afterwards::Silence))?;
    assert_eq!(received, [1, 2, 3].map(produce).concat());
    Ok(())
}

#[test]
fn a_delay_keeps_the_order() -> Result<()> {
    for fault in [Fault::DelayRequest(DELAY), Fault::DelayReply(DELAY)] {
        let bench = Bench::start()?;
        let injection = bench.proxy.inject(Rule::nth(1, ApiKey::PRODUCE, fault));
        let mut client = bench.connect()?;
        let started = Instant::now();
        client.send(&[1, 2].map(produce).concat())?;
        client.expect_reply(1)?;
        assert!(started.elapsed() >= DELAY);
        client.expect_reply(2)?;
        assert_eq!(injection.fired(), 1);
    }
    Ok(())
}

#[test]
fn a_delayed_request_outlives_its_client() -> Result<()> {
    let bench = Bench::start()?;
    let rule = Rule::nth(1, ApiKey::PRODUCE, Fault::DelayRequest(DELAY));
    let _injection = bench.proxy.inject(rule);
    let mut client = bench.connect()?;
    client.send(&produce(1))?;
    client.0.shutdown(Shutdown::Both)?;
    assert_eq!(bench.received()?, produce(1));
    Ok(())
}

#[test]
fn pipelined_requests_share_the_latency() -> Result<()> {
    let bench = Bench::start()?;
    bench.proxy.set_latency(DELAY);
    let mut client = bench.connect()?;
    let started = Instant::now();
    (0..100).try_for_each(|id| client.send(&produce(id)))?;
    client.expect_reply(0)?;
    assert!(started.elapsed() >= 2 * DELAY);
    (1..100).try_for_each(|id| client.expect_reply(id))?;
    assert!(started.elapsed() < 50 * DELAY);
    Ok(())
}

#[test]
fn rules_count_their_own_requests_over_all_connections() -> Result<()> {
    let bench = Bench::start()?;
    let every_third = Rule::every(3, ApiKey::PRODUCE, harmless());
    let injections = [
        every_third.clone().client_id("other"),
        every_third.client_id("test"),
        Rule::nth(2, ApiKey::FETCH, harmless()),
    ]
    .map(|rule| bench.proxy.inject(rule));
    for _ in 0..7 {
        let mut client = bench.connect()?;
        client.round_trip(ApiKey::PRODUCE, 1)?;
        client.round_trip(ApiKey::FETCH, 2)?;
    }
    assert_eq!(injections.map(|injection| injection.fired()), [0, 2, 1]);
    Ok(())
}

#[test]
fn a_rule_whose_reply_never_came_takes_the_next_request() -> Result<()> {
    let bench = Bench::start()?;
    let injection = bench
        .proxy
        .inject(Rule::nth(1, ApiKey::PRODUCE, harmless()));
    // So that the proxy has picked the second request before the server sees the first.
    bench.proxy.set_latency(DELAY);
    let mut client = bench.connect()?;
    client.send(&[request(FATAL, 1), produce(2)].concat())?;
    client.read_until_closed()?;
    assert_eq!(injection.fired(), 0);

    bench.connect()?.round_trip(ApiKey::PRODUCE, 3)?;
    assert_eq!(injection.fired(), 1);
    Ok(())
}

#[test]
fn dropping_an_injection_lifts_its_rule() -> Result<()> {
    let bench = Bench::start()?;
    drop(
        bench
            .proxy
            .inject(Rule::every(1, ApiKey::PRODUCE, Fault::CutRequest)),
    );
    bench.connect()?.round_trip(ApiKey::PRODUCE, 1)
}

#[test]
fn dropping_the_proxy_closes_its_connections() -> Result<()> {
    let bench = Bench::start()?;
    let mut client = bench.connect()?;
    client.round_trip(ApiKey::PRODUCE, 1)?;
    drop(bench);
    assert_eq!(client.read_until_closed()?, b"");
    Ok(())
}

#[test]
fn an_absurd_length_closes_the_connection() -> Result<()> {
    let bench = Bench::start()?;
    let mut client = bench.connect()?;
    client.send(&u32::MAX.to_be_bytes())?;
    assert_eq!(client.read_until_closed()?, b"");
    assert_eq!(bench.received()?, b"");
    Ok(())
}
