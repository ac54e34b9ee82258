//! `ucx_info --doctor` in sandboxes, and the soak test.

mod doctor;
mod soak;

fn main() {
    gtest::run(doctor::trials().into_iter().chain(soak::trials()).collect())
}
