use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ActionKey, Encoder, Env, Name, Recipe, SiteDirectory, Toolchain, TreeDigest, Version};

/// All that an executor needs to make one tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub recipe: Arc<Recipe>,
    /// Every package that the build sees, dependencies before dependents.
    pub inputs: Vec<Input>,
    /// The tree of the recipe's base, which is not among the inputs.
    #[serde(default)]
    pub base: Option<TreeDigest>,
    /// The newest glibc that the result may need. It only judges the tree, so the key leaves it out.
    pub glibc: Option<Version>,
    /// Whether the stack's toolchain is the host's, whose runtime libraries the result may then need.
    pub host_toolchain: bool,
}

/// A built package, mounted read-only at its placeholder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub name: Name,
    pub tree: TreeDigest,
    /// Whether the result still has it when it runs.
    pub at_run_time: bool,
    pub env: Env,
    pub toolchain: Option<Toolchain>,
    /// For a site package: where its files are. Its tree only names them and their content.
    #[serde(default)]
    pub site: Option<SiteDirectory>,
}

impl Action {
    pub fn key(&self) -> ActionKey {
        let mut encoder = Encoder::under_scheme("action");
        let mut add = |key: &str, value: &str| _ = encoder.add(key).add(value);
        // A build sees its version only where a template wrote it into another field.
        self.recipe.walk(&mut |key, value| {
            if key != "version" {
                add(key, value);
            }
        });
        if let Some(base) = self.base {
            add("base tree", &base.to_string());
        }
        for input in &self.inputs {
            add(if input.at_run_time { "run input" } else { "build input" }, input.name.as_str());
            add("tree", &input.tree.to_string());
            input.env.walk(&mut add);
            if let Some(toolchain) = &input.toolchain {
                toolchain.walk(&mut add);
            }
        }
        encoder.into()
    }

    pub fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == *name)
    }
}
