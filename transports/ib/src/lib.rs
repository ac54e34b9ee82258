//! The transports over InfiniBand and RoCE.
//!
//! There are two protocols, `reliable` for RC and DC and `datagram` for UD. Both are generic over
//! the traits in [`seam`], which `verbs` and `mlx5` implement. A `Transport` joins a protocol
//! to one kind of queues, and a `Domain` offers transports on each port of a device.

mod baton;
mod buffers;
mod datagram;
mod domain;
mod fabric;
mod linger;
mod memlock;
mod mlx5;
mod pressure;
mod reliable;
pub mod seam;
mod self_test;
pub mod settings;
mod site;
mod topology;
mod verbs;
mod wire;

use ucs::Result;
use ucs::config::{Declaration, Source};

use crate::domain::{Domain, Transport};
use crate::settings::Settings;
use crate::verbs::{Context, RcQueues, UdQueues};

struct Ib;

impl uct::transport::Component for Ib {
    const NAME: &'static str = "ib";
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[
        ("rc_mlx5", "rc,rc_x,ib"),
        ("dc_mlx5", "dc,dc_x,ib"),
        ("ud_mlx5", "ud,ud_x,ib,rc:aux,rc_x:aux"),
        ("rc_verbs", "rc,rc_v,ib"),
        ("ud_verbs", "ud,ud_v,ib,rc:aux,rc_v:aux"),
    ];
    const SETTINGS: &'static [Declaration] = Settings::DECLARED;

    type Domain = Domain<Context>;

    fn open(source: &dyn Source) -> Result<Vec<Self::Domain>> {
        let contexts = Context::open_all(&Settings::read(source)?)?;
        let domain = |context: std::sync::Arc<Context>| {
            let mut transports = mlx5::transports(&context);
            if context.attr().max_srq > 0 {
                transports.push(Transport::reliable::<RcQueues>("rc_verbs"));
            }
            transports.push(Transport::datagram::<UdQueues>("ud_verbs"));
            Domain::new(context, &transports, source)
        };
        contexts.into_iter().map(domain).collect()
    }
}

uct::plugin!(rucx_plugin_ib: Ib);
