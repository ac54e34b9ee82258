//! The installed headers and libraries, against UCX's and as build systems use them.

mod compare;
mod headers;
mod linking;
mod manual;
mod probe;
mod tools;

use gtest::test;

use crate::compare::Level;

fn main() {
    let mut trials = vec![
        test("headers::stand_alone_in_c_and_cxx", compare::headers_stand_alone),
        test("headers::inline_code_acts_as_ucx_1.22", compare::inline_code_acts_alike),
        test("exports::cover_ucx_1.22", linking::every_api_symbol_is_exported),
        test("exports::are_split_among_the_sonames", linking::filters_share_out_the_core),
        test("core::needs_only_libc_and_libgcc", linking::core_needs_only_libc),
        test("manual::lists_the_unsupported_functions", manual::lists_the_unsupported_functions),
        test("moved_tree::by_linking", linking::by_linking),
        test("moved_tree::by_ld_library_path", linking::by_library_path),
        test("moved_tree::by_ld_preload", linking::by_preload),
        test("moved_tree::by_dlopen", linking::by_dlopen),
        test("moved_tree::by_pkg_config", linking::by_pkg_config),
        test("moved_tree::by_cmake", linking::by_cmake),
    ];
    for (name, level) in [("1.22", Level::Current), ("1.13", Level::Oldest)] {
        trials.push(test(format!("headers::types_match_ucx_{name}"), move || level.types_match()));
        trials.push(test(format!("headers::symbols_match_ucx_{name}"), move || {
            level.symbols_match()
        }));
    }
    gtest::run(trials)
}
