//! Finds the import circles of a crate.
//!
//! A module and its children may use each other. Siblings, each taken with all that is below it, may not form a circle.
//! What a crate's root defines counts as one more sibling of the modules at the top.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;

use crate::modules::{Crate, Path};

pub struct Circle {
    pub members: BTreeSet<String>,
    /// Such as `a::b uses c::Item`.
    pub uses: Vec<String>,
}

fn shown(path: &[String]) -> String {
    if path.is_empty() { "crate".into() } else { path.join("::") }
}

/// The two siblings that hold these modules. `None` if one of the modules holds the other, and is not the root.
fn siblings(user: &Path, home: &Path) -> Option<(String, String)> {
    let shared = user.iter().zip(home).take_while(|(one, other)| one == other).count();
    let sibling = |path: &Path| path.get(..=shared).or(path.is_empty().then_some(&[])).map(shown);
    sibling(user).zip(sibling(home)).filter(|_| user != home)
}

pub fn find(source: &Crate) -> Vec<Circle> {
    let mut uses: BTreeMap<(String, String), BTreeMap<String, BTreeSet<&str>>> = BTreeMap::new();
    for (user, module) in &source.modules {
        for path in &module.mentions {
            let Some(home) = source.home_of(user, path) else { continue };
            let Some(pair) = siblings(user, &home) else { continue };
            let files = format!("{} uses {}", shown(user), shown(&home));
            let item = path.iter().find(|name| name.starts_with(char::is_uppercase)).or(path.last());
            uses.entry(pair).or_default().entry(files).or_default().extend(item.map(String::as_str));
        }
    }
    let names: BTreeSet<&String> = uses.keys().flat_map(|(user, home)| [user, home]).collect();
    let mut graph = DiGraph::<&str, ()>::new();
    let nodes: BTreeMap<_, _> = names.into_iter().map(|name| (name, graph.add_node(name))).collect();
    graph.extend_with_edges(uses.keys().map(|(user, home)| (nodes[user], nodes[home])));

    let mut circles = Vec::new();
    for component in tarjan_scc(&graph).into_iter().filter(|component| component.len() > 1) {
        let members: BTreeSet<String> = component.into_iter().map(|node| graph[node].to_owned()).collect();
        let within = uses.iter().filter(|((user, home), _)| members.contains(user) && members.contains(home));
        let lines = within.flat_map(|(_, lines)| lines).map(|(files, items)| format!("{files}::{items:?}"));
        let uses = lines.map(|line| line.replace('"', "")).collect();
        circles.push(Circle { members, uses });
    }
    circles
}

/// The members of each circle in a crate whose modules are all written in place.
fn members(text: &str) -> Vec<String> {
    let circles = find(&Crate::read(&|_| text.into()));
    circles.into_iter().map(|circle| Vec::from_iter(circle.members).join(" ")).collect()
}

#[test]
fn a_circle_is_found_behind_re_exports_globs_and_macros() {
    let ways = [
        "use crate::A;",
        "use crate::a::{self as other}; type T = other::A;",
        "use super::*; fn f(_: A) {}",
        "fn f() { dbg!(crate::A::new()); }",
        "mod inner { fn f() { use super::super::{a::A}; } }",
    ];
    for way in ways {
        let text = format!("pub use a::*; mod a {{ pub struct A(crate::b::B); }} mod b {{ pub struct B; {way} }}");
        assert_eq!(members(&text), ["a b"], "{way}");
    }
    assert_eq!(members("struct Root(a::A); mod a { pub struct A(crate::Root); }"), ["a crate"]);
    let nested = "mod a { mod b { pub struct B(super::c::C); } mod c { pub struct C(super::b::B); } }";
    assert_eq!(members(nested), ["a::b a::c"]);
}

#[test]
fn a_module_and_its_children_may_use_each_other() {
    let allowed = [
        "mod a { struct A(b::B); mod b { pub struct B(super::A); } }",
        "pub use a::A; struct Root; mod a { pub struct A(crate::Root); }",
        "mod a { pub struct A(crate::b::B); } mod b { pub struct B; #[cfg(test)] mod tests { use crate::a::A; } }",
    ];
    for text in allowed {
        assert!(members(text).is_empty(), "{text}");
    }
}
