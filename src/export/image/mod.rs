//! `export oci`: packages on their base, as a container image.
//!
//! The packages are installed in a scratch root that is staged for [`ROOT`], and its prefixes become
//! the layers. Nothing of the machine, the time or the order of the specs goes in.

mod grouping;
mod layout;
mod system;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result, bail};
use serde::Serialize;
use serde_json::json;

use self::layout::{Blob, ImageLayout, LayerTar, media_type};
use crate::{
    model::{ByteSize, Compiler, Diagnostic, EPOCH, Mark, Name, Record},
    plan::{Plan, Planned},
    store::{Installed, Root, RootPath, RootWriter, environment::Environment},
    sys::parallel,
    workspace::{Context, Selection},
};

/// Where the prefixes are in an image.
const ROOT: &str = "/opt/gpudist";
/// Docker runs about 125, and an image that is built on this one needs some too.
const MAX_LAYERS: usize = 100;

pub struct ImageRequest<'a> {
    pub targets: &'a [String],
    pub output: &'a Path,
    pub tag: &'a str,
    pub allows_non_redistributable: bool,
}

#[derive(Serialize)]
pub struct Image {
    /// Of its manifest.
    pub digest: String,
    pub layers: Vec<ImageLayer>,
}

#[derive(Serialize)]
pub struct ImageLayer {
    pub packages: Vec<Name>,
    pub digest: String,
    pub size: ByteSize,
}

pub fn write(context: &Context, request: &ImageRequest<'_>) -> Result<Image> {
    let selection = context.select(request.targets)?;
    let plan = in_stable_order(&selection.plan);
    let (base, mut packages) = (base_of(context, &selection)?, plan.run_closure(&plan.targets));
    packages.retain(|package| package.hash != base.hash);
    check(context, request, &selection, &[&packages[..], &[base]].concat())?;
    packages.retain(|package| package.recipe.site.is_none());

    let layout = ImageLayout::open(request.output, &context.events)?;
    let root = Root::open(&layout.scratch().join("root"), None)?.destined_for_image(ROOT);
    let (writer, cores) = (root.lock(&context.events)?, context.budget().cores);
    let copy = |package: &Planned| {
        let name = &package.recipe.name;
        let is_named = request.targets.iter().any(|it| it == name.as_str());
        copy_tree(context, &selection, package, is_named, &writer)
            .with_context(|| format!("cannot put {name} in the image"))
    };
    let base_tree = root.require_tree(copy(base)?.0.tree)?;
    let copies = parallel::try_map(packages.iter().copied(), cores, copy)?;
    let staged = Selection::new(plan.clone(), root.clone())?;
    let prefix_of = |name: &Name| staged.prefix_of(name.as_str());
    let install = |(record, _): &(Record, u64)| writer.install(record, &plan.platform, &prefix_of);
    let prefixes = copies.iter().map(install).collect::<Result<Vec<_>>>()?;
    let staged = Selection::of_release(plan.clone(), root.clone())?;
    let mut environment = environment_of(&staged)?;
    let mut view_dirs = None;
    if let Some(view) = staged.view(&mut environment, &plan.targets, false) {
        writer.add_view(&view)?;
        let under = |top: &Path| RootPath::Views.under(top).join(view.name());
        view.shorten(&mut environment, &under(ROOT.as_ref()));
        view_dirs = Some((under(ROOT.as_ref()), under(root.dir())));
    }
    prefixes.iter().try_for_each(Installed::remove_records)?;

    let sizes = copies.iter().map(|(record, size)| (record.recipe.name.as_str(), *size));
    let groups = grouping::group(
        &sizes.collect::<Vec<_>>(),
        MAX_LAYERS - 1 - usize::from(view_dirs.is_some()),
    );
    let add_layer = |group: Option<&Vec<usize>>| match group {
        None => Ok((
            vec![base.recipe.name.clone()],
            layout.add_layer(|tar| system::add_files(tar, &base_tree))?,
        )),
        Some(group) => Ok((
            group.iter().map(|&at| packages[at].recipe.name.clone()).collect(),
            layout.add_layer(|tar| {
                add_dirs(tar, group.iter().map(|&at| (&prefixes[at].prefix, &prefixes[at].dir)))
            })?,
        )),
    };
    let all = [None].into_iter().chain(groups.iter().map(Some));
    let mut layers: Vec<(Vec<Name>, _)> = parallel::try_map(all, cores, add_layer)?;
    if let Some((path, dir)) = &view_dirs {
        layers.push((Vec::new(), layout.add_layer(|tar| add_dirs(tar, [(path, dir)]))?));
    }

    let created = SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH);
    let created = humantime::format_rfc3339_seconds(created).to_string();
    let history = layers.iter().map(|(names, _)| {
        let names: Vec<_> = names.iter().map(Name::as_str).collect();
        json!({ "created": created, "created_by": format!("gpudist: {}", names.join(" ")) })
    });
    let tars = layers.iter().map(|(_, (_, tar))| format!("sha256:{tar}"));
    let needed = plan.run_closure(&plan.targets);
    let cuda = needed.into_iter().find(|package| package.recipe.name.as_str() == "cuda");
    let config = json!({
        "created": created,
        "architecture": architecture(&base.recipe.cpu),
        "os": "linux",
        "config": { "Env": system::variables(&environment, cuda), "Cmd": ["/bin/bash"] },
        "rootfs": { "type": "layers", "diff_ids": tars.collect::<Vec<_>>() },
        "history": history.collect::<Vec<_>>(),
    });
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type("manifest.v1+json"),
        "config": layout.add_json("config.v1+json", &config)?.descriptor(),
        "layers": layers.iter().map(|(_, (blob, _))| blob.descriptor()).collect::<Vec<_>>(),
    });
    let manifest = layout.add_json("manifest.v1+json", &manifest)?;
    layout.set_tag(request.tag, &manifest)?;
    let digest = |blob: &Blob| format!("sha256:{}", blob.digest);
    let layers = layers.into_iter().map(|(packages, (blob, _))| ImageLayer {
        packages,
        digest: digest(&blob),
        size: ByteSize(blob.size),
    });
    Ok(Image { digest: digest(&manifest), layers: layers.collect() })
}

/// A plan's order depends on what else was planned. This one depends on the packages alone.
fn in_stable_order(plan: &Plan) -> Plan {
    let mut depths = HashMap::<&Name, usize>::new();
    for Planned { recipe, .. } in plan.packages() {
        let below = recipe.all_dependencies().filter_map(|name| depths.get(name)).max();
        depths.insert(&recipe.name, below.map_or(0, |depth| depth + 1));
    }
    let mut packages = plan.packages().to_vec();
    packages.sort_by_cached_key(|it| (depths[&it.recipe.name], it.recipe.name.clone()));
    let mut sorted = Plan::new(plan.name.clone(), plan.platform.clone(), packages);
    sorted.targets = Vec::from_iter(BTreeSet::from_iter(plan.targets.iter().cloned()));
    sorted
}

/// The base that was named, or else the one that the packages were built on.
fn base_of<'a>(context: &Context, selection: &'a Selection) -> Result<&'a Planned> {
    let plan = &selection.plan;
    let bases = plan.packages().iter().filter(|package| package.recipe.as_base.is_some());
    let Some(base) = bases.max_by_key(|base| plan.targets.contains(&base.recipe.name)) else {
        let problem = Diagnostic::error("an image needs a base, and these packages have none")
            .note("note", "with the host's toolchain or base, they are built on the host's files")
            .help("build them with a toolchain spec, or name a spec that has [base] among them");
        bail!(problem.refuse());
    };
    let name = &base.recipe.name;
    if let (Some(release), None) = (&context.options.release, selection.installed(name.as_str())) {
        let problem = Diagnostic::error(format!("an image needs {name}, which is not installed"));
        let help = format!("run `gpudist install {release} {name} --from URL`");
        bail!(problem.help(help).refuse());
    }
    Ok(base)
}

fn check(
    context: &Context,
    request: &ImageRequest<'_>,
    selection: &Selection,
    packages: &[&Planned],
) -> Result<()> {
    let (mut restricted, mut marked, mut on_host) = (Vec::new(), Vec::new(), Vec::new());
    let warn = |warning| context.events.report(warning);
    for Planned { recipe, .. } in packages.iter().copied() {
        let name = recipe.name.as_str();
        if let Some(site) = &recipe.site {
            let warning =
                Diagnostic::warning(format!("the site package {name} is not in the image"));
            warn(warning.help(format!("mount {} in the container", site.path)));
            continue;
        }
        let marks = &selection.require(&recipe.name)?.marks;
        marked.extend(marks.iter().any(|&mark| mark != Mark::Trimmed).then_some(name));
        restricted.extend((!recipe.about.redistributable).then_some(name));
        on_host.extend((recipe.compiler == Some(Compiler::Host)).then_some(name));
    }
    if !restricted.is_empty() && !request.allows_non_redistributable {
        let problem =
            Diagnostic::error("the image would hold packages that are not redistributable")
                .note("packages", restricted.join(", "))
                .help("if their licences allow your use of it, give `--allow non-redistributable`");
        bail!(problem.refuse());
    }
    for (names, message) in [
        (marked, "the image holds results that are not clean builds"),
        (on_host, "what the host's compiler built may need libraries that the image lacks"),
    ] {
        if !names.is_empty() {
            warn(Diagnostic::warning(message).note("packages", names.join(", ")));
        }
    }
    Ok(())
}

/// Puts what the image takes of a package in the scratch root. Returns its record there, and its size.
fn copy_tree(
    context: &Context,
    selection: &Selection,
    package: &Planned,
    is_named: bool,
    writer: &RootWriter,
) -> Result<(Record, u64)> {
    let (recipe, root) = (&package.recipe, &selection.root);
    let installed = selection.require(&recipe.name)?;
    let part = if recipe.about.stays_whole(is_named) {
        selection.require_whole([&recipe.name])?;
        None
    } else if installed.marks.contains(&Mark::Trimmed) {
        None
    } else {
        root.runtime_of(recipe, installed.tree, &context.events)?
    };
    let listing = part.map_or_else(|| root.manifest(installed.tree), Ok)?;
    let tree = writer.add_part(root, installed.tree, &listing).map_err(|error| {
        Diagnostic::from_error(&error).help("`gpudist verify` finds files that have been changed")
    })?;
    Ok((Record { tree, recipe: recipe.clone(), ..installed.record()? }, listing.size()))
}

fn environment_of(staged: &Selection) -> Result<Environment> {
    let prefix_of = |name: &str| staged.prefix_of(name).unwrap_or_default().display().to_string();
    let mut environment = Environment::default();
    for Planned { recipe, .. } in staged.plan.run_closure(&staged.plan.targets) {
        if recipe.as_base.is_none() {
            let contents = match recipe.site {
                Some(_) => Default::default(),
                None => staged.contents(&recipe.name)?,
            };
            environment.add(&recipe.name, &contents, &recipe.env, &prefix_of);
            environment.add_run_path(&prefix_of(recipe.name.as_str()), &contents);
        }
    }
    Ok(environment)
}

/// Each of `dirs` is a path in the image, and where its files are now.
fn add_dirs<'a>(
    tar: &mut LayerTar<'_>,
    dirs: impl IntoIterator<Item = (&'a PathBuf, &'a PathBuf)>,
) -> Result<()> {
    let mut written = BTreeSet::from([Path::new("")]);
    for (path, dir) in dirs {
        let name = path.strip_prefix("/")?;
        let missing: Vec<_> = name.ancestors().filter(|dir| written.insert(dir)).collect();
        missing.iter().rev().try_for_each(|dir| tar.add_dir(dir, 0o755))?;
        tar.add_contents(dir, name)?;
    }
    Ok(())
}

/// Images spell a CPU as Go does.
fn architecture(cpu: &str) -> &str {
    match cpu {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
