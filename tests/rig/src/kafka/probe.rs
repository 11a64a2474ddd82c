//! Asks one broker what it knows, without the cost of a JVM.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// Metadata version 1, which every release still serves, for no topics.
const REQUEST: [&[u8]; 6] = [
    &14_i32.to_be_bytes(),   // length
    &3_i16.to_be_bytes(),    // API key
    &1_i16.to_be_bytes(),    // version
    &0_i32.to_be_bytes(),    // correlation id
    &(-1_i16).to_be_bytes(), // client id
    &0_i32.to_be_bytes(),    // topics
];

/// How many brokers the one at `address` lists in its metadata.
pub(super) fn listed_brokers(address: SocketAddr, timeout: Duration) -> io::Result<i32> {
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(&REQUEST.concat())?;
    let _length = read_i32(&stream)?;
    let _correlation_id = read_i32(&stream)?;
    read_i32(&stream)
}

fn read_i32(mut stream: &TcpStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    stream.read_exact(&mut bytes)?;
    Ok(i32::from_be_bytes(bytes))
}
