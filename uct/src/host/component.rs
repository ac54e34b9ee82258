#![allow(unsafe_code)]

use std::sync::Arc;

use ucs::Result;
use ucs::config::{Declaration, Source, locate};

use super::Domain;
use crate::abi::{self, Bytes, Callback, ComponentTable, Lookup, OnFault, Plugin, carrier};
use crate::cm::Carrier;

/// A transport's name, and what else `UCX_TLS` may call it.
#[derive(Clone, Copy, Debug)]
pub struct TransportName {
    pub name: &'static str,
    aliases: &'static str,
}

impl TransportName {
    pub fn aliases(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.aliases.split(',').filter(|alias| !alias.is_empty())
    }
}

/// A family of transports, linked in or loaded.
#[derive(Clone)]
pub struct Component {
    table: &'static ComponentTable,
    name: &'static str,
    transports: Vec<TransportName>,
    settings: Vec<Declaration>,
}

impl Component {
    pub(super) fn all_of(plugin: &'static Plugin) -> impl Iterator<Item = Self> {
        // SAFETY: `Plugin::new` takes a static slice, and plugins are never unloaded.
        unsafe { plugin.components.get() }.iter().map(|table| Self::new(table))
    }

    fn new(table: &'static ComponentTable) -> Self {
        // SAFETY: what a component says of itself is static text.
        let text = |bytes: &Bytes| unsafe { bytes.get_text() };
        let (mut transports, mut settings) = (Vec::new(), Vec::new());
        let mut on_transport = |given: abi::TransportName| {
            transports
                .push(TransportName { name: text(&given.name), aliases: text(&given.aliases) });
        };
        let mut on_setting = |given: abi::Declaration| {
            let [name, default, help, syntax] =
                [&given.name, &given.default, &given.help, &given.syntax].map(text);
            settings.push(Declaration { name, default, help, syntax });
        };
        // SAFETY: the callbacks outlive the call.
        unsafe {
            (table.describe)(Callback::new(&mut on_transport), Callback::new(&mut on_setting))
        };
        Self { table, name: text(&table.name), transports, settings }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn transports(&self) -> &[TransportName] {
        &self.transports
    }

    pub fn settings(&self) -> &[Declaration] {
        &self.settings
    }

    /// Opens every memory domain of this component that the machine has.
    pub fn open(&self, settings: &dyn Source) -> Result<Vec<Domain>> {
        let mut lookup = lookup_in(settings);
        let mut domains = Vec::new();
        let mut keep = |object| domains.push(Domain::new(object));
        // SAFETY: the callbacks outlive the call.
        OnFault::catch(|on_fault| unsafe {
            (self.table.open)(Callback::new(&mut lookup), Callback::new(&mut keep), on_fault);
        })
        .map_err(|error| locate(settings, error))?;
        Ok(domains)
    }

    /// Whether it is a connection manager.
    pub fn has_carrier(&self) -> bool {
        self.table.open_carrier.is_some()
    }

    pub(crate) fn open_carrier(&self, settings: &dyn Source) -> Result<Arc<dyn Carrier>> {
        let Some(open) = self.table.open_carrier else {
            ucs::bail!(UNSUPPORTED, "{} has no connection manager", self.name);
        };
        let mut lookup = lookup_in(settings);
        // SAFETY: the callbacks outlive the call.
        let opened = OnFault::catch_value(|on_carrier, on_fault| unsafe {
            open(Callback::new(&mut lookup), on_carrier, on_fault);
        });
        Ok(Arc::new(carrier::load(
            opened.map_err(|error| locate(settings, error).context(self.name))?,
        )))
    }
}

fn lookup_in(settings: &dyn Source) -> impl FnMut(Lookup) {
    // SAFETY: a lookup is valid during the callback.
    |asked| unsafe {
        if let Some(value) = settings.get(asked.name.get_text()) {
            asked.answer.call(Bytes::text(&value));
        }
    }
}
