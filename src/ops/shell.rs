//! `shell`.

use anyhow::Result;

use crate::{
    build::{compile_cache, package_builder},
    exec::{Isolation, Task},
    workspace::Context,
};

/// Runs `command`, or else bash, in the package's build. Returns its exit code.
pub fn shell(context: &Context, name: &str, command: &[String]) -> Result<u8> {
    let selection = context.select(&[name.into()])?;
    let package = selection.target()?;
    let recipe = &package.recipe;
    let task = Task {
        compile_cache: compile_cache(context),
        work_tree: selection.work_tree(&recipe.name).map(Into::into),
        ..Task::new(selection.action(package)?, selection.root.log(&recipe.name, package.hash))
    };
    // A build of this package would remove the directory from under the user.
    let writer = selection.root.lock(&context.events)?;
    let isolation = Isolation::detect(context.site.sandbox, &context.events)?;
    let builder = package_builder(context, &writer, isolation)?;
    if !builder.has_kept(&task)? {
        context.events.note(format!(
            "no build directory of {name} as it is now was kept: unpacking a new one"
        ));
    }
    builder.shell(&task, command)
}
