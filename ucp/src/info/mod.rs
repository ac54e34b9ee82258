//! What contexts, workers and endpoints say of themselves, in the layouts that UCX prints.

mod allocation;
mod endpoint;

use std::fmt::{self, Display};

use crate::context::{ProtoInfo, RendezvousScheme};
use crate::protocol::Scheme;
use crate::{Context, Endpoint, Worker};
pub use allocation::AllocationInfo;
pub use endpoint::{EndpointInfo, Lane, ProtocolRange, ProtocolTable};

/// Open MPI reads the `resource` lines to decide whether to use us.
impl Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#\n# UCP context\n#")?;
        for (index, domain) in self.domains().iter().enumerate() {
            writeln!(f, "#     component {index:<2} :  {}", domain.attr().name)?;
        }
        writeln!(f, "#")?;
        for (index, domain) in self.domains().iter().enumerate() {
            writeln!(
                f,
                "#            md {index:<2} :  component {index:<2} {} ",
                domain.attr().name
            )?;
        }
        writeln!(f, "#")?;
        for (index, (domain, resource)) in self.resources().iter().enumerate() {
            let device = self
                .resources()
                .iter()
                .take_while(|(_, other)| other.device != resource.device)
                .count();
            writeln!(
                f,
                "#      resource {index:<2} :  md {domain:<2} dev {device:<2} flags -- {resource}"
            )?;
        }
        writeln!(f, "#")
    }
}

impl Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#\n# UCP worker '{}'\n#", self.name())?;
        writeln!(f, "#                 address: {} bytes", self.packed_address().len())?;
        let resources =
            Vec::from_iter(self.ports().iter().map(|port| port.iface.resource().to_string()));
        writeln!(f, "#              transports: {}\n#", resources.join(", "))
    }
}

impl Endpoint {
    /// Prints the tables of the endpoint's device, once, if the settings ask for that.
    pub(crate) fn explain_protocols(&self) {
        let worker = self.worker();
        let wanted = worker.context().settings.proto_info == ProtoInfo::Yes;
        let port = self.port().map(|port| worker.port(port));
        let Some(port) = port.filter(|port| wanted && !port.is_explained.replace(true)) else {
            return;
        };
        let mut text =
            format!("protocols of worker {} over {}\n", worker.name(), port.iface.resource());
        for ProtocolTable { operations, ranges } in self.protocol_tables() {
            text += &format!("{operations}:\n");
            for ProtocolRange { sizes, protocol, reason } in ranges {
                text += &format!("  {sizes:>18} | {protocol:<20} | {reason}\n");
            }
        }
        text += &format!("a rendezvous is {}", self.rendezvous_way());
        ucs::logging::deliver(ucs::logging::Level::Info, file!(), line!(), &text);
    }

    fn rendezvous_way(&self) -> String {
        let rails = self.rails(ucs::MemoryType::Host).len();
        match (self.worker().context().settings.rndv_scheme, self.copy_lane(), rails) {
            (RendezvousScheme::Auto, Some(lane), _) if lane.split_from < usize::MAX => format!(
                "pushed; from {} bytes, which repay the calls, split between two cores unless that \
                 is timed as slower",
                lane.split_from
            ),
            (RendezvousScheme::Auto, Some(_), _) => {
                "pushed, which is cheaper than the direct copy".into()
            }
            (RendezvousScheme::Auto, None, 0) => {
                "pushed, since nothing can read the peer's memory".into()
            }
            (RendezvousScheme::Auto, None, _) => {
                "fetched by the receiver's devices, with no copy".into()
            }
            (forced, ..) => format!("{forced} where it can be, set by UCX_RNDV_SCHEME"),
        }
    }

    /// The seconds that the costs give for one message of this size. `None` until it has a lane.
    pub fn estimate(&self, size: usize) -> Option<f64> {
        let plan = self.plan()?;
        let uct::Cost { latency, overhead, bandwidth } = plan.attr.cost;
        let trips = if plan.contiguous.choose(size) == Scheme::Rendezvous { 3.0 } else { 1.0 };
        Some(trips * (latency + overhead) + size as f64 / bandwidth)
    }
}
