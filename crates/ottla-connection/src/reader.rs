//! Cutting a stream into frames.

use std::io;
use std::ops::DerefMut;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use ottla_memory::{Budget, Buffer};
use tokio::io::AsyncReadExt;

use crate::Stream;
use crate::low_water::LowWater;

const SIZE_LEN: usize = 4;
const PREFIX_LEN: usize = SIZE_LEN + 4;
/// Enough for most replies to arrive with one system call.
const STAGING: usize = 4 << 10;
const STAGING_FOR_RECORDS: usize = 64 << 10;

/// Reads small frames through a staging buffer, and the rest of a large one straight into place.
pub(crate) struct FrameReader {
    staging: Vec<u8>,
    partial: Option<(Storage, usize)>,
    buffers: Option<Budget>,
    max_size: usize,
    low_water: LowWater,
}

enum Storage {
    Pooled(Buffer),
    Plain(Vec<u8>),
}

/// Why no more frames can be read.
#[derive(Debug)]
pub(crate) enum ReadError {
    Io(io::Error),
    Eof,
    /// The stream does not carry Kafka's plaintext protocol, and the text says what it seems to be.
    Foreign(&'static str),
    TooLarge(usize),
    Unexpected {
        correlation_id: i32,
    },
}

impl FrameReader {
    pub(crate) fn new(buffers: Option<Budget>, max_size: usize) -> Self {
        let staging = if buffers.is_some() {
            STAGING_FOR_RECORDS
        } else {
            STAGING
        };
        Self {
            staging: Vec::with_capacity(staging),
            partial: None,
            buffers,
            max_size,
            low_water: LowWater::new(),
        }
    }

    /// The next frame, from its correlation id on. Nothing is allocated for a frame whose
    /// correlation id is not expected.
    pub(crate) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut dyn Stream,
        is_expected: impl Fn(i32) -> bool,
    ) -> Poll<Result<Bytes, ReadError>> {
        let frame = self.poll_whole(cx, stream, is_expected);
        if frame.is_pending() {
            let lacking = |(storage, size): &(Storage, usize)| size - storage.len();
            let lacking = self.partial.as_ref().map_or(0, lacking);
            self.low_water.expect(stream, lacking);
        }
        frame
    }

    fn poll_whole(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut dyn Stream,
        is_expected: impl Fn(i32) -> bool,
    ) -> Poll<Result<Bytes, ReadError>> {
        loop {
            match self.partial.take() {
                Some((storage, size)) if storage.len() == size => {
                    return Poll::Ready(Ok(storage.freeze()));
                }
                Some(partial) => {
                    let (storage, size) = self.partial.insert(partial);
                    ready!(poll_fill(cx, stream, storage.bytes(), *size))?;
                }
                None => match self.announced_size(&is_expected)? {
                    Some(size) => self.begin_frame(size),
                    None => {
                        let capacity = self.staging.capacity();
                        ready!(poll_fill(cx, stream, &mut self.staging, capacity))?;
                    }
                },
            }
        }
    }

    fn announced_size(
        &self,
        is_expected: impl Fn(i32) -> bool,
    ) -> Result<Option<usize>, ReadError> {
        match self.staging[..] {
            // An alert or a handshake record, and TLS's major version.
            [0x15 | 0x16, 0x03, ..] => {
                return Err(ReadError::Foreign(
                    "TLS; set security.protocol to SSL or SASL_SSL",
                ));
            }
            [b'H', b'T', b'T', b'P', ..] => return Err(ReadError::Foreign("HTTP; check the port")),
            _ => {}
        }
        let Some(mut prefix) = self.staging.get(..PREFIX_LEN) else {
            return Ok(None);
        };
        let (size, correlation_id) = (prefix.get_u32() as usize, prefix.get_i32());
        if !is_expected(correlation_id) || size < PREFIX_LEN - SIZE_LEN {
            return Err(ReadError::Unexpected { correlation_id });
        }
        if size > self.max_size {
            return Err(ReadError::TooLarge(size));
        }
        Ok(Some(size))
    }

    fn begin_frame(&mut self, size: usize) {
        let mut storage = match &self.buffers {
            // The fetch was sized to fit, and one oversized batch must always get through.
            Some(budget) => Storage::Pooled(budget.take(size)),
            None => Storage::Plain(Vec::with_capacity(size)),
        };
        let end = self.staging.len().min(SIZE_LEN + size);
        storage
            .bytes()
            .extend_from_slice(&self.staging[SIZE_LEN..end]);
        self.staging.drain(..end);
        self.partial = Some((storage, size));
    }
}

/// Reads once into the spare capacity of `bytes`, up to a length of `full`.
fn poll_fill(
    cx: &mut Context<'_>,
    stream: &mut dyn Stream,
    bytes: &mut Vec<u8>,
    full: usize,
) -> Poll<Result<(), ReadError>> {
    let wanted = full - bytes.len();
    let mut stream = stream;
    let read = ready!(pin!((&mut stream).read_buf(&mut bytes.limit(wanted))).poll(cx));
    Poll::Ready(match read {
        Ok(0) => Err(ReadError::Eof),
        Ok(_) => Ok(()),
        Err(error) => Err(ReadError::Io(error)),
    })
}

impl Storage {
    fn len(&self) -> usize {
        match self {
            Self::Pooled(buffer) => buffer.len(),
            Self::Plain(bytes) => bytes.len(),
        }
    }

    fn bytes(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Pooled(buffer) => buffer.deref_mut(),
            Self::Plain(bytes) => bytes,
        }
    }

    fn freeze(self) -> Bytes {
        match self {
            Self::Pooled(buffer) => buffer.freeze(),
            Self::Plain(bytes) => bytes.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpStream};
    use tokio::time::{sleep, timeout};

    use super::*;

    /// The sizes lie below and above both the highest low-water mark and the socket's buffer.
    #[tokio::test]
    async fn a_tiny_frame_is_read_after_one_that_came_in_slow_pieces() -> io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut client = TcpStream::connect(listener.local_addr()?).await?;
        let (mut broker, _) = listener.accept().await?;
        broker.set_nodelay(true)?;
        let mut reader = FrameReader::new(None, usize::MAX);

        for size in [20_000, 4, 200_000, 4, 8_000_000, 4] {
            let mut frame = Vec::from((size as u32).to_be_bytes());
            frame.resize(SIZE_LEN + size, 7);
            let write = async {
                for piece in frame.chunks(size / 3) {
                    sleep(Duration::from_millis(5)).await;
                    broker.write_all(piece).await.unwrap();
                }
            };
            let read = poll_fn(|cx| reader.poll_frame(cx, &mut client, |_| true));
            let both = timeout(Duration::from_secs(60), async { tokio::join!(write, read) });
            assert!(both.await?.1.unwrap() == frame[SIZE_LEN..]);
        }
        Ok(())
    }
}
