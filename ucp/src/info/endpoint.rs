//! An endpoint's lanes and protocols.

use std::fmt::{self, Display};

use serde::Serialize;
use uct::Resource;

use crate::Endpoint;

#[derive(Debug, Serialize)]
pub struct EndpointInfo {
    pub name: String,
    /// Its worker's id, once that is known.
    pub peer: Option<String>,
    pub lanes: Vec<Lane>,
    /// Why it has taken none of the faster ones.
    pub passed_over: Vec<String>,
    pub protocols: Vec<ProtocolTable>,
    pub failure: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Lane {
    pub transport: String,
    pub device: String,
    /// Its number among the context's resources.
    pub resource: usize,
    /// That of its memory domain.
    pub domain: usize,
    /// `am` for all messages, or `rma_bw` for bulk data.
    pub role: &'static str,
}

#[derive(Debug, Serialize)]
pub struct ProtocolTable {
    pub operations: &'static str,
    pub ranges: Vec<ProtocolRange>,
}

#[derive(Debug, Serialize)]
pub struct ProtocolRange {
    /// `FIRST..LAST`, in bytes.
    pub sizes: String,
    pub protocol: String,
    pub reason: String,
}

impl Endpoint {
    pub fn info(&self) -> EndpointInfo {
        let all = self.worker().context().resources();
        let lane = |(number, used): (usize, &Resource)| {
            let resource = all.iter().position(|(_, one)| one == used)?;
            let (transport, device) = (used.transport.to_string(), used.device.to_string());
            let role = if number == 0 { "am" } else { "rma_bw" };
            Some(Lane { transport, device, resource, domain: all[resource].0, role })
        };
        EndpointInfo {
            name: self.label(),
            peer: self.peer_id().map(|peer| format!("{peer:016x}")),
            lanes: self.resources().into_iter().enumerate().filter_map(lane).collect(),
            passed_over: self.reasons(),
            protocols: self.protocol_tables(),
            failure: self.error().map(ToString::to_string),
        }
    }

    /// None until it has a lane.
    pub(super) fn protocol_tables(&self) -> Vec<ProtocolTable> {
        let Some(plan) = self.plan() else { return Vec::new() };
        let tables = [
            Some(("tagged messages", &plan.contiguous)),
            Some(("active messages", &plan.active)),
            Some(("both from iov and generic datatypes", &plan.scattered)),
            Some(("streams, and puts by messages", &plan.eager)),
            self.worker().devices.as_ref().map(|_| ("messages from a GPU", &plan.device)),
        ];
        Vec::from_iter(tables.into_iter().flatten().map(|(operations, table)| {
            let ranges = table.ranges().map(|(sizes, step)| ProtocolRange {
                sizes,
                protocol: step.scheme.to_string(),
                reason: step.reason.to_string(),
            });
            ProtocolTable { operations, ranges: ranges.collect() }
        }))
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

impl Display for EndpointInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#\n# UCP endpoint {}\n#", self.name)?;
        writeln!(f, "#               peer: {}", self.peer.as_deref().unwrap_or("<not connected>"))?;
        for (index, Lane { transport, device, resource, domain, role }) in
            self.lanes.iter().enumerate()
        {
            let own = format!("{transport}/{device}.0 md[{domain}]");
            writeln!(
                f,
                "#                 lane[{index}]: {resource:>2}:{own:<29} -> {transport} {role}"
            )?;
        }
        self.passed_over.iter().try_for_each(|why| writeln!(f, "#        passed over: {why}"))?;
        self.failure.iter().try_for_each(|error| writeln!(f, "#             failed: {error}"))?;
        writeln!(f, "#")?;
        let Some(Lane { transport, device, .. }) = self.lanes.first() else { return Ok(()) };
        self.protocols.iter().try_for_each(|table| table.draw(f, &format!("{transport}/{device}")))
    }
}

impl ProtocolTable {
    fn draw(&self, f: &mut fmt::Formatter<'_>, lane: &str) -> fmt::Result {
        let widest = |cell: fn(&ProtocolRange) -> &str, least| {
            self.ranges.iter().map(|range| cell(range).len()).fold(least, usize::max)
        };
        let left = widest(|range| &range.sizes, "Range".len());
        let middle = widest(|range| &range.protocol, self.operations.len());
        let right = lane.len().max("Config".len());
        let rule = format!("# +-{0:-<left$}-+-{0:-<middle$}-+-{0:-<right$}-+", "");
        writeln!(f, "{rule}\n# | {:1$} |\n{rule}", self.operations, left + middle + right + 6)?;
        writeln!(
            f,
            "# | {:^left$} | {:^middle$} | {:^right$} |\n{rule}",
            "Range", "Description", "Config"
        )?;
        for ProtocolRange { sizes, protocol, .. } in &self.ranges {
            writeln!(f, "# | {sizes:>left$} | {protocol:middle$} | {lane:right$} |")?;
        }
        writeln!(f, "{rule}")
    }
}
