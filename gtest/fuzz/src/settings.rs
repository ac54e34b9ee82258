//! Settings files, and every setting's value.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use ucs::config::{Config, Declaration};
use uct::Registry;

static DECLARED: LazyLock<(Registry, Vec<Declaration>)> = LazyLock::new(|| {
    let mut registry = Registry::default();
    [&uct_self::PLUGIN, &uct_shm::PLUGIN, &uct_tcp::PLUGIN, &uct_ib::PLUGIN]
        .into_iter()
        .for_each(|plugin| registry.add(plugin));
    let declared = ucp::declared_settings(&registry);
    (registry, declared)
});

fn as_file(text: &[u8]) -> ucs::Result<Config> {
    let file = nix::sys::memfd::memfd_create("settings", nix::sys::memfd::MFdFlags::MFD_CLOEXEC);
    let mut file = std::fs::File::from(file.unwrap());
    file.write_all(text).unwrap();
    let mut config = Config::default();
    config.load_file(format!("/proc/self/fd/{}", file.as_raw_fd())).map(|()| config)
}

/// The first byte chooses the setting that the rest is also a value of.
pub fn settings(input: &[u8]) {
    let (registry, declared) = &*DECLARED;
    let Some((which, text)) = input.split_first() else { return };
    let mut config = as_file(text).unwrap_or_default();
    config.set(declared[usize::from(*which) % declared.len()].name, String::from_utf8_lossy(text));
    let read = [
        ucp::Settings::read(&config).map(drop),
        ucm::Settings::read(&config).map(drop),
        ucs::Speeds::read(&config).map(drop),
        uct_ib::settings::Settings::read(&config).map(drop),
    ];
    for refusal in read.into_iter().filter_map(Result::err) {
        assert!(refusal.cause().contains("UCX_"), "{refusal} names no setting");
    }
    let has_own = |component: &&uct::Component| {
        component
            .settings()
            .iter()
            .any(|setting| config.iter().any(|(name, _)| name == setting.name))
    };
    registry
        .components()
        .iter()
        .filter(has_own)
        .for_each(|component| drop(component.open(&config)));
}
