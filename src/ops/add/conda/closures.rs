//! Shares a solution out among specs, so that each package is in one.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    held::{CUDA_VERSION, Held},
    match_spec,
    solver::Records,
};
use crate::{model::Name, source::CondaRecord};

/// A package that is to have a spec.
pub struct RootPackage {
    pub package: String,
    pub spec: Name,
    /// Where the spec keeps packages to itself: their `into`, and the packages that it shows.
    pub private: Option<(String, BTreeSet<String>)>,
}

impl RootPackage {
    /// The `into` of one of its members.
    pub fn private_dir_of(&self, member: &str) -> Option<&str> {
        let (into, public) = self.private.as_ref()?;
        (!public.contains(member)).then_some(into)
    }
}

/// The content of one spec.
pub struct Closure<'a> {
    pub root: &'a RootPackage,
    /// By name.
    pub members: Vec<&'a CondaRecord>,
    /// For each spec that it depends on, the match specs that this meets.
    pub needs: BTreeMap<Name, Vec<&'a str>>,
}

/// Dependencies first. A package that several roots need goes to the one that needs least, so that
/// the others depend on little.
pub fn share<'a>(roots: &'a [RootPackage], records: &'a Records, held: &Held) -> Vec<Closure<'a>> {
    let mut owners: BTreeMap<&str, &Name> =
        held.0.iter().map(|(name, package)| (name.as_str(), &package.spec)).collect();
    let mut order: Vec<_> = roots.iter().collect();
    order.sort_by_cached_key(|root| {
        let members = walk(root, records, &owners).members;
        let other_roots =
            members.iter().filter(|it| roots.iter().any(|root| root.package == it.name));
        // Nearly all depends on Python, so that goes first if it can.
        if root.package == "python" && other_roots.count() == 1 { 0 } else { members.len() }
    });
    let mut closures = Vec::new();
    for root in order {
        if owners.contains_key(root.package.as_str()) {
            continue;
        }
        let closure = walk(root, records, &owners);
        let public =
            closure.members.iter().filter(|member| root.private_dir_of(&member.name).is_none());
        owners.extend(public.map(|member| (member.name.as_str(), &root.spec)));
        closures.push(closure);
    }
    closures
}

fn walk<'a>(
    root: &'a RootPackage,
    records: &'a Records,
    owners: &BTreeMap<&str, &Name>,
) -> Closure<'a> {
    let mut closure = Closure { root, members: Vec::new(), needs: BTreeMap::new() };
    let mut queue = vec![root.package.as_str()];
    if root.package == "python" {
        queue.extend(["pip", "python_abi"]);
    }
    let mut visited = BTreeSet::new();
    while let Some(name) = queue.pop() {
        let record =
            records.get(name).filter(|_| !owners.contains_key(name) && visited.insert(name));
        let Some(record) = record else { continue };
        closure.members.push(record);
        // It works without setuptools and wheel, whose versions are then the stack's to choose.
        if root.package == "python" && name == "pip" {
            continue;
        }
        // A package whose CUDA support is optional only constrains the runtime.
        let is_of_cuda = |need: &&String| {
            let name = match_spec::split(need).0;
            name != CUDA_VERSION && owners.get(name).is_some_and(|spec| **spec == *"cuda")
        };
        for need in record.depends.iter().chain(record.constrains.iter().filter(is_of_cuda)) {
            let name = match_spec::split(need).0;
            match owners.get(name) {
                Some(&spec) => closure.needs.entry(spec.clone()).or_default().push(need),
                None => queue.push(name),
            }
        }
    }
    for member in &closure.members {
        for limit in &member.constrains {
            let spec = owners.get(match_spec::split(limit).0);
            spec.and_then(|&spec| closure.needs.get_mut(spec))
                .into_iter()
                .for_each(|all| all.push(limit));
        }
    }
    closure.members.sort_by_key(|member| &member.name);
    closure
}
