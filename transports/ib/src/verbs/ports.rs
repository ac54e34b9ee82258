//! Reads an adapter's ports, and chooses each one's GID and partition key.
#![allow(unsafe_code)]

use ucs::{Result, bail, error};

use super::context::Adapter;
use super::objects::gid_of;
use super::sys::*;
use crate::fabric::FULL_MEMBER;
use crate::seam::{Gid, Link, Place, Port};
use crate::settings::Settings;
use crate::topology::Position;

/// The active ports that have what the settings ask for, or why there is none.
pub(super) fn usable(
    adapter: &Adapter,
    count: u8,
    position: Position,
    settings: &Settings,
) -> Result<Vec<Port>> {
    let attrs = (1..=count).map(|number| query(adapter, number)).collect::<Result<Vec<_>>>()?;
    let gids = gid_table(adapter, attrs.iter().map(|attr| attr.gid_tbl_len as usize).sum())?;
    let (mut ports, mut failure) = (Vec::new(), None);
    for (number, attr) in (1..).zip(&attrs) {
        match describe(adapter, number, attr, &gids, position, settings) {
            Ok(port) => ports.push(port),
            Err(error) => {
                let error = error.context(format!("port {number}"));
                log::debug!("{}: {error}", adapter.name);
                failure.get_or_insert(error);
            }
        }
    }
    if ports.is_empty() {
        return Err(failure.unwrap_or_else(|| error!(NO_DEVICE, "it has no port")));
    }
    Ok(ports)
}

fn query(adapter: &Adapter, number: u8) -> Result<ibv_port_attr> {
    let mut attr = ibv_port_attr::default();
    // SAFETY: the context is open.
    let code = unsafe { (adapter.verbs.ibv_query_port)(adapter.context.raw(), number, &mut attr) };
    status(code, "query a port").map(|()| attr)
}

fn gid_table(adapter: &Adapter, size: usize) -> Result<Vec<ibv_gid_entry>> {
    let (mut table, entry) = (vec![ibv_gid_entry::default(); size], size_of::<ibv_gid_entry>());
    // SAFETY: the context is open, and the table has this size.
    let count = unsafe {
        (adapter.verbs._ibv_query_gid_table)(
            adapter.context.raw(),
            table.as_mut_ptr(),
            size,
            0,
            entry,
        )
    };
    status(count.min(0) as _, "read its GIDs")?;
    table.truncate(count as usize);
    Ok(table)
}

fn describe(
    adapter: &Adapter,
    number: u8,
    attr: &ibv_port_attr,
    gids: &[ibv_gid_entry],
    position: Position,
    settings: &Settings,
) -> Result<Port> {
    if attr.state != IBV_PORT_ACTIVE {
        return Err(error!(NO_DEVICE, "it is not active")
            .with_remedy("check the cable and the subnet manager with `ibv_devinfo`"));
    }
    let is_ethernet = u32::from(attr.link_layer) == IBV_LINK_LAYER_ETHERNET;
    let gids = gids.iter().filter(|entry| entry.port_num == number.into()).filter_map(|entry| {
        let link = match entry.gid_type {
            _ if !is_ethernet => Link::Infiniband,
            IBV_GID_TYPE_ROCE_V2 => Link::RoceV2,
            _ => Link::RoceV1,
        };
        Some((entry.gid_index.try_into().ok()?, link, gid_of(entry)))
    });
    let (gid_index, link, gid) = choose_gid(gids, settings.gid_index.given())?;
    let pkeys = (0..attr.pkey_tbl_len).filter_map(|index| {
        let (query, mut pkey) = (adapter.verbs.ibv_query_pkey, 0);
        // SAFETY: the context is open.
        let code = unsafe { query(adapter.context.raw(), number, index.into(), &mut pkey) };
        (code == 0).then_some((index, u16::from_be(pkey)))
    });
    let (pkey_index, pkey) = choose_pkey(pkeys, settings.pkey.given())?;
    let mtu = 256 << (attr.active_mtu.clamp(IBV_MTU_256, IBV_MTU_4096) - IBV_MTU_256);
    let (latency, bandwidth) = speed(attr.active_speed, attr.active_width);
    Ok(Port {
        number,
        place: Place { link, lid: attr.lid, gid, pkey, mtu },
        gid_index,
        pkey_index,
        is_global: is_ethernet || u32::from(attr.flags) & IBV_QPF_GRH_REQUIRED != 0,
        max_transfer: attr.max_msg_sz.min(1 << 30),
        latency: latency + if is_ethernet { 200e-9 } else { 0.0 } + position.latency,
        bandwidth: bandwidth.min(position.bandwidth),
    })
}

type Candidate = (u8, Link, Gid);

/// RoCE v2 is routable, and an IPv4 address is the likeliest to have been set up on purpose.
fn choose_gid(gids: impl Iterator<Item = Candidate>, wanted: Option<u8>) -> Result<Candidate> {
    let rank = |&(index, link, gid): &Candidate| match link {
        Link::Infiniband => (false, false, false, index),
        _ => {
            let is_ipv6 = gid.to_ipv4_mapped().is_none();
            (link != Link::RoceV2, is_ipv6, gid.is_unicast_link_local(), index)
        }
    };
    let allowed = gids.filter(|&(index, ..)| wanted.is_none_or(|wanted| wanted == index));
    allowed.min_by_key(rank).ok_or_else(|| match wanted {
        Some(index) => error!(INVALID_PARAM, "it has no GID at UCX_IB_GID_INDEX={index}")
            .with_remedy("`ibv_devinfo -v` lists the GIDs"),
        None => error!(NO_DEVICE, "it has no GID").with_remedy("give its interface an address"),
    })
}

/// The first of which the port is a full member, or else the first of which it is a limited one.
fn choose_pkey(pkeys: impl Iterator<Item = (u16, u16)>, wanted: Option<u16>) -> Result<(u16, u16)> {
    let is_allowed = |pkey: u16| match wanted {
        Some(wanted) => (pkey ^ wanted) & !FULL_MEMBER == 0,
        None => pkey & !FULL_MEMBER != 0,
    };
    let mut limited = None;
    for entry in pkeys.filter(|&(_, pkey)| is_allowed(pkey)) {
        if entry.1 & FULL_MEMBER != 0 {
            return Ok(entry);
        }
        limited.get_or_insert(entry);
    }
    match (limited, wanted) {
        (Some(entry), _) => Ok(entry),
        (_, Some(pkey)) => bail!(INVALID_PARAM, "it is not in the partition UCX_IB_PKEY={pkey:#x}"),
        _ => bail!(NO_DEVICE, "it is in no partition"),
    }
}

/// Seconds, and bytes a second, from the codes of a link's speed and width.
fn speed(speed: u8, width: u8) -> (f64, f64) {
    // Gigabits of data on each lane, after the line code.
    let (latency, gigabits) = match speed {
        1 => (5e-6, 2.0),
        2 => (2.5e-6, 4.0),
        4 => (1.3e-6, 8.0),
        8 => (0.7e-6, 10.0),
        16 => (0.7e-6, 13.6),
        32 => (0.6e-6, 25.0),
        64 => (0.6e-6, 50.0),
        _ => (0.6e-6, 100.0),
    };
    let lanes = match width {
        1 => 1.0,
        16 => 2.0,
        4 => 8.0,
        8 => 12.0,
        _ => 4.0,
    };
    (latency, gigabits * lanes * 1e9 / 8.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_routable_gid_is_chosen_unless_one_is_named() {
        let table = [
            (0, Link::RoceV1, "fe80::1"),
            (1, Link::RoceV2, "fe80::1"),
            (2, Link::RoceV2, "2001:db8::1"),
            (3, Link::RoceV1, "::ffff:192.0.2.1"),
            (4, Link::RoceV2, "::ffff:192.0.2.1"),
        ]
        .map(|(index, link, gid)| (index, link, gid.parse().unwrap()));
        let among = |count, wanted| choose_gid(table.into_iter().take(count), wanted);
        assert_eq!([5, 4, 2, 1].map(|count| among(count, None).unwrap().0), [4, 2, 1, 0]);
        assert_eq!(among(5, Some(3)).unwrap(), table[3]);
        assert!(among(5, Some(9)).unwrap_err().cause().contains("UCX_IB_GID_INDEX=9"));
    }

    #[test]
    fn full_membership_is_preferred_and_a_named_partition_needs_no_membership_bit() {
        let choose = |wanted| choose_pkey((0..).zip([0, 0x7fff, 0x8000, 0x8012, 0x0013]), wanted);
        assert_eq!(choose(None), Ok((3, 0x8012)));
        assert_eq!(choose(Some(0x12)), Ok((3, 0x8012)));
        assert_eq!(choose(Some(0x8013)), Ok((4, 0x13)));
        assert!(choose(Some(0x14)).unwrap_err().cause().contains("0x14"));
    }

    #[test]
    fn a_link_is_as_fast_as_its_name() {
        let gigabits = |code, width| speed(code, width).1 * 8.0 / 1e9;
        assert_eq!([gigabits(32, 2), gigabits(64, 16), gigabits(128, 2)], [100.0, 100.0, 400.0]);
    }
}
