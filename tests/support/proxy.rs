//! A TCP proxy on loopback that can lose what passes through it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Faults {
    /// Nothing passes either way, and no connection is closed.
    pub is_cut: AtomicBool,
    /// No more replies pass once a client has sent this many bytes. 0 is no limit.
    pub replies_stop_after: AtomicUsize,
    pub bytes_lost: AtomicUsize,
}

pub struct Proxy {
    pub address: String,
    pub faults: Arc<Faults>,
}

/// A stream that has lost bytes is of no more use, so it stays silent.
fn pump(mut from: TcpStream, mut to: TcpStream, faults: &Faults, mut loses: impl FnMut(usize) -> bool) {
    let (mut buffer, mut has_lost) = ([0; 16 << 10], false);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        has_lost |= loses(count) || faults.is_cut.load(Relaxed);
        if has_lost {
            faults.bytes_lost.fetch_add(count, Relaxed);
        } else if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    if !has_lost {
        let _ = to.shutdown(Shutdown::Both);
    }
}

impl Proxy {
    /// `target` may begin with `http://`.
    pub fn to(target: &str) -> Self {
        let (listener, target) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), target.trim_start_matches("http://").to_owned());
        let proxy = Self { address: format!("http://{}", listener.local_addr().unwrap()), faults: Arc::default() };
        let faults = Arc::clone(&proxy.faults);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&target) else { continue };
                let (up, down) = ((client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client));
                let (sent, own) = (Arc::new(AtomicUsize::new(0)), Arc::clone(&faults));
                let seen = Arc::clone(&sent);
                std::thread::spawn(move || {
                    pump(up.0, up.1, &own, |count| sent.fetch_add(count, Relaxed) == usize::MAX)
                });
                let own = Arc::clone(&faults);
                let is_past =
                    move |own: &Faults| (1..=seen.load(Relaxed)).contains(&own.replies_stop_after.load(Relaxed));
                std::thread::spawn(move || pump(down.0, down.1, &own, |_| is_past(&own)));
            }
        });
        proxy
    }
}
