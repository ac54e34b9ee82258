//! IPv4 and IPv6 socket addresses. Ports are in host order.

use std::ffi::{c_char, c_int};
use std::net::{IpAddr, SocketAddr};

use libc::{sockaddr, sockaddr_storage};
use nix::sys::socket::{SockaddrIn, SockaddrIn6, SockaddrLike, SockaddrStorage};
use ucs::config::clean;
use ucs::{Result, bail, error};

use super::text;
use crate::base::ucs_status_t;
use crate::support::{args, boundary};

/// # Safety
/// `address` is null, or as long as its family needs.
pub(crate) unsafe fn read(address: *const sockaddr) -> Result<SocketAddr> {
    // SAFETY: the caller's terms are the same. C callers do not always align it.
    unsafe {
        let family = args::non_null(address, "the socket address")?.cast::<libc::sa_family_t>();
        match c_int::from(family.read_unaligned()) {
            libc::AF_INET => {
                Ok(SockaddrIn::from(address.cast::<libc::sockaddr_in>().read_unaligned()).into())
            }
            libc::AF_INET6 => {
                Ok(SockaddrIn6::from(address.cast::<libc::sockaddr_in6>().read_unaligned()).into())
            }
            other => bail!(INVALID_PARAM, "address family {other} is neither IPv4 nor IPv6"),
        }
    }
}

/// # Safety
/// `place` is null, or as long as the family of `address` needs.
unsafe fn write(place: *mut sockaddr, address: SocketAddr) -> Result<()> {
    let (place, bytes) =
        (args::non_null(place, "the socket address")?, SockaddrStorage::from(address));
    // SAFETY: the caller's terms are the same.
    unsafe { place.cast::<u8>().as_ptr().copy_from(bytes.as_ptr().cast(), size(address)) };
    Ok(())
}

/// The size of the C struct for `address`.
pub(crate) fn size(address: SocketAddr) -> usize {
    if address.is_ipv4() { size_of::<libc::sockaddr_in>() } else { size_of::<libc::sockaddr_in6>() }
}

/// `address` as a query reports it, with zeros after its end.
pub(crate) fn storage(address: SocketAddr) -> sockaddr_storage {
    // SAFETY: the struct is plain integers, and has room for an address of any family.
    unsafe {
        let mut storage = std::mem::zeroed::<sockaddr_storage>();
        write((&raw mut storage).cast(), address).expect("a local is not null");
        storage
    }
}

/// Stores what `fact` says about `address`.
unsafe fn tell<T>(
    address: *const sockaddr,
    place: *mut T,
    fact: impl FnOnce(SocketAddr) -> T,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { args::out(place, "the result")?.write(fact(read(address)?)) };
        Ok(())
    })
}

/// The size of the struct that the address's family uses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_sizeof(
    addr: *const sockaddr,
    size_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { tell(addr, size_p, size) }
}

/// The port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_get_port(
    addr: *const sockaddr,
    port_p: *mut u16,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { tell(addr, port_p, |address| address.port()) }
}

/// Changes the port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_set_port(addr: *mut sockaddr, port: u16) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let mut address = read(addr)?;
        address.set_port(port);
        write(addr, address)
    })
}

/// Copies an address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_copy(
    dst_addr: *mut sockaddr,
    src_addr: *const sockaddr,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { write(dst_addr, read(src_addr)?) })
}

/// Whether it is an IPv4 or an IPv6 address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_is_known_af(sa: *const sockaddr) -> c_int {
    // SAFETY: the API's contract.
    unsafe { read(sa) }.is_ok().into()
}

/// Whether it stands for every local address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_is_inaddr_any(addr: *const sockaddr) -> c_int {
    // SAFETY: the API's contract.
    unsafe { read(addr) }.is_ok_and(|address| address.ip().is_unspecified()).into()
}

/// Whether it is a loopback address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_is_inaddr_loopback(addr: *const sockaddr) -> c_int {
    // SAFETY: the API's contract.
    unsafe { read(addr) }.is_ok_and(|address| address.ip().is_loopback()).into()
}

/// Orders two addresses, ports included. If one is invalid it gives 1, and an error in `*status_p`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_cmp(
    sa1: *const sockaddr,
    sa2: *const sockaddr,
    status_p: *mut ucs_status_t,
) -> c_int {
    let mut order = 1;
    // SAFETY: the API's contract.
    unsafe {
        let status = boundary::call(|| {
            order = read(sa1)?.cmp(&read(sa2)?) as c_int;
            Ok(())
        });
        args::write_optional(status_p, status);
    }
    order
}

/// 0 if two addresses are equal but for their ports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_ip_cmp(sa1: *const sockaddr, sa2: *const sockaddr) -> c_int {
    // SAFETY: the API's contract.
    match unsafe { (read(sa1), read(sa2)) } {
        (Ok(first), Ok(second)) => first.ip().cmp(&second.ip()) as c_int,
        _ => -1,
    }
}

/// Writes the address without its port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_get_ipstr(
    addr: *const sockaddr,
    buf: *mut c_char,
    max_size: usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let ip = read(addr)?.ip().to_string();
        if ip.len() >= max_size {
            bail!(INVALID_PARAM, "{ip} does not fit in {max_size} bytes");
        }
        text::write(args::non_null(buf, "the buffer")?.as_ptr(), max_size, ip);
        Ok(())
    })
}

/// Writes `address:port`, or else what is wrong, and returns `buf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_str(
    sock_addr: *const sockaddr,
    buf: *mut c_char,
    max_size: usize,
) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe {
        match read(sock_addr) {
            Ok(address) => {
                text::write(buf, max_size, format_args!("{}:{}", address.ip(), address.port()))
            }
            Err(_) if sock_addr.is_null() => text::write(buf, max_size, "<null>"),
            Err(_) => text::write(buf, max_size, "<invalid address family>"),
        }
    }
}

/// Reads a numeric address, with port 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sock_ipstr_to_sockaddr(
    ip_str: *const c_char,
    sa_storage: *mut sockaddr_storage,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { write(sa_storage.cast(), (ip(&text::read(ip_str))?, 0).into()) })
}

/// Reads a numeric address and perhaps a port, as in `10.0.0.1:80` or `[::1]:80`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sock_ipportstr_to_sockaddr(
    ip_port_str: *const c_char,
    default_port: u16,
    sa_storage: *mut sockaddr_storage,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let text = text::read(ip_port_str);
        let without_port = |_| ip(&text).map(|ip| (ip, default_port).into());
        write(sa_storage.cast(), clean(&text).parse().or_else(without_port)?)
    })
}

fn ip(text: &str) -> Result<IpAddr> {
    let parsed = clean(text).trim_matches(['[', ']']).parse();
    parsed.map_err(|_| error!(INVALID_ADDR, "{text:?} is not a numeric IPv4 or IPv6 address"))
}
