//! From a command's context to what builds a package.

use std::sync::Arc;

use anyhow::{Context as _, Result};

use crate::{
    exec::{CompileCache, Isolation, PackageBuilder},
    model::ByteSize,
    store::RootWriter,
    workspace::Context,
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

/// `None`, with a warning, if its directory cannot be made.
pub fn compile_cache(context: &Context) -> Option<CompileCache> {
    let settings = &context.site.compile_cache;
    let dir = settings.dir.clone().unwrap_or_else(|| context.cache_dir.join("compiles"));
    let dir = fs_err::create_dir_all(&dir).and_then(|()| fs_err::canonicalize(&dir));
    let dir = dir.context("building without the compile cache");
    let dir = dir.inspect_err(|error| context.events.warn(error)).ok()?;
    Some(CompileCache { dir, max_size: settings.max_size.unwrap_or(ByteSize::gib(20)) })
}
