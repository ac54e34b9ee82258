//! The transports of the process, and the settings with which a program opens them.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use ucs::config::{Config, Declaration};
use uct::{Registry, Resource};

use crate::{Features, Result};

static LEAN_REGISTRY: OnceLock<Registry> = OnceLock::new();

/// The transports of this process, which are loaded on first use.
///
/// A program in the `bin` folder of an installed rucx gets the plugins of that tree's `lib/ucx`.
/// The transports that Cargo features have linked in supply the rest.
pub fn registry() -> &'static Registry {
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    REGISTRY.get_or_init(|| lean_registry().full())
}

/// For contexts, which load the postponed plugins when they need them.
fn lean_registry() -> &'static Registry {
    LEAN_REGISTRY.get_or_init(|| {
        let mut registry = built_in();
        if let Some(folder) = installed_plugins().filter(|folder| folder.is_dir()) {
            registry.load_folder(&folder);
        }
        #[cfg(feature = "shm")]
        registry.add(&uct_shm::PLUGIN);
        #[cfg(feature = "cma")]
        registry.add(&uct_cma::PLUGIN);
        #[cfg(feature = "tcp")]
        registry.add(&uct_tcp::PLUGIN);
        #[cfg(feature = "ib")]
        registry.add(&uct_ib::PLUGIN);
        registry
    })
}

/// Leaves the linked-in transports out of the [`registry`] if the program is part of an installed
/// rucx, so that it gets just what C programs get. It must come before the registry's first use.
pub fn keep_to_installed_transports() {
    if let Some(folder) = installed_plugins() {
        LEAN_REGISTRY.get_or_init(|| {
            let mut registry = built_in();
            registry.load_installation(&folder);
            registry
        });
    }
}

fn built_in() -> Registry {
    // A plugin reads the log level as it is loaded. Building a context reports a bad one.
    _ = ucs::logging::init();
    let mut registry = Registry::lean();
    registry.add(&uct_self::PLUGIN);
    registry
}

fn installed_plugins() -> Option<PathBuf> {
    let lib = std::env::current_exe().ok()?.parent()?.parent()?.join("lib");
    // UCX keeps its own plugins in a folder of the same name.
    lib.join("librucx.so.0").exists().then(|| lib.join("ucx"))
}

/// Every setting that this process reads, with its default and its help, for [`config::print`].
///
/// [`config::print`]: crate::config::print
pub fn declared_settings() -> Vec<Declaration> {
    ucp::declared_settings(registry())
}

/// What a program's workers share: settings, open devices and [`Memory`](crate::Memory).
///
/// Clones are the same context, and go to any thread. `Display` lists the devices.
///
/// ```
/// use rucx::{Context, Features};
///
/// let context = Context::builder(Features::TAG).set("TLS", "self").build()?;
/// let thread = std::thread::spawn(move || context.worker().map(|worker| worker.address()));
/// let address = thread.join().unwrap()?;
/// # Ok::<(), rucx::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(pub(crate) Arc<ucp::Context>);

impl Context {
    /// A context with the settings of the environment.
    pub fn new(features: Features) -> Result<Self> {
        Self::builder(features).build()
    }

    /// Starts from the settings of the environment.
    pub fn builder(features: Features) -> ContextBuilder {
        ContextBuilder { features, config: Config::from_env(None), named: Vec::new(), name: None }
    }

    /// What it was made for.
    pub fn features(&self) -> Features {
        self.0.features()
    }

    /// The name that it was given, or one made up.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The transports and devices that the settings allow.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.0.resources().iter().map(|(_, resource)| resource)
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.name()).finish()
    }
}

/// A [`Context`] that is being described.
#[derive(Clone, Debug)]
#[must_use]
pub struct ContextBuilder {
    features: Features,
    config: Config,
    /// The settings that the program named, in which a slip is an error and not a warning.
    named: Vec<String>,
    name: Option<String>,
}

impl ContextBuilder {
    /// Gives a setting this value, whatever the environment says. `UCX_` may be left out.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.config.set(name, value);
        self.named.push(name.to_owned());
        self
    }

    /// Starts from these settings instead, such as those of a file.
    pub fn config(self, config: Config) -> Self {
        Self { config, named: Vec::new(), ..self }
    }

    /// Names the context, for logs.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Opens the transports. A setting that is unknown or malformed is an error that names it.
    pub fn build(self) -> Result<Context> {
        let Self { features, config, named, name } = self;
        ucs::logging::init()?;
        ucs::profile::calls::init()?;
        let declared = ucp::declared_settings(lean_registry());
        let is_known = |name: &str| {
            ucs::config::is_known(name, &declared)
                || ucs::config::is_known(name, &declared_settings())
        };
        if let Some(name) = named.iter().find(|name| !is_known(name)) {
            return Err(ucs::error!(NO_ELEM, "there is no setting {name:?}")
                .with_remedy("`ucx_info -f` lists them"));
        }
        let params = ucp::ContextParams { features, name, ..Default::default() };
        ucp::Context::new(lean_registry(), &config, params).map(Context)
    }
}
