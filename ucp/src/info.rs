//! What contexts, workers and endpoints say of themselves, in the layouts that UCX prints.

use std::fmt::{self, Display};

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
    /// The seconds that the costs give for one message of this size. `None` until it has a lane.
    pub fn estimate(&self, size: usize) -> Option<f64> {
        let plan = self.plan()?;
        let uct::Cost { latency, overhead, bandwidth } = plan.attr.cost;
        let trips = if plan.contiguous.choose(size) == Scheme::Rendezvous { 3.0 } else { 1.0 };
        Some(trips * (latency + overhead) + size as f64 / bandwidth)
    }
}
