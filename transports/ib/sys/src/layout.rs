//! Has the C compiler compare the binding with the installed headers.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::mlx5::verbs_context_end;
use super::*;

pub(super) struct Struct {
    pub name: &'static str,
    /// "whole", or "start" if C's is longer.
    pub extent: &'static str,
    pub size: usize,
    /// Name, offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
}

fn claims() -> Vec<String> {
    let constants = constants::CONSTANTS.iter().chain(cm::CONSTANTS).chain(mlx5::CONSTANTS);
    let mut claims: Vec<_> = constants.map(|(name, value)| format!("{name} == {value}")).collect();
    for Struct { name, extent, size, fields } in
        types::STRUCTS.iter().chain(cm::STRUCTS).chain(mlx5::STRUCTS)
    {
        let relation = if *extent == "whole" { "==" } else { ">=" };
        claims.push(format!("sizeof(struct {name}) {relation} {size}"));
        for (field, offset, size) in fields.iter().filter(|field| !field.0.starts_with('_')) {
            claims.push(format!("offsetof(struct {name}, {field}) == {offset}"));
            claims.push(format!("sizeof(((struct {name} *)0)->{field}) == {size}"));
        }
    }
    let in_union = [
        ("rdma.rkey", offset_of!(wr_rdma, rkey)),
        ("atomic.compare_add", offset_of!(wr_atomic, compare_add)),
        ("atomic.swap", offset_of!(wr_atomic, swap)),
        ("atomic.rkey", offset_of!(wr_atomic, rkey)),
        ("ud.remote_qpn", offset_of!(wr_ud, remote_qpn)),
        ("ud.remote_qkey", offset_of!(wr_ud, remote_qkey)),
    ];
    claims.extend(in_union.map(|(field, offset)| {
        let offset = offset_of!(ibv_send_wr, wr) + offset;
        format!("offsetof(struct ibv_send_wr, wr.{field}) == {offset}")
    }));
    let before_context = [
        ("alloc_parent_domain", offset_of!(verbs_context_end, alloc_parent_domain)),
        ("dealloc_td", offset_of!(verbs_context_end, dealloc_td)),
        ("alloc_td", offset_of!(verbs_context_end, alloc_td)),
        ("sz", offset_of!(verbs_context_end, sz)),
    ];
    claims.extend(before_context.map(|(field, offset)| {
        let (place, gap) =
            ("offsetof(struct verbs_context", size_of::<verbs_context_end>() - offset);
        format!("{place}, context) - {place}, {field}) == {gap}")
    }));
    claims
}

/// The compiler's complaints, if it has any.
fn refute(claims: &[String]) -> Option<String> {
    let mut cc = Command::new("cc")
        .args(["-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("a C compiler");
    let mut source = String::from(
        "#include <stddef.h>\n#include <infiniband/mlx5dv.h>\n#include <rdma/rdma_cma.h>\n",
    );
    source.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = cc.wait_with_output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn the_binding_agrees_with_the_header() {
    if let Some(complaints) = refute(&claims()) {
        panic!("{complaints}\n(the headers are in librdmacm-dev, which gtest/get-peers installs)");
    }
    assert!(refute(&["IBV_QPT_RC == 3".into()]).is_some());
}
