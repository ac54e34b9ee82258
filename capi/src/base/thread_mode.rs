//! Thread safety levels.

c_enum! {
    /// How many threads may use an object.
    pub enum ucs_thread_mode_t {
        /// Only the thread that created it.
        UCS_THREAD_MODE_SINGLE = 0,
        /// Any thread, but one at a time.
        UCS_THREAD_MODE_SERIALIZED = 1,
        /// Any threads, at once.
        UCS_THREAD_MODE_MULTI = 2,
        UCS_THREAD_MODE_LAST = 3,
    }
}
