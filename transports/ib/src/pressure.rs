//! Whether a sender who was refused must be kept from sleeping.

#[derive(Default)]
pub struct Pressure {
    /// A send has been `Full`, and nothing has made room since.
    has_refused: bool,
    has_eased: bool,
}

impl Pressure {
    /// Notes whether a send found room, and returns that.
    #[inline]
    pub fn admits(&mut self, has_room: bool) -> bool {
        self.has_refused |= !has_room;
        has_room
    }

    pub fn has_refused(&self) -> bool {
        self.has_refused
    }

    /// Notes that there may be room again.
    #[inline]
    pub fn ease(&mut self) {
        self.has_eased |= std::mem::take(&mut self.has_refused);
    }

    /// Whether a refused send may fit now. It says so once.
    pub fn take_relief(&mut self) -> bool {
        std::mem::take(&mut self.has_eased)
    }
}
