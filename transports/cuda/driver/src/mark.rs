//! Finding out that copies are over.

use std::ffi::{c_uint, c_void};
use std::rc::Rc;
use std::sync::Arc;

use ucs::{Result, Signal};

use crate::api::{Handle, call};
use crate::failure::Code;
use crate::{Lane, Station};

const NO_TIMING: c_uint = 2;

/// A point in a stream.
pub struct Mark {
    station: Rc<Station>,
    stream: Handle,
    event: Handle,
    is_watched: bool,
}

impl Station {
    /// Marks the end of the copies that have been started in a lane.
    pub fn mark(self: &Rc<Self>, lane: Lane) -> Result<Mark> {
        let visit = self.visit()?;
        let stream = visit.stream(lane)?;
        let mut event = self.spare_events.borrow_mut().pop().unwrap_or_default();
        if event == 0 {
            // SAFETY: the answer has its place.
            unsafe { call!(self.driver, cuEventCreate(&mut event, NO_TIMING)) }?;
        }
        let mark = Mark { station: self.clone(), stream, event, is_watched: false };
        // SAFETY: both are of the context that is being visited.
        unsafe { call!(self.driver, cuEventRecord(event, stream)) }.map(|()| mark)
    }
}

impl Mark {
    pub fn is_reached(&self) -> Result<bool> {
        let (_visit, driver) = (self.station.visit()?, self.station.driver);
        // SAFETY: the event is of the context that is being visited.
        match unsafe { (driver.api.cuEventQuery)(self.event) } {
            Code::NOT_READY => Ok(false),
            code => driver.judge("a copy on the GPU", code).map(|()| true),
        }
    }

    pub fn wait(&self) -> Result<()> {
        let _visit = self.station.visit()?;
        // SAFETY: the event is of the context that is being visited.
        unsafe { call!(self.station.driver, cuEventSynchronize(self.event)) }
    }

    /// Raises `signal` once, some time after the mark is reached or the device has failed.
    pub fn watch(&mut self, signal: &Arc<Signal>) -> Result<()> {
        unsafe extern "C" fn raise(_: Handle, _: Code, signal: *const c_void) {
            // SAFETY: the driver calls this once, with the share that it was given.
            unsafe { Arc::from_raw(signal.cast::<Signal>()) }.raise();
        }
        if !self.is_watched {
            let _visit = self.station.visit()?;
            let share = Arc::into_raw(signal.clone());
            // SAFETY: the stream is of the context that is being visited, and the share goes
            // either to the callback or back to us.
            unsafe {
                call!(
                    self.station.driver,
                    cuStreamAddCallback(self.stream, raise, share.cast(), 0)
                )
                .inspect_err(|_| drop(Arc::from_raw(share)))?;
            }
            self.is_watched = true;
        }
        Ok(())
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.station.spare_events.borrow_mut().push(self.event);
    }
}
