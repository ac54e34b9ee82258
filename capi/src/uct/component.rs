//! Finding components, and opening their domains.

use std::ffi::c_uint;
use std::sync::OnceLock;

use ucs::config::{Config, Declaration};
use ucs::{Result, error};
use uct::Domain;
use uct::cm::{self, Carriers};

use super::attributes::flags_if;
use super::types::*;
use super::vectors;
use crate::base::ucs_status_t;
use crate::registry::registry;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary, masked};

pub struct Component {
    plugin: &'static uct::Component,
    /// Opened with the environment's settings. Keys are unpacked by component, so they need these.
    domains: OnceLock<Result<Vec<Domain>>>,
}

impl Handle for uct_component {
    type Target = Component;
    const NAME: &str = "component";
}

impl Component {
    fn all() -> &'static [Self] {
        static ALL: OnceLock<Vec<Component>> = OnceLock::new();
        ALL.get_or_init(|| {
            registry().unloaded().iter().for_each(|plugin| log::debug!("{}", plugin.error));
            let wrap = |plugin| Self { plugin, domains: OnceLock::new() };
            registry().components().iter().map(wrap).collect()
        })
    }

    pub(super) fn name(&self) -> &'static str {
        self.plugin.name()
    }

    pub(super) fn settings(&self) -> &'static [Declaration] {
        self.plugin.settings()
    }

    pub(super) fn has_connection_manager(&self) -> bool {
        self.name() == cm::TCP || self.plugin.has_carrier()
    }

    pub(super) fn carriers(&self, settings: &Config) -> Result<Carriers> {
        if self.name() == cm::TCP {
            Ok(Carriers::tcp())
        } else {
            Carriers::of(self.plugin, settings)
        }
    }

    pub(super) fn domains(&self) -> Result<&[Domain]> {
        let opened = self.domains.get_or_init(|| self.open(&Config::from_env(None)));
        opened.as_deref().map_err(Clone::clone)
    }

    pub(super) fn open(&self, settings: &Config) -> Result<Vec<Domain>> {
        self.plugin.open(settings).or_else(|error| {
            if error.status() != ucs::Status::NO_DEVICE {
                return Err(error);
            }
            log::debug!("{} has no memory domain: {error}", self.name());
            Ok(Vec::new())
        })
    }

    pub(super) fn open_named(&self, name: &str, settings: &Config) -> Result<Domain> {
        let domains = if self.settings().is_empty() {
            self.domains()?.to_vec()
        } else {
            self.open(settings)?
        };
        let names = Vec::from_iter(domains.iter().map(|domain| domain.attr().name));
        domains.into_iter().find(|domain| domain.attr().name.as_str() == name).ok_or_else(|| {
            error!(NO_DEVICE, "{} has no memory domain {name:?}, only {names:?}", self.name())
        })
    }
}

/// Lists the components. Free the list with `uct_release_component_list`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_query_components(
    components_p: *mut *mut uct_component_h,
    num_components_p: *mut c_uint,
) -> ucs_status_t {
    boundary::call(|| {
        let handles = Vec::from_iter(Component::all().iter().map(handle::lend));
        // SAFETY: the API's contract.
        unsafe { vectors::give_list(&handles, components_p, num_components_p) }
    })
}

/// Frees a list of components. The components themselves stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_release_component_list(components: *mut uct_component_h) {
    // SAFETY: `give_list` took it from `malloc`.
    unsafe { libc::free(components.cast()) }
}

/// Reports a component's name and abilities, and the memory domains that it has here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_component_query(
    component: uct_component_h,
    component_attr: *mut uct_component_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (component, attr) =
            unsafe { (handle::get(component)?, masked::attrs(component_attr)?) };
        // A component that cannot work here must not hide the others from a program that lists all.
        let domains = component.domains().unwrap_or_else(|error| {
            log::warn!("{} has no memory domain: {error}", component.name());
            &[]
        });
        let attaches = |one: &Domain| one.attr().attaches();
        attr.name().set(args::name_array(component.name()));
        attr.md_resource_count().set(domains.len() as c_uint);
        attr.flags().set(
            flags_if(component.has_connection_manager(), UCT_COMPONENT_FLAG_CM)
                | flags_if(domains.iter().any(attaches), UCT_COMPONENT_FLAG_RKEY_PTR),
        );
        let Some(list) = attr.md_resources().get() else { return Ok(()) };
        for (index, domain) in domains.iter().enumerate() {
            let md_name = args::name_array(domain.attr().name.as_str());
            let list = args::non_null(list, "md_resources")?;
            // SAFETY: the caller's array has as many elements as we count, and the count is fixed.
            unsafe { list.add(index).write(uct_md_resource_desc_t { md_name }) };
        }
        Ok(())
    })
}
