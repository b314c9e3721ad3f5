//! Stands in for the cluster's DNS, which has an address for each replica that is ready.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::UdpSocket;

const HEADER_BYTES: usize = 12;
const NO_SUCH_NAME: u8 = 3;
const IPV4: [u8; 2] = [0, 1];

type Table = HashMap<String, Ipv4Addr>;

pub struct Names {
    pub address: SocketAddr,
    pub table: Arc<Mutex<Table>>,
}

fn answer(query: &[u8], table: &Table) -> Option<Vec<u8>> {
    let (mut labels, mut end) = (Vec::new(), HEADER_BYTES);
    while let length @ 1.. = usize::from(*query.get(end)?) {
        labels.push(str::from_utf8(query.get(end + 1..=end + length)?).ok()?);
        end += 1 + length;
    }
    let (question, known) = (query.get(HEADER_BYTES..end + 5)?, table.get(&labels.join(".")));
    let found = known.filter(|_| query[end + 1..end + 3] == IPV4);
    let status = if known.is_some() { 0 } else { NO_SUCH_NAME };
    let header =
        [query[0], query[1], 0x85, 0x80 | status, 0, 1, 0, found.is_some().into(), 0, 0, 0, 0];
    let mut reply = [&header, question].concat();
    if let Some(address) = found {
        // A pointer to the question's name, its type and class, a second to live, and the length.
        reply.extend([0xc0, HEADER_BYTES as u8, 0, 1, 0, 1, 0, 0, 0, 1, 0, 4]);
        reply.extend(address.octets());
    }
    Some(reply)
}

impl Names {
    /// It serves until the runtime ends.
    pub async fn start(address: Ipv4Addr) -> Self {
        let socket = UdpSocket::bind((address, 0)).await.unwrap();
        let names = Self { address: socket.local_addr().unwrap(), table: Arc::default() };
        let (table, mut query) = (names.table.clone(), [0; 512]);
        tokio::spawn(async move {
            while let Ok((length, asker)) = socket.recv_from(&mut query).await {
                let reply = answer(&query[..length], &table.lock()).unwrap();
                socket.send_to(&reply, asker).await.unwrap();
            }
        });
        names
    }
}
