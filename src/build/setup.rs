//! From a command's context to what builds a package.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;

use crate::{
    exec::{Ccache, CompileCache, Isolation, PackageBuilder},
    model::ByteSize,
    store::RootWriter,
    sys::{files, host},
    workspace::{Context, Selection},
};

/// A builder with the site's sources and limits.
pub fn package_builder<'a>(
    context: &Context,
    writer: &'a RootWriter,
    isolation: Isolation,
) -> Result<PackageBuilder<'a>> {
    let (fetcher, events) = (Arc::new(context.fetcher()), context.events.clone());
    PackageBuilder::new(writer, fetcher, isolation, &context.site.limits, events)
}

/// The stack's ccache if that is installed, or the host's if the stack uses the host's compiler.
pub fn compile_cache(context: &Context, selection: &Selection) -> Result<Option<CompileCache>> {
    let ccache = match &selection.plan.compile_cache {
        Some(name) => {
            selection.inputs(&[name.clone()].into(), &BTreeSet::new()).ok().map(Ccache::Package)
        }
        None => host::find("ccache").filter(|_| selection.plan.host_toolchain).map(Ccache::Host),
    };
    let Some(ccache) = ccache else { return Ok(None) };
    let settings = &context.site.compile_cache;
    let dir = settings.dir.clone().unwrap_or_else(|| context.cache_dir.join("compiles"));
    fs_err::create_dir_all(&dir)?;
    let max_size = settings.max_size.unwrap_or(ByteSize::gib(20));
    Ok(Some(CompileCache { ccache, dir: files::resolve(&dir)?, max_size }))
}
