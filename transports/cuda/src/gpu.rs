//! What all domains of a process share, and the choice of a context.

use std::sync::{Arc, Weak};

use cuda_driver::{Block, Context, Device, Driver, Primary};
use parking_lot::Mutex;
use ucs::system::PerProcess;
use ucs::{Result, bail};

use crate::ipc::Peers;
use crate::pins::Pins;

pub(crate) type Uuid = [u8; 16];

pub(crate) struct Gpu {
    pub(crate) driver: Driver,
    /// Tells this process from the others.
    pub(crate) process: u64,
    pub(crate) pins: Pins,
    pub(crate) peers: Peers,
    devices: Vec<(Device, Uuid)>,
    /// Last, so that what we made in these contexts is given back before they may end.
    primaries: Mutex<Vec<Primary>>,
}

impl Gpu {
    pub(crate) fn shared() -> Result<Arc<Self>> {
        static SHARED: PerProcess<Mutex<Weak<Gpu>>> = PerProcess::new();
        let mut shared = SHARED.get().lock();
        if let Some(gpu) = shared.upgrade() {
            return Ok(gpu);
        }
        let driver = Driver::start()?;
        let devices = driver.devices()?.map(|device| Ok((device, driver.uuid(device)?)));
        let devices = devices.collect::<Result<Vec<_>>>()?;
        if devices.is_empty() {
            bail!(NO_DEVICE, "the CUDA driver finds no GPU");
        }
        let gpu = Arc::new(Self {
            driver,
            process: ucs::random::u64(),
            pins: Pins::default(),
            peers: Peers::default(),
            devices,
            primaries: Mutex::default(),
        });
        *shared = Arc::downgrade(&gpu);
        Ok(gpu)
    }

    pub(crate) fn uuid_of(&self, device: Device) -> Uuid {
        let known = self.devices.iter().find(|(known, _)| *known == device);
        known.map(|&(_, uuid)| uuid).unwrap_or_default()
    }

    /// `None` for a GPU that is hidden from this process.
    pub(crate) fn device_with(&self, uuid: Uuid) -> Option<Device> {
        self.devices.iter().find(|(_, known)| *known == uuid).map(|&(device, _)| device)
    }

    /// The context that owns the block, or else one on its device.
    pub(crate) fn context_of(&self, block: &Block) -> Result<Context> {
        let current = || self.driver.current_context().filter(|it| it.device == block.device);
        block.context.or_else(current).map_or_else(|| self.primary(block.device), Ok)
    }

    /// The thread's context, or else one that another thread has made.
    pub(crate) fn existing_context(&self) -> Option<Context> {
        self.driver.current_context().or_else(|| {
            let (device, _) = self.devices.iter().find(|it| self.driver.is_in_use(it.0))?;
            self.primary(*device).ok()
        })
    }

    /// The same, or else a new one on the first device.
    pub(crate) fn any_context(&self) -> Result<Context> {
        self.existing_context().map_or_else(|| self.primary(Device::default()), Ok)
    }

    /// Takes a new share each time, since that is what brings a context back after a reset.
    fn primary(&self, device: Device) -> Result<Context> {
        let share = self.driver.retain_primary(device)?;
        let context = share.context();
        let mut primaries = self.primaries.lock();
        if primaries.iter().all(|held| held.context().device != device) {
            primaries.push(share);
        }
        Ok(context)
    }
}
