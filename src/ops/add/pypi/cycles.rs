//! Python packages may need each other, and specs may not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    model::{Name, Range},
    ops::add::new_spec::NewSpec,
    plan::Plan,
};

type Edges = BTreeMap<Name, BTreeSet<Name>>;

/// Leaves out each dependency of `new` that leads back towards what was requested. Whatever
/// enters such a cycle further down gets the package that it would then lack.
pub fn open(plan: &Plan, requested: &[Name], new: &mut [NewSpec]) {
    let positions: BTreeMap<_, _> = new.iter().map(|spec| spec.name.clone()).zip(0..).collect();
    let held =
        plan.packages().iter().map(|it| &it.recipe).filter(|it| !positions.contains_key(&it.name));
    let mut edges: Edges =
        held.map(|it| (it.name.clone(), it.all_dependencies().cloned().collect())).collect();
    let (mut left_out, mut pending) = (Vec::new(), VecDeque::new());
    for start in requested.iter().chain(positions.keys()) {
        pending.push_back(start.clone());
        while let Some(name) = pending.pop_front() {
            let Some(&at) = positions.get(&name).filter(|_| !edges.contains_key(&name)) else {
                continue;
            };
            new[at].dependencies.retain(|need, _| {
                let closes_a_cycle = reaches(&edges, need, &name);
                left_out.extend(closes_a_cycle.then(|| (name.clone(), need.clone())));
                !closes_a_cycle
            });
            let needs = new[at].dependencies.keys().chain(new[at].build_dependencies.keys());
            pending.extend(needs.clone().cloned());
            edges.insert(name, needs.cloned().collect());
        }
    }
    for (dependent, need) in left_out {
        for spec in new.iter_mut() {
            let own = &spec.name;
            if reaches(&edges, own, &dependent)
                && !reaches(&edges, own, &need)
                && !reaches(&edges, &need, own)
            {
                edges.entry(own.clone()).or_default().insert(need.clone());
                spec.dependencies.insert(need.clone(), Range::default());
            }
        }
    }
}

/// Every package reaches itself.
fn reaches(edges: &Edges, from: &Name, to: &Name) -> bool {
    let (mut pending, mut visited) = (vec![from], BTreeSet::new());
    while let Some(name) = pending.pop() {
        if name == to {
            return true;
        }
        pending.extend(edges.get(name).into_iter().flatten().filter(|next| visited.insert(*next)));
    }
    false
}
