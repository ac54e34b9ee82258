//! `-v`, `-b` and `-y`: what this build is.

use std::collections::BTreeMap;
use std::env::{self, consts};
use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;

use rucx::transport as uct;
use serde::Serialize;
use serde_json::Value;
use ucs::build::{HAS_CHECKS, PROFILE};

const API_LEVEL: &str = "1.22.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize)]
pub struct Version {
    api_level: &'static str,
    rucx: &'static str,
    library: String,
    profile: &'static str,
    assertions: bool,
}

impl Version {
    pub fn find() -> io::Result<Self> {
        Ok(Self {
            api_level: API_LEVEL,
            rucx: VERSION,
            library: library()?.display().to_string(),
            profile: PROFILE,
            assertions: HAS_CHECKS,
        })
    }
}

/// Scripts compare the first line with versions of UCX, so it holds the level of the API.
impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { api_level, rucx, library, profile, assertions } = self;
        let assertions = if *assertions { "enable" } else { "disable" };
        writeln!(f, "# Library version: {api_level}")?;
        writeln!(f, "# Library path: {library}")?;
        writeln!(f, "# API headers version: {api_level}")?;
        writeln!(f, "# Git branch '', revision rucx-{rucx}")?;
        writeln!(f, "# Configured with: --enable-mt --{assertions}-assertions")?;
        writeln!(f, "# Implementation: rucx {rucx}")?;
        writeln!(f, "# Build profile: {profile}")
    }
}

/// Outside an installed tree, the program holds the only library there is.
fn library() -> io::Result<PathBuf> {
    let program = env::current_exe()?;
    let core = program.ancestors().nth(2).map(|prefix| prefix.join("lib/librucx.so.0"));
    Ok(core.filter(|core| core.exists()).map_or(program, |core| core.with_file_name("libucs.so.0")))
}

/// Numbers and strings, under the names of C macros.
#[derive(Serialize)]
pub struct Facts(BTreeMap<&'static str, Value>);

impl Facts {
    pub fn find() -> Self {
        let components = Vec::from_iter(rucx::registry().components().iter().map(|one| one.name()));
        let mut facts = BTreeMap::from([
            ("ENABLE_ASSERT", u8::from(HAS_CHECKS).into()),
            ("ENABLE_MT", 1.into()),
            ("PACKAGE_NAME", "rucx".into()),
            ("PACKAGE_VERSION", VERSION.into()),
            ("RUCX_ARCH", consts::ARCH.into()),
            ("uct_MODULES", format!(":{}", components.join(":")).into()),
        ]);
        // Scripts look for these, so one that is lacking must not be there as 0.
        for (name, component) in [("HAVE_CUDA", "cuda_cpy"), ("HAVE_IB", "ib")] {
            facts.extend(components.contains(&component).then_some((name, 1.into())));
        }
        Self(facts)
    }
}

impl Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| writeln!(f, "#define {name:<25} {value}"))
    }
}

/// By layer, the bytes in its main types. Those behind UCP's handles have their names in C.
#[derive(Serialize)]
pub struct Sizes(BTreeMap<&'static str, BTreeMap<&'static str, usize>>);

impl Sizes {
    pub fn find() -> Self {
        let ucs = [
            ("ucs::BufferPool", size_of::<ucs::BufferPool>()),
            ("ucs::Slab", size_of::<ucs::Slab<usize>>()),
            ("ucs::Allocation", size_of::<ucs::Allocation>()),
        ];
        let uct = [
            ("uct::Domain", size_of::<uct::Domain>()),
            ("uct::DomainAttr", size_of::<uct::DomainAttr>()),
            ("uct::Iface", size_of::<uct::Iface>()),
            ("uct::IfaceAttr", size_of::<uct::IfaceAttr>()),
            ("uct::Ep", size_of::<uct::Ep>()),
            ("uct::Resource", size_of::<uct::Resource>()),
        ];
        let ucp = [
            ("ucp_context_t", size_of::<ucp::Context>()),
            ("ucp_worker_t", size_of::<ucp::Worker>()),
            ("ucp_ep_t", size_of::<ucp::Endpoint>()),
            ("ucp_mem_t", size_of::<ucp::Memory>()),
            ("ucp_rkey_t", size_of::<ucp::RemoteKey>()),
        ];
        Self([("UCS", ucs.into()), ("UCT", uct.into()), ("UCP", ucp.into())].into())
    }
}

impl Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for layer in ["UCS", "UCT", "UCP"] {
            writeln!(f, "{layer}:")?;
            for (name, bytes) in &self.0[layer] {
                writeln!(f, "    {:.<49} {bytes:<6}", format!("sizeof({name}) = "))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
