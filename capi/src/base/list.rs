//! Intrusive lists.

/// The head of a circular list, or a member's place in one.
#[doc(alias = "ucs_list_link")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_list_link_t {
    pub prev: *mut ucs_list_link_t,
    pub next: *mut ucs_list_link_t,
}
