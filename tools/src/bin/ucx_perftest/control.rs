//! The TCP connection over which the two sides set a test up, keep in step, and miss each other.
//!
//! Each side starts with [`GREETING`]. Every message after that is a byte that says whether it
//! tells of a failure, a 32-bit length, and its bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

const GREETING: &str = concat!("rucx ", env!("CARGO_PKG_VERSION"), " ucx_perftest\n");
/// How long the other side may take to send what is due, or to answer at all.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_MESSAGE: usize = 1 << 20;

pub struct Control {
    stream: TcpStream,
    pub peer: SocketAddr,
}

/// A port on which one client is awaited.
pub struct Door(TcpListener);

impl Door {
    pub fn open(port: u16, ipv6: bool) -> Result<Self> {
        let any: IpAddr =
            if ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        let listener = TcpListener::bind((any, port));
        listener
            .map(Self)
            .with_context(|| format!("cannot listen on port {port} (-p sets another)"))
    }

    pub fn admit(self) -> Result<Control> {
        let (stream, peer) = self.0.accept().context("cannot accept a client")?;
        Control::greet(stream, peer)
    }
}

impl Control {
    pub fn connect(host: &str, port: u16, ipv6: bool) -> Result<Self> {
        let found =
            (host, port).to_socket_addrs().with_context(|| format!("cannot find {host}"))?;
        let mut failure = match ipv6 {
            true => anyhow!("{host} has no IPv6 address: leave out -6"),
            false => anyhow!("{host} has no IPv4 address: try -6"),
        };
        for peer in found.filter(|peer| peer.is_ipv6() == ipv6) {
            match TcpStream::connect_timeout(&peer, PATIENCE) {
                Ok(stream) => return Self::greet(stream, peer),
                Err(cause) => failure = anyhow!("cannot reach a server at {peer}: {cause}"),
            }
        }
        Err(failure)
    }

    fn greet(stream: TcpStream, peer: SocketAddr) -> Result<Self> {
        let this = Self { stream, peer };
        let mut heard = [0; GREETING.len()];
        this.io(|mut stream| {
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(GREETING.as_bytes())?;
            stream.read_exact(&mut heard)
        })?;
        ensure!(heard == GREETING.as_bytes(), "{peer} is not {}", GREETING.trim_end());
        Ok(this)
    }

    /// Runs `work`. If that fails because the peer has, says so; otherwise tells the peer why.
    pub fn converse(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let Err(error) = work() else { return Ok(()) };
        if error.is::<rucx::Error>() {
            while self.has_news()? {
                self.receive()?;
            }
        }
        _ = self.write(true, format!("{error:#}").as_bytes());
        Err(error)
    }

    pub fn send(&self, message: &[u8]) -> Result<()> {
        self.write(false, message)
    }

    fn write(&self, failed: bool, message: &[u8]) -> Result<()> {
        let length = u32::try_from(message.len())?.to_le_bytes();
        self.io(|mut stream| stream.write_all(&[&[failed.into()][..], &length, message].concat()))
    }

    pub fn receive(&self) -> Result<Vec<u8>> {
        let mut head = [0; 5];
        self.io(|mut stream| stream.read_exact(&mut head))?;
        let [failed, length @ ..] = head;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= MAX_MESSAGE, "{} sent more than {MAX_MESSAGE} bytes", self.peer);
        let mut message = vec![0; length];
        self.io(|mut stream| stream.read_exact(&mut message))?;
        ensure!(
            failed == 0,
            "the peer at {} has failed: {}",
            self.peer,
            String::from_utf8_lossy(&message).replace(char::is_control, " ")
        );
        Ok(message)
    }

    /// Whether a message is waiting. Fails if the peer has gone.
    pub fn has_news(&self) -> Result<bool> {
        self.io(|stream| {
            stream.set_nonblocking(true)?;
            let peeked = stream.peek(&mut [0]);
            stream.set_nonblocking(false)?;
            match peeked {
                Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(false),
                other => other.map(|_| true),
            }
        })
    }

    fn io<T>(&self, work: impl FnOnce(&TcpStream) -> io::Result<T>) -> Result<T> {
        work(&self.stream).map_err(|cause| {
            let why = match cause.kind() {
                ErrorKind::UnexpectedEof => "it closed the connection".into(),
                ErrorKind::WouldBlock => format!("it said nothing for {PATIENCE:?}"),
                _ => cause.to_string(),
            };
            anyhow!("lost the peer at {}: {why}", self.peer)
        })
    }
}
