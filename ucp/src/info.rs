//! What contexts, workers and endpoints say of themselves, in the layouts that UCX prints.

use std::fmt::{self, Display};

use crate::context::{ProtoInfo, RendezvousScheme};
use crate::protocol::Scheme;
use crate::{Context, Endpoint, Worker};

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

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#\n# UCP endpoint {}\n#", self.label())?;
        match self.peer_id() {
            Some(peer) => writeln!(f, "#               peer: {peer:016x}")?,
            None => writeln!(f, "#               peer: <not connected>")?,
        }
        for (index, (resource, role)) in self
            .resources()
            .into_iter()
            .zip(["am"].into_iter().chain(std::iter::repeat("rma_bw")))
            .enumerate()
        {
            writeln!(f, "#                 lane[{index}]: {resource} {role}")?;
        }
        for reason in self.reasons() {
            writeln!(f, "#            passed over: {reason}")?;
        }
        if let Some(plan) = self.plan() {
            writeln!(f, "#\n#                tag_send: {}", plan.contiguous)?;
        }
        if let Some(error) = self.error() {
            writeln!(f, "#                  failed: {error}")?;
        }
        writeln!(f, "#")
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
        let tables = [
            Some(("tagged and active messages", &port.plan.contiguous)),
            Some(("the same from iov and generic datatypes", &port.plan.scattered)),
            Some(("streams, and puts by messages", &port.plan.eager)),
            worker.devices.as_ref().map(|_| ("messages from a GPU", &port.plan.device)),
        ];
        for (title, table) in tables.into_iter().flatten() {
            text += &format!("{title}:\n");
            for (sizes, step) in table.ranges() {
                text += &format!("  {sizes:>18} | {:<20} | {}\n", step.scheme, step.reason);
            }
        }
        text += &format!("a rendezvous is {}", self.rendezvous_way());
        ucs::logging::deliver(ucs::logging::Level::Info, file!(), line!(), &text);
    }

    fn rendezvous_way(&self) -> String {
        let rails = self.rails(ucs::MemoryType::Host).len();
        match (self.worker().context().settings.rndv_scheme, self.copy_lane(), rails) {
            (RendezvousScheme::Auto, Some(lane), _) if lane.split_from < usize::MAX => format!(
                "pushed, and from {} bytes split between two cores, which then repays their calls",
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
